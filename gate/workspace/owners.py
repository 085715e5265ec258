"""The system service's privileges, and doing without them.

It reads and writes a workspace only as that workspace's owner, so the kernel refuses it whatever it would refuse
them, wherever a link or a race leads. At the other levels there is no owner, and nothing here has any effect.
"""

import ctypes
import os
import pwd
import signal
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from gate.core.errors import Refused

# To watch folders that are closed to others, to become their owner, and to set the flags.
CAPABILITIES = {"DAC_READ_SEARCH": 2, "SETGID": 6, "SETUID": 7, "LINUX_IMMUTABLE": 9}
_ALL = sum(1 << bit for bit in CAPABILITIES.values())
_AS_OWNER = _ALL & ~(1 << CAPABILITIES["DAC_READ_SEARCH"])
_CAPABILITY_VERSION = 0x20080522
_NO_GROUP = 65534

_libc = ctypes.CDLL(None, use_errno=True)
_thread = threading.local()


@dataclass(frozen=True)
class Owner:
    uid: int
    gid: int

    @classmethod
    def of(cls, uid: int) -> "Owner":
        try:
            return cls(uid, pwd.getpwuid(uid).pw_gid)
        except KeyError:
            return cls(uid, _NO_GROUP)


def take_privileges() -> None:
    """Keep the capabilities that are needed, and pass none on to a program. Call before any thread starts."""
    if os.geteuid() == 0 or not _set_capabilities(_ALL):
        needed = ", ".join(f"CAP_{name}" for name in CAPABILITIES)
        raise Refused(f"The system service runs as its own user, with {needed}. Use `systemctl start charter-gate`.")
    os.setgroups([])


def _set_capabilities(effective: int) -> bool:
    """For this thread alone. With nothing inheritable, the kernel also empties the ambient set."""
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0)
    return bool(_libc.capset(header, (ctypes.c_uint32 * 6)(effective, _ALL)) == 0)


def uid() -> int:
    """Whose rights this thread has on files."""
    owner: Owner | None = getattr(_thread, "owner", None)
    return owner.uid if owner else os.geteuid()


@contextmanager
def acting(owner: Owner | None) -> Iterator[None]:
    """In the block this thread has the owner's rights on files, and no others."""
    before = getattr(_thread, "owner", None)
    if owner is None or owner == before:
        yield
        return
    try:
        _become(owner)
        yield
    finally:
        _become(before)


def _become(owner: Owner | None) -> None:
    user, group = (owner.uid, owner.gid) if owner else (os.geteuid(), os.getegid())
    _thread.owner = owner
    for call, number in ((_libc.setfsgid, group), (_libc.setfsuid, user)):
        call(ctypes.c_uint32(number))
        # These calls report no failure, only the number that was in force.
        if ctypes.c_uint32(call(-1)).value != number:
            raise Refused(f"The gate cannot act as user {user}.")
    if not _set_capabilities(_AS_OWNER if owner else _ALL):
        raise Refused("The gate cannot set its capabilities aside.")


@contextmanager
def started(owner: Owner | None, command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A program that runs as the owner. It and its children end with the block."""
    identity: dict[str, Any] = {"user": owner.uid, "group": owner.gid, "extra_groups": []} if owner else {}
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **identity, **options) as process:
        try:
            yield process
        finally:
            if owner:
                # The service may not signal another user's process.
                kill = ["/bin/sh", "-c", f"kill -s KILL -- -{process.pid}"]
                subprocess.Popen(kill, env={}, stderr=subprocess.DEVNULL, **identity)
            else:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
