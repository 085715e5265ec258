"""Proposals on their way to a verdict. Those that arrive together are screened in turn, and share a batch."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial

from gate.core.errors import GateError
from gate.daemon import batching
from gate.daemon.backlog import is_queued
from gate.daemon.pipeline import Job, Pipeline
from gate.daemon.workers import Agenda
from gate.ledger.records import Record

# Makes a proposal's job from today's approved versions. It is called with the lock held, and again if a batch fails.
Draft = Callable[[], Job]


@dataclass(eq=False)
class _Arrival:
    draft: Draft
    caller: Context = field(default_factory=copy_context)
    screened: Future[Job] = field(default_factory=Future)


def record_only(pipeline: Pipeline, draft: Draft) -> Record:
    """With no daemon, only the rules run. What needs a critic stays pending."""
    with pipeline.engine.lock:
        if not pipeline.screen(job := draft()):
            pipeline.postpone(job)
    assert job.record is not None
    return job.record


class Intake:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._engine = pipeline, pipeline.engine
        self._agenda: Agenda[_Arrival] = Agenda("intake", self._take)

    def submit(self, draft: Draft, wait: float) -> Record:
        """Review a proposal, waiting up to `wait` seconds for a slow critic."""
        self._agenda.put(arrival := _Arrival(draft))
        job = arrival.screened.result()
        if job.record is None:
            self._pipeline.finish(job)
        assert job.record is not None
        if not is_queued(job.record):
            return job.record
        latest = partial(self._engine.ledger.change, job.record["id"])
        with self._engine.lock:
            self._pipeline.concluded.wait_for(lambda: not is_queued(latest()), wait)
            return latest()

    def _take(self, due: dict[_Arrival, float]) -> None:
        waiting = deque(due)
        while waiting:
            with self._engine.lock:
                answers = batching.take_some(self._engine, waiting, self._screen)
            for arrival, answer in answers:
                if isinstance(answer, Job):
                    arrival.screened.set_result(answer)
                else:
                    arrival.screened.set_exception(answer)

    def _screen(self, arrival: _Arrival) -> Job | Exception:
        """The job is on record after this, unless a quick critic is to follow."""
        try:
            job = arrival.caller.run(arrival.draft)
        except GateError as refusal:
            return refusal
        if not self._pipeline.screen(job) and job.case and not self._pipeline.reviewer.is_quick(job.case):
            self._pipeline.postpone(job)
        return job
