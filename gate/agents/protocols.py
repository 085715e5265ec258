"""Each agent's hook protocol: its payload as one kind of call, and our answer in its shape."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.agents.profiles import HOOKS, Hooks, Moment, Tool, hooks_of
from gate.core.errors import BadInput
from gate.ledger.records import UNKNOWN, Origin

_NAME = re.compile(r"[\w.:@/+-]{1,128}", re.ASCII)


@dataclass(frozen=True)
class Call:
    agent: str
    event: str
    conversation: str
    cwd: Path
    tool_name: str
    arguments: dict[str, Any]
    payload: dict[str, Any]
    # The name that `gate run` gave the agent, which no payload can change.
    contained_as: str = ""
    # The caller's user, as the kernel says.
    uid: int | None = None

    @property
    def hooks(self) -> Hooks:
        return HOOKS[self.agent]

    @property
    def moment(self) -> Moment:
        return self.hooks.events[self.event]

    @property
    def tool(self) -> Tool | None:
        return self.hooks.tools.get(self.tool_name)

    def origin(self, way: str) -> Origin:
        origin = Origin(
            way=way, agent=self.contained_as or self.agent, conversation=self.conversation, tool=self.tool_name
        )
        return origin if self.uid is None else origin | {"uid": self.uid}


def envelope(hooks: Hooks) -> tuple[str, str, str]:
    """The keys of the conversation, the tool's name and its arguments."""
    if hooks.style == "copilot":
        return "sessionId", "toolName", "toolArgs"
    return "session_id", "tool_name", "tool_input"


def parse(agent: str, event: str, body: bytes) -> Call:
    hooks = hooks_of(agent)
    if event not in hooks.events:
        raise BadInput(f"The gate has no such hook for {agent}. Run `gate connect {agent}` again.")
    try:
        payload = json.loads(body)
        conversation, tool_name, arguments = map(payload.get, envelope(hooks))
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        cwd = Path("/", payload.get("cwd") or "").resolve()
        return Call(agent, event, _name(conversation), cwd, _name(tool_name), dict(arguments or {}), payload)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise BadInput(f"This is not what {agent} sends to a hook.") from None


def _name(value: object) -> str:
    """It goes on the record, where free text could not be erased."""
    return value if isinstance(value, str) and _NAME.fullmatch(value) else UNKNOWN


def answer(hooks: Hooks, event: str, text: str) -> str:
    """Before a tool, `text` refuses the call; otherwise it is context.

    No text is no output. An explicit "allow" would skip the user's own permission prompt.
    """
    if not text:
        return ""
    refusing = hooks.events[event] == "before"
    fields = {"permissionDecision": "deny", "permissionDecisionReason": text}
    fields = fields if refusing else {"additionalContext": text}
    match hooks.style, refusing:
        case ("claude", _) | ("gemini", False):
            return json.dumps({"hookSpecificOutput": {"hookEventName": event, **fields}})
        case "copilot", _:
            return json.dumps(fields)
        case "gemini", True:
            return json.dumps({"decision": "deny", "reason": text})
        case "hermes", True:
            return json.dumps({"decision": "block", "reason": text})
    return json.dumps({"deny" if refusing else "context": text})
