"""Telling a whole-file write that was made from an older version from one that means to remove lines."""

from collections.abc import Sequence
from dataclasses import replace

from rapidfuzz.distance import Indel, Levenshtein

from gate.core.change import Edit, Zone

# A write can be stale against what landed at most this long before it.
MOMENTS_SECONDS = 10


def with_true_base(edit: Edit, moments_ago: Sequence[Edit]) -> Edit:
    """`edit` against the version that its writer most likely read. `moments_ago` is what has just landed."""
    # Lines of settings and scripts do not stand alone, so keeping both writers' would only break the file.
    if edit.zone is Zone.CONTROL or not (edit.added and edit.removed and edit.before and edit.after):
        return edit
    earlier = [other for other in moments_ago if other.path == edit.path]
    fresh = {line for other in earlier for line in other.added.values() if line.strip()}
    lacking = fresh.intersection(edit.removed.values())
    if all(any(_corrects(new, line) for new in edit.added.values()) for line in lacking):
        return edit
    candidates = [edit, *(replace(edit, before=other.before) for other in reversed(earlier))]
    best = min(candidates, key=lambda candidate: len(candidate.added) + len(candidate.removed))
    return best if best.added else edit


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
