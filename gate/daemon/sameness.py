"""Direct writes that say nothing new: a folder that has moved, or a shared file that an operator changed elsewhere."""

import os
import time
from collections import deque
from pathlib import Path, PurePosixPath

from gate.core.change import Edit
from gate.core.lifecycle import State
from gate.daemon.engine import Engine
from gate.daemon.vouching import Vouch
from gate.ledger import records
from gate.ledger.records import UNKNOWN, FileRecord, Origin, Record
from gate.workspace.workspace import Workspace

# The other workspaces see an operator's change by an event or, at the latest, by a scan.
SHARED_SECONDS = 120
_DIRECT = Origin(way="direct", agent=UNKNOWN)


def moved_folder(workspace: Workspace, edits: tuple[Edit, ...]) -> Vouch | None:
    """A project's subfolder or a skill has a new name, and its files have gone with it unchanged."""
    gone = {edit.path: edit for edit in edits if edit.after is None}
    new = {edit.path: edit for edit in edits if edit.before is None}
    if not gone or len(gone) != len(new) or len(gone) + len(new) != len(edits):
        return None
    first = PurePosixPath(min(gone))
    for old in first.parents[:-1]:
        rest = first.relative_to(old).as_posix()
        for target in (PurePosixPath(path.removesuffix(rest)) for path in new if path.endswith("/" + rest)):
            pairs = [(edit, new.get(f"{target}{path.removeprefix(str(old))}")) for path, edit in gone.items()]
            same = all(to and (to.after, to.zone) == (edit.before, edit.zone) and not to.new.link for edit, to in pairs)
            if same and _alike(old, target) and not os.path.lexists(workspace.root / old):
                return Vouch(_DIRECT, "rename", waives=frozenset({"loss", "control", "credentials", "hidden-text"}))
    return None


def _alike(old: PurePosixPath, new: PurePosixPath) -> bool:
    """An agent's own folders load by their names, so a move into or out of one changes what applies."""
    if old.parent == new.parent and old.parent.name == "skills":
        return not new.name.startswith(".")
    return not any(
        part.startswith(".") or part in ("skills", "memory", "memories") for part in (*old.parts, *new.parts)
    )


class SharedFiles:
    """Two workspaces can link to one file. Each would otherwise take back what was approved in the other."""

    def __init__(self, engine: Engine) -> None:
        self._approved: deque[Record] = deque(maxlen=100)
        engine.listeners.append(self._on_change)

    def _on_change(self, record: Record) -> None:
        if record["state"] == State.APPLIED and record["decided_by"].startswith("operator:"):
            self._approved.append(record)

    def vouch(self, workspace: Workspace, edits: tuple[Edit, ...]) -> Vouch | None:
        since = records.stamp(time.time() - SHARED_SECONDS)
        for record in self._approved:
            root = Path(record["workspace"])
            elsewhere = root != workspace.root and record["updated"] > since
            if elsewhere and all(any(_is_same(workspace, e, root, file) for file in record["files"]) for e in edits):
                return Vouch(_DIRECT, f"precedent:{record['id']}", waives=frozenset("*"))
        return None


def _is_same(workspace: Workspace, edit: Edit, root: Path, file: FileRecord) -> bool:
    theirs = [side and side["digest"] for side in (file["before"], file["after"])]
    same_step = theirs == [edit.old.digest, edit.new.digest] and edit.old.link == edit.new.link
    return same_step and os.path.realpath(workspace.root / edit.path) == os.path.realpath(root / file["path"])
