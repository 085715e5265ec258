"""The `*** Begin Patch` format that Codex and others take, applied as they apply it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

NAMES = r"(?m)^[ \t]*\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)"
_HEAD = re.compile(r"\*\*\* (Add File|Update File|Delete File|Move to): (.+)")


@dataclass
class Section:
    action: str
    name: str
    moved_to: str = ""
    lines: list[str] = field(default_factory=list)


def sections(patch: str) -> list[Section]:
    found: list[Section] = []
    for line in patch.replace("\r\n", "\n").strip().split("\n"):
        if line.strip() == "*** End Patch":
            break
        head = _HEAD.fullmatch(line.rstrip())
        if head and head[1] != "Move to":
            found.append(Section(head[1], head[2].strip()))
        elif head and found:
            found[-1].moved_to = head[2].strip()
        elif found:
            found[-1].lines.append(line)
    return found


def added(section: Section) -> str:
    return "".join(line[1:] + "\n" for line in section.lines if line.startswith("+"))


def updated(section: Section, text: str) -> str:
    """Raises ValueError if the patch does not fit."""
    ending = "\r\n" if "\r\n" in text else "\n"
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []
    finder = _Finder(lines)
    result: list[str] = []
    appended: list[str] = []
    done = at = 0
    for anchor, rows, at_end in _chunks(section.lines):
        if anchor:
            at = finder.find([anchor], at) + 1
        old = [row[1:] for row in rows if not row.startswith("+")]
        if not old:
            appended += [row[1:] for row in rows]
            continue
        at = finder.find(old, max(at, len(lines) - len(old)) if at_end else at)
        result += [*lines[done:at], *(row[1:] for row in rows if not row.startswith("-"))]
        done = at = at + len(old)
    return "".join(line + ending for line in (*result, *lines[done:], *appended))


def _chunks(rows: list[str]) -> Iterator[tuple[str, list[str], bool]]:
    """Each as (a line that comes before it, its rows, whether it ends the file)."""
    anchor, body = "", list[str]()
    for row in (*rows, "@@"):
        at_end = row.strip() == "*** End of File"
        if row.startswith("@@") or at_end:
            if body or anchor:
                yield anchor, body, at_end
            anchor, body = "" if at_end else row[3:], []
        elif row[:1] in ("", " ", "+", "-"):
            body.append(row)
        else:
            raise ValueError("not a line of a patch")


class _Finder:
    """Finds runs of lines, whatever space is around them, in time linear in the text."""

    def __init__(self, lines: list[str]) -> None:
        self._text = self._joined(lines)
        self._starts = [found.start() for found in re.finditer("\n", self._text)]

    @staticmethod
    def _joined(lines: list[str]) -> str:
        return "\n" + "".join(line.strip() + "\n" for line in lines)

    def find(self, wanted: list[str], first: int) -> int:
        start = self._starts[first]
        return first + self._text.count("\n", start, self._text.index(self._joined(wanted), start))
