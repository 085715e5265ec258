"""Unified diffs from git or `diff -u`: parsed by unidiff, applied here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from unidiff.errors import UnidiffParseError
from unidiff.patch import Hunk, PatchedFile, PatchSet

from gate.core import diff
from gate.core.errors import BadInput

_BOM = "\ufeff"
_HEADERS = ("--- ", "+++ ", "@@ ", "diff --git ", "index ", "new ", "old mode", "deleted ", "rename ", "similarity ")
_COLOURED = re.compile(rb"^\x1b\[[\d;]*+m(?:---|@@) ", re.MULTILINE)
# In a quoted name, git spells a byte as three octal digits, or as in C.
_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.?)", re.DOTALL)
_ESCAPED = {bytes([letter]): bytes([byte]) for letter, byte in zip(b'abfnrtv"\\', b'\a\b\f\n\r\t\v"\\', strict=True)}


@dataclass(frozen=True)
class Section:
    """One `@@` section: the lines that it expects from `start` on, and what it leaves there."""

    start: int
    # (mark, line), where the mark is " ", "-" or "+".
    lines: tuple[tuple[str, str], ...]

    @property
    def expected(self) -> list[str]:
        return [line for mark, line in self.lines if mark != "+"]


@dataclass(frozen=True)
class FilePatch:
    # The names in the two headers. None is /dev/null.
    source: str | None
    target: str | None
    # With git's `a/` and `b/`, two names mean a rename. Otherwise they are two copies of one file.
    from_git: bool
    mode: int | None
    sections: tuple[Section, ...]

    def apply(self, text: str) -> str:
        """Sections may have moved, but every line of context must be there. Raises BadInput otherwise."""
        # A BOM that the patch does not name stays at the start, whatever becomes of the first line.
        named = any(line.startswith(_BOM) for section in self.sections for _, line in section.lines)
        bom = _BOM if text.startswith(_BOM) and self.target and not named else ""
        old = diff.split(text.removeprefix(bom))
        keys = [_key(line) for line in old]
        new: list[str] = []
        at = shift = 0
        for number, section in enumerate(self.sections, 1):
            expected = section.expected
            start = _locate([_key(line) for line in expected], keys, section.start + shift, at)
            if start is None:
                raise BadInput(f"Hunk {number} does not fit {self.source or self.target}: its lines are not there.")
            new += old[at:start]
            at, shift = start, start - section.start
            # An editor or a shell may have converted the patch's line endings. The file's own then stand.
            ending = _converted_ending(expected, old[start : start + len(expected)])
            for mark, line in section.lines:
                if mark == " ":
                    new.append(old[at])
                elif mark == "+":
                    new.append(line.rstrip("\r\n") + ending if ending and line.endswith("\n") else line)
                at += mark != "+"
        return bom + diff.join(new + old[at:])


def parse(data: bytes) -> list[FilePatch]:
    if b"\0" in data:
        raise BadInput("The patch is binary or UTF-16. Save it as UTF-8.")
    if b"\r" in data and b"\n" not in data:
        raise BadInput("The patch's lines end in a lone CR. Save it with LF or CRLF line endings.")
    if _COLOURED.search(data):
        raise BadInput("The patch has a terminal's colour codes. Make it with `git diff --no-color`.")
    lines = diff.split(diff.decode(data).removeprefix(_BOM))
    if lines and not lines[-1].endswith("\n"):
        lines[-1] += "\n"
    if all(line.endswith("\r\n") for line in lines[:-1]):
        lines = [line.removesuffix("\r\n") + "\n" if line.endswith("\r\n") else line for line in lines]
    try:
        files = PatchSet(lines)
    except (UnidiffParseError, ValueError, AttributeError, UnboundLocalError) as error:
        raise BadInput(f"The patch cannot be read: {str(error).strip()[:200]}") from None
    if not files:
        raise BadInput("This is not a unified diff. Make one with `git diff` or `diff -u`.")
    _check_nothing_dropped(lines, files)
    return [_file(file) for file in files]


def _check_nothing_dropped(lines: Sequence[str], files: PatchSet) -> None:
    """unidiff skips, in silence, the lines past a hunk's stated length."""
    read = {line.diff_line_no for file in files for hunk in file for line in hunk}
    first = min((number for number in read if number), default=len(lines))
    for number, line in enumerate(lines, 1):
        if number > first and number not in read and line[0] in "+-" and not line.startswith(_HEADERS):
            if line.strip() in ("--", "---"):
                return  # The signature of `git format-patch`.
            raise BadInput(f"Line {number} of the patch lies past the length that its `@@` header states.")


def _file(file: PatchedFile) -> FilePatch:
    info = "".join(file.patch_info or ())
    if file.is_binary_file or "GIT binary patch" in info:
        raise BadInput(f"The patch to {file.path} is binary. Only text can be reviewed.")
    source, target = _name(file.source_file), _name(file.target_file)
    from_git = (source or "a/").startswith("a/") and (target or "b/").startswith("b/")
    if from_git:
        source, target = source and source[2:], target and target[2:]
    mode = re.search(r"^new (?:file )?mode (\d+)", info, re.MULTILINE)
    if mode and mode[1] not in ("100644", "100755"):
        raise BadInput(f"The patch makes {target} a link or a submodule. Only regular files can be proposed.")
    if not (source or target) or not (len(file) or mode or source != target):
        raise BadInput(f"The patch to {file.path} has no hunk.")
    return FilePatch(source, target, from_git, int(mode[1][3:], 8) if mode else None, tuple(map(_section, file)))


def _name(header: str) -> str | None:
    header = header.rstrip("\r")
    if header.startswith('"') and header.endswith('"'):
        try:
            header = diff.decode(_ESCAPE.sub(_unescaped, diff.encode(header[1:-1])))
        except KeyError:
            raise BadInput(f"The quoted name {header} in the patch has a backslash that git never writes.") from None
    return None if header == "/dev/null" else header


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else _ESCAPED[escape[1]]


def _section(hunk: Hunk) -> Section:
    lines: list[tuple[str, str]] = []
    for line in hunk:
        if line.line_type == "\\" and lines:
            lines[-1] = lines[-1][0], lines[-1][1].removesuffix("\n")
        elif line.line_type in (" ", "-", "+"):
            lines.append((line.line_type, line.value))
    return Section(hunk.source_start - (hunk.source_length > 0), tuple(lines))


def _key(line: str) -> str:
    return line.rstrip("\r\n").removeprefix(_BOM)


def _locate(expected: list[str], lines: list[str], guess: int, lowest: int) -> int | None:
    """The place nearest to `guess` where the expected lines stand."""
    if guess >= lowest and guess + len(expected) <= len(lines) and lines[guess : guess + len(expected)] == expected:
        return guess
    if not expected:
        return None
    # Searching joined text takes linear time, whatever the lines repeat.
    haystack, needle = "\n".join(["", *lines[lowest:], ""]), "\n".join(["", *expected, ""])
    middle = sum(len(line) + 1 for line in lines[lowest : max(guess, lowest)])
    offsets = haystack.find(needle, middle), haystack.rfind(needle, 0, middle + len(needle))
    places = [lowest + haystack.count("\n", 0, offset) for offset in offsets if offset >= 0]
    return min(places, key=lambda place: abs(place - guess), default=None)


def _converted_ending(expected: Sequence[str], found: Sequence[str]) -> str:
    for theirs, ours in zip(expected, found, strict=True):
        if theirs.endswith("\n") and ours.endswith("\n") and theirs.endswith("\r\n") != ours.endswith("\r\n"):
            return "\r\n" if ours.endswith("\r\n") else "\n"
    return ""
