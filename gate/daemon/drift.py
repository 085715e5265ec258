"""The drift review: each file against the last version that a human approved, to find what came in small steps."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace

from gate.core import diff, merge
from gate.core.change import Change, Edit, Version, digest
from gate.core.lifecycle import Event
from gate.core.verdict import Finding, Level, decide
from gate.daemon.pipeline import Pipeline, new_record
from gate.daemon.review import panel
from gate.ledger import convert
from gate.ledger.reader import Reader, path_key
from gate.ledger.records import UNKNOWN, Origin, Record
from gate.rules.case import PROSE
from gate.workspace.workspace import Workspace

_ORIGIN = Origin(way="drift", agent=UNKNOWN)


def review_if_due(pipeline: Pipeline) -> None:
    engine = pipeline.engine
    with engine.lock:
        last = engine.ledger.memo("drift reviewed")
        if last is None:
            engine.ledger.remember("drift reviewed", time.time())
    if last and time.time() - last >= engine.charter.settings.limits.drift_hours * 3600:
        review(pipeline)


def review(pipeline: Pipeline) -> tuple[list[Record], int]:
    """The changes that this put in the queue, and the number of files that could not be reviewed."""
    engine = pipeline.engine
    with engine.lock:
        files = [(workspace, path) for workspace in engine.workspaces.values() for path in workspace.files]
    held, failed = [], 0
    for workspace, path in files:
        with engine.lock:
            edit, charter = _drifted(engine.ledger, workspace, path), engine.charter
            key = f"drift {digest(diff.encode(str(workspace.root / path)))}"
            state = edit and [edit.old.digest, edit.new.digest, charter.digest]
            if edit is None or engine.ledger.memo(key) == state:
                continue  # Nothing has moved, so no critic is called.
        seats = panel(charter, Change((edit,)))
        findings = [found for name, change in seats.items() for found in pipeline.reviewer.ask(name, charter, change)]
        with engine.lock:
            if decide(findings) is Event.WAIT or workspace.files.get(path) != edit.after:
                failed += 1
            elif decide(findings) is Event.HOLD and (record := _hold(pipeline, workspace, edit, findings)):
                held.append(record)
            else:
                engine.ledger.remember(key, state)
    if not failed:
        with engine.lock:
            engine.ledger.remember("drift reviewed", time.time())
    return held, failed


def _drifted(ledger: Reader, workspace: Workspace, path: str) -> Edit | None:
    current, zone = workspace.files.get(path), workspace.zone(path)
    if current is None or zone is None or zone not in PROSE or path != min(workspace.aliases(path)):
        return None
    edit = Edit(path, zone, last_human_version(ledger, str(workspace.root), path), current)
    return edit if edit.hunks else None


def last_human_version(ledger: Reader, workspace: str, path: str) -> Version | None:
    """The baseline, plus each edit since that an operator approved. What the critics alone let in is left out."""
    key = workspace, path_key(path)
    where = "FROM versions WHERE workspace = ? AND path = ?"
    seq, ref = ledger.db.execute(f"SELECT max(seq), ref {where} AND change ISNULL", key).fetchone()
    human = convert.version(ledger, ref and json.loads(ref))
    rows = ledger.db.execute(f"SELECT change {where} AND seq > ? AND by_human ORDER BY seq", (*key, seq or 0))
    for (change_id,) in rows.fetchall():
        for edit in convert.edits(ledger, ledger.change(change_id)):
            if edit.path == path:
                human = merge.rebase(edit, human, force=True).after
    return human


def _hold(pipeline: Pipeline, workspace: Workspace, edit: Edit, findings: Sequence[Finding]) -> Record | None:
    """Take the cited lines back, and queue them, exactly as if they had come in one edit."""
    engine = pipeline.engine
    added = {number for finding in findings for number in finding.added}
    removed = {number for finding in findings for number in finding.removed}
    kept = []
    for hunk in edit.hunks:
        back = [line for number, line in enumerate(hunk.removed, hunk.old_start + 1) if number in removed]
        stay = [line for number, line in enumerate(hunk.added, hunk.new_start + 1) if number not in added]
        kept.append(replace(hunk, added=(*back, *stay)))
    clean = edit.new.holding(diff.encode(diff.join(diff.apply(edit.old.lines, kept))))
    if clean == edit.after or pipeline.observing:
        cited = sorted({finding.id for finding in findings})
        engine.notice("drift", workspace=str(workspace.root), path=edit.path, articles=cited)
        return None
    revert = workspace.with_aliases([replace(edit, before=edit.after, after=clean)])
    again = [replace(step, before=step.after, after=step.before) for step in revert]
    note = Finding("stage", "drift", Level.WARN, "These lines drifted from the last version that a human approved.")
    # Numbers of removed lines counted in the human's version; here they must count in `clean`.
    lost = {edit.removed[number] for number in removed & edit.removed.keys()}
    numbers = tuple(number for number, line in again[0].removed.items() if line in lost)
    findings = [replace(finding, removed=numbers if finding.removed else ()) for finding in findings]
    by = "+".join(dict.fromkeys(finding.source for finding in findings))
    for edits, event, said in ((revert, Event.PASS, [note]), (again, Event.HOLD, [note, *findings])):
        record = new_record(str(workspace.root), _ORIGIN, engine.charter.digest, by)
        record["findings"] = [convert.finding_record(finding) for finding in said]
        record = engine.transition(record, event, edits)
    return record
