"""The kernel's flags: an immutable file cannot change, and an append-only folder keeps its name and its entries."""

import errno
import fcntl
import os
import stat
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from posixpath import basename, dirname, join, relpath

from gate.core.change import Version
from gate.workspace.tree import Tree

_LONG = struct.calcsize("l") << 16
_GET_FLAGS, _SET_FLAGS = 0x80006601 | _LONG, 0x40006602 | _LONG
_FLAGS = {stat.S_IFREG: 0x10, stat.S_IFDIR: 0x20}
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# Nothing is there to lock, and the review deals with that.
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_MOST_LINKS = 40


class Locks:
    """One workspace's flags. A name is a path in it, or the absolute path of a folder above it."""

    def __init__(self, tree: Tree, approved: Mapping[str, Version]) -> None:
        self._tree, self._approved = tree, approved
        self.wanted: frozenset[str] = frozenset()
        # Kept open, so that a flag can be cleared wherever its file has been moved to.
        self._held: dict[str, int] = {}
        # Why the kernel did not set a flag, by name.
        self.failures: dict[str, str] = {}

    def hold(self, names: Iterable[str]) -> None:
        """Lock these and no others."""
        self.wanted, self.failures = frozenset(names), {}
        with self._tree.acting():
            for name in self._held.keys() - self.wanted:
                self._drop(name)
            for name in self.wanted:
                self._take(name)

    @contextmanager
    def lifted(self, paths: Iterable[str]) -> Iterator[None]:
        """For the gate's own write to these files. A flag that an earlier run has left is lifted too."""
        files = {name for path in paths for name in (path, self.behind(path) or path)} if self._tree.owner else set()
        names = files | set(map(dirname, files))
        with self._tree.acting():
            self.flag(names, on=False)
            try:
                yield
            finally:
                for name in names & self.wanted:
                    self._take(name)

    def flag(self, names: Iterable[str], *, on: bool) -> None:
        """Set or clear flags once, where that can be done, and keep no hold on them."""
        with self._tree.acting():
            for name in names:
                with suppress(OSError), _closing(self._open(name)) as descriptor:
                    _flag(descriptor, on=on)

    def behind(self, path: str) -> str | None:
        """Where a path leads by approved links alone. None if that is outside the workspace."""
        root, here, parts, links = self._tree.root, "", path.split("/"), 0
        while parts:
            here = join(here, parts.pop(0))
            if (version := self._approved.get(here)) and version.link:
                parts[:0] = relpath(root / dirname(here) / version.link, root).split("/")
                here, links = "", links + 1
                if parts[0] in (".", "..") or links > _MOST_LINKS:
                    return None
        return here

    def _open(self, name: str) -> int:
        if name.startswith("/"):
            return Tree(Path(name), owner=self._tree.owner).open_folder("")
        with _closing(self._tree.open_folder(dirname(name))) as folder:
            return _open_at(folder, basename(name) or ".")

    def _take(self, name: str) -> None:
        try:
            descriptor = self._open(name)
            if name in self._held and os.path.sameopenfile(descriptor, self._held[name]):
                os.close(descriptor)
            else:
                self._drop(name)
                self._held[name] = descriptor
            _flag(self._held[name], on=True)
        except OSError as error:
            self._drop(name)
            if error.errno not in _ABSENT:
                self.failures[name] = os.strerror(error.errno or 0)

    def _drop(self, name: str) -> None:
        if name in self._held:
            with suppress(OSError), _closing(self._held.pop(name)) as descriptor:
                _flag(descriptor, on=False)


def clear_all(root: Path, uid: int) -> int:
    """Clear the flags of all that a user owns in and above a folder, and count them. For root, with no daemon."""

    def clear(folder: int | None, name: str) -> bool:
        with suppress(OSError), _closing(_open_at(folder, name)) as descriptor:
            return os.fstat(descriptor).st_uid == uid and _flag(descriptor, on=False)
        return False

    cleared = sum(clear(None, str(folder)) for folder in (root, *root.parents))
    with suppress(OSError):
        for _, folders, files, folder in os.fwalk(root):
            cleared += sum(clear(folder, name) for name in (*folders, *files))
    return cleared


def _open_at(folder: int | None, name: str) -> int:
    # Opening a device has effects of its own, so look first.
    if stat.S_IFMT(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode) not in _FLAGS:
        raise FileNotFoundError(errno.ENOENT, "neither a file nor a folder", name)
    return os.open(name, _OPEN, dir_fd=folder)


def _flag(descriptor: int, *, on: bool) -> bool:
    """True if that changed anything."""
    flag = _FLAGS.get(stat.S_IFMT(os.fstat(descriptor).st_mode), 0)
    (flags,) = struct.unpack_from("I", fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8)))
    wanted = flags | flag if on else flags & ~flag
    if wanted != flags:
        fcntl.ioctl(descriptor, _SET_FLAGS, struct.pack("II", wanted, 0))
    return bool(wanted != flags)


@contextmanager
def _closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
