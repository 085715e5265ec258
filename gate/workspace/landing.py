"""Making files hold given versions, with their links intact, and catching what stood there."""

import errno
import os
import stat
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import dirname, join

from gate.core.change import Version
from gate.workspace import keyed
from gate.workspace.reading import Seen, read_at, read_open
from gate.workspace.tree import Tree
from gate.workspace.workspace import Workspace
from gate.workspace.writer import Replacement, sync_contents, sync_names


@dataclass(eq=False)
class Displaced:
    """A file that was replaced. Programs that still have it open go on writing to it, so it is read until they stop."""

    workspace: Workspace
    path: str
    # What the gate had already taken in from it.
    known: Version | None
    # The link at `path` through which it was reached, if any.
    link: str | None
    descriptor: int | None
    seen: Seen
    # Where it waits, under a name, while it holds text that is not on record.
    kept: str | None = None

    def reread(self) -> Seen:
        if self.descriptor is not None:
            with self.workspace.tree.acting():
                self.seen = read_open(self.descriptor, self.workspace.charter.settings.limits.file_bytes)
        version = keyed.settings_of(self.path, self.seen.version)
        return replace(self.seen, version=version and replace(version, link=self.link))

    def close(self, *, recorded: bool) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
        if self.kept and recorded:
            with suppress(OSError):
                self.workspace.tree.remove(self.kept)


class Landing:
    """`prepare` is where space or permission runs out. `commit` only renames."""

    def __init__(self, workspace: Workspace, versions: Mapping[str, Version | None], *, recorded: bool = True) -> None:
        """`recorded` says whether the ledger has what the files hold now. If not, that is kept for a later review."""
        self.workspace, self._recorded = workspace, recorded
        self.versions = {path: new for path, new in versions.items() if new != workspace.standing(path)}
        self.displaced: list[Displaced] = []
        self._steps: list[tuple[str, str | None, Replacement]] = []
        self._limit = workspace.charter.settings.limits.file_bytes
        self._targets: set[tuple[int, str]] = set()

    def prepare(self, *, force: bool = False) -> None:
        """`force` is for taking a write back: it clears whatever the writer put in the way."""
        with self.workspace.tree.acting():
            self._prepare(force)
        sync_contents([step for _, _, step in self._steps])

    def _prepare(self, force: bool) -> None:
        for path, version in self.versions.items():
            tree, standing = self.workspace.tree, self.workspace.standing(path)
            if version and path in keyed.FILES:
                version = keyed.with_state(path, version, tree.read(path, self._limit).version)
            if version is None:
                if self.workspace.read(path).version is not None:
                    self._add(path, None, tree.replacement(path, None, force=force))
            elif version.link is None:
                self._add(path, None, tree.replacement(path, version, force=force))
            else:
                if standing is None or standing.link != version.link:
                    self._add(path, None, tree.replacement(path, version, force=force))
                self._through_link(path, version, force)

    def _through_link(self, path: str, version: Version, force: bool) -> None:
        workspace = self.workspace
        target = (workspace.root / dirname(path)).resolve() / (version.link or "")
        target = target.parent.resolve() / target.name
        if target.is_relative_to(workspace.root):
            # Inside, follow no further link: the agent could have planted it to aim our write elsewhere.
            tree, name = workspace.tree, target.relative_to(workspace.root).as_posix()
            if name in workspace.files or name in self.versions:
                return
        else:
            tree, name = Tree(Path("/"), owner=workspace.tree.owner), target.resolve().as_posix()[1:]
        if target.is_dir():
            return
        content = replace(version, link=None)
        there = tree.read(name, self._limit).version
        if there != content and (there or content.data):
            self._add(path, version.link, tree.replacement(name, content, force=force and tree is workspace.tree))

    def _add(self, path: str, link: str | None, step: Replacement) -> None:
        target = os.fstat(step.folder).st_ino, step.name
        if target in self._targets:
            step.close()
        else:
            self._targets.add(target)
            self._steps.append((path, link, step))

    def commit(self) -> None:
        try:
            with self._unlocked():
                for path, link, step in self._steps:
                    self._take(path, link, step)
        finally:
            sync_names(step for _, _, step in self._steps)
        inodes = {path: step.inode for path, _, step in self._steps if step.committed}
        for path, version in self.versions.items():
            self.workspace.known.pop(path, None)
            if version:
                self.workspace.saw(path, inodes.get(path) or self.workspace.read(path).inode)

    def _unlocked(self) -> AbstractContextManager[None]:
        """As the owner, with the flags lifted from these files and their folders."""
        return self.workspace.locks.lifted(name for path, _, _ in self._steps for name in self.workspace.aliases(path))

    def _take(self, path: str, link: str | None, step: Replacement) -> None:
        linked = self._recorded and self._is_hard_linked(path, step)
        if step.in_place or (linked and not read_at(step.folder, step.name, self._limit).busy):
            self._overwrite(path, link, step)
            return
        try:
            displaced = step.commit()
        except OSError as error:
            # The file is a mount point.
            if error.errno != errno.EBUSY or step.version is None or step.version.link is not None:
                raise
            self._overwrite(path, link, step)
        else:
            if displaced:
                self._catch(path, link, step)

    def _overwrite(self, path: str, link: str | None, step: Replacement) -> None:
        seen = read_at(step.folder, step.name, self._limit)
        self.displaced.append(Displaced(self.workspace, path, self._known(path), link, None, seen))
        try:
            step.overwrite()
        except OSError:
            # Our own half-written text is no new write to review.
            for name in self.workspace.aliases(path):
                self.workspace.known[name] = self.workspace.read(name).version
            raise

    def _known(self, path: str) -> Version | None:
        return (self.workspace.known if self._recorded else self.workspace.files).get(path)

    def _is_hard_linked(self, path: str, step: Replacement) -> bool:
        """Only the inode that held approved text counts. A file that the agent linked in is not ours to overwrite."""
        try:
            status = os.stat(step.name, dir_fd=step.folder, follow_symlinks=False)
        except FileNotFoundError:
            return False
        ours = (status.st_dev, status.st_ino) == self.workspace.inode(path)
        regular = step.version is not None and step.version.link is None
        return regular and ours and status.st_nlink > 1 and bool(status.st_mode & stat.S_IWUSR)

    def _catch(self, path: str, link: str | None, step: Replacement) -> None:
        workspace = self.workspace
        seen = read_at(step.folder, step.spare, self._limit)
        if seen.version is None:
            return
        if seen.version.link is not None:
            os.unlink(step.spare, dir_fd=step.folder)
        elif seen.version.fault:
            workspace.tree.keep(step.folder, step.spare, path)
        else:
            descriptor = os.open(step.spare, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=step.folder)
            displaced = Displaced(workspace, path, self._known(path), link, descriptor, seen)
            self.displaced.append(displaced)
            if seen.busy or displaced.known is None or seen.version.data != displaced.known.data:
                # A full disk may have no room for the folder of kept files. Then it waits where it is.
                displaced.kept = join(dirname(path), step.spare)
                with suppress(OSError):
                    displaced.kept = workspace.tree.keep(step.folder, step.spare, path)
            else:
                os.unlink(step.spare, dir_fd=step.folder)

    def close(self) -> None:
        done = all(step.committed for _, _, step in self._steps)
        with self.workspace.tree.acting() if done else self._unlocked():
            for _, _, step in self._steps:
                step.close()
