"""One guarded folder: which paths are guarded, what is approved at each, and what is known to stand there."""

import os
from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from posixpath import basename
from typing import Any

from gate.charter.model import Charter, zone_below
from gate.core import merge, stale
from gate.core.change import Edit, Version, Zone
from gate.rules.references import references
from gate.workspace import keyed
from gate.workspace.lift import Lift
from gate.workspace.locks import Locks
from gate.workspace.owners import Owner
from gate.workspace.reading import FOLDER, Seen
from gate.workspace.tree import Tree

RECENT_SECONDS = 300
RECENT_EDITS = 64
RECENT_BYTES = 8 << 20


class Workspace:
    def __init__(self, root: Path, charter: Charter, only: Iterable[str] = (), owner: Owner | None = None) -> None:
        self.root = root
        # For a home folder: the agents' own files and folders, to which the guard is confined. Empty means all.
        self.only = tuple(only)
        self.charter = charter
        self.files: dict[str, Version] = {}
        self.tree = Tree(root, self.files, owner)
        self.locks = Locks(self.tree, self.files)
        self.lift: Lift | None = None
        # What a path is known to hold, where that is not its approved version: a write under review, or one
        # that is on record and has yet to be taken back.
        self.known: dict[str, Version | None] = {}
        # Folders below this one that are workspaces of their own.
        self.nested: tuple[str, ...] = ()
        # The gate's own state, if it lies below. Nothing there is guarded from here, even if a file imports it.
        self.private: tuple[str, ...] = ()
        self.recent: deque[tuple[float, Edit]] = deque(maxlen=RECENT_EDITS)
        self._zones: dict[str, Zone] = {}
        self._inodes: dict[str, tuple[int, int]] = {}
        self._names: dict[tuple[int, int], set[str]] = {}

    def exclude(self, workspaces: Iterable[Path], home: Path) -> None:
        """Leave out those of these folders that lie below this one."""
        self.nested, self.private = self._below(*workspaces, home), self._below(home)

    def _below(self, *folders: Path) -> tuple[str, ...]:
        inner = (folder for folder in folders if folder != self.root and folder.is_relative_to(self.root))
        return tuple(f"{folder.relative_to(self.root).as_posix()}/" for folder in inner)

    def holds(self, path: Path) -> bool:
        """Whether an absolute path, taken as written, is this folder or lies below it."""
        return path.parts[: len(self.root.parts)] == self.root.parts

    def blank(self, charter: Charter) -> "Workspace":
        """The same folder with nothing approved."""
        other = Workspace(self.root, charter, self.only, self.tree.owner)
        other.nested, other.private = self.nested, self.private
        return other

    def zone(self, path: str) -> Zone | None:
        """A path's zone: by the charter's patterns, or because an approved file imports or runs it."""
        return self._patterned(path) or self._zones.get(path)

    def _patterned(self, path: str) -> Zone | None:
        return self.charter.zone(path) if self._in_scope(path) and not path.startswith(self.nested) else None

    def is_lifted(self, path: str) -> bool:
        return bool(self.lift and any(map(self.lift.covers, self.aliases(path))))

    def _in_scope(self, path: str) -> bool:
        return not self.only or any(path == name or path.startswith(name + "/") for name in self.only)

    def link_zone(self, path: str) -> Zone | None:
        """The zone of a link to a folder, through which unreviewed files could be loaded."""
        if not (os.path.islink(self.root / path) and os.path.isdir(self.root / path)):
            return None
        named = (zone for other, zone in list(self._zones.items()) if other.startswith(path + "/"))
        return zone_below(path, self.zone) or next(named, None)

    def enters(self, folder: str) -> bool:
        on_the_way = folder in ("", ".") or self._in_scope(folder) or any(n.startswith(folder + "/") for n in self.only)
        return on_the_way and not ((folder + "/").startswith(self.nested) or self.charter.ignores(folder + "/"))

    def named(self) -> list[str]:
        """Every path that is or was approved, or that an approved file names, whether it exists or not."""
        return list(self._zones)

    def read(self, path: str) -> Seen:
        seen = self.tree.read(path, self.charter.settings.limits.file_bytes)
        return replace(seen, version=keyed.settings_of(path, seen.version)) if path in keyed.FILES else seen

    def differs(self, path: str, version: Version | None) -> bool:
        """Whether this is not what is approved at a path. A folder may stand wherever no file is approved."""
        if version and path not in self.files:
            is_emacs_lock = basename(path).startswith(".#") and "@" in (version.link or "") and not version.data
            return version.fault != FOLDER and not is_emacs_lock
        return version != self.files.get(path)

    def standing(self, path: str) -> Version | None:
        """What the path holds, as far as the gate knows."""
        return self.known.get(path, self.files.get(path))

    def approve(self, path: str, zone: Zone, version: Version | None) -> None:
        """Note a path's new approved version. The file itself is not touched."""
        if version is None:
            self.files.pop(path, None)
            self.saw(path, None)
            return
        self.files[path], self._zones[path] = version, zone
        for other, other_zone in self._references(path, zone, version):
            self._zones.setdefault(other, other_zone)

    def savepoint(self) -> Callable[[], None]:
        """A function that takes back every `approve` and `landed` from now on."""
        stores: tuple[dict[str, Any], ...] = self.files, self.known, self._zones
        copies, inodes, recent = [store.copy() for store in stores], self._inodes.copy(), self.recent.copy()

        def restore() -> None:
            for store, copy in zip(stores, copies, strict=True):
                store.clear()
                store.update(copy)
            for path, inode in inodes.items():
                self.saw(path, inode)
            self.recent = recent

        return restore

    def _references(self, path: str, zone: Zone, version: Version) -> list[tuple[str, Zone]]:
        """An installed package's script is the package manager's to change. Imported text counts wherever it is."""
        named = [(other, its) for other, its in references(path, zone, version) if not other.startswith(self.private)]
        return [(other, its) for other, its in named if its is not Zone.CONTROL or not self.charter.ignores(other)]

    def release(self, path: str) -> None:
        """Stop guarding a path, unless a pattern still covers it."""
        self._zones.pop(path, None)
        self.known.pop(path, None)

    def covered(self) -> set[str]:
        """The approved files that today's charter guards, by a pattern or through one that it guards."""
        paths = [path for path in self.files if self._patterned(path) or self.link_zone(path)]
        for path in paths:
            named = self._references(path, self._zones[path], self.files[path])
            paths += [other for other, _ in named if other in self.files and other not in paths]
        return set(paths)

    def landed(self, when: float, edits: Iterable[Edit]) -> None:
        self.recent.extend((when, edit) for edit in edits if edit.before != edit.after)
        size = sum(len(edit.new.data) for _, edit in self.recent)
        while size > RECENT_BYTES:
            size -= len(self.recent.popleft()[1].new.data)

    def since(self, when: float) -> tuple[Edit, ...]:
        return tuple(edit for landed, edit in self.recent if landed >= when)

    def saw(self, path: str, inode: tuple[int, int] | None) -> None:
        """Note which inode holds a path's approved content, to know its other names."""
        if old := self._inodes.pop(path, None):
            self._names[old].discard(path)
            if not self._names[old]:
                del self._names[old]
        if inode:
            self._inodes[path] = inode
            self._names.setdefault(inode, set()).add(path)

    def inode(self, path: str) -> tuple[int, int] | None:
        return self._inodes.get(path)

    def aliases(self, path: str) -> set[str]:
        """Every guarded name of the file at `path`, itself included."""
        return {path, *self._names.get(self._inodes.get(path, (0, 0)), ())}

    def unstale(self, edits: Iterable[Edit], written: float) -> tuple[Edit, ...]:
        """Whole-file writes with no stated base, each against the version that it was most likely made from."""
        earlier = [(written - landed, edit) for landed, edit in self.recent if written - landed < RECENT_SECONDS]
        return tuple(stale.with_true_base(edit, earlier) for edit in edits)

    def rebased(self, edits: Iterable[Edit], *, force: bool = False) -> tuple[Edit, ...]:
        """The edits as they would apply now. Raises Conflict."""
        return tuple(merge.rebase(edit, self.files.get(edit.path), force=force) for edit in edits)

    def with_aliases(self, edits: Sequence[Edit]) -> tuple[Edit, ...]:
        """A proposal names one path, and changes the file under all its names."""
        complete = {edit.path: edit for edit in edits}
        for edit in edits:
            for name in self.aliases(edit.path) - complete.keys():
                now = self.files[name]
                after: Version | None
                if edit.after is not None:
                    after = replace(edit.after, link=now.link)
                elif edit.old.link is None and (self.root / name).resolve() == (self.root / edit.path).resolve():
                    after = None if now.link is None else Version(b"", link=now.link)
                else:
                    continue
                complete[name] = Edit(name, self._zones[name], now.holding(edit.old.data), after)
        return tuple(complete.values())

    def with_pulled(self, edits: Sequence[Edit]) -> tuple[Edit, ...]:
        """The edits, and the text of every unguarded file that they import or run."""
        complete = [edit for edit in edits if not edit.pulled]
        paths = {edit.path for edit in complete}
        for edit in complete:
            for path, zone in self._references(edit.path, edit.zone, edit.new):
                if path in paths or path in self.files or (self.zone(path) and self.read(path).version):
                    continue
                paths.add(path)
                # An agent reads through a linked folder, so the link is pulled in too, and the text behind it.
                links = {edit.path: edit.new for edit in complete if edit.new.link}
                tree = Tree(self.root, ChainMap(links, self.files), self.tree.owner)
                for folder in map(str, PurePosixPath(path).parents[-2::-1]):
                    way = tree.read(folder, 0).version
                    if way and way.link and folder not in self.files and folder not in paths:
                        paths.add(folder)
                        links[folder] = way
                        complete.append(Edit(folder, zone, None, way, pulled=True))
                version = tree.read(path, self.charter.settings.limits.file_bytes).version
                if version and version.fault != FOLDER:
                    complete.append(Edit(path, zone, None, version, pulled=True))
        return tuple(complete)

    def survey(self) -> list[Edit]:
        """Every guardable file as it stands, for a baseline."""
        scratch = self.blank(self.charter)
        edits = []
        for path, is_link in scratch.tree.walk("", scratch.enters):
            zone = scratch.zone(path) or (scratch.link_zone(path) if is_link else None)
            if zone and (version := scratch.read(path).version):
                # Known at once, so that the walk goes on through a link to a folder.
                scratch.files[path] = version
                edits.append(Edit(path, zone, None, version))
        return list(scratch.with_pulled(edits))
