"""Changes that are recorded and written as one: they share a commit, and a file that several change is written once."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from gate.core.change import Edit, Version
from gate.core.errors import Unavailable
from gate.ledger.records import Record
from gate.workspace.landing import Landing
from gate.workspace.workspace import Workspace


class Batch:
    """An approval counts at once for the reviews that follow it in the batch. The files catch up at its end."""

    def __init__(self) -> None:
        self.records: list[Record] = []
        self.is_recorded = False
        # Whether a locked file has come or gone, so that other flags are needed.
        self.moves_locks = False
        # By workspace: what the files hold that are about to be replaced.
        self.replaced: defaultdict[str, dict[str, Version | None]] = defaultdict(dict)
        # The writes to take back, change by change.
        self.refused: defaultdict[Workspace, list[Sequence[str]]] = defaultdict(list)
        self._paths: dict[Workspace, dict[str, None]] = {}
        self._undo: list[Callable[[], None]] = []

    def approve(self, workspace: Workspace, edits: Sequence[Edit]) -> None:
        if workspace not in self._paths:
            self._undo.append(workspace.savepoint())
        paths = self._paths.setdefault(workspace, {})
        for edit in edits:
            standing = workspace.standing(edit.path)
            workspace.approve(edit.path, edit.zone, edit.after)
            if edit.pulled or standing == edit.after:
                workspace.known.pop(edit.path, None)
            else:
                workspace.known[edit.path], paths[edit.path] = standing, None
            if workspace.tree.owner and (not (edit.before and edit.after) or edit.old.link != edit.new.link):
                self.moves_locks = True
        workspace.landed(time.time(), edits)

    def prepare(self, stack: ExitStack) -> list[Landing]:
        """Write the new versions beside their targets. `stack` clears away those that are never put in place."""
        landings = []
        for workspace, paths in self._paths.items():
            landing = stack.enter_context(
                closing(Landing(workspace, {path: workspace.files.get(path) for path in paths}))
            )
            try:
                landing.prepare()
            except OSError as error:
                raise Unavailable(f"The file cannot be written: {error.strerror}.") from error
            self.replaced[str(workspace.root)] |= {path: workspace.standing(path) for path in landing.versions}
            landings.append(landing)
        return landings

    def undo(self) -> None:
        for restore in self._undo:
            restore()
