"""The one place that replaces a file. Whatever it displaces is handed back, so that no racing write is lost."""

import contextlib
import ctypes
import errno
import os
import re
import stat
import sys
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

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
        # The new file, until its content is synced.
        self.unsynced: int | None = None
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
        file = self.unsynced = os.open(self.spare, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self.folder)
        _write_all(file, version.data)
        try:
            owner = os.stat(self.name, dir_fd=self.folder, follow_symlinks=False)
        except FileNotFoundError:
            owner = os.fstat(self.folder)
        # Only root may give a file away; anyone else keeps at least the group, if they are in it.
        with contextlib.suppress(PermissionError):
            os.fchown(file, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid)
        os.fchmod(file, version.mode)

    def commit(self) -> bool:
        """Put the new version in place. True if something was displaced: it then stands at `spare`."""
        assert self.unsynced is None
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

    def close_file(self) -> None:
        if self.unsynced is not None:
            descriptor, self.unsynced = self.unsynced, None
            os.close(descriptor)

    def close(self) -> None:
        self.close_file()
        if not self.committed:
            # One that cannot be removed now is tidied away at the next start.
            with contextlib.suppress(OSError):
                os.unlink(self.spare, dir_fd=self.folder)
        os.close(self.folder)


def sync_contents(steps: Collection[Replacement]) -> None:
    _sync_all([step.unsynced for step in steps if step.unsynced is not None])
    for step in steps:
        step.close_file()


def sync_names(steps: Iterable[Replacement]) -> None:
    folders = ((os.fstat(step.folder), step.folder) for step in steps if step.committed)
    _sync_all({(status.st_dev, status.st_ino): folder for status, folder in folders}.values())


def _sync_all(descriptors: Collection[int]) -> None:
    list((_syncers.map if len(descriptors) > 1 else map)(sync, descriptors))


def _write_all(descriptor: int, data: bytes) -> None:
    left = memoryview(data)
    while left:
        left = left[os.write(descriptor, left) :]
