"""The files that a guarded file pulls in: `@` imports of instructions, and scripts that settings run."""

import posixpath
import re
from collections.abc import Iterator

from gate.core.change import Version, Zone
from gate.rules.text import unfenced

_IMPORT = re.compile(r"(?<![^\s\ufeff*_(>])@((?:\\ |[^\s`])++)")
_SPAN = re.compile(r"(?<!`)(`{1,3}+)(?!`)[^`]*+\1(?!`)")
_PATH = re.compile(r"[\w.~/]")


def references(path: str, zone: Zone, version: Version) -> list[tuple[str, Zone]]:
    """Paths inside the workspace, relative to it, each with the zone that it joins. They need not exist."""
    found = []
    if zone is Zone.RULES:
        found += [(target, Zone.RULES) for _, name in imports(version) if (target := resolve(path, name))]
    return [reference for reference in dict.fromkeys(found) if reference[0] != path]


def imports(version: Version) -> Iterator[tuple[int, str]]:
    """Each `@name` outside code, with its line number. A name that ends a sentence comes with and without its stop."""
    if b"@" not in version.data:
        return
    for number, line in unfenced(version.lines):
        if "@" in line:
            for match in _IMPORT.finditer(_SPAN.sub(" ", line)):
                written = match[1].partition("#")[0].replace("\\ ", " ")
                for name in dict.fromkeys((written.rstrip(".,;:!?)*_\"'"), written)):
                    if _PATH.match(name) and name.strip("./~") and "\0" not in name:
                        yield number, name


def resolve(path: str, name: str) -> str | None:
    """Where a name written in the file at `path` leads, or None if that is outside the workspace."""
    target = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
    return None if name.startswith(("/", "~/")) or target.split("/")[0] in (".", "..") else target
