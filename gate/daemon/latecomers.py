"""Text that reaches a file after the gate has replaced it: from a racing writer, or one that keeps it open."""

import logging
import time

from gate.core.change import Edit, Version, Zone
from gate.core.errors import GateError
from gate.core.lifecycle import Event, State
from gate.daemon.pipeline import Job, Pipeline
from gate.daemon.workers import Agenda
from gate.ledger.records import UNKNOWN, Origin
from gate.workspace.landing import Displaced
from gate.workspace.reading import Seen

log = logging.getLogger(__name__)

# A file that is still open for writing is judged as it stands after this long.
WRITER_SECONDS = 0.5
# A program may have found the file by name and not opened it yet, so even a closed one is read again after this.
LINGER_SECONDS = 0.1


class Latecomers:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._engine = pipeline, pipeline.engine
        self._agenda: Agenda[Displaced] = Agenda("latecomers", self._reread)
        # By inode: a write that was judged while its writer was still at it, and the version that it started from.
        self._unfinished: dict[object, tuple[Job, Version | None]] = {}
        self._engine.displace = self._follow
        for displaced in self._engine.displaced:
            self._follow(displaced)

    def _follow(self, displaced: Displaced) -> None:
        self._agenda.put(displaced, LINGER_SECONDS if displaced.seen.version == displaced.known else 0)

    def expect(self, job: Job, seen: dict[str, Seen]) -> None:
        """Note a direct write, in case there is more of it to come."""
        for edit in job.edits:
            if seen[edit.path].busy:
                self._unfinished[seen[edit.path].inode] = job, edit.before
            else:
                self._unfinished.pop(seen[edit.path].inode, None)

    def _reread(self, due: dict[Displaced, float]) -> None:
        # One turn at the lock for all of them. With a turn each, busy writers would displace files faster.
        with self._engine.lock:
            done = [displaced for displaced, since in due.items() if self._is_done(displaced, since)]
            self._engine.displaced.difference_update(done)
        # Outside the lock: the last close frees a file's blocks, which can take milliseconds.
        for displaced in done:
            displaced.close(recorded=not (displaced.seen.version and displaced.seen.version.fault))

    def _is_done(self, displaced: Displaced, since: float) -> bool:
        waited = time.monotonic() - since
        try:
            seen = displaced.reread()
            if seen.version != displaced.known and (not seen.busy or waited >= WRITER_SECONDS):
                self._take_in(displaced, seen)
                self._agenda.put(displaced, LINGER_SECONDS)
            elif seen.busy or waited < LINGER_SECONDS:
                self._agenda.put(displaced, LINGER_SECONDS, since)
            else:
                self._unfinished.pop(seen.inode, None)
                return True
        except (GateError, OSError) as error:
            log.error("A late write to %s cannot be recorded yet: %s", displaced.path, error)
            self._agenda.put(displaced, 5)
        return False

    def _take_in(self, displaced: Displaced, seen: Seen) -> None:
        workspace, path, ledger = displaced.workspace, displaced.path, self._engine.ledger
        first, base = self._unfinished.get(seen.inode, (None, None))
        part = ledger.change(first.record["id"]) if first and first.record else None
        cut_short = part is not None and part["state"] != State.APPLIED
        # The rest of a write that was cut short is judged whole. Any other is judged for what it adds to the
        # version that it is closest to.
        bases = [base] if cut_short else [displaced.known, workspace.files.get(path)]
        edits = [Edit(path, workspace.zone(path) or Zone.RULES, old, seen.version) for old in bases]
        closest = min(edits, key=lambda edit: len(edit.added) + len(edit.removed))
        whole = workspace.with_aliases(workspace.unstale([closest], time.time()))
        job = Job(workspace, whole, Origin(way="direct", agent=UNKNOWN))
        if not self._pipeline.screen(job):
            self._pipeline.postpone(job)
        displaced.known = seen.version
        if part and cut_short:
            self._unfinished[seen.inode] = job, base
            part = ledger.change(part["id"])
            if part["state"] in (State.PENDING, State.QUARANTINED) and part["attempts"] == 1:
                self._engine.transition(part, Event.EXPIRE, superseded_by=job.record and job.record["id"])
