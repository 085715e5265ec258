"""The one place that replaces a file. Whatever it displaces is handed back, so that no racing write is lost."""

import contextlib
import ctypes
import errno
import os
import re
import stat
import sys
from collections.abc import Collection, Iterable
from concurrent.futures import Executor, Future, ThreadPoolExecutor

from gate.core.change import Version
from gate.durable import sync

TEMPORARY = re.compile(r"\.gate-[0-9a-f]{16}")

_libc = ctypes.CDLL(None, use_errno=True)
# Both calls take the same arguments, and 2 means "exchange" to both.
_rename_with_flags = getattr(_libc, "renameatx_np" if sys.platform == "darwin" else "renameat2", None)
_EXCHANGE = 2
# A disk serves flushes that arrive together as one.
_syncers = ThreadPoolExecutor(16, "sync")


def temporary_name() -> str:
    return f".gate-{os.urandom(8).hex()}"


class Replacement:
    """A new version, complete beside its target. `None` stands for deleting the target.

    The steps are: create it, `sync_contents`, `commit`, `sync_names`. Whatever can run out of space happens on
    creation, so a caller can log its intent before `commit`. It owns the descriptor `folder`.
    """

    def __init__(self, folder: int, name: str, version: Version | None) -> None:
        self.folder, self.name, self.version = folder, name, version
        self.spare = temporary_name()
        self.committed = False
        # A file that is mounted by itself into a read-only folder can only be overwritten.
        self.in_place = False
        self.inode: tuple[int, int] | None = None
        # The new file, until its content is synced.
        self._file: int | None = None
        self._syncing: Future[None] | None = None
        try:
            if version and version.link is not None:
                os.symlink(version.link, self.spare, dir_fd=folder)
            elif version:
                self._write(version)
        except OSError as error:
            self.in_place = error.errno == errno.EROFS and self._is_writable()
            if not self.in_place:
                self.close()
                raise

    def _is_writable(self) -> bool:
        regular = self.version is not None and self.version.link is None
        return regular and os.access(self.name, os.W_OK, dir_fd=self.folder, effective_ids=True)

    def _write(self, version: Version) -> None:
        file = self._file = os.open(self.spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self.folder)
        _write_all(file, version.data)
        try:
            owner = os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            owner = os.fstat(self.folder)
        made = os.fstat(file)
        self.inode = made.st_dev, made.st_ino
        if (made.st_uid, made.st_gid) != (owner.st_uid, owner.st_gid):
            # Only root may give a file away; anyone else keeps at least the group, if they are in it.
            with contextlib.suppress(PermissionError):
                os.fchown(file, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid)
        os.fchmod(file, version.mode)

    def sync(self, pool: Executor | None) -> None:
        if self._file is None:
            return
        if pool:
            self._syncing = pool.submit(sync, self._file)
        else:
            sync(self._file)

    def _close_file(self) -> None:
        if self._syncing:
            self._syncing.result()
        if self._file is not None:
            file, self._file = self._file, None
            os.close(file)

    def commit(self) -> bool:
        """Put the new version in place. True if something was displaced: it then stands at `spare`."""
        self._close_file()
        try:
            if self.version is None:
                os.rename(self.name, self.spare, src_dir_fd=self.folder, dst_dir_fd=self.folder)
            else:
                self._exchange()
            displaced = True
        except FileNotFoundError:
            if self.version is not None:
                os.rename(self.spare, self.name, src_dir_fd=self.folder, dst_dir_fd=self.folder)
            displaced = False
        self.committed = True
        return displaced

    def _exchange(self) -> None:
        spare, name = os.fsencode(self.spare), os.fsencode(self.name)
        if _rename_with_flags and _rename_with_flags(self.folder, spare, self.folder, name, _EXCHANGE) == 0:
            return
        code = ctypes.get_errno() if _rename_with_flags else errno.ENOSYS
        if code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
            raise OSError(code, os.strerror(code), self.name)
        # Network and shared folders cannot exchange. Moving the old file aside first still keeps it.
        aside, folder = temporary_name(), self.folder
        os.rename(self.name, aside, src_dir_fd=folder, dst_dir_fd=folder)
        try:
            os.rename(self.spare, self.name, src_dir_fd=folder, dst_dir_fd=folder)
        except OSError:
            os.rename(aside, self.name, src_dir_fd=folder, dst_dir_fd=folder)
            raise
        self.spare = aside

    def overwrite(self) -> None:
        """Write into the target itself, because it is a mount point or has other hard links."""
        assert self.version is not None
        file = os.open(self.name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=self.folder)
        try:
            _write_all(file, self.version.data)
            os.ftruncate(file, len(self.version.data))
            if stat.S_IMODE(os.fstat(file).st_mode) != self.version.mode:
                os.fchmod(file, self.version.mode)
            sync(file)
        finally:
            os.close(file)

    def close(self) -> None:
        self._close_file()
        if not self.committed:
            # One that cannot be removed now is tidied away at the next start.
            with contextlib.suppress(OSError):
                os.unlink(self.spare, dir_fd=self.folder)
        os.close(self.folder)


def sync_contents(steps: Collection[Replacement]) -> None:
    """Begin to sync the new files. Each `commit` waits for its own, so the caller can log its intent meanwhile."""
    for step in steps:
        step.sync(_syncers if len(steps) > 1 else None)


def sync_names(steps: Iterable[Replacement]) -> None:
    statuses = ((os.fstat(step.folder), step.folder) for step in steps if step.committed)
    folders = {(status.st_dev, status.st_ino): folder for status, folder in statuses}
    list((_syncers.map if len(folders) > 1 else map)(sync, folders.values()))


def _write_all(descriptor: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[os.write(descriptor, left) :]
