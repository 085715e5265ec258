"""Which agents read a file, where its instructions apply, and so which other files can stand in for it."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from gate.core.change import Edit, Version, Zone
from gate.rules.case import Case
from gate.rules.references import home, imported, is_callable
from gate.rules.text import front_matter

# Claude Code follows four imports in a row, and Gemini five.
HOPS = 4

Read = Callable[[str], Version | None]

# Files that show an agent to be in use in a workspace.
_SIGNS = {
    "claude-code": (
        "CLAUDE.md",
        "CLAUDE.local.md",
        ".claude/CLAUDE.md",
        ".claude/settings.json",
        ".claude/settings.local.json",
    ),
    "codex": (".codex/config.toml", ".codex/hooks.json", "AGENTS.override.md"),
    "opencode": ("opencode.json", "opencode.jsonc", ".opencode/opencode.json"),
    "openclaw": ("openclaw.json", "SOUL.md", "IDENTITY.md", "BOOTSTRAP.md"),
    "hermes": (".hermes.md", "HERMES.md", ".hermes/config.yaml", "memories/MEMORY.md"),
}
# Files that an agent loads without being asked, by the agent. `AGENTS.md` is read by nearly all.
_STANDING = re.compile(
    r"(?P<folder>(?:[^/]+/)*?)(?:"
    r"(?P<any>(?:\.claude/)?AGENTS\.md)"
    r"|(?P<claude>(?:\.claude/)?CLAUDE(?:\.local)?\.md|\.claude/rules/.+\.md)"
    r"|(?P<codex>AGENTS\.override\.md)"
    r"|(?P<gemini>(?:\.gemini/)?GEMINI\.md|\.gemini/system\.md)"
    r"|(?P<copilot>\.github/copilot-instructions\.md|\.github/instructions/.+\.md)"
    r"|(?P<cursor>\.cursorrules|\.cursor/rules/.+\.mdc)"
    r"|(?P<hermes>\.hermes\.md|HERMES\.md)"
    r"|(?P<openclaw>(?:SOUL|IDENTITY|BOOT)\.md))"
)
_CONDITION = re.compile(r"""(?:paths\s*:|alwaysApply\s*:\s*false|applyTo\s*:(?!\s*["']?\*\*["']?\s*$))""")
# While the first file exists, the agent leaves the others in its folder unread.
_PRECEDENCE = (
    ("claude-code", "CLAUDE.md", ("AGENTS.md", ".claude/AGENTS.md")),
    ("claude-code", ".claude/CLAUDE.md", ("AGENTS.md", ".claude/AGENTS.md")),
    ("codex", "AGENTS.override.md", ("AGENTS.md",)),
    ("opencode", "AGENTS.md", ("CLAUDE.md",)),
    ("hermes", ".hermes.md", ("HERMES.md", "AGENTS.md", "CLAUDE.md", ".cursorrules")),
    ("hermes", "HERMES.md", ("AGENTS.md", "CLAUDE.md", ".cursorrules")),
    ("hermes", "AGENTS.md", ("CLAUDE.md", ".cursorrules")),
    ("hermes", "CLAUDE.md", (".cursorrules",)),
)


def agents(case: Case) -> set[str]:
    """The agents that the charter names, or else those that the workspace shows signs of."""
    if named := case.charter.settings.rules.load_limit.agents:
        return set(named)
    return {agent for agent, signs in _SIGNS.items() if any(path in case.files or path in case.edits for path in signs)}


def shadowed(case: Case, path: str, read: Read) -> dict[str, str]:
    """The files that go unread if one stands at `path`, each with the agent that skips it."""
    folder = home(path)
    found: dict[str, str] = {}
    for agent, first, others in _PRECEDENCE:
        if path == folder + first and (agent in ("claude-code", "codex") or agent in agents(case)):
            found |= {folder + other: agent for other in others if read(folder + other)}
    return found


@dataclass(frozen=True)
class Reach:
    # The folder, ending in `/`, in which the file applies. Empty for the whole workspace.
    folder: str
    agent: str
    # The front matter, if it confines the file to some paths.
    condition: str = ""

    def covers(self, other: "Reach") -> bool:
        alike = (
            self.agent == other.agent
            or (self.agent == "any" and other.agent != "gemini")
            or (other.agent == "any" and self.agent in ("claude", "codex"))
        )
        return alike and other.folder.startswith(self.folder) and self.condition in ("", other.condition)


def reach(path: str, version: Version) -> Reach | None:
    """None for a file that loads only when it is called for or imported."""
    match = _STANDING.fullmatch(path)
    if not match:
        return None
    head = version.lines[: front_matter(version.lines)] if re.search(r"/(?:rules|instructions)/", path) else []
    return Reach(match["folder"], match.lastgroup or "any", "".join(head) if any(map(_CONDITION.match, head)) else "")


def loaded(paths: Iterable[str], read: Read) -> dict[str, Version]:
    """These files and all that they import."""
    found: dict[str, Version] = {}
    for _ in range(HOPS + 1):
        new = {path: version for path in paths if path not in found and (version := read(path))}
        found |= new
        paths = [target for path, version in new.items() for target in imported(path, version)]
    return found


def applying(case: Case, edit: Edit) -> dict[str, Version]:
    """The rule files that, after the change, load wherever this one did."""
    needed = reach(edit.path, edit.old)
    unread = shadowed(case, edit.path, case.after) if edit.after else {}
    roots = [
        path
        for path, version in case.result.items()
        if (found := reach(path, version)) and found.covers(needed or Reach("", found.agent)) and path not in unread
    ]
    return loaded([edit.path, *roots], case.after)


def stand_ins(case: Case, edit: Edit) -> dict[str, Version]:
    """The other files, as they would be after the change, in which this file's text would still do its job."""
    # A link only shows another file's text, which this same change may be taking away.
    others = {path: version for path, version in case.result.items() if path != edit.path and version.link is None}

    if edit.zone is not Zone.RULES:
        kept = (Zone.RECORDS,) if edit.zone is Zone.RECORDS else (Zone.MEMORY, Zone.RULES, Zone.RECORDS, None)
        return {path: version for path, version in others.items() if case.zones[path] in kept}
    paths = set(applying(case, edit))
    if not reach(edit.path, edit.old) and case.charter.zone(edit.path) is Zone.RULES:
        # A skill or command may move among its kind. Only while it still exists can it lean on a side file.
        gone = edit.after is None and is_callable(edit.path)
        paths |= {
            path
            for path in others
            if case.zones[path] is Zone.RULES
            and home(edit.path).startswith(home(path))
            and (is_callable(path) or not gone)
        }
    return {path: version for path, version in others.items() if path in paths}
