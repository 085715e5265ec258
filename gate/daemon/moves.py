"""Deletions and renames that are proposed by name and base, so that no text has to be sent."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from gate.core.change import Edit
from gate.core.errors import BadInput, Conflict
from gate.daemon.engine import Engine
from gate.daemon.proposals import locate
from gate.workspace.workspace import Workspace


class Move(BaseModel):
    model_config = ConfigDict(extra="forbid")

    path: Path
    # The SHA-256 of the file as its writer saw it.
    base: str
    # None deletes the file.
    to: Path | None = None


def edits(engine: Engine, moves: Sequence[Move]) -> tuple[Workspace, list[Edit]]:
    """All the moves as one change."""
    made: list[Edit] = []
    workspaces = set()
    for move in moves:
        workspace, name, zone = locate(engine, move.path)
        workspaces.add(workspace)
        current = workspace.files.get(name)
        if current is None or current.digest != move.base:
            raise Conflict(f"{name} has changed since it was read. Nothing was changed.")
        made.append(Edit(name, zone, current, None))
        if move.to:
            workspace, name, zone = locate(engine, move.to)
            workspaces.add(workspace)
            if name in workspace.files:
                raise BadInput(f"{name} already exists.")
            made.append(Edit(name, zone, None, current))
    if len(workspaces) > 1:
        raise BadInput("The change touches more than one workspace.")
    if len({edit.path for edit in made}) < len(made):
        raise BadInput("The change names one file twice.")
    return workspaces.pop(), made
