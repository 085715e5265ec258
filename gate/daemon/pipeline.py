"""The one way through. Every way in builds a Job; `screen` runs the rules, and `finish` the checks and critics."""

import logging
import os
import threading
import time
from dataclasses import dataclass, field
from posixpath import dirname

from gate import rules
from gate.core.change import Change, Edit, Version
from gate.core.errors import Conflict, Unavailable
from gate.core.lifecycle import Event, State
from gate.core.verdict import Finding, Level, decide
from gate.daemon import checks
from gate.daemon.engine import Engine
from gate.daemon.meter import DailyMeter
from gate.daemon.review import WAITING, Reviewer, panel
from gate.daemon.stages import Stages, moved_lock
from gate.daemon.vouching import Equivalent, Grants, Vouch, Voucher
from gate.ledger import convert, records
from gate.ledger.records import Origin, Record
from gate.rules.case import Case
from gate.workspace.workspace import RECENT_SECONDS, Workspace

log = logging.getLogger(__name__)

QUEUED = Finding("stage", "queued", Level.WAIT, "The review has not finished yet.", WAITING)
MERGED = Finding(
    "stage",
    "merged",
    Level.WARN,
    "This was made from an older version of the file, so what had landed since is kept.",
    "Read the file again before you change it further.",
)
# Deletions in one folder that are held within this time of each other are one act, and one item in the queue.
DELETION_SECONDS = 10
# An operator who approved a text has overruled these for it. The others depend on the file that it lands in.
_PRECEDENT_WAIVES = frozenset({"credentials", "hidden-text"})


@dataclass(eq=False)
class Job:
    workspace: Workspace
    edits: tuple[Edit, ...]
    origin: Origin
    # For a direct write: what its files hold, until it is taken back.
    live: dict[str, Version | None] = field(default_factory=dict)
    record: Record | None = None
    # The agent's own tool is about to make this write, so a pass is noted for then, and nothing is written.
    ahead: bool = False
    equivalent: Equivalent | None = None
    # Set by `screen`, for `finish`.
    case: Case | None = None
    findings: list[Finding] = field(default_factory=list)
    vouch: Vouch | None = None
    granted: bool = False


def new_record(workspace: str, origin: Origin, charter: str, decided_by: str) -> Record:
    """A change that is about to go on record."""
    now = records.stamp(time.time())
    return Record(
        id=os.urandom(6).hex(),
        state="",
        workspace=workspace,
        time=now,
        updated=now,
        origin=origin,
        files=[],
        fingerprint="",
        wording="",
        charter=charter,
        findings=[],
        decided_by=decided_by,
        attempts=1,
    )


