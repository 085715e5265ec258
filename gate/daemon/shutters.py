"""Failing closed at level `locked`: what the daemon cannot watch while it is down, the kernel holds still.

The daemon closes the shutters at a clean stop. After any other end the service manager does, with `gate pin`.
"""

import logging
from contextlib import suppress
from pathlib import Path

from gate.core.errors import Corrupt
from gate.core.lifecycle import State
from gate.daemon.engine import Engine
from gate.ledger.records import Record
from gate.workspace import pinning, pins
from gate.workspace.pins import Pins
from gate.workspace.workspace import Workspace

log = logging.getLogger(__name__)


class Shutters:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._pins: dict[Path, Pins] = {}
        self._saved: list[Pins] | None = None
        if engine.home.is_system:
            engine.listeners.append(self._on_change)

    def open(self) -> None:
        """Clear the flags that an earlier run has left, but those that stand while the daemon runs."""
        engine, left = self._engine, []
        with suppress(Corrupt):
            left = pins.load(engine.home) if engine.home.is_system else []
        with engine.lock:
            self._plan()
            wanted = {root / name for root, workspace in engine.workspaces.items() for name in workspace.locks.wanted}
            # Today's too: on a full disk the last run has set more than it could note.
            for one in (*left, *self._pins.values()):
                one.flag(on=False, but=(name for name in one.names if Path(one.root, name) in wanted))

    def prepare(self) -> None:
        """Bring the note for `gate pin` up to date."""
        if not self._engine.home.is_system:
            return
        with self._engine.lock:
            self._plan()
            if (planned := list(self._pins.values())) != self._saved:
                try:
                    pins.save(self._engine.home, planned)
                    self._saved = planned
                except OSError as error:
                    log.error("Cannot write %s: %s", self._engine.home.pins, error)

    def close(self) -> None:
        self.prepare()
        for one in self._pins.values():
            one.flag(on=True)

    def _plan(self) -> None:
        """A lift ends with the daemon, so a lifted workspace keeps the pins that it had."""
        self._pins = {
            root: (workspace.lift and self._pins.get(root)) or self._of(workspace, workspace.tree.owner.uid)
            for root, workspace in self._engine.workspaces.items()
            if workspace.tree.owner
        }

    def _of(self, workspace: Workspace, uid: int) -> Pins:
        plan = pinning.plan(workspace, self._engine.workspaces.values())
        links = {path: version.link for path, version in workspace.files.items() if version.link}
        return Pins(str(workspace.root), uid, links, sorted(plan.names | plan.spared))

    def _on_change(self, record: Record) -> None:
        sides = (side for file in record["files"] for side in (file["before"], file["after"]))
        if record["state"] == State.APPLIED and any(not side or "link" in side for side in sides):
            self.prepare()
