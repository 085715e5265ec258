"""Running a `Checker`'s methods here, or in several processes that all see the same snapshot."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

from gate.home import Home
from gate.ledger.checker import Checker
from gate.ledger.reader import Reader

# (a method's name, its arguments) -> a function that gives its result.
Start = Callable[..., Callable[[], Any]]
MEETING_SECONDS = 60

_checkers: list[Checker] = []


@contextmanager
def crew(home: Home, processes: int) -> Iterator[Start]:
    """With several processes, the caller must have no thread and no open ledger, because it is forked."""
    if processes == 1:
        with closing(Reader(home)) as reader:
            checker = Checker(reader)
            checker.begin()
            yield lambda method, *args: partial(getattr(checker, method), *args)
        return
    # Forking also gives every process the same salt, and the same key for `hash`.
    context = multiprocessing.get_context("fork")
    meeting = home, context.Barrier(processes, timeout=MEETING_SECONDS), context.RawArray("q", processes)
    pool = ProcessPoolExecutor(processes, context, _join, meeting)
    try:
        yield lambda method, *args: pool.submit(_run, method, *args).result
    finally:
        pool.shutdown(cancel_futures=True)


def _join(home: Home, barrier: Any, sizes: Any) -> None:
    """Whatever is checked changes only with a new entry, so snapshots of one length are the same."""
    gc.disable()  # Nothing here makes cycles, and looking for them is slow.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    checker, place = Checker(Reader(home)), barrier.wait()
    while True:
        sizes[place] = checker.begin()
        barrier.wait()
        agreed = len(set(sizes)) == 1
        barrier.wait()
        if agreed:
            _checkers.append(checker)
            return


def _die_with_parent() -> None:
    """An orphan would hold its snapshot for good, and so keep erased pages on the disk."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(method: str, *args: Any) -> Any:
    return getattr(_checkers[0], method)(*args)
