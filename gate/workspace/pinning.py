"""Which files and folders to lock.

An immutable file can still be moved away with its folder. A folder stays put if it, or the one that holds it, is
append-only. But nothing can be removed from such a folder, so where people and programs work none is made so while
the daemon runs. An empty folder is no exception: a tool removes its temporary file before any flag could be lifted.
"""

import os
import pwd
from collections.abc import Callable, Iterable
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
    # The further folders that it takes to pin the loose ones. They are flagged while the daemon is down.
    spared: set[str] = field(default_factory=set)
    # The folders and links that their owner can get round while the daemon runs.
    loose: set[Path] = field(default_factory=set)


def is_locked(workspace: Workspace, path: str) -> bool:
    settings = workspace.charter.settings
    # An agent's program writes its state to a keyed file all the time.
    wanted = workspace.zone(path) in settings.locked.zones and path not in keyed.FILES
    return bool(workspace.tree.owner) and settings.mode == "enforce" and wanted


def plan(workspace: Workspace, others: Iterable[Workspace]) -> Plan:
    root = workspace.root
    paths = {path for path in workspace.files if is_locked(workspace, path) and not workspace.is_lifted(path)}
    if not paths:
        return Plan()
    links = {root / path for path in paths if workspace.files[path].link is not None}
    folders = _Folders(workspace, others, links)
    with workspace.tree.acting():
        targets = {link: _target(workspace, link) for link in links}
        ends = {target for target in targets.values() if target}
        files = {name for path in paths for name in workspace.aliases(path) if workspace.files[name].link is None}
        files |= {_name(root, end) for end in ends if os.path.isfile(end)}
        above = {folder for place in (*(root / path for path in paths), *ends) for folder in place.parents[:-1]}
        flagged, loose = folders.pin_idle(above | links | set(filter(os.path.isdir, ends)))
        spared, stuck = folders.pin_any(loose)
    if workspace.charter.settings.locked.working_folders:
        flagged, spared, loose = flagged | spared, set(), stuck
    if workspace.lift:
        flagged = {folder for folder in flagged if not folder.is_relative_to(root)}
    return Plan(
        files | {_name(root, folder) for folder in flagged},
        {_name(root, folder) for folder in spared},
        loose | {link for link, target in targets.items() if not target},
    )


def _target(workspace: Workspace, link: Path) -> Path | None:
    """What a link leads to, if that is the workspace's to lock."""
    path = workspace.locks.behind(_name(workspace.root, link))
    if path is None or path in keyed.FILES or not workspace.enters(dirname(path)):
        return None
    target = workspace.root / path
    return target if os.path.exists(target) and os.path.realpath(target) == str(target) else None


def _name(root: Path, place: Path) -> str:
    return "/".join(place.relative_to(root).parts) if place.is_relative_to(root) else str(place)


class _Folders:
    """Each way to pin entries returns the folders to flag, and the entries that stay loose."""

    def __init__(self, workspace: Workspace, others: Iterable[Workspace], links: set[Path]) -> None:
        assert workspace.tree.owner is not None
        self._workspace, self._uid, self._links = workspace, workspace.tree.owner.uid, links
        self._projects = [other.root for other in others if other is not workspace and not other.only]
        open_files = (path for path in workspace.files if not is_locked(workspace, path))
        self._written = {workspace.root, *(workspace.root / dirname(path) for path in open_files)}
        with suppress(KeyError):
            self._written.add(Path(pwd.getpwuid(self._uid).pw_dir).resolve())

    def pin_idle(self, entries: set[Path]) -> tuple[set[Path], set[Path]]:
        """Deepest first, and above the workspace by the parent, because one flag then pins two levels."""

        def choices(entry: Path) -> list[Path]:
            both = (entry, entry.parent) if self._workspace.root in entry.parents else (entry.parent, entry)
            return [folder for folder in both if not self._is_busy(folder)]

        return self._pin(sorted(entries, key=lambda entry: (-len(entry.parts), entry)), choices)

    def pin_any(self, entries: set[Path]) -> tuple[set[Path], set[Path]]:
        """Outermost first, and by the entry itself, so that a project in a home folder leaves the home alone."""
        return self._pin(sorted(entries), lambda entry: [entry, entry.parent])

    def _pin(self, entries: list[Path], choices: Callable[[Path], list[Path]]) -> tuple[set[Path], set[Path]]:
        flagged, loose = set[Path](), set[Path]()
        for entry in entries:
            is_open = self._owns(entry.parent) or os.access(entry.parent, os.W_OK, effective_ids=True)
            if is_open and flagged.isdisjoint((entry, entry.parent)):
                possible = (folder for folder in choices(entry) if folder not in self._links and self._owns(folder))
                if chosen := next(possible, None):
                    flagged.add(chosen)
                else:
                    loose.add(entry)
        return flagged, loose

    def _owns(self, folder: Path) -> bool:
        """The kernel takes a flag only from the owner. A folder that is missing will be theirs when it is back."""
        try:
            return folder.lstat().st_uid == self._uid
        except OSError as error:
            return isinstance(error, FileNotFoundError)

    def _is_busy(self, folder: Path) -> bool:
        workspace = self._workspace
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
