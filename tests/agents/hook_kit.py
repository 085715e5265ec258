"""Plays an agent's program: fires the hooks that `gate connect` wrote, with payloads as the real ones send them."""

import json
import subprocess

from world import PATIENCE

import gate.agents.requests  # noqa: F401
from gate.daemon import client
from gate.rules import parsing

LOCAL = ".claude/settings.local.json"
FILES = {
    "claude-code": LOCAL,
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "copilot": ".github/hooks/charter-gate.json",
    "hermes": "../home/.hermes/config.yaml",
}
BEFORE = {
    "claude-code": "PreToolUse",
    "codex": "PreToolUse",
    "gemini": "BeforeTool",
    "copilot": "preToolUse",
    "hermes": "pre_tool_call",
}


def connect(world, agent="claude-code"):
    """As `gate connect` does, without its process."""
    client.call(world.home, "connect", agent=agent, folder=str(world.root), step="apply")
    return Agent(world, agent)


class Agent:
    def __init__(self, world, name="claude-code", session="session-1"):
        self.world, self.name, self.session = world, name, session

    def command(self, event):
        path = FILES[self.name]
        entry = parsing.parser(path)(self.world.read(path).lstrip("\ufeff"))["hooks"][event][-1]
        return entry.get("bash") or entry.get("hooks", [entry])[0]["command"]

    def payload(self, event, tool=None, arguments=None, **more):
        if self.name == "copilot":
            return {"sessionId": self.session, "cwd": str(self.world.root), "toolName": tool, "toolArgs": arguments}
        head = {"session_id": self.session, "cwd": str(self.world.root), "hook_event_name": event}
        return head | {"tool_name": tool, "tool_input": arguments} | more

    def send(self, event, data):
        done = subprocess.run(
            self.command(event),
            shell=True,
            input=data,
            env={"GATE_HOME": "/nonexistent", "PYTHONPATH": str(self.world.root)},
            cwd=self.world.root,
            capture_output=True,
            timeout=PATIENCE,
            check=True,
        )
        return json.loads(done.stdout) if done.stdout else None

    def fire(self, event, tool=None, arguments=None, **more):
        """The text of the hook's answer. Empty if it stayed silent."""
        answer = self.send(event, json.dumps(self.payload(event, tool, arguments, **more)).encode()) or {}
        answer = answer.get("hookSpecificOutput", answer)
        if answer and event == BEFORE[self.name]:
            assert answer.get("permissionDecision", answer.get("decision")) in ("deny", "block")
        keys = ("permissionDecisionReason", "reason", "additionalContext", "context")
        return next((answer[key] for key in keys if key in answer), "")

    def before(self, tool, **arguments):
        return self.fire(BEFORE[self.name], tool, arguments)

    def write(self, path, content):
        """Claude Code's Write, between its two hooks. Returns what the model is told."""
        arguments = {"file_path": str(self.world.root / path), "content": content}
        if refusal := self.before("Write", **arguments):
            return refusal
        self.world.write(path, content)
        return self.fire("PostToolUse", "Write", arguments)

    def shell(self, command):
        assert not self.before("Bash", command=command)
        self.world.sh(command)
        return self.fire("PostToolUse", "Bash", {"command": command})

    def turn(self):
        return self.fire("UserPromptSubmit")
