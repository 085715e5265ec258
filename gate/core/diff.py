"""Line diffs. Only `\\n` ends a line, so form feeds, lone CRs and U+2028 stay where they are."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import compress, count
from operator import ne

# An exact alignment needs a bit for each pair of lines. Past this many pairs we anchor on unique lines first.
EXACT_PAIRS = 25_000_000
NO_NEWLINE = "\\ No newline at end of file\n"


@dataclass(frozen=True)
class Hunk:
    """One run of changed lines. Positions count from 0, and lines keep their endings."""

    old_start: int
    new_start: int
    removed: tuple[str, ...]
    added: tuple[str, ...]

    @property
    def old_end(self) -> int:
        return self.old_start + len(self.removed)

    @property
    def new_end(self) -> int:
        return self.new_start + len(self.added)


def decode(data: bytes) -> str:
    """Text that `encode` turns back into the same bytes, whatever they are."""
    return data.decode("utf-8", "surrogateescape")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def split(text: str) -> list[str]:
    """The lines of a text, each with its ending."""
    return StringIO(text, newline="\n").readlines()


def join(lines: Sequence[str]) -> str:
    """Lines as a text. One that ended its file without a newline gets one, if it is no longer the last."""
    return "".join(line if line.endswith("\n") else line + "\n" for line in lines[:-1]) + "".join(lines[-1:])


def hunks(old: Sequence[str], new: Sequence[str]) -> list[Hunk]:
    """What turns `old` into `new`, in order."""
    found = []
    i = j = 0
    for a, b, size in [*_matches(old, new), (len(old), len(new), 0)]:
        if size == 0 and (a, b) != (len(old), len(new)):
            continue
        if a > i or b > j:
            found.append(Hunk(i, j, tuple(old[i:a]), tuple(new[j:b])))
        i, j = a + size, b + size
    return found


def _matches(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    """Runs of equal lines, as (position in old, position in new, length)."""
    shorter = min(len(old), len(new))
    head = next(compress(count(), map(ne, old, new)), shorter)
    tail = min(shorter - head, next(compress(count(), map(ne, reversed(old), reversed(new))), shorter))
    yield 0, 0, head
    if head + tail < shorter:
        middles = old[head : len(old) - tail], new[head : len(new) - tail]
        yield from ((head + i, head + j, size) for i, j, size in _aligned(*middles))
    yield len(old) - tail, len(new) - tail, tail


def _aligned(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int, int]]:
    from rapidfuzz.distance import Indel

    # Numbers in place of lines: the library compares hashes, and a collision must not hide a change.
    numbers: dict[str, int] = {}
    a = [numbers.setdefault(line, len(numbers)) for line in old]
    b = [numbers.setdefault(line, len(numbers)) for line in new]
    i = j = 0
    for x, y in [*(_anchors(a, b) if len(a) * len(b) > EXACT_PAIRS else ()), (len(a), len(b))]:
        if 0 < (x - i) * (y - j) <= EXACT_PAIRS * 16:
            for block in Indel.opcodes(a[i:x], b[j:y]).as_matching_blocks()[:-1]:
                yield i + block.a, j + block.b, block.size
        if x < len(a):
            yield x, y, 1
        i, j = x + 1, y + 1


def _anchors(a: list[int], b: list[int]) -> list[tuple[int, int]]:
    """The longest run, in order, of lines that stand once on each side (patience sorting)."""
    in_a, in_b = Counter(a), Counter(b)
    place = {line: j for j, line in enumerate(b) if in_b[line] == 1 and in_a[line] == 1}
    pairs = [(i, place[line]) for i, line in enumerate(a) if line in place]
    tops: list[int] = []
    ends: list[int] = []
    previous = []
    for n, (_, j) in enumerate(pairs):
        pile = bisect_left(tops, j)
        tops[pile : pile + 1], ends[pile : pile + 1] = [j], [n]
        previous.append(ends[pile - 1] if pile else -1)
    run, n = [], ends[-1] if ends else -1
    while n >= 0:
        run.append(pairs[n])
        n = previous[n]
    return run[::-1]


def apply(old: Sequence[str], changes: Sequence[Hunk]) -> list[str]:
    """`old` with some or all of its hunks applied."""
    lines: list[str] = []
    at = 0
    for hunk in changes:
        lines += [*old[at : hunk.old_start], *hunk.added]
        at = hunk.old_end
    return [*lines, *old[at:]]


def unified(old: Sequence[str], changes: Sequence[Hunk], context: int = 3) -> Iterator[str]:
    """The `@@` sections of a unified diff, a line at a time."""
    groups: list[list[Hunk]] = []
    for hunk in changes:
        if groups and hunk.old_start - groups[-1][-1].old_end <= 2 * context:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(context, first.old_start), min(context, len(old) - last.old_end)
        yield (
            f"@@ -{_span(first.old_start - lead, last.old_end + trail)}"
            f" +{_span(first.new_start - lead, last.new_end + trail)} @@\n"
        )
        at = first.old_start - lead
        for hunk in group:
            yield from _marked(" ", old[at : hunk.old_start])
            yield from _marked("-", hunk.removed)
            yield from _marked("+", hunk.added)
            at = hunk.old_end
        yield from _marked(" ", old[at : at + trail])


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _marked(mark: str, lines: Sequence[str]) -> Iterator[str]:
    for line in lines:
        if line.endswith("\n"):
            yield mark + line
        else:
            yield mark + line + "\n"
            yield NO_NEWLINE
