"""When to send: the first news at once, a flood as digests, and a failure again until it gets through."""

import logging
import time
from dataclasses import dataclass

from gate.core.change import digest
from gate.core.errors import Unavailable
from gate.core.lifecycle import State
from gate.daemon.engine import Engine
from gate.daemon.notify import channels, news
from gate.daemon.workers import Agenda
from gate.ledger.records import Record

log = logging.getLogger(__name__)

# While news keeps coming, the gap between digests doubles this many times. So does the wait after a failure.
DOUBLINGS = 6


@dataclass
class _Pace:
    not_before: float = 0
    streak: int = 0
    failures: int = 0
    trouble: str = ""
    # The last entry that was read and held no news. It spares writing to the ledger when nothing is sent.
    read: int = -1


class Notifier:
    """Each channel keeps its own place in the ledger, so nothing is missed over a restart or sent twice."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._began = engine.ledger.size - 1
        self._paces: dict[str, _Pace] = {}
        self._agenda: Agenda[None] = Agenda("notify", self._send_all)
        engine.listeners.append(self._on_change)

    def wake(self) -> None:
        if channels.usable(self._engine.charter.settings.notify.urls):
            # A moment's wait lets the files of one act arrive together.
            self._agenda.put(None, 0.2)

    def troubles(self) -> list[str]:
        paces = ((url, self._paces.get(url)) for url in self._engine.charter.settings.notify.urls)
        return [f"Notifying by {channels.label(url)} fails: {p.trouble}" for url, p in paces if p and p.trouble]

    def _on_change(self, record: Record) -> None:
        if record["state"] in (State.QUARANTINED, State.REJECTED):
            self.wake()

    def _send_all(self, due: dict[None, float]) -> None:
        for url in channels.usable(self._engine.charter.settings.notify.urls):
            pace = self._paces.setdefault(url, _Pace())
            if (wait := pace.not_before - time.monotonic()) > 0:
                self._agenda.put(None, wait)
            else:
                self._send(url, pace)

    def _send(self, url: str, pace: _Pace) -> None:
        engine, key, now = self._engine, f"notified {digest(url.encode())[:16]}", time.time()
        with engine.lock:
            settings = engine.charter.settings
            if engine.ledger.memo(key) is None:
                engine.ledger.remember(key, {"seq": self._began})
            told = engine.ledger.memo(key)
            lines, told["seq"] = news.events(engine.ledger, max(told["seq"], pace.read))
            for name, (line, again) in news.conditions(engine.ledger, settings.notify).items():
                if now - told.get(name, 0) >= again:
                    lines.append(line)
                    told[name] = now
            waiting = engine.ledger.count(State.QUARANTINED)
        gap = settings.notify.digest_seconds * 2**pace.streak
        if not lines:
            pace.read = told["seq"]
            pace.streak *= time.monotonic() < pace.not_before + gap
            return
        try:
            channels.send(
                url, "\n".join([*lines, *[f"{waiting} in the queue. Decide with: gate review"] * bool(waiting)])
            )
        except Unavailable as error:
            if pace.trouble != str(error):
                log.warning("Notifying by %s fails, and will be retried: %s", channels.label(url), error)
            gap = settings.limits.retry_seconds * 2 ** min(pace.failures, DOUBLINGS)
            pace.trouble, pace.failures = str(error), pace.failures + 1
        else:
            pace.trouble, pace.failures, pace.streak = "", 0, min(pace.streak + 1, DOUBLINGS)
            with engine.lock:
                engine.ledger.remember(key, told)
        pace.not_before = time.monotonic() + gap
        self._agenda.put(None, gap)

    def test(self) -> dict[str, str]:
        """Send a test message by each channel, and give each one's error: empty if it went."""
        results = {}
        for number, url in enumerate(channels.usable(self._engine.charter.settings.notify.urls), 1):
            try:
                channels.send(url, "This is a test. Held changes and tampering will be announced here.")
                problem = ""
            except Unavailable as error:
                problem = str(error)
            results[f"{number}. {channels.label(url)}"] = problem
        return results
