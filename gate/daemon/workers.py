"""Background threads that the daemon does not wait for at exit, as it would for `concurrent.futures`.

A critic can take minutes to answer, and whatever they work on is on record or still in its file.
"""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from queue import SimpleQueue
from typing import Generic, TypeVar

log = logging.getLogger(__name__)

Key = TypeVar("Key")


class Workers:
    def __init__(self, name: str, count: int) -> None:
        self._tasks: SimpleQueue[Callable[[], object]] = SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._work, name=name, daemon=True).start()

    def submit(self, task: Callable[[], object]) -> None:
        self._tasks.put(task)

    def _work(self) -> None:
        while True:
            try:
                self._tasks.get()()
            except Exception:
                log.exception("A background task failed.")


class Threads:
    """Each task starts at once. A few threads are kept between tasks, because starting one costs as much as a task."""

    KEPT = 32

    def __init__(self, name: str) -> None:
        self._name = name
        self._idle: deque[SimpleQueue[Callable[[], object]]] = deque()

    def run(self, task: Callable[[], object]) -> None:
        """Raises RuntimeError if the system has no thread to give."""
        try:
            self._idle.pop().put(task)
        except IndexError:
            threading.Thread(target=self._work, args=(task,), name=self._name, daemon=True).start()

    def _work(self, task: Callable[[], object]) -> None:
        mailbox: SimpleQueue[Callable[[], object]] = SimpleQueue()
        task()
        while len(self._idle) < self.KEPT:
            self._idle.append(mailbox)
            mailbox.get()()


class Agenda(Generic[Key]):
    """Things to look at, each at its own time, handled on one thread. A key that is put twice is handled once."""

    def __init__(self, name: str, handle: Callable[[dict[Key, float]], None]) -> None:
        """`handle` gets the keys that are due, each with the monotonic time since which it has been waiting."""
        self._handle = handle
        self._changed = threading.Condition()
        self._waiting: dict[Key, tuple[float, float]] = {}
        self._working = False
        self._wakes = math.inf
        threading.Thread(target=self._work, name=name, daemon=True).start()

    def put(self, key: Key, delay: float = 0, since: float | None = None) -> None:
        now = time.monotonic()
        with self._changed:
            due, first = self._waiting.get(key, (math.inf, now))
            self._waiting[key] = min(due, now + delay), min(first, since or now)
            if now + delay < self._wakes:
                self._changed.notify()

    @property
    def idle(self) -> bool:
        with self._changed:
            return not (self._working or self._waiting)

    def _work(self) -> None:
        while True:
            with self._changed:
                self._working = False
                while True:
                    now = time.monotonic()
                    if due := [key for key, (when, _) in self._waiting.items() if when <= now]:
                        break
                    self._wakes = min(self._waiting.values(), default=(math.inf, 0))[0]
                    self._changed.wait(self._wakes - now if self._waiting else None)
                batch = {key: self._waiting.pop(key)[1] for key in due}
                self._working = True
            try:
                self._handle(batch)
            except Exception:
                log.exception("A background task failed.")
