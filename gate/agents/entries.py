"""What `gate connect` adds to an agent's settings, and how to tell it from everything else there."""

import json
import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.agents.profiles import Hooks, hooks_of

NAME = "charter-gate"
HOOK = str(Path(__file__).with_name("hook.py"))
# Above hook.py's own deadline, because most agents let a write through when its hook times out.
TIMEOUT_SECONDS = 20
_PLUGINS = Path(__file__).with_name("plugins")

Data = dict[str, Any]


@dataclass(frozen=True)
class Entries:
    agent: str
    python: str
    hook: str
    socket: str

    @property
    def hooks(self) -> Hooks:
        return hooks_of(self.agent)

    @property
    def words(self) -> list[str]:
        # `-I -S` keeps the agent's variables and folders out of the interpreter, and halves its start-up.
        return [self.python, "-I", "-S", self.hook, self.socket, self.agent]

    def command(self, event: str) -> str:
        """Some agents refuse a tool whose hook fails, and a missing interpreter must not stop all work."""
        command = shlex.join([*self.words, event])
        return command if self.hooks.style == "hermes" else f"{command} || true"

    def files(self) -> dict[str, Data | str]:
        """By name: the data to merge into a settings file, or the whole text of a file of our own."""
        hooks = self.hooks
        if hooks.style == "opencode":
            return {hooks.file: self._plugin()}
        if hooks.style == "openclaw":
            package = {"name": NAME, "version": "1.0.0", "type": "module", "openclaw": {"extensions": ["./index.js"]}}
            manifest = {"id": NAME, "activation": {"onStartup": True}, "configSchema": {"type": "object"}}
            return {
                f"extensions/{NAME}/index.js": self._plugin(),
                f"extensions/{NAME}/package.json": json.dumps(package, indent=2) + "\n",
                f"extensions/{NAME}/openclaw.plugin.json": json.dumps(manifest, indent=2) + "\n",
                hooks.file: {
                    "plugins": {"entries": {NAME: {"enabled": True, "hooks": {"allowConversationAccess": True}}}}
                },
            }
        table = {"hooks": {event: [self._entry(event)] for event in hooks.events}}
        if hooks.style == "copilot":
            return {hooks.file: json.dumps({"version": 1, **table}, indent=2) + "\n"}
        if hooks.style == "hermes":
            approvals = [{"event": event, "command": self.command(event)} for event in hooks.events]
            return {hooks.file: table, "shell-hooks-allowlist.json": {"approvals": approvals}}
        return {hooks.file: table}

    def _entry(self, event: str) -> Data:
        hooks, command = self.hooks, self.command(event)
        matcher = {"matcher": f"^({'|'.join(hooks.tools)})$"} if hooks.events[event] in ("before", "after") else {}
        match hooks.style:
            case "copilot":
                return {"type": "command", **matcher, "bash": command, "timeoutSec": TIMEOUT_SECONDS}
            case "hermes":
                return {**matcher, "command": command, "timeout": TIMEOUT_SECONDS}
            case "gemini":
                hook = {"type": "command", "name": NAME, "command": command, "timeout": TIMEOUT_SECONDS * 1000}
                return {**matcher, "hooks": [hook]}
        matcher = matcher and {"matcher": "|".join(hooks.tools)}
        return {**matcher, "hooks": [{"type": "command", "command": command, "timeout": TIMEOUT_SECONDS}]}

    def _plugin(self) -> str:
        text = "".join((_PLUGINS / f"{name}.js").read_text("utf-8") for name in ("forward", self.hooks.style))
        text = text.replace("__TOOLS__", json.dumps(list(self.hooks.tools)))
        return text.replace("__COMMAND__", json.dumps(self.words))

    def without(self, value: Any) -> Any:
        """Settings less this gate's entries, whatever interpreter they name, and less what held only those."""
        if not isinstance(value, dict | list) or not value:
            return value
        kept = {}
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            left = self.without(item)
            emptied = left != item and (not left or (isinstance(key, int) and "hooks" in item and "hooks" not in left))
            if not (emptied or self._is_ours(item) or (key == NAME and self.hooks.style == "openclaw")):
                kept[key] = left
        return kept if isinstance(value, dict) else list(kept.values())

    def _is_ours(self, item: Any) -> bool:
        try:
            words = shlex.split(item["command"][:8192], comments=False)
        except (KeyError, TypeError, ValueError, AttributeError):
            return False
        return words[1:3] + words[4:6] == ["-I", "-S", self.socket, self.agent] and words[7:] in ([], ["||", "true"])


def merged(settings: Any, ours: Any) -> Any:
    """Raises ValueError if the settings have something else where ours must go."""
    if settings is None or not isinstance(ours, dict | list):
        return ours
    if isinstance(settings, list) and isinstance(ours, list):
        return settings + ours
    if isinstance(settings, dict) and isinstance(ours, dict):
        return settings | {key: merged(settings.get(key), value) for key, value in ours.items()}
    raise ValueError(f"it has a {type(settings).__name__} where its agent expects a {type(ours).__name__}")


def holds(settings: Any, ours: Any) -> bool:
    """Whether all of ours is there."""
    if isinstance(ours, dict):
        return isinstance(settings, dict) and all(holds(settings.get(key), value) for key, value in ours.items())
    if isinstance(ours, list):
        return isinstance(settings, list) and all(any(holds(item, own) for item in settings) for own in ours)
    return bool(settings == ours)
