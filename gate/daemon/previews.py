"""Reviewing a write before the agent's own tool makes it."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from gate.core.change import Edit
from gate.core.verdict import Finding
from gate.daemon.pipeline import Job, Pipeline
from gate.daemon.vouching import Equivalent
from gate.ledger.records import Origin, Record
from gate.workspace import pinning
from gate.workspace.workspace import Workspace


@dataclass(frozen=True)
class Preview:
    # None means go ahead. Otherwise the change is on record, in any state, and the tool must not write.
    record: Record | None
    # For a write that may go ahead: what the rules warn of.
    findings: Sequence[Finding] = ()


def preview(
    pipeline: Pipeline,
    workspace: Workspace,
    edits: Sequence[Edit],
    origin: Origin,
    seconds: float,
    equivalent: Equivalent | None = None,
) -> Preview:
    """Answer within `seconds`. If the critic takes longer the change is pending, and the gate applies it later."""
    # A tool cannot write a locked file, and must not write one that is open to an operator. The gate does it.
    ahead = not any(pinning.is_locked(workspace, edit.path) or workspace.is_lifted(edit.path) for edit in edits)
    job = Job(workspace, workspace.with_aliases(edits), origin, ahead=ahead, equivalent=equivalent)
    done = threading.Event()

    def finish() -> None:
        try:
            pipeline.finish(job)
        finally:
            with pipeline.engine.lock:
                pipeline.reviewing.discard(job.record["id"] if job.record else "")
                done.set()

    with pipeline.engine.lock:
        if pipeline.screen(job):
            return Preview(job.record, job.findings)
    threading.Thread(target=finish, name="preview", daemon=True).start()
    done.wait(seconds)
    with pipeline.engine.lock:
        if not job.record and not job.granted:
            pipeline.postpone(job)
            if job.record and not done.is_set():
                pipeline.reviewing.add(job.record["id"])
        return Preview(job.record, job.findings)
