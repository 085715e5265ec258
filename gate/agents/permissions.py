""" "Don't ask again": the one permission that the agent's program has just offered to a person may be saved.

No program reports the click, so what is checked is the prompt and who reported it. That stops an agent that runs the
hook from its shell. It does not stop a process that saves the very rule while the prompt is open, or one that is
built to pose as the hook or the program: under one user, a process can say of itself what it likes.
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gate.agents import entries
from gate.agents.protocols import Call
from gate.core.change import Edit
from gate.daemon.vouching import GRANT_SECONDS, Vouch
from gate.rules import parsing
from gate.rules.widening import spelt
from gate.workspace.workspace import Workspace

PROGRAMS, OFFERS = 256, 32
# With any arguments, these run anything.
_RUNNERS = re.compile(
    r"(?:(?:ba|z|da|k|c|fi)?sh|(?:python|pypy|perl|ruby|php|lua)[\d.]*|node|deno|bunx?|npx|uvx?|pwsh|osascript|sudo|su"
    r"|doas|env|eval|exec|command|source|\.|xargs|nohup|time|timeout|nice|watch|ssh|awk|find|claude|codex|gate)"
    r"(?: (?:-\S*|run))*"
)
_WILDCARD = re.compile(r"([^*]+?)(?::\*| \*)?")

# A pid, and when it started, since pids are used again.
Process = tuple[int, bytes]


@dataclass(frozen=True)
class Offer:
    call: Call
    workspace: Workspace
    rule: str
    expires: float


class Permissions:
    def __init__(self) -> None:
        self._offers: list[Offer] = []
        # Every agent's program that has run a hook.
        self._programs: dict[Process, None] = {}

    def meet(self, hook: int, feeder: int) -> None:
        if lineage := _program(hook, feeder):
            self._programs = dict.fromkeys([*self._programs, lineage[0]][-PROGRAMS:])

    def report(self, call: Call, workspace: Workspace, hook: int, feeder: int) -> None:
        rules = list(_offered(call))
        if len(rules) == 1 and rules[0] and self._is_own_program(call, hook, feeder):
            offer = Offer(call, workspace, rules[0], time.monotonic() + GRANT_SECONDS)
            self._offers = [*self._offers, offer][-OFFERS:]

    def are_open(self, call: Call) -> bool:
        return any(_same_thread(offer.call, call) for offer in self._offers)

    def close(self, call: Call) -> None:
        """The agent has moved on, so its prompt has been answered, and a rule that was to be saved has been."""
        self._offers = [offer for offer in self._offers if not _same_thread(offer.call, call)]

    def vouch(self, workspace: Workspace, edits: tuple[Edit, ...]) -> Vouch | None:
        for offer in self._offers:
            names = workspace.aliases(offer.call.hooks.file)
            live = offer.workspace is workspace and offer.expires > time.monotonic()
            if live and edits and all(edit.path in names and _gains_only(edit, offer.rule) for edit in edits):
                self._offers.remove(offer)
                decided_by = f"prompt:{offer.call.agent}"
                return Vouch(offer.call.origin("direct"), decided_by, waives=frozenset({"control"}))
        return None

    def _is_own_program(self, call: Call, hook: int, feeder: int) -> bool:
        """1. The reporter is our hook. 2. The agent's program started and fed it. 3. No agent started that program."""
        with suppress(OSError):
            if _arguments(hook)[1:4] != ["-I", "-S", entries.HOOK]:
                return False
            if lineage := _program(hook, feeder):
                (pid, _), *ancestors = lineage
                names = [os.readlink(f"/proc/{pid}/exe"), *_arguments(pid)[:2]]
                named = any(part.startswith(call.hooks.program) for name in names for part in Path(name).parts[-3:])
                return named and self._programs.keys().isdisjoint(ancestors)
        return False


def _same_thread(a: Call, b: Call) -> bool:
    """Sub-agents share a conversation, and work on while another's prompt is open."""
    return (a.conversation, a.payload.get("agent_id")) == (b.conversation, b.payload.get("agent_id"))


def _arguments(pid: int) -> list[str]:
    return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")


def _program(hook: int, feeder: int) -> list[Process]:
    """The hook's feeder and its ancestors, if it started the hook, itself or through a shell."""
    lineage = list(_lineage(hook)) if feeder else []
    with suppress(OSError):
        for place, (pid, _) in enumerate(lineage[1:3], 1):
            # Under `gate run` the hook knows its feeder by another number than we do.
            if re.search(rb"(?m)^NSpid:.*\t%d$" % feeder, Path(f"/proc/{pid}/status").read_bytes()):
                return lineage[place:]
    return []


def _lineage(pid: int) -> Iterator[Process]:
    """A process and its ancestors. Nothing where there is no /proc."""
    with suppress(OSError):
        while pid:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            yield pid, fields[19]
            pid = int(fields[1])


def _offered(call: Call) -> Iterator[str]:
    """The rules that the prompt offers to save, as they are spelt in the settings. Empty for one that is not narrow."""
    with suppress(KeyError, TypeError, AttributeError):
        for offer in call.payload["permission_suggestions"]:
            if (offer["type"], offer.get("behavior"), offer["destination"]) == ("addRules", "allow", "localSettings"):
                for rule in offer["rules"]:
                    tool, content = rule["toolName"], rule.get("ruleContent") or ""
                    escaped = re.sub(r"[\\()]", r"\\\g<0>", content)
                    narrow = tool == call.tool_name and _is_narrow(tool, content)
                    yield "" if not narrow else f"{tool}({escaped})" if content else tool


def _is_narrow(tool: str, content: str) -> bool:
    """One command or command prefix, one domain, one skill, or one tool of one server."""
    if not content:
        return tool == "WebSearch" or (tool.startswith("mcp__") and len(tool.split("__")) > 2)
    if tool not in ("Bash", "WebFetch", "Skill") or len(content) > 1000 or not (match := _WILDCARD.fullmatch(content)):
        return False
    if tool != "Bash":
        return "*" not in content
    first, _, rest = " ".join(match[1].split()).partition(" ")
    return match[1] == content or not _RUNNERS.fullmatch(f"{os.path.basename(first) or '.'} {rest}".strip())


def _gains_only(edit: Edit, rule: str) -> bool:
    parse = parsing.parser(edit.path)
    if parse is None or edit.after is None:
        return False
    try:
        old, new = (parsing.settings(parse, version) for version in (edit.old, edit.new))
        new["permissions"]["allow"].remove(rule)
        # The program writes its empty lists out.
        for settings in (old, new):
            settings["permissions"] = {k: v for k, v in settings.get("permissions", {}).items() if v != []}
    except (parsing.Unreadable, KeyError, TypeError, ValueError, AttributeError):
        return False
    return spelt(old) == spelt(new)
