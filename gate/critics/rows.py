"""An edit as the rows that a language model reads: masked, numbered, and each with the heading that it is under."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from gate.core import diff, display
from gate.core.change import Edit, Version, digest
from gate.core.outline import fenced, heading_level

_ITEM = re.compile(r"[ \t]*+(?:[-*+|]|\d{1,9}[.)])[ \t]")
# Headings rank 1 to 6. A list hangs under the paragraph before it, and a nested list under its item.
_PARAGRAPH = 7
_DEEPEST_INDENT = 12
_SHORTEST_SENTENCE = 30


@dataclass(eq=False, slots=True)
class Row:
    """A line that is not blank, or one piece of a long one."""

    number: int
    text: str
    # Rows with equal keys hold the same text, even where masking makes different texts look alike.
    key: str
    continued: bool
    # The heading, lead-in or list item that it stands under, or the start of its own line.
    parent: "Row | None"
    mark: str = " "
    # Where the same words also stand.
    note: str = ""

    def __str__(self) -> str:
        return f"{self.mark}{self.number}{'~' if self.continued else '|'} {self.text}"

    @property
    def size(self) -> int:
        """No less than what it adds to a prompt, with its note and a mark for a gap before it."""
        return len(str(self)) + len(self.note) + len("\n\n...\n")

    @property
    def words(self) -> str:
        """The same for a line that was only indented, renumbered or given another bullet."""
        item = _ITEM.match(self.key)
        return " ".join(self.key[item.end() if item else 0 :].split())

    def ancestors(self) -> Iterator["Row"]:
        """What it stands under, nearest first."""
        row = self.parent
        while row:
            yield row
            row = row.parent


class Sheet:
    """Both sides of one edit, in rows of at most `width` characters."""

    def __init__(self, edit: Edit, width: int) -> None:
        self.edit = edit
        hidden = display.masked(edit)
        self.old, self.new = list(_rows(edit.old, hidden.old, width)), list(_rows(edit.new, hidden.new, width))
        # Compared by row, so one changed sentence in a huge line, or new line endings, cost no more than they say.
        self._hunks = diff.hunks([row.key for row in self.old], [row.key for row in self.new])
        self.removed = [row for hunk in self._hunks for row in self.old[hunk.old_start : hunk.old_end]]
        self.added = [row for hunk in self._hunks for row in self.new[hunk.new_start : hunk.new_end]]
        for mark, rows in (("-", self.removed), ("+", self.added)):
            for row in rows:
                row.mark = mark

    @cached_property
    def name(self) -> str:
        return quoted(display.one_line(self.edit.path))

    def merged(self, size: int) -> tuple[list[Row], list[range]]:
        """All rows in reading order, and the runs of changed ones, each of about `size` characters at most.

        A longer rewrite alternates between old and new text, so that a rule stays near its replacement.
        """
        rows: list[Row] = []
        runs = []
        at = 0
        for hunk in self._hunks:
            rows += self.new[at : hunk.new_start]
            sides = self.old[hunk.old_start : hunk.old_end], self.new[hunk.new_start : hunk.new_end]
            count = math.ceil(sum(row.size for side in sides for row in side) / size)
            for removed, added in zip_longest(*(_slices(side, count) for side in sides), fillvalue=()):
                runs.append(range(len(rows), len(rows) + len(removed) + len(added)))
                rows += [*removed, *added]
            at = hunk.new_end
        return rows + self.new[at:], [run for run in runs if run]

    def current(self) -> dict[Row, Row]:
        """For each unchanged row of the old side, the same row on the new side."""
        old, new = ([row for row in side if row.mark == " "] for side in (self.old, self.new))
        return dict(zip(old, new, strict=True))


def quoted(text: str) -> str:
    """An agent's words inside a row of ours."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _slices(rows: list[Row], count: int) -> list[list[Row]]:
    slices: list[list[Row]] = [[] for _ in range(count)]
    total, done = sum(row.size for row in rows), 0
    for row in rows:
        slices[done * count // total].append(row)
        done += row.size
    return slices


def _rows(true: Version, hidden: Version, width: int) -> Iterator[Row]:
    # Breaks follow sentences, so that both sides of an edit break alike. Each try reads `width` characters at most.
    piece = re.compile(rf".{{{_SHORTEST_SENTENCE},{width - 2}}}?(?:[.!?] |[。！？])|.{{1,{width - 1}}} |.{{1,{width}}}")
    outline: list[tuple[int, Row]] = []
    for number, (raw, line, is_code) in enumerate(zip(true.lines, hidden.lines, fenced(true.lines), strict=True), 1):
        raw, line = _bare(raw, number), display.visible(_bare(line, number))
        if not line:
            continue
        rank = _rank(line, is_code)
        while outline and outline[-1][0] >= rank:
            outline.pop()
        salt = "" if line == raw else digest(diff.encode(raw))
        for index, text in enumerate([line] if len(line) <= width else piece.findall(line)):
            key = text + salt if "[masked " in text or "<U+" in text else text
            row = Row(number, text, key, index > 0, outline[-1][1] if outline else None)
            if not index:
                outline.append((rank, row))
            yield row


def _bare(line: str, number: int) -> str:
    return (line.removeprefix("\ufeff") if number == 1 else line).rstrip(" \t\r\n")


def _rank(line: str, is_code: bool) -> int:
    if not is_code and (level := heading_level(line)):
        return level
    indent = min(len(line) - len(line.lstrip()), _DEEPEST_INDENT)
    return _PARAGRAPH + (1 + indent if is_code or indent or _ITEM.match(line) else 0)
