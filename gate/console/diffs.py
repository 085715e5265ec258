"""Edits as side-by-side rows. A long diff is cut into parts, and every changed character is in one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, zip_longest
from typing import NamedTuple

from gate.core import diff, display, words
from gate.core.change import Edit
from gate.ledger import presenting
from gate.ledger.records import FindingRecord

CONTEXT = 2
PART_ROWS, PART_CHARACTERS = 600, 100_000
# Parts are counted only this far beyond the one shown, so millions of lines cost no more than thousands.
PARTS_AHEAD = 20
# A longer line goes on in further rows. No line this long has word marks, so none is cut through.
ROW_CHARACTERS = words.CHARACTERS
EXCERPT_CHARACTERS = 240

# A line's number, and where in it the row starts.
Place = tuple[int, int]


class Row(NamedTuple):
    """`hunk` is None for unchanged lines. With neither side, the row stands for `skipped` such lines."""

    hunk: int | None
    old: Place | None
    new: Place | None
    skipped: int = 0


class Cell(NamedTuple):
    number: int | str
    pieces: words.Pieces
    cited: str
    unterminated: bool


@dataclass(eq=False)
class File:
    """One edit on the page. `same_as` is an earlier file with the same text before and after."""

    index: int
    edit: Edit
    findings: Sequence[FindingRecord]
    same_as: "File | None" = None
    _marks: dict[int, dict[tuple[str, int], words.Pieces]] = field(default_factory=dict)

    @cached_property
    def shown(self) -> Edit:
        return display.masked(self.edit)

    @property
    def choices(self) -> range:
        """The hunks that can be left out. An edit that changes no line counts as one."""
        return range(0 if self.same_as or self.edit.pulled else len(self.edit.hunks) or 1)

    def rows(self) -> Iterator[Row]:
        if self.same_as or not self.edit.hunks:
            yield Row(None, None, None)
            return
        old, new, at, shift = self.shown.old.lines, self.shown.new.lines, 0, 0
        for number, hunk in enumerate(self.edit.hunks):
            yield from self._unchanged(at, hunk.old_start, shift, CONTEXT * (number > 0), CONTEXT)
            sides = _places(old, hunk.old_start, hunk.old_end), _places(new, hunk.new_start, hunk.new_end)
            yield from (Row(number, left, right) for left, right in zip_longest(*sides))
            at, shift = hunk.old_end, hunk.new_end - hunk.old_end
        yield from self._unchanged(at, len(old), shift, CONTEXT, 0)

    def _unchanged(self, start: int, end: int, shift: int, first: int, last: int) -> Iterator[Row]:
        """The `first` and `last` lines of a stretch between hunks."""
        lines = self.shown.old.lines
        head, tail = start + first, end - last
        if tail - head < 2:
            head = tail = end
        yield from (Row(None, (n, at), (n + shift, at)) for n, at in _places(lines, start, head))
        if tail > head:
            yield Row(None, None, None, tail - head)
        yield from (Row(None, (n, at), (n + shift, at)) for n, at in _places(lines, tail, end))

    def characters(self, row: Row) -> int:
        old = len(self.shown.old.lines[row.old[0] - 1]) if row.old else 0
        new = len(self.shown.new.lines[row.new[0] - 1]) if row.new and row.hunk is not None else old
        return min(max(old, new), ROW_CHARACTERS)

    @cached_property
    def _cited(self) -> dict[tuple[str, int], str]:
        return presenting.cited(self.findings, self.edit.path)

    @cached_property
    def _mixed_endings(self) -> bool:
        return _mixes_endings(self.edit.old.data + self.edit.new.data)

    def cell(self, row: Row, mark: str) -> Cell | None:
        """The old ("-") or the new ("+") side of a row."""
        place, version = (row.old, self.shown.old) if mark == "-" else (row.new, self.shown.new)
        if place is None:
            return None
        number, at = place
        line = version.lines[number - 1]
        crlf = line.endswith("\r\n")
        text = line[:-2] if crlf else line.removesuffix("\n")
        pieces, last = [(text[at : at + ROW_CHARACTERS], False)], at + ROW_CHARACTERS >= len(line)
        if row.hunk is None:
            return Cell("" if at else number, pieces, "", False)
        if row.hunk not in self._marks:
            self._marks[row.hunk] = words.marked(self.shown.hunks[row.hunk])
        if not text.endswith("\r"):
            pieces = self._marks[row.hunk].get((mark, number), pieces)
        if crlf and last and self._mixed_endings:
            pieces = [*pieces, ("\r", True)]
        # A run of lines that one rule cites is labelled once.
        cited = self._cited.get((mark, number), "")
        label = " " if cited and (at or self._cited.get((mark, number - 1)) == cited) else cited
        return Cell("" if at else number, pieces, label, last and not line.endswith("\n"))


def _places(lines: Sequence[str], start: int, end: int) -> Iterator[Place]:
    return ((n + 1, at) for n in range(start, end) for at in range(0, len(lines[n]), ROW_CHARACTERS))


def _mixes_endings(data: bytes) -> bool:
    return 0 < data.count(b"\r\n") < data.count(b"\n")


def files(edits: Sequence[Edit], findings: Sequence[FindingRecord] = ()) -> list[File]:
    listed, first = [], dict[object, File]()
    for index, edit in enumerate(edits):
        key = edit.old.digest, edit.new.digest, edit.pulled
        listed.append(File(index, edit, findings, first.get(key)))
        first.setdefault(key, listed[-1])
    return listed


class Part(NamedTuple):
    """For each file in this part, its runs of rows: (the hunk's number or None, the rows)."""

    files: list[tuple[File, list[tuple[int | None, list[Row]]]]]
    number: int
    of: int

    @property
    def total(self) -> str:
        return f"{self.of}{' or more' * (self.of - self.number >= PARTS_AHEAD)}"


def part(listed: Sequence[File], number: int) -> Part:
    """Part `number`, from 1, or the last if there are fewer."""
    kept: list[tuple[File, Row]] = []
    parts, rows, characters = 1, 0, 0
    for file, row in ((one, row) for one in listed for row in one.rows()):
        if rows >= PART_ROWS or characters >= PART_CHARACTERS:
            parts, rows, characters = parts + 1, 0, 0
            if parts <= number:
                kept = []
        rows, characters = rows + 1, characters + file.characters(row)
        if parts <= number:
            kept.append((file, row))
        elif parts >= number + PARTS_AHEAD:
            break
    runs = [
        (file, [(hunk, list(run)) for hunk, run in groupby((row for _, row in pairs), lambda row: row.hunk)])
        for file, pairs in groupby(kept, lambda pair: pair[0])
    ]
    return Part(runs, min(number, parts), parts)


def excerpt(edits: Sequence[Edit], findings: Sequence[FindingRecord]) -> tuple[str, str] | None:
    """The line that says most about a change, with its "+" or "-": a cited one, or else the first."""
    cited = next((found for found in findings if found["added"] or found["removed"]), None)
    edit = display.masked(next((edit for edit in edits if cited and edit.path == cited["path"]), edits[0]))
    sides = ("+", edit.added, cited["added"] if cited else ()), ("-", edit.removed, cited["removed"] if cited else ())
    lines = [(n not in wanted, mark, line) for mark, side, wanted in sides for n, line in side.items() if line.strip()]
    if not lines:
        return None
    _, mark, line = min(lines, key=lambda found: found[0])
    return mark, line.strip()[:EXCERPT_CHARACTERS]


def editable(edit: Edit) -> str | None:
    """The new text for a text box, unless a browser would alter it, or the box would show or hide too much."""
    text = edit.new.text.removeprefix("\ufeff").replace("\r\n", "\n")
    fits = edit.after and not (edit.pulled or edit.new.fault or _mixes_endings(edit.new.data) or "\r" in text)
    return text if fits and display.safe(text) == text else None


def from_text_box(edit: Edit, text: str) -> bytes:
    """What was typed, with the file's own line endings and byte order mark."""
    ending = "\r\n" if b"\r\n" in edit.new.data else "\n"
    mark = "\ufeff" * edit.new.text.startswith("\ufeff")
    return diff.encode(mark + text.replace("\r\n", "\n").replace("\n", ending))
