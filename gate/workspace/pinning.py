"""Which files and folders to lock.

An immutable file can still be moved away with its folder. A folder stays put if it, or the one that holds it, is
append-only. But nothing can be removed from such a folder, so where people and programs work none is made so.
"""

import os
import pwd
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from posixpath import dirname

from gate.workspace import keyed
from gate.workspace.workspace import Workspace

# Besides dot folders: the top folders of a workspace that hold only an agent's own files.
_AGENTS_OWN = ("skills", "hooks")


@dataclass
class Plan:
    # As `Locks` takes them.
    names: set[str] = field(default_factory=set)
    # The folders and links that their owner can still rename.
    loose: set[Path] = field(default_factory=set)


def is_locked(workspace: Workspace, path: str) -> bool:
    settings = workspace.charter.settings
    # An agent's program writes its state to a keyed file all the time.
    wanted = workspace.zone(path) in settings.locked.zones and path not in keyed.FILES
    return bool(workspace.tree.owner) and settings.mode == "enforce" and wanted


def plan(workspace: Workspace, others: Iterable[Workspace]) -> Plan:
    result, root = Plan(), workspace.root
    paths = {path for path in workspace.files if is_locked(workspace, path) and not workspace.is_lifted(path)}
    if not paths:
        return result
    links = {root / path for path in paths if workspace.files[path].link is not None}
    files = {name for path in paths for name in workspace.aliases(path)}
    result.names = {name for name in files if workspace.files[name].link is None}
    folders = {folder for path in paths for folder in (root / path).parents[:-1]}
    busy, flagged = _Busy(workspace, others), set[Path]()
    with workspace.tree.acting():
        # Deepest first, because one flag then pins two levels.
        for entry in sorted(folders | links, key=lambda entry: (-len(entry.parts), entry)):
            inside = root in entry.parents
            choices = [entry, entry.parent] if inside else [entry.parent, entry]
            choices = [folder for folder in choices if folder not in links]
            if flagged.intersection(choices) or not _can_change(entry.parent, busy.uid):
                continue
            if (chosen := next((folder for folder in choices if not busy.covers(folder)), None)) is None:
                result.loose.add(entry)
            else:
                flagged.add(chosen)
    for folder in flagged:
        if root not in (folder, *folder.parents):
            result.names.add(str(folder))
        elif not workspace.lift:
            result.names.add("/".join(folder.relative_to(root).parts))
    # What a link leads to is locked only if it is guarded here too.
    result.loose |= {link for link in links if len(workspace.aliases(link.relative_to(root).as_posix())) == 1}
    return result


def _can_change(folder: Path, uid: int) -> bool:
    with suppress(OSError):
        return folder.stat().st_uid == uid or os.access(folder, os.W_OK, effective_ids=True)
    return False


class _Busy:
    """The folders that cannot be made append-only, or in which that would get in the way."""

    def __init__(self, workspace: Workspace, others: Iterable[Workspace]) -> None:
        assert workspace.tree.owner is not None
        self._workspace, self.uid = workspace, workspace.tree.owner.uid
        self._projects = [other.root for other in others if other is not workspace and not other.only]
        open_files = (path for path in workspace.files if not is_locked(workspace, path))
        self._written = {workspace.root, *(workspace.root / dirname(path) for path in open_files)}
        with suppress(KeyError):
            self._written.add(Path(pwd.getpwuid(self.uid).pw_dir).resolve())

    def covers(self, folder: Path) -> bool:
        workspace = self._workspace
        try:
            if folder.lstat().st_uid != self.uid:
                return True
        except OSError:
            return True
        if workspace.charter.settings.locked.working_folders:
            return False
        if folder in self._written:
            return True
        if workspace.root not in folder.parents:
            return _has_dot(folder.parts) or any(map(folder.is_relative_to, self._projects))
        parts = folder.relative_to(workspace.root).parts
        if workspace.only:
            # A program keeps its own state beside the guarded parts.
            return not any(folder.is_relative_to(workspace.root / part) for part in workspace.only)
        return not (_has_dot(parts) or parts[0] in _AGENTS_OWN)


def _has_dot(parts: Iterable[str]) -> bool:
    return any(part.startswith(".") for part in parts)