class Pipeline:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.meter = DailyMeter(engine)
        self.reviewer = Reviewer(self.meter)
        self.stages = Stages(engine)
        self.grants = Grants()
        self.vouchers: list[Voucher] = [self.grants.take]
        # Pending changes whose review is under way, by id.
        self.reviewing: set[str] = set()
        # Notified whenever an attempt at a review ends.
        self.concluded = threading.Condition(engine.lock)

    @property
    def observing(self) -> bool:
        return self.engine.charter.settings.mode == "observe"

    def case(self, job: Job) -> Case:
        workspace = job.workspace
        edits = tuple(edit for edit in job.edits if edit.before != edit.after)
        change = Change(edits, workspace.since(time.time() - RECENT_SECONDS))
        agent = None if job.origin["agent"] == records.UNKNOWN else job.origin["agent"]
        return Case(self.engine.charter, change, dict(workspace.files), agent)

    def screen(self, job: Job) -> bool:
        """Everything that takes no time. True if that settled the change. Call with the lock held."""
        bases = {edit.path: edit.before for edit in job.edits if not edit.pulled}
        if self._run_rules(job) and job.case is not None:
            change = job.case.change
            if not job.record and any(bases.get(edit.path, edit.before) != edit.before for edit in change.edits):
                job.findings.append(MERGED)
            if not change.edits and not job.record and job.origin["way"] == "direct":
                self._take_back(job)
                return True
            job.findings += moved_lock(job.workspace, change, job.origin)
            if self._is_vouched_for(job, change):
                self.settle(job, job.findings)
                return True
            twin = self._twin(job)
            if twin and twin["state"] in (State.PENDING, State.REJECTED) and not job.record and not self.observing:
                self._fold(job, twin)
                return True
            job.findings += self.stages.screen(job.workspace, change, job.origin, twin)
            if decide(job.findings) is Event.PASS and (panel(job.case.charter, change) or checks.due(job.case)):
                return False
        self.settle(job, job.findings)
        return True

    def _is_vouched_for(self, job: Job, change: Change) -> bool:
        vouchers = self.vouchers if job.live else ()
        vouch = next(filter(None, (voucher(job.workspace, change.edits) for voucher in vouchers)), None)
        if not (vouch and vouch.decided_by) and (operator := self.stages.said_yes(job.workspace, change)):
            vouch = Vouch(vouch.origin if vouch else job.origin, f"precedent:{operator}", waives=_PRECEDENT_WAIVES)
        if vouch is None:
            return False
        job.origin = vouch.origin
        job.findings = [found for found in job.findings if not vouch.waives & {found.id, "*"}]
        if not vouch.decided_by or decide(job.findings) is not Event.PASS:
            return False
        job.vouch, job.findings = vouch, [*job.findings, *vouch.findings]
        return True

    def _run_rules(self, job: Job) -> bool:
        """Merge the job onto today's files and put the rules' findings on it. False if that could not be done."""
        job.case = None
        try:
            job.edits = job.workspace.with_pulled(job.workspace.rebased(job.edits))
            case = self.case(job)
            job.findings, job.case = rules.run(case), case
        except Conflict as conflict:
            remedy = "Read the file again and make the edit on its current text."
            job.findings = [Finding("stage", "conflict", Level.BLOCK, str(conflict), remedy)]
        except Exception as error:
            job.findings = [_failure(error)]
        return job.case is not None

    def judge(self, case: Case, workspace: Workspace) -> list[Finding]:
        """The checks' and critics' findings. Call without the lock."""
        try:
            return self.reviewer.judge(case, workspace.root, workspace.tree.owner)
        except Exception as error:
            return [_failure(error)]

    def finish(self, job: Job) -> None:
        """Judge a screened job and settle it. Call without the lock."""
        assert job.case is not None
        self.settle(job, job.findings + self.judge(job.case, job.workspace))

    def postpone(self, job: Job) -> None:
        """Put a screened job on record as pending, and take its write back, because its verdict will take a while."""
        with self.engine.lock:
            self._conclude(job, Event.WAIT, [*job.findings, QUEUED])

    def settle(self, job: Job, findings: list[Finding]) -> None:
        """Act on a finished review."""
        with self.engine.lock:
            try:
                if job.record:
                    job.record = self.engine.ledger.change(job.record["id"])
                    if job.record["state"] != State.PENDING:
                        return  # An operator was faster.
                if job.case and not job.vouch and (decide(findings) is Event.PASS or self.observing):
                    findings = self._still_true(job, findings)
                # Observing applies what would be held, but a conflict has no result to apply.
                event = Event.PASS if self.observing and job.case else decide(findings)
                try:
                    self._conclude(job, event, findings)
                except Unavailable as error:
                    if event is not Event.PASS:
                        raise
                    self._conclude(job, Event.WAIT, [Finding("stage", "unwritable", Level.WAIT, str(error), WAITING)])
            finally:
                self.concluded.notify_all()

    def _still_true(self, job: Job, findings: list[Finding]) -> list[Finding]:
        """A pass holds for the files and the charter that were judged. Either may have moved on meanwhile."""
        assert job.case is not None
        if job.case.charter is not self.engine.charter or job.workspace is not self.engine.workspaces.get(
            job.workspace.root
        ):
            job.case = None
            return [QUEUED]
        if any(job.workspace.files.get(edit.path) != edit.before for edit in job.edits):
            pulled = {edit for edit in job.edits if edit.pulled}
            if not self._run_rules(job):
                return job.findings
            findings = job.findings + [finding for finding in findings if finding.source != "rule"]
            if checks.due(job.case) or any(edit.pulled and edit not in pulled for edit in job.edits):
                return [*findings, QUEUED]
        return findings + self.stages.probation(job.case.change, job.record)

    def _conclude(self, job: Job, event: Event, findings: list[Finding]) -> None:
        engine = self.engine
        if event is Event.PASS and job.ahead and not job.record:
            said = tuple(finding for finding in findings if finding.source != "rule")
            vouch = job.vouch or Vouch(job.origin, self._judges(job, findings), said)
            self.grants.give(job.workspace, job.edits, vouch, job.equivalent)
            job.findings, job.granted = findings, True
            return
        twin = self._twin(job)
        open_twin = twin if twin and twin["state"] == State.QUARANTINED else None
        if event is Event.HOLD and open_twin and not job.record:
            self._fold(job, open_twin)
            return
        if event is Event.HOLD and not job.record and (sibling := self._recent_deletion(job)):
            self._join(job, sibling, findings)
            return
        record = (job.record or new_record(str(job.workspace.root), job.origin, "", "")).copy()
        record["findings"] = [convert.finding_record(finding) for finding in findings]
        if event is Event.WAIT and job.record and record["findings"] == job.record["findings"]:
            return  # Failing again in the same way is not news.
        record["charter"], record["decided_by"] = engine.charter.digest, self._judges(job, findings)
        if any(finding.id == "passes" for finding in findings):
            record["passes"] = record.get("passes", 0) + 1
        if event is Event.PASS and decide(findings) is not Event.PASS:
            record["observed"] = True
        job.record = engine.transition(record, event, job.edits, job.live)
        if event is not Event.PASS:
            self._take_back(job)
        elif open_twin:
            engine.transition(open_twin, Event.EXPIRE, superseded_by=record["id"])

    def _judges(self, job: Job, findings: list[Finding]) -> str:
        """Who has looked at the change: the rules always, the critics if it got that far."""
        if job.vouch:
            return job.vouch.decided_by
        asked = job.case and decide(job.findings) is Event.PASS and QUEUED not in findings
        seats = panel(job.case.charter, job.case.change) if job.case and asked else ()
        return "+".join(["rules", *(f"critic:{name}" for name in seats)])

    def _twin(self, job: Job) -> Record | None:
        """The latest other change with the same text that has not been applied."""
        where = "fingerprint = ? AND state != 'applied' AND workspace = ? AND id != ?"
        values = Change(job.edits).fingerprint, str(job.workspace.root), job.record["id"] if job.record else ""
        return next(self.engine.ledger.changes(where, values, "n DESC LIMIT 1"), None)

    def _fold(self, job: Job, twin: Record) -> None:
        """The same text again is one more attempt at the same item. Its exact bytes are logged all the same."""
        attempt = {"origin": job.origin, "files": convert.files(job.edits)}
        twin["attempts"] += 1
        texts = convert.texts(job.edits)
        job.record = self.engine.transition(twin, Event.RETRY, live=job.live, attempt=attempt, texts=texts)
        self._take_back(job)

    def _recent_deletion(self, job: Job) -> Record | None:
        if any(edit.after for edit in job.edits):
            return None
        where = "state = 'quarantined' AND updated > ? AND workspace = ?"
        held = self.engine.ledger.changes(
            where, (records.stamp(time.time() - DELETION_SECONDS), str(job.workspace.root))
        )
        folders = {dirname(edit.path) for edit in job.edits}
        deletions = (record for record in held if not any(file["after"] for file in record["files"]))
        return next((record for record in deletions if folders & set(map(dirname, records.paths(record)))), None)

    def _join(self, job: Job, sibling: Record, findings: list[Finding]) -> None:
        edits = {edit.path: edit for edit in (*convert.edits(self.engine.ledger, sibling), *job.edits)}
        added = map(convert.finding_record, findings)
        sibling["findings"] += [found for found in added if found not in sibling["findings"]]
        job.record = self.engine.transition(sibling, Event.REDRAW, list(edits.values()), job.live)
        self._take_back(job)

    def _take_back(self, job: Job) -> None:
        known = job.workspace.known
        # A path that has been replaced since, by another change, is no longer this job's to restore.
        paths = [path for path, version in job.live.items() if path in known and known[path] is version]
        job.live = {}
        self.engine.take_back(job.workspace, paths)


def _failure(error: Exception) -> Finding:
    log.error("A review failed.", exc_info=error)
    return Finding("stage", "error", Level.WAIT, f"The review failed with {type(error).__name__}.", WAITING)
