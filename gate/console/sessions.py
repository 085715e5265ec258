"""Who is logged in. An unlocked key lives in its session, and nowhere else.

A browser sends a cookie for 127.0.0.1 to every port there, so a cookie alone would reach any server that the agent
starts. A session is therefore two secrets: one in the path of its pages, and a cookie that is sent only to that
path. The cookie's name is secret too, so another port cannot shadow it.
"""

import ctypes
import hmac
import math
import resource
import secrets
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gate.core.errors import GateError, Refused

FAILURES, FAILURE_SECONDS = 5, 60
LONGEST_SECONDS = 12 * 3600
_PR_SET_DUMPABLE, _PT_DENY_ATTACH = 4, 31


class Signer(NamedTuple):
    """An operator whose key is unlocked. `order(op, body, **args)` signs and sends; `sign` only signs."""

    name: str
    public: str
    order: Callable[..., Any]
    sign: Callable[..., Any]


class Note(NamedTuple):
    """What came of a decision, shown once on the next page."""

    text: str
    ok: bool
    change: str = ""


class TooManyFailures(Refused):
    def __init__(self, seconds: int) -> None:
        super().__init__(f"Too many failed log-ins. Try again in {seconds} seconds.")
        self.seconds = seconds


def _secret() -> str:
    return secrets.token_hex(16)


def matches(secret: str, claim: str) -> bool:
    return hmac.compare_digest(secret.encode(), claim.encode())


@dataclass
class Session:
    signer: Signer
    path: str = field(default_factory=_secret)
    cookie_name: str = field(default_factory=_secret)
    cookie: str = field(default_factory=_secret)
    csrf: str = field(default_factory=_secret)
    # By the wall clock, which goes on while a laptop sleeps.
    opened: float = field(default_factory=time.time)
    used: float = field(default_factory=time.time)
    notes: list[Note] = field(default_factory=list)

    @property
    def base(self) -> str:
        return f"/s/{self.path}/"


class Sessions:
    def __init__(self, unlock: Callable[[str, str], Signer], idle_seconds: float) -> None:
        """`unlock(passphrase, name)` raises Refused, and has then put the attempt on record."""
        self._unlock, self._idle_seconds = unlock, idle_seconds
        self._open: dict[str, Session] = {}
        self._failures: deque[float] = deque(maxlen=FAILURES)
        self._one_guess = threading.Lock()

    def log_in(self, passphrase: str, name: str) -> Session:
        # One limit for everybody: on loopback, and behind a proxy, an address tells nobody apart.
        with self._one_guess:
            if len(self._failures) == FAILURES and (wait := self._failures[0] + FAILURE_SECONDS - time.monotonic()) > 0:
                raise TooManyFailures(math.ceil(wait))
            try:
                session = Session(self._unlock(passphrase, name))
            except GateError:
                self._failures.append(time.monotonic())
                raise
        self._open[session.path] = session
        return session

    def find(self, path: str, cookies: Mapping[str, str]) -> Session | None:
        self.sweep()
        session = self._open.get(path)
        return session if session and matches(session.cookie, cookies.get(session.cookie_name, "")) else None

    def close(self, session: Session) -> None:
        self._open.pop(session.path, None)

    def sweep(self) -> None:
        """Drop the sessions that have expired, and with them their keys."""
        for session in list(self._open.values()):
            if time.time() > min(session.used + self._idle_seconds, session.opened + LONGEST_SECONDS):
                self.close(session)


def close_memory() -> None:
    """Keep other processes of this user, the agent among them, from reading this one or getting a core file of it."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    libc = ctypes.CDLL(None)
    call, request = (libc.prctl, _PR_SET_DUMPABLE) if sys.platform == "linux" else (libc.ptrace, _PT_DENY_ATTACH)
    if call(request, ctypes.c_ulong(0), ctypes.c_ulong(0), ctypes.c_ulong(0), ctypes.c_ulong(0)):
        raise GateError("The console cannot close its memory to other processes, so it will not hold a key.")
