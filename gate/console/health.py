"""The daemon's state and the ledger's, found out in the background so that no page waits for either."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from gate.core.errors import GateError
from gate.daemon import client
from gate.home import Home

STATUS_SECONDS, VERIFY_SECONDS = 3, 15 * 60


class Reading(NamedTuple):
    value: dict[str, Any]
    time: float


class Gauge:
    """The last answer to a slow question. Looking at an old one asks again, so an idle console does no work."""

    def __init__(self, ask: Callable[[], dict[str, Any]], seconds: float) -> None:
        self._ask, self._seconds = ask, seconds
        self._latest: Reading | None = None
        self._asking = threading.Lock()

    @property
    def busy(self) -> bool:
        return self._asking.locked()

    def read(self) -> Reading | None:
        if self._latest is None or time.time() - self._latest.time > self._seconds:
            self.refresh()
        return self._latest

    def refresh(self) -> None:
        if self._asking.acquire(blocking=False):
            threading.Thread(target=self._run, daemon=True).start()

    def _run(self) -> None:
        try:
            self._latest = Reading(self._ask(), time.time())
        finally:
            self._asking.release()


class Health:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._verifier: subprocess.Popen[bytes] | None = None
        self.status = Gauge(self._status, STATUS_SECONDS)
        self.verified = Gauge(self._verify, VERIFY_SECONDS)

    def _status(self) -> dict[str, Any]:
        try:
            return client.ask(self._home, "status")
        except (GateError, OSError) as error:
            return {"running": False, "troubles": [str(error)]}

    def _verify(self) -> dict[str, Any]:
        # A process, because a thread would share the interpreter with the pages. -P: the current folder may be
        # the agent's, and must not supply a `gate` package.
        command = [sys.executable, "-P", "-m", "gate", "verify", "--json"]
        env = os.environ | {"GATE_HOME": str(self._home.root)}
        self._verifier = subprocess.Popen(
            command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
        )
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, self._verifier.pid, 19)
        printed, complaint = self._verifier.communicate()
        try:
            return dict(json.loads(printed))
        except ValueError:
            return {"ok": False, "problems": [f"`gate verify` did not finish. {os.fsdecode(complaint[-300:])}"]}

    def close(self) -> None:
        if self._verifier and self._verifier.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._verifier.pid, signal.SIGTERM)
