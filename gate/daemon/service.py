"""The running daemon: watching, the socket and the scheduled jobs, from start to stop."""

import logging
import os
import resource
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from typing import Any

from apscheduler.schedulers.background import BackgroundScheduler

from gate.core import display
from gate.core.errors import Unavailable
from gate.daemon import drift, levels, logs, memory, retention
from gate.daemon.api import Api
from gate.daemon.backlog import Backlog
from gate.daemon.intake import Draft, Intake
from gate.daemon.lookout import Lookout
from gate.daemon.notify.notifier import Notifier
from gate.daemon.orders import Answer
from gate.daemon.pipeline import Pipeline
from gate.daemon.shutters import Shutters
from gate.daemon.sockets import Sockets
from gate.daemon.workers import Workers
from gate.ledger.records import Record
from gate.ledger.verify import WITNESS
from gate.workspace.workspace import Workspace

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 5
DRIFT_CHECK_SECONDS = 600
# The search for new files walks every folder, so it runs once for this many content scans.
SCANS_PER_WALK = 20
# How long start-up waits for verdicts on what changed while the daemon was down, before it serves.
CATCH_UP_SECONDS = 3


class Daemon(Api):
    running = True

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline)
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        logs.configure()
        memory.share_pools()
        self.engine.listeners.append(logs.announce)
        self._notifier = Notifier(self.engine)
        self._backlog = Backlog(self.pipeline)
        self._intake = Intake(self.pipeline)
        self._lookout = Lookout(self.pipeline, self._intake)
        self._scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self._slow_jobs = Workers("slow", 1)
        self._sockets = Sockets(self)
        self._shutters = Shutters(self.engine)
        self._witnessed = b""

    def guard_all(self) -> None:
        warm = threading.Thread(target=self.pipeline.reviewer.warm_up, args=(self.engine.charter,), daemon=True)
        warm.start()
        self._lookout.scan(walk=True)
        self._shutters.prepare()
        warm.join()
        limits = self.engine.charter.settings.limits
        jobs: dict[str, tuple[Callable[[], object], float]] = {
            "scan": (self._scan, limits.scan_seconds),
            "walk": (lambda: self._lookout.scan(walk=True), limits.scan_seconds * SCANS_PER_WALK),
            "retry": (self._backlog.dispatch, limits.retry_seconds),
            "expire": (self._backlog.expire, min(DRIFT_CHECK_SECONDS, limits.expire_days * 86400)),
            "spill": (lambda: retention.spill(self.engine), limits.scan_seconds),
            "prune": (lambda: self._slow_jobs.submit(lambda: retention.prune_if_due(self.engine)), limits.scan_seconds),
            "checkpoint": (self._checkpoint, CHECKPOINT_SECONDS),
            "drift": (
                lambda: self._slow_jobs.submit(lambda: drift.review_if_due(self.pipeline)),
                min(DRIFT_CHECK_SECONDS, limits.drift_hours * 3600),
            ),
        }
        for name, (job, seconds) in jobs.items():
            self._scheduler.add_job(job, "interval", seconds=seconds, id=name, name=name, replace_existing=True)

    def guard_one(self, workspace: Workspace) -> None:
        self._lookout.scan(walk=True, only=workspace)
        self._shutters.prepare()

    def answer(self, op: str, args: dict[str, Any], body: bytes, peer: dict[str, int]) -> Answer:
        return {"results": self._notifier.test()} if op == "notify" else super().answer(op, args, body, peer)

    def submit(self, draft: Draft, wait: float) -> Record:
        return self._intake.submit(draft, wait)

    def catch_up(self, workspace: Workspace, seconds: float) -> None:
        self._lookout.catch_up(workspace, seconds)

    def troubles(self) -> list[str]:
        return [*self._lookout.troubles.values(), *self._notifier.troubles()]

    def _scan(self) -> None:
        memory.give_back()
        self._lookout.scan()
        self._shutters.prepare()
        self._sockets.listen()

    def _checkpoint(self) -> None:
        """Sync the latest checkpoint, and leave a copy in each workspace."""
        _notify_systemd("WATCHDOG=1")
        self._notifier.wake()
        with self.engine.lock:
            self.engine.save_intents()
            note = self.engine.ledger.note
            if note == self._witnessed:
                return
            self.engine.ledger.publish()
        for workspace in list(self.engine.workspaces.values()):
            if (workspace.root / WITNESS).parent.is_dir():
                with suppress(OSError):
                    workspace.tree.put(WITNESS, note)
        self._witnessed = note

    def serve(self, ready: Callable[[], None]) -> None:
        """Guard until SIGTERM or SIGINT. Call on the main thread, with the home's lock held."""
        # A signal may reach any thread. Only this way is the main one sure to wake.
        signals, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        # Guarding does not wait for room on the disk.
        with suppress(Unavailable):
            self.engine.notice("start", pid=os.getpid())
        self._scheduler.start()
        self._shutters.open()
        self.guard_all()
        self._backlog.dispatch()
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while not self._lookout.direct.idle and time.monotonic() < deadline:
            time.sleep(0.005)
        with self.engine.lock:
            for workspace in self.engine.workspaces.values():
                for trouble in levels.troubles(workspace):
                    log.warning("%s", display.one_line(trouble))
        memory.settle()
        self._sockets.listen()
        _notify_systemd("READY=1")
        ready()
        os.read(signals, 1)
        self._scheduler.shutdown(wait=False)
        # The lock is never given back: threads that are still waiting for a critic must find nothing more to do.
        self.engine.lock.acquire()
        self._shutters.close()
        self.engine.home.socket.unlink(missing_ok=True)
        with suppress(Unavailable):
            self.engine.notice("stop")
            self._checkpoint()
        self.engine.close()


def _notify_systemd(message: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as connection:
            connection.sendto(message.encode(), "\0" + address[1:] if address.startswith("@") else address)
