"""Whole files and patches that are submitted rather than written: checked as input, then made into edits."""

import os
import posixpath
from collections.abc import Sequence
from itertools import accumulate, islice
from pathlib import Path

from gate.core import diff, patch
from gate.core.change import ABSENT, Edit, Version, Zone
from gate.core.errors import BadInput
from gate.daemon import accounts
from gate.daemon.engine import Engine
from gate.ledger import convert
from gate.workspace.workspace import Workspace

# A patch that does not fit today's file is tried on this many earlier versions, and merged from there.
PATCH_BASES = 20


def locate(engine: Engine, path: Path) -> tuple[Workspace, str, Zone]:
    """The workspace, relative path and zone of a guarded file, given its absolute path."""
    if "\0" in str(path) or any(len(os.fsencode(part)) > 255 for part in path.parts):
        raise BadInput(f"{str(path)[:300]!r} is not a possible path.")
    path = Path(os.path.normpath(path))
    real = os.path.realpath(path)
    if (real + "/").startswith(f"{engine.home.root}/"):
        engine.notice("refused", op="propose", reason="Only an operator changes the charter or the gate's state.")
        raise BadInput(f"{path} belongs to the gate. Only an operator changes it, with `gate charter edit`.")
    # Links may lead into a workspace. Below its root the path is taken as written.
    through_link = real != str(path)
    for outer in reversed(path.parents) if through_link else ():
        if outer.resolve() in engine.workspaces:
            path = outer.resolve() / path.relative_to(outer)
            break
    workspace = engine.workspace_of(path)
    if workspace is None:
        raise BadInput(f"{path} is outside every guarded workspace.")
    if not accounts.may_reach(workspace):
        raise BadInput(f"{path} lies in another user's workspace.")
    parts = path.parts[len(workspace.root.parts) :]
    name = "/".join(parts)
    for folder in accumulate(parts[:-1], posixpath.join):
        there = f"{workspace.root}/{folder}"
        is_folder = os.path.isdir(there) and not (through_link and os.path.islink(there))
        if not is_folder and folder not in workspace.files and os.path.lexists(there):
            raise BadInput(f"{name} leads through {folder}, which is a file or a link that was not approved.")
    zone = workspace.zone(name)
    if zone is None or path.is_dir():
        raise BadInput(
            f"{name} is not a guarded file, so it needs no review. `gate status --files` lists what is guarded."
        )
    return workspace, name, zone


def check_size(engine: Engine, size: int, name: str) -> None:
    limit = engine.charter.settings.limits.file_bytes
    if size > limit:
        raise BadInput(f"{name} is over the limit of {limit:,} bytes (limits.file_bytes in the charter).")


def version(engine: Engine, name: str, data: bytes, like: Version | None, mode: int | None = None) -> Version:
    check_size(engine, len(data), name)
    try:
        is_text = "\0" not in data.decode()
    except UnicodeDecodeError:
        is_text = False
    if not is_text:
        raise BadInput(f"The content for {name} is binary or not UTF-8. Only UTF-8 text can be reviewed.")
    like = like or Version(b"")
    return Version(data, mode or like.mode, like.link)


def from_file(
    engine: Engine, path: Path, data: bytes, base: str | None, written: float
) -> tuple[Workspace, list[Edit]]:
    """`base` is the SHA-256 of the content that `data` was made from."""
    workspace, name, zone = locate(engine, path)
    current = workspace.files.get(name)
    edit = Edit(name, zone, current, version(engine, name, data, current))
    if base is None:
        return workspace, list(workspace.unstale([edit], written))
    base = base.strip().lower().removeprefix("sha256:")
    if base == edit.old.digest:
        return workspace, [edit]
    if base == ABSENT.digest:
        return workspace, [Edit(name, zone, None, edit.after)]
    if not engine.ledger.has_text(base):
        # The file may hold a write that has yet to be reviewed. That one is judged by itself.
        if (live := workspace.read(name).version) and live.digest == base:
            return workspace, [Edit(name, zone, live, edit.after)]
        raise BadInput(f"No stored version has the digest {base[:80]!r}. Give the SHA-256 of the file as you read it.")
    return workspace, [Edit(name, zone, edit.old.holding(engine.ledger.text(base)), edit.after)]


def from_patch(engine: Engine, folder: Path, data: bytes) -> tuple[Workspace, list[Edit]]:
    """Names in the patch are relative to `folder` or, as git writes them, to the root of its workspace."""
    check_size(engine, len(data) // 2, "The patch")
    edits: dict[str, Edit] = {}
    workspaces = set()
    for file in patch.parse(data):
        source, target = _ends(engine, folder, file)
        workspace, name, zone = source or target  # type: ignore[misc]
        workspaces |= {end[0] for end in (source, target) if end}
        if name in edits or (target and target[1] in edits):
            raise BadInput(f"The patch changes {name} twice. Send the net change as one diff.")
        base, text = _apply(engine, workspace, name, file) if source else (None, file.apply(""))
        after = target and version(engine, name, diff.encode(text), base, file.mode)
        if not target and text:
            raise BadInput(f"The patch deletes {name}, but does not list all of its lines.")
        if target and target != source and target[1] in workspace.files:
            raise BadInput(f"The patch creates {target[1]}, which already exists.")
        if target and target[1] != name:
            edits[target[1]] = Edit(target[1], target[2], None, after)
            after = None
        edits[name] = Edit(name, zone, base, after)
    if len(workspaces) > 1:
        raise BadInput("The patch touches more than one workspace.")
    return workspaces.pop(), list(edits.values())


Place = tuple[Workspace, str, Zone]


def _ends(engine: Engine, folder: Path, file: patch.FilePatch) -> tuple[Place | None, Place | None]:
    workspace = engine.workspace_of(folder.resolve())
    folders = [folder, workspace.root] if workspace else [folder]

    def find(names: Sequence[str]) -> Place:
        places, errors = [], []
        for path in (start / name for name in names for start in (folders[::-1] if file.from_git else folders)):
            try:
                places.append(locate(engine, path))
            except BadInput as error:
                errors.append(error)
        if not places:
            raise errors[0]
        return max(places, key=lambda place: place[1] in place[0].files)

    if file.from_git or not (file.source and file.target):
        return find([file.source]) if file.source else None, find([file.target]) if file.target else None
    # `diff -u` names two copies, of which one is the guarded file. `diff -ru old new` adds a folder to each.
    tails = {name.partition("/")[2] for name in (file.source, file.target)}
    inner = (
        [*tails] if len(tails) == 1 and file.source != file.target and not file.target.startswith(("/", "..")) else []
    )
    place = find([file.source, file.target, *filter(None, inner)])
    return place, place


def _apply(engine: Engine, workspace: Workspace, name: str, file: patch.FilePatch) -> tuple[Version | None, str]:
    current = workspace.files.get(name)
    try:
        return current, file.apply(current.text if current else "")
    except BadInput:
        for _, ref, _ in list(islice(engine.ledger.history(str(workspace.root), name), 1, PATCH_BASES)):
            if earlier := convert.version(engine.ledger, ref):
                try:
                    return earlier, file.apply(earlier.text)
                except BadInput:
                    continue
        raise
