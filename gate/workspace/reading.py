"""Reading what stands at a path without blocking on it, trusting it, or catching a writer halfway."""

import errno
import fcntl
import os
import signal
import stat
import sys
import time
from dataclasses import dataclass, replace

from gate.core.change import Version

# Where the kernel cannot tell whether a file is open for writing, it counts as open until it has been still this long.
STILL_SECONDS = 0.1
FOLDER = "a folder"
_KINDS = {stat.S_IFIFO: "a FIFO", stat.S_IFSOCK: "a socket", stat.S_IFDIR: FOLDER}


@dataclass(frozen=True)
class Seen:
    version: Version | None
    inode: tuple[int, int] | None = None
    # Some program has it open for writing, so more may come.
    busy: bool = False
    # When it was last written, by the clock that a writer cannot set.
    changed: float = 0


def read_at(folder: int, name: str, limit: int) -> Seen:
    """What `name` holds. A link is reported as one, with the content that it leads to."""
    try:
        try:
            link = os.readlink(name, dir_fd=folder)
        except OSError as error:
            if error.errno != errno.EINVAL:
                raise
            return _content(folder, name, limit, os.O_NOFOLLOW)
    except FileNotFoundError:
        return Seen(None)
    except OSError as error:
        return Seen(Version(b"", fault=f"unreadable ({error.strerror})"))
    try:
        seen = _content(folder, name, limit, 0)
    except OSError:
        seen = Seen(None)
    if seen.version is None or seen.version.fault == FOLDER:
        return Seen(Version(b"", link=link))
    return replace(seen, version=replace(seen.version, link=link))


def _content(folder: int, name: str, limit: int, flags: int) -> Seen:
    # Opening a FIFO or a device has effects of its own, so look first.
    kind = stat.S_IFMT(os.stat(name, dir_fd=folder).st_mode)
    if kind != stat.S_IFREG:
        return Seen(Version(b"", fault=_KINDS.get(kind, "a device")))
    descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK | flags, dir_fd=folder)
    try:
        return read_open(descriptor, limit)
    finally:
        os.close(descriptor)


def read_open(descriptor: int, limit: int) -> Seen:
    """What an open file holds, also if it no longer has a name."""
    before = os.fstat(descriptor)
    mode = stat.S_IMODE(before.st_mode)
    if not stat.S_ISREG(before.st_mode):
        return Seen(Version(b"", fault="not a regular file"))
    if before.st_size > limit:
        version = Version(b"", mode, fault=f"over the limit of {limit:,} bytes")
    else:
        version = Version(os.pread(descriptor, before.st_size, 0), mode)
    busy = _open_for_writing(descriptor, before)
    after = os.fstat(descriptor)
    busy = busy or (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns)
    return Seen(version, (before.st_dev, before.st_ino), busy, before.st_ctime)


def _open_for_writing(descriptor: int, status: os.stat_result) -> bool:
    if sys.platform == "linux":
        # The kernel grants a read lease only if nobody has the file open for writing, a mapping included.
        # A writer that arrives during the lease raises a signal, so choose one that is ignored by default.
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        except BlockingIOError:
            return True
        except OSError:
            pass  # Another user's file, or a file system without leases.
        else:
            return False
    return 0 <= time.time() - status.st_mtime < STILL_SECONDS
