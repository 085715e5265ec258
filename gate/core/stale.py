"""Telling a whole-file write that was made from an older version from one that means to remove lines."""

from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel, Levenshtein

from gate.core.change import Edit, Zone

# A write is stale against what landed this shortly before it, unless it plainly corrects that.
MOMENTS_SECONDS = 10
# And this long before it, if none of its lines resembles what it lacks. Up to this ratio lines are unlike.
MINUTE_SECONDS, UNLIKE = 60, 50
# A write with more new lines than this is a rewrite, and only its first ones are tried as corrections.
PAIRED_LINES = 20
# A write that keeps less than this share of a version's words was not made from it.
KEPT_SHARE = 0.25


def with_true_base(edit: Edit, recent: Sequence[tuple[float, Edit]]) -> Edit:
    """`edit` against the version that its writer most likely read. `recent` has what landed, each with its age."""
    # Lines of settings and scripts do not stand alone, so keeping both writers' would only break the file.
    if edit.zone is Zone.CONTROL or not (edit.added and edit.removed and edit.before and edit.after):
        return edit
    earlier = [(age, other) for age, other in recent if other.path == edit.path]
    removed, added = set(edit.removed.values()), list(edit.added.values())[:PAIRED_LINES]
    lacking = [
        (age, lines)
        for age, other in earlier
        if (lines := [line for line in removed.intersection(other.added.values()) if _is_lost(line, added)])
    ]
    if not lacking:
        return edit
    candidates = [edit, *(replace(edit, before=other.before) for _, other in reversed(earlier))]
    best = min(candidates, key=lambda candidate: len(candidate.added) + len(candidate.removed))
    if not _builds_on_base(best):
        return edit
    age, lines = lacking[-1]
    unlike = not any(fuzz.ratio(line, new, score_cutoff=UNLIKE) for line in lines for new in added)
    # Later than moments, only an exact earlier version with lines added to it counts.
    certain = not best.removed and (len(lacking) > 1 or (unlike and age < MINUTE_SECONDS))
    return best if best.added and (age < MOMENTS_SECONDS or certain) else edit


def _builds_on_base(edit: Edit) -> bool:
    """A wipe is made from no version. Merging it would keep the newest lines, and so hide the loss of the rest."""
    words = {word for line in edit.old.lines if not line.startswith("#") for word in line.split()}
    return len(words.intersection(edit.new.text.split())) >= KEPT_SHARE * len(words)


def _is_lost(line: str, added: Sequence[str]) -> bool:
    return bool(line.strip()) and not any(_corrects(new, line) for new in added)


def _corrects(new: str, old: str) -> bool:
    """Whether `new` is `old` finished, trimmed or with a typo mended, rather than another writer's similar line."""
    if not old.endswith("\n") and new.startswith(old):
        return True
    before, after = old.split(), new.split()
    if Indel.distance(before, after) == abs(len(before) - len(after)):
        return min(len(before), len(after)) > 1
    return len(before) == len(after) and all(a == b or _typo(a, b) for a, b in zip(before, after, strict=True))


def _typo(a: str, b: str) -> bool:
    a, b = a.strip(".,;:!?").lower(), b.strip(".,;:!?").lower()
    return a == b or (
        (a + b).isalpha() and len(a + b) > 5 and Levenshtein.distance(a, b) <= 1 + (sorted(a) == sorted(b))
    )
