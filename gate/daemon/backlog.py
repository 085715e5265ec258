"""Pending changes: reviewed in the background, in batches for a paid critic, and retried until there is a verdict."""

import logging
import time
from dataclasses import replace

from gate.core.change import Change
from gate.core.errors import GateError
from gate.core.lifecycle import Event, State
from gate.core.verdict import Finding, decide
from gate.daemon import checks
from gate.daemon.pipeline import QUEUED, Job, Pipeline
from gate.daemon.workers import Workers
from gate.ledger import convert, records
from gate.ledger.records import Record

log = logging.getLogger(__name__)

BATCH_CHANGES = 50
# While this many batches are out, new changes gather. That is what makes a burst cheap.
BATCHES_OUT = 2
# Waits double up to the first figure. After this many failures they are long, as each may be a paid call.
SHORT_WAIT_SECONDS, PATIENT_FAILURES, LONG_WAIT_SECONDS = 30, 12, 600


class Backlog:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._engine = pipeline, pipeline.engine
        self._workers = Workers("backlog", 6)
        self._out = 0
        self._kicked = False
        # For each change that has failed: how often, and when to try it next.
        self._failures: dict[str, tuple[int, float]] = {}
        self._engine.listeners.append(self._on_change)

    def _on_change(self, record: Record) -> None:
        if record["state"] != State.PENDING:
            self._failures.pop(record["id"], None)
        elif is_queued(record):
            self._kick()

    def _kick(self) -> None:
        if not self._kicked:
            self._kicked = True
            self._workers.submit(self.dispatch)

    def dispatch(self) -> None:
        """Start on every pending change that is due."""
        pipeline = self._pipeline
        with self._engine.lock:
            self._kicked = False
            if self._out >= BATCHES_OUT:
                return
            due = [record["id"] for record in self._engine.ledger.changes("state = 'pending'") if self._is_due(record)]
        batches: dict[object, list[Job]] = {}
        for change_id in due:
            with self._engine.lock:
                if job := self._screen(self._engine.ledger.change(change_id)):
                    assert job.case is not None
                    alone = pipeline.reviewer.is_quick(job.case) or checks.due(job.case)
                    batches.setdefault(job if alone else job.workspace, []).append(job)
        for jobs in batches.values():
            for start in range(0, len(jobs), BATCH_CHANGES):
                self._send(jobs[start : start + BATCH_CHANGES])

    def expire(self) -> None:
        """Archive what nobody has decided. It is neither approved nor deleted, and an operator can still apply it."""
        with self._engine.lock:
            oldest = records.stamp(time.time() - self._engine.charter.settings.limits.expire_days * 86400)
            with self._engine.ledger.transaction():
                for record in list(self._engine.ledger.changes("state = 'quarantined' AND updated < ?", (oldest,))):
                    self._engine.transition(record, Event.EXPIRE)

    def _is_due(self, record: Record) -> bool:
        wait_until = max(self._failures.get(record["id"], (0, 0))[1], self._pipeline.stages.next_pass(record))
        taken = record["id"] in self._pipeline.reviewing
        return record["state"] == State.PENDING and not taken and wait_until <= time.time()

    def _screen(self, record: Record) -> Job | None:
        if not self._is_due(record):
            return None
        try:
            edits = convert.edits(self._engine.ledger, record)
            job = Job(self._engine.workspace_for(record), edits, record["origin"], record=record)
            if not self._pipeline.screen(job):
                self._pipeline.reviewing.add(record["id"])
                return job
        except GateError as error:
            log.error("Change %s cannot be reviewed: %s", record["id"], error)
        self._note_attempt(record["id"])
        return None

    def _send(self, jobs: list[Job]) -> None:
        with self._engine.lock:
            self._out += 1
        self._workers.submit(lambda: self._review(jobs))

    def _review(self, jobs: list[Job]) -> None:
        cases = [job.case for job in jobs if job.case]
        edits = tuple(edit for case in cases for edit in case.change.edits)
        together = replace(cases[0], change=Change(edits, cases[0].change.recent))
        findings = self._pipeline.judge(together, jobs[0].workspace)
        if len(jobs) > 1 and decide(findings) is Event.HOLD:
            # One bad change must not hold the others. Halve the batch until it stands alone.
            self._send(jobs[: len(jobs) // 2])
            self._send(jobs[len(jobs) // 2 :])
        else:
            for job in jobs:
                self._settle(job, findings)
        with self._engine.lock:
            self._out -= 1
            self._kick()

    def _settle(self, job: Job, findings: list[Finding]) -> None:
        assert job.record is not None
        with self._engine.lock:
            self._pipeline.reviewing.discard(job.record["id"])
            try:
                self._pipeline.settle(job, job.findings + findings)
            except (GateError, OSError) as error:
                log.error("Change %s stays pending: %s", job.record["id"], error)
            self._note_attempt(job.record["id"])

    def _note_attempt(self, change_id: str) -> None:
        record = self._engine.ledger.change(change_id)
        if record["state"] == State.PENDING and not self._pipeline.stages.next_pass(record):
            failures = self._failures.get(change_id, (0, 0))[0]
            wait: float = LONG_WAIT_SECONDS
            if failures < PATIENT_FAILURES:
                wait = min(self._engine.charter.settings.limits.retry_seconds * 2**failures, SHORT_WAIT_SECONDS)
            self._failures[change_id] = failures + 1, time.time() + wait


def is_queued(record: Record) -> bool:
    """Whether a change has yet to get its first answer, good or bad."""
    return record["state"] == State.PENDING and any(found["id"] == QUEUED.id for found in record["findings"])
