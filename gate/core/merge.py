"""Three-way merge. Edits to neighbouring lines do not conflict, and two insertions at one place both survive."""

from bisect import bisect_left, bisect_right
from dataclasses import replace

from rapidfuzz import fuzz, process

from gate.core import diff
from gate.core.change import Edit, Version
from gate.core.diff import Hunk
from gate.core.errors import Conflict

# Lines are paired with their rewordings only in hunks of up to this many pairs.
PAIRS = 10_000


def rebase(edit: Edit, current: Version | None, *, force: bool = False) -> Edit:
    """The same edit, made to `current`. Raises Conflict, unless `force` lets the edit's own lines win."""
    if current == edit.before:
        return edit
    if current == edit.after or edit.pulled:
        return replace(edit, before=current)
    if current is None or edit.after is None:
        if not force:
            what = "has been deleted" if current is None else "has changed, and this would delete it"
            raise Conflict(f"{edit.path} {what}.")
        return replace(edit, before=current)
    try:
        text = merge(edit.old.text, current.text, edit.new.text, force=force)
    except Conflict as conflict:
        raise Conflict(f"{edit.path}: {conflict}") from None
    mode = current.mode if edit.before is None or edit.old.mode == edit.new.mode else edit.new.mode
    link = current.link if edit.old.link == edit.new.link else edit.new.link
    return replace(edit, before=current, after=Version(diff.encode(text), mode, link, edit.new.fault))


def merge(base: str, ours: str, theirs: str, *, force: bool = False) -> str:
    """`ours` with the changes that lead from `base` to `theirs`."""
    # Compare lines without their endings: a missing final newline or a switch to CRLF is no conflict.
    old, mine, new = diff.split(base), diff.split(ours), diff.split(theirs)
    ending = "\r\n" if (mine or new or [""])[0].endswith("\r\n") else "\n"
    old_keys, my_keys, new_keys = ([line.rstrip("\r\n") for line in side] for side in (old, mine, new))
    moved = _fine_hunks(old_keys, my_keys)
    merged: list[str] = []
    at = 0
    for hunk in _fine_hunks(old_keys, new_keys):
        # Hunks are in order, so those that touch this one are found without looking at the rest.
        passed = bisect_left(moved, hunk.old_start, key=lambda other: other.old_end)
        near = moved[passed : bisect_right(moved, hunk.old_end, key=lambda other: other.old_start)]
        if any(_same(hunk, other) for other in near):
            continue
        clashes = [other for other in near if _overlap(hunk, other)]
        if clashes and not force:
            start = clashes[0].new_start
            now = " / ".join(clashes[0].added)[:200]
            raise Conflict(f"line {start + 1} has changed since this was written, and now reads {now!r}.")
        first = min(h.old_start for h in (hunk, *clashes))
        last = max(h.old_end for h in (hunk, *clashes))
        # How far our own changes above it have moved its first line.
        above = bisect_right(moved, first, key=lambda other: other.old_end)
        shift = moved[above - 1].new_end - moved[above - 1].old_end if above else 0
        start = max(at, first + shift)
        end = last + shift + sum(len(other.added) - len(other.removed) for other in clashes)
        added = new[hunk.new_start : hunk.new_end]
        if not hunk.removed:
            added = added[_already_there(hunk, near) :]
        merged += [*mine[at:start], *added]
        at = max(start, end)
    merged += mine[at:]
    text = "".join(line if line.endswith("\n") else line + ending for line in merged)
    decider = ours if theirs.endswith("\n") == base.endswith("\n") else theirs
    return text.removesuffix("\n").removesuffix("\r") if decider and not decider.endswith("\n") else text


def _fine_hunks(old: list[str], new: list[str]) -> list[Hunk]:
    """Hunks in which a reworded line stands alone, so that a clash over it leaves its neighbours out."""
    fine = []
    for hunk in diff.hunks(old, new):
        i, j = hunk.old_start, hunk.new_start
        cuts = []
        if 1 < len(hunk.removed) * len(hunk.added) <= PAIRS:
            for at in range(i, hunk.old_end):
                rest = [line[:200] for line in new[j : hunk.new_end]]
                if match := process.extractOne(old[at][:200], rest, scorer=fuzz.ratio, score_cutoff=70):
                    j += match[2] + 1
                    cuts += [(at, j - 1), (at + 1, j)]
        i, j = hunk.old_start, hunk.new_start
        for a, b in (*cuts, (hunk.old_end, hunk.new_end)):
            if old[i:a] != new[j:b]:
                fine.append(Hunk(i, j, tuple(old[i:a]), tuple(new[j:b])))
            i, j = a, b
    return fine


def _same(a: Hunk, b: Hunk) -> bool:
    return (a.old_start, a.removed, a.added) == (b.old_start, b.removed, b.added)


def _overlap(a: Hunk, b: Hunk) -> bool:
    """Whether both touch one line, or one inserts in the middle of what the other replaces."""
    return a.old_start < b.old_end and b.old_start < a.old_end


def _already_there(insertion: Hunk, moved: list[Hunk]) -> int:
    """How many of an insertion's first lines the other side has already inserted at the same place."""
    there = next((h.added for h in moved if not h.removed and h.old_start == insertion.old_start), ())
    lines = insertion.added
    if any(there[i : i + len(lines)] == lines for i in range(len(there))):
        return len(lines)
    # Only a whole insertion counts: two notes that merely open with the same heading each keep theirs.
    return len(there) if lines[: len(there)] == there else 0
