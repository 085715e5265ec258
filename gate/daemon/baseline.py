"""Baselines: the only way in which files count as approved without a review."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gate.charter.model import Charter
from gate.core.change import Edit, Zone
from gate.core.errors import BadInput, Refused
from gate.daemon import accounts
from gate.daemon.engine import Engine
from gate.ledger import convert
from gate.workspace.workspace import Workspace


def cover(engine: Engine, root: Path, only: Sequence[str]) -> Workspace:
    """The workspace that guards a folder. A first baseline only adds protection, so anyone may ask for one."""
    root = root.resolve()
    with engine.lock:
        # A workspace that was moved, with a link left in its place, is still the same workspace.
        root = next((known for known in engine.workspaces if known.resolve() == root), root)
        workspace = engine.workspace_of(root)
        if workspace and not accounts.may_reach(workspace):
            raise Refused(f"{root} lies in another user's workspace.")
        if workspace and workspace.enters(root.relative_to(workspace.root).as_posix()):
            return workspace
        return adopt(engine, root, only)


def adopt(engine: Engine, root: Path, only: Sequence[str] = (), **fields: Any) -> Workspace:
    """Take a folder's files as they stand. The caller makes sure that this is a first time or an order."""
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.")
    if root.is_relative_to(engine.home.root):
        raise BadInput(f"{root} holds the gate's own state and cannot be a workspace.")
    if {".gate", ".git"} & set(root.parts):
        raise BadInput(f"{root} belongs to the gate or to git, and cannot be a workspace.")
    workspace = engine.workspaces.get(root) or Workspace(root, engine.charter, only, accounts.claim(engine.home, root))
    workspace.exclude(engine.workspaces, engine.home.root)
    edits = _storable(workspace.survey())
    found = {edit.path for edit in edits}
    edits += [_released(workspace, path) for path in workspace.files.keys() - found]
    outer = engine.workspace_of(root.parent)
    inside = [path for path in outer.files if (outer.root / path).is_relative_to(root)] if outer else []
    # What the outer workspace imports from here stays under its guard as well.
    handed_over = [_released(outer, path) for path in inside if outer.charter.zone(path)] if outer else []
    with engine.ledger.transaction():
        log(engine, root, edits, only=workspace.only, **accounts.on_record(workspace), **fields)
        if outer and handed_over:
            log(engine, outer.root, handed_over, **fields)
    take(workspace, edits)
    if outer:
        take(outer, handed_over)
    engine.enrol(workspace)
    return workspace


def release(engine: Engine, root: Path, **fields: Any) -> None:
    """Stop guarding a workspace. Its files and its history stay."""
    if root not in engine.workspaces:
        raise BadInput(f"{root} is not a guarded workspace. `gate status` lists them.")
    workspace = engine.workspaces[root]
    edits = [_released(workspace, path) for path in workspace.files]
    log(engine, root, edits, released=True, **fields)
    del engine.workspaces[root]
    workspace.locks.hold(())
    engine.relock()


def coverage(workspace: Workspace, charter: Charter) -> list[Edit]:
    """The files that join or leave a workspace's guard under another charter."""
    draft = workspace.blank(charter)
    for path, version in workspace.files.items():
        draft.approve(path, charter.zone(path) or workspace.zone(path) or Zone.RULES, version)
    leaving = [_released(workspace, path) for path in workspace.files.keys() - draft.covered()]
    joining = [edit for edit in draft.survey() if not (workspace.zone(edit.path) or workspace.link_zone(edit.path))]
    return leaving + _storable(joining)


def log(engine: Engine, root: Path, edits: Sequence[Edit], **fields: Any) -> None:
    entry = {"workspace": str(root), "files": convert.files(edits), **fields}
    engine.ledger.append("baseline", entry, convert.texts(edits))


def take(workspace: Workspace, edits: Sequence[Edit]) -> None:
    for edit in edits:
        workspace.release(edit.path)
    for edit in edits:
        workspace.approve(edit.path, edit.zone, edit.after)


def _released(workspace: Workspace, path: str) -> Edit:
    return Edit(path, workspace.zone(path) or Zone.RULES, workspace.files[path], None)


def _storable(edits: list[Edit]) -> list[Edit]:
    for edit in edits:
        if edit.new.fault:
            raise BadInput(
                f"{edit.path} is {edit.new.fault}, so it cannot be guarded. "
                "Move it, or change `limits` or `zones` with `gate charter edit`."
            )
    return edits
