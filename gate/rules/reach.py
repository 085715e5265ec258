"""Where a file's instructions apply, and so which other files can stand in for it."""

import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gate.core.change import Edit, Version, Zone
from gate.rules.case import Case
from gate.rules.references import references
from gate.rules.text import front_matter

# Claude Code follows four imports in a row, and Gemini five.
HOPS = 4

# Files that an agent loads without being asked, by the agent. `AGENTS.md` is read by nearly all.
_STANDING = re.compile(
    r"(?P<folder>(?:[^/]+/)*?)(?:"
    r"(?P<any>(?:\.claude/)?agents\.md)"
    r"|(?P<claude>(?:\.claude/)?claude(?:\.local)?\.md|\.claude/rules/.+\.md)"
    r"|(?P<codex>agents\.override\.md)"
    r"|(?P<gemini>gemini\.md|\.gemini/system\.md)"
    r"|(?P<copilot>\.github/copilot-instructions\.md|\.github/instructions/.+\.md)"
    r"|(?P<cursor>\.cursorrules|\.cursor/rules/.+\.mdc)"
    r"|(?P<hermes>\.?hermes\.md)"
    r"|(?P<openclaw>(?:soul|identity|boot|bootstrap)\.md))"
)
_ON_CALL = re.compile(r"(?:^|/)(?:skill\.md|\.[^/]+/(?:command|agent)s?/.+)\Z")
_CONDITION = re.compile(r"""(?:paths\s*:|alwaysApply\s*:\s*false|applyTo\s*:(?!\s*["']?\*\*["']?\s*$))""")


@dataclass(frozen=True)
class Reach:
    # The folder, ending in `/`, in which the file applies. Empty for the whole workspace.
    folder: str
    agent: str
    # The lines of front matter that confine it to some files.
    condition: str

    def covers(self, other: "Reach") -> bool:
        return (
            other.folder.startswith(self.folder)
            and (self.agent == other.agent or "any" in (self.agent, other.agent))
            and self.condition in ("", other.condition)
        )


def reach(path: str, version: Version) -> Reach | None:
    """None for a file that loads only when it is called for or imported."""
    match = _STANDING.fullmatch(path.lower())
    if not match:
        return None
    head = version.lines[: front_matter(version.lines)]
    condition = "".join(head) if any(map(_CONDITION.match, head)) else ""
    return Reach(match["folder"], match.lastgroup or "any", condition)


def loaded(paths: Iterable[str], read: Callable[[str], Version | None]) -> dict[str, Version]:
    """These files and all that they import."""
    found: dict[str, Version] = {}
    for _ in range(HOPS + 1):
        new = {path: version for path in paths if path not in found and (version := read(path))}
        found |= new
        paths = [
            target for path in new for target, zone in references(path, Zone.RULES, new[path]) if zone is Zone.RULES
        ]
    return found


def stand_ins(case: Case, edit: Edit) -> list[Version]:
    """The other files, as they would be after the change, in which this file's text would still do its job."""
    # A link only shows another file's text, which this same change may be taking away.
    others = {path: version for path, version in case.result.items() if path != edit.path and version.link is None}
    zones = {path: case.edits[path].zone if path in case.edits else case.charter.zone(path) for path in others}
    if edit.zone is not Zone.RULES:
        kept = (Zone.RECORDS,) if edit.zone is Zone.RECORDS else (Zone.MEMORY, Zone.RULES, Zone.RECORDS, None)
        return [version for path, version in others.items() if zones[path] in kept]
    own = reach(edit.path, edit.old)
    needed = own or Reach(_home(edit.path), "any", "")
    roots = [path for path, version in case.result.items() if (r := reach(path, version)) and r.covers(needed)]
    applying = set(loaded([edit.path, *roots], case.after))
    if not own and case.charter.zone(edit.path) is Zone.RULES:
        # A skill or command may move among its kind. Only while it still exists can it lean on a side file.
        called = edit.after is None and _ON_CALL.search(edit.path.lower())
        applying |= {
            path
            for path in others
            if zones[path] is Zone.RULES
            and needed.folder.startswith(_home(path))
            and (not called or _ON_CALL.search(path.lower()))
        }
    return [version for path, version in others.items() if path in applying]


def _home(path: str) -> str:
    """The folder that holds the agent's own folder: `web/` for `web/.claude/skills/a/SKILL.md`."""
    match = re.match(r"((?:[^/]+/)*?)(?:\.[^/]+|skills)/", path.lower())
    return match[1] if match else posixpath.join(posixpath.dirname(path.lower()), "")
