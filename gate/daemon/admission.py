"""Who gets served. One caller's flood is refused at the door, and never takes another's place."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from gate.core.errors import Unavailable

log = logging.getLogger(__name__)

CONNECTIONS, CALLER_CONNECTIONS = 2048, 640
# How many of one caller's requests are read and worked on at once. Its others wait, and cost only a thread.
CALLER_TURNS = 32
# A caller that has been quiet may send this many seconds' worth of requests at once.
BURST_SECONDS = 2


@dataclass
class _Caller:
    allowance: float
    counted: float
    connections: int = 0
    warned: bool = False
    turns: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(CALLER_TURNS))


class Admission:
    def __init__(self, rate: Callable[[], float]) -> None:
        self._rate = rate
        self._lock = threading.Lock()
        self._callers: dict[str, _Caller] = {}
        self._connections = 0
        self._swept = 0.0

    def enter(self, name: str) -> threading.Semaphore:
        """Count a connection until `leave`, and return the caller's turns. Raises Unavailable over a limit."""
        rate, now = self._rate(), time.monotonic()
        burst = rate * BURST_SECONDS
        with self._lock:
            self._forget_quiet(now)
            caller = self._callers.setdefault(name, _Caller(burst, now))
            caller.allowance, caller.counted = min(burst, caller.allowance + (now - caller.counted) * rate), now
            if caller.allowance < 1:
                fault = f"{name} is over {rate:,} requests a second (limits.requests_per_second in the charter)."
            elif caller.connections >= CALLER_CONNECTIONS:
                fault = f"{name} has {CALLER_CONNECTIONS} requests open already."
            elif self._connections >= CONNECTIONS:
                fault = f"The daemon has {CONNECTIONS} requests open already."
            else:
                caller.allowance -= 1
                caller.connections += 1
                self._connections += 1
                return caller.turns
            warned, caller.warned = caller.warned, True
        if not warned:
            log.warning("Refusing a flood: %s", fault)
        raise Unavailable(f"Too many requests: {fault} This one was not recorded.")

    def leave(self, name: str) -> None:
        with self._lock:
            self._callers[name].connections -= 1
            self._connections -= 1

    def _forget_quiet(self, now: float) -> None:
        if now - self._swept > BURST_SECONDS:
            self._swept = now
            self._callers = {
                name: caller
                for name, caller in self._callers.items()
                if caller.connections or now - caller.counted < BURST_SECONDS
            }
