"""Working through a line of changes a batch at a time."""

import time
from collections import deque
from collections.abc import Callable
from typing import TypeVar

from gate.daemon.batch import Batch
from gate.daemon.engine import Engine

# A batch takes on no more after this long, because a write that must be taken back waits for its end.
BATCH_SECONDS = 0.02

Item = TypeVar("Item")
Result = TypeVar("Result")


def take_some(
    engine: Engine, waiting: deque[Item], handle: Callable[[Item], Result]
) -> list[tuple[Item, Result | Exception]]:
    """Handle as many items from the front as one batch has time for. Call with the lock held.

    If the batch fails, each of its items is handled again by itself, so that one's trouble is no other's.
    """
    taken, batch, deadline = [waiting.popleft()], Batch(), time.monotonic() + BATCH_SECONDS
    try:
        with engine.gathering(batch):
            results = [handle(taken[0])]
            while waiting and time.monotonic() < deadline:
                taken.append(waiting.popleft())
                results.append(handle(taken[-1]))
    except Exception as error:
        return [(item, error if batch.is_recorded else _alone(item, handle)) for item in taken]
    return list(zip(taken, results, strict=True))


def _alone(item: Item, handle: Callable[[Item], Result]) -> Result | Exception:
    try:
        return handle(item)
    except Exception as error:
        return error
