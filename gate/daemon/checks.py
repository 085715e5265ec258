"""The user's own commands, sealed in the charter, run on a scratch copy of a change's result."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from gate.charter.schema import Check
from gate.core.verdict import Finding, Level
from gate.rules.case import Case, matches
from gate.workspace import owners
from gate.workspace.owners import Owner

EVIDENCE_BYTES = 4000


def due(case: Case) -> list[Check]:
    """The checks that this change sets off."""
    paths = [edit.path for edit in case.change.edits]
    return [check for check in case.charter.settings.checks if any(matches(check.paths, p) for p in paths)]


def run(case: Case, root: Path | None, owner: Owner | None) -> list[Finding]:
    """One finding for each check that is due. A pass has one too, as a note, so that its output is kept."""
    with owners.acting(owner):
        return [_run(check, case, root, owner) for check in due(case)]


def _run(check: Check, case: Case, root: Path | None, owner: Owner | None) -> Finding:
    with tempfile.TemporaryDirectory(prefix="gate-check-") as scratch, tempfile.TemporaryFile() as output:
        try:
            _lay_out(Path(scratch), check, case, root)
            status = _execute(check, scratch, case, output.fileno(), owner)
        except (OSError, subprocess.TimeoutExpired) as error:
            return Finding("check", check.id, Level.WAIT, f"The check did not finish: {error}", check.remedy)
        output.seek(max(0, output.seek(0, os.SEEK_END) - EVIDENCE_BYTES))
        evidence = output.read().decode(errors="replace").strip()
    if status == 0:
        return Finding("check", check.id, Level.NOTE, f"The check passed. {evidence}".strip())
    message = f"The check failed with status {status}. {evidence}".strip()
    return Finding("check", check.id, Level(check.level), message, check.remedy)


def _lay_out(scratch: Path, check: Check, case: Case, root: Path | None) -> None:
    for pattern in check.needs:
        for source in root.glob(pattern) if root else ():
            target = scratch / source.relative_to(root or "")
            if source.is_file() and ".." not in target.parts:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(source, target)
    # A check's own script is taken as approved, so that a change cannot pass by rewriting its check.
    named = {os.path.normpath(word) for word in check.command} & case.files.keys()
    result = {edit.path: edit.after for edit in case.change.edits if edit.zone != "control" or edit.path not in named}
    for path, version in {**case.files, **result}.items():
        target = scratch / path
        if version is None:
            target.unlink(missing_ok=True)
        elif version.data or not version.link:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(version.data)
            target.chmod(version.mode | 0o600)


def _execute(check: Check, scratch: str, case: Case, output: int, owner: Owner | None) -> int:
    # The daemon's environment holds API keys, so a check gets none of it but the search path.
    environment = {
        "PATH": os.environ.get("PATH", os.defpath),
        "HOME": scratch,
        "LANG": "C.UTF-8",
        "GATE_CHANGED": "\n".join(edit.path for edit in case.change.edits),
    }
    with owners.started(owner, check.command, cwd=scratch, env=environment, stdout=output, stderr=output) as process:
        return process.wait(check.timeout_seconds)
