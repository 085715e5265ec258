"""A folder whose paths are resolved one step at a time, through no link but those that were approved."""

import contextlib
import errno
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from posixpath import basename, dirname, join

from gate.core.change import Version
from gate.durable import sync
from gate.workspace import owners
from gate.workspace.owners import Owner
from gate.workspace.reading import Seen, read_at
from gate.workspace.writer import Replacement, sync_contents, sync_names

# What cannot be stored in the ledger, or was refused as bad input, is moved here rather than deleted.
KEPT = ".gate/kept"
_NOT_A_FOLDER = (errno.ENOTDIR, errno.ELOOP)


class Tree:
    def __init__(self, root: Path, approved: Mapping[str, Version] | None = None, owner: Owner | None = None) -> None:
        self.root, self.owner = root, owner
        self._approved = {} if approved is None else approved

    def acting(self) -> contextlib.AbstractContextManager[None]:
        """Every method works with the owner's rights. So must whoever uses a descriptor that one returns."""
        return owners.acting(self.owner)

    def open_folder(self, path: str, *, make: bool = False, force: bool = False) -> int:
        """A descriptor for a folder. `make` creates it; `force` also clears whatever was put in its way."""
        with self.acting():
            return self._descend(path, make, force)

    def _descend(self, path: str, make: bool, force: bool) -> int:
        folder = os.open(self.root, os.O_RDONLY | os.O_DIRECTORY)
        walked = ""
        try:
            if self.owner and os.readlink(f"/proc/self/fd/{folder}") != str(self.root):
                raise OSError(errno.ELOOP, "a link has taken its place", str(self.root))
            for name in filter(None, path.split("/")):
                walked = join(walked, name)
                if force:
                    _unlock(folder)
                inner = self._step(folder, name, walked, make, force)
                os.close(folder)
                folder = inner
            if force:
                _unlock(folder)
        except OSError:
            os.close(folder)
            raise
        return folder

    def _step(self, folder: int, name: str, path: str, make: bool, force: bool) -> int:
        try:
            return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
        except OSError as error:
            if error.errno in _NOT_A_FOLDER and self._is_approved_link(folder, name, path):
                return os.open(name, os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
            if force and error.errno == errno.EACCES:
                os.chmod(name, 0o755, dir_fd=folder)
                return self._step(folder, name, path, make, False)
            if force and error.errno in _NOT_A_FOLDER:
                os.rename(name, f"{name}.displaced-{time.time_ns()}", src_dir_fd=folder, dst_dir_fd=folder)
            elif not make or error.errno != errno.ENOENT:
                raise
        with contextlib.suppress(FileExistsError):
            os.mkdir(name, dir_fd=folder)
        sync(folder)
        return self._step(folder, name, path, False, False)

    def _is_approved_link(self, folder: int, name: str, path: str) -> bool:
        approved = self._approved.get(path)
        try:
            return approved is not None and approved.link == os.readlink(name, dir_fd=folder)
        except OSError:
            return False

    def read(self, path: str, limit: int) -> Seen:
        try:
            folder = self.open_folder(dirname(path))
        except OSError as error:
            if error.errno in (errno.ENOENT, *_NOT_A_FOLDER):
                return Seen(None)
            if error.errno != errno.EACCES:
                raise
            return Seen(Version(b"", fault="in a folder that cannot be read") if path in self._approved else None)
        try:
            with self.acting():
                return read_at(folder, basename(path), limit)
        finally:
            os.close(folder)

    def walk(self, start: str, enter: Callable[[str], bool]) -> Iterator[tuple[str, bool]]:
        """Everything but folders under `start`, as (path, is a link). `enter` is asked before a folder is listed."""
        folders = [start]
        while folders:
            folder = folders.pop()
            if not enter(folder):
                continue
            try:
                with self.acting(), os.scandir(self.root / folder) as listing:
                    entries = list(listing)
            except OSError:
                continue
            prefix = folder and folder + "/"
            for entry in entries:
                path = prefix + entry.name
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                    continue
                yield path, entry.is_symlink()
                if entry.is_symlink() and self._leads_on(path):
                    folders.append(path)

    def _leads_on(self, path: str) -> bool:
        """Whether this is an approved link to a folder, and not to one that holds the link itself."""
        link = self.root / path
        if path not in self._approved or not os.path.isdir(link):
            return False
        return self._approved[path].link == os.readlink(link) and not link.parent.resolve().is_relative_to(
            link.resolve()
        )

    def replacement(self, path: str, version: Version | None, *, force: bool = False) -> Replacement:
        with self.acting():
            return Replacement(self.open_folder(dirname(path), make=True, force=force), basename(path), version)

    def put(self, path: str, data: bytes, mode: int = 0o644) -> None:
        """Write one of the gate's own files, whatever stands there."""
        with self.acting(), contextlib.closing(self.replacement(path, Version(data, mode), force=True)) as step:
            sync_contents([step])
            displaced = step.commit()
            sync_names([step])
            if displaced:
                try:
                    os.unlink(step.spare, dir_fd=step.folder)
                except (IsADirectoryError, PermissionError):
                    shutil.rmtree(step.spare, dir_fd=step.folder)

    @contextlib.contextmanager
    def _beside(self, path: str) -> Iterator[int]:
        folder = self.open_folder(dirname(path))
        try:
            with self.acting():
                yield folder
        finally:
            os.close(folder)

    def remove(self, path: str) -> None:
        with self._beside(path) as folder:
            os.unlink(basename(path), dir_fd=folder)

    def rename(self, path: str, name: str) -> None:
        """Within its folder."""
        with self._beside(path) as folder:
            os.rename(basename(path), name, src_dir_fd=folder, dst_dir_fd=folder)

    def set_aside(self, path: str) -> str:
        with self._beside(path) as folder:
            return self.keep(folder, basename(path), path)

    def keep(self, folder: int, name: str, label: str) -> str:
        """Move something out of the way without deleting it, and say where it went."""
        kept = f"{time.strftime('%Y%m%dT%H%M%S')}-{os.urandom(2).hex()}-{basename(label)[:100]}.kept"
        target = self.open_folder(KEPT, make=True, force=True)
        try:
            os.rename(name, kept, src_dir_fd=folder, dst_dir_fd=target)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            os.rename(name, kept, src_dir_fd=folder, dst_dir_fd=folder)
            return join(dirname(label), kept)
        finally:
            os.close(target)
        return join(KEPT, kept)


def _unlock(folder: int) -> None:
    """A writer must not keep a held write in place by making its folder read-only."""
    status = os.fstat(folder)
    if status.st_uid == owners.uid() and ~status.st_mode & stat.S_IRWXU:
        os.fchmod(folder, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
