"""Which changes a conversation has yet to hear of. Call everything here with the engine's lock held."""

import time
from collections.abc import Iterable
from typing import TypedDict

from gate.agents.protocols import Call
from gate.core.lifecycle import State
from gate.daemon.engine import Engine
from gate.ledger import records
from gate.ledger.records import Record
from gate.workspace.workspace import Workspace

# A conversation that is new to us hears of what was taken back this recently.
LOOK_BACK_SECONDS = 60
CHANGES, CONVERSATIONS = 200, 50
_OPEN = (State.PENDING, State.QUARANTINED)


class Told(TypedDict):
    state: str
    attempts: int


class News:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # For each change, what each conversation last heard of it. It is kept across restarts.
        self._told: dict[str, dict[str, Told]] = engine.ledger.memo("told") or {}
        # Those of them that may have moved on since somebody heard of them.
        self._moved = set(self._told)
        self._since: dict[str, str] = {}
        engine.listeners.append(self._on_change)

    def _on_change(self, record: Record) -> None:
        if record["id"] in self._told:
            self._moved.add(record["id"])

    def meet(self, call: Call) -> None:
        if _key(call) not in self._since:
            self._since = dict(list(self._since.items())[-20 * CONVERSATIONS :])
            self._since[_key(call)] = records.stamp(time.time() - LOOK_BACK_SECONDS)

    def note(self, call: Call, changes: Iterable[Record]) -> None:
        """The conversation has been told how these stand."""
        for record in changes:
            heard = self._told.pop(record["id"], {})
            heard[_key(call)] = Told(state=record["state"], attempts=record["attempts"])
            self._told[record["id"]] = dict(list(heard.items())[-CONVERSATIONS:])
        self._told = dict(list(self._told.items())[-CHANGES:])
        self._engine.ledger.remember("told", self._told)

    def gather(self, call: Call, workspaces: Iterable[Workspace]) -> tuple[list[Record], list[Record]]:
        """Writes that were taken back, and later decisions. Each is returned once for a conversation."""
        roots, key = {str(workspace.root) for workspace in workspaces}, _key(call)
        self.meet(call)
        since, self._since[key] = self._since[key], records.stamp(time.time())
        recent = self._engine.ledger.changes(
            "state IN ('pending', 'quarantined', 'rejected') AND updated >= ?", [since]
        )
        taken_back = [record for record in recent if record["workspace"] in roots and self._is_new(call, record)]
        followed = self._moved & self._told.keys() - {record["id"] for record in taken_back}
        decided = [r for r in map(self._engine.ledger.change, sorted(followed)) if self._is_decided(call, r, roots)]
        if taken_back or decided:
            self.note(call, [*taken_back, *decided])
        return taken_back, decided

    def _is_new(self, call: Call, record: Record) -> bool:
        if told := self._told.get(record["id"], {}).get(_key(call)):
            return record["attempts"] > told["attempts"]
        if record["attempts"] > 1:
            return True
        origin = record["origin"]
        ours = origin.get("conversation", call.conversation) == call.conversation
        return ours and origin["way"] == "direct" and record["state"] in _OPEN

    def _is_decided(self, call: Call, record: Record, roots: set[str]) -> bool:
        heard = self._told[record["id"]]
        states = {told["state"] for told in heard.values()}
        if states == {record["state"]}:
            self._moved.discard(record["id"])
        if told := heard.get(_key(call)):
            return told["state"] != record["state"]
        # The conversation that made the change may be over. Then the agent's next one hears of it.
        same_agent = any(key.startswith(f"{call.agent} ") for key in heard)
        return same_agent and record["workspace"] in roots and record["state"] not in states


def _key(call: Call) -> str:
    return f"{call.agent} {call.conversation}"
