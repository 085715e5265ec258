"""One text as the difference from another."""

import struct
from itertools import accumulate

# A delta is a row of splices, last first: where, how many bytes go, how many come, and those that come.
_SPLICE = struct.Struct("<III")
# Between the common start and the common end, less than this is not worth comparing by lines.
_WORTH_A_DIFF = 256


def make(old: bytes, new: bytes) -> bytes:
    start = _common(old, new, from_end=False)
    end = min(_common(old, new, from_end=True), len(old) - start, len(new) - start)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if min(len(old), len(new)) < _WORTH_A_DIFF:
        return _SPLICE.pack(start, len(old), len(new)) + new
    from gate.core import diff  # Only writers pay for this import.

    # In Latin-1 a character is a byte, so lengths are offsets.
    lines = diff.split(old.decode("latin-1"))
    offsets = list(accumulate(map(len, lines), initial=start))
    splices = []
    for hunk in reversed(diff.hunks(lines, diff.split(new.decode("latin-1")))):
        added, at = "".join(hunk.added).encode("latin-1"), offsets[hunk.old_start]
        splices.append(_SPLICE.pack(at, offsets[hunk.old_end] - at, len(added)) + added)
    return b"".join(splices)


def apply(text: bytearray, delta: bytes) -> bytearray:
    """Changes `text` in place. A damaged delta gives a wrong text, which its digest shows."""
    at = 0
    while at < len(delta):
        head, at = delta[at : at + _SPLICE.size], at + _SPLICE.size
        start, removed, added = _SPLICE.unpack(head.ljust(_SPLICE.size, b"\xff"))
        text[start : start + removed] = delta[at : at + added]
        at += added
    return text


def _common(a: bytes, b: bytes, *, from_end: bool) -> int:
    """How many bytes both start or end with. Halving keeps the comparing in C."""
    view, same, most = memoryview(b), 0, min(len(a), len(b))
    size = most
    while same < most:
        if from_end:
            equal = a.endswith(view[len(b) - size : len(b) - same], 0, len(a) - same)
        else:
            equal = a.startswith(view[same:size], same)
        same, most = (size, most) if equal else (same, size - 1)
        size = (same + most + 1) // 2
    return same
