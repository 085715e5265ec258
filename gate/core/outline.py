"""The outline of a Markdown text: its headings and its code fences."""

import re
from collections.abc import Iterable, Iterator

_HEADING = re.compile(r"\ufeff? {0,3}(#{1,6})[ \t]")
_FENCE = re.compile(r"[\s\ufeff>]*+(`{3,}+(?!.*`)|~{3,}+)")


def heading_level(line: str) -> int:
    """1 to 6 for a heading, or 0."""
    match = _HEADING.match(line)
    return len(match[1]) if match else 0


def fenced(lines: Iterable[str]) -> Iterator[bool]:
    """For each line, whether it is part of a fenced block. The two fences are."""
    fence = ""
    for line in lines:
        mark = _FENCE.match(line) if "```" in line or "~~~" in line else None
        yield bool(fence or mark)
        if mark and not fence:
            fence = mark[1]
        elif mark and mark[1].startswith(fence) and not line[mark.end() :].strip():
            fence = ""
