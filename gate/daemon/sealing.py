"""Sealing a charter, and keeping its live copy equal to what was sealed."""

import time
from typing import Any

from gate.charter.model import Charter
from gate.core.change import Edit, Version, Zone, digest
from gate.core.lifecycle import Event
from gate.core.verdict import Finding, Level
from gate.daemon import baseline
from gate.daemon.engine import Engine
from gate.daemon.latecomers import WRITER_SECONDS
from gate.daemon.pipeline import new_record
from gate.ledger import convert
from gate.ledger.records import UNKNOWN, Origin
from gate.ledger.store import Ledger
from gate.workspace.tree import Tree

MODE = 0o444
_TAMPERED = Finding(
    "rule",
    "charter",
    Level.BLOCK,
    "The charter was changed without an operator's signature, and has been restored.",
    "Only an operator changes the charter, with `gate charter edit`.",
)


def digests(charter: Charter) -> dict[str, str]:
    return {name: digest(data) for name, data in charter.files.items()}


def log_seal(ledger: Ledger, charter: Charter, **fields: Any) -> None:
    texts = {digest(data): data for data in charter.files.values()}
    ledger.append("seal", {"files": digests(charter), "charter": charter.digest, **fields}, texts)


def seal(engine: Engine, charter: Charter, **fields: Any) -> None:
    """Put a charter in force. Files that only it guards join the baseline as they stand."""
    restore(engine)
    old, new = _levels(engine.charter), _levels(charter)
    levels = {name: [old.get(name), new.get(name)] for name in old | new if old.get(name) != new.get(name)}
    dropped = engine.charter.files.keys() - charter.files.keys()
    with engine.ledger.transaction():
        log_seal(engine.ledger, charter, levels=levels, **fields)
        moves = {workspace: baseline.coverage(workspace, charter) for workspace in engine.workspaces.values()}
        for workspace, edits in moves.items():
            if edits:
                baseline.log(engine, workspace.root, edits, **fields)
    engine.charter = charter
    for workspace, edits in moves.items():
        workspace.charter = charter
        baseline.take(workspace, edits)
    for name in dropped:
        (engine.home.charter / name).unlink(missing_ok=True)
    write_out(Tree(engine.home.root), charter)


def _levels(charter: Charter) -> dict[str, str]:
    settings = charter.settings
    return {
        "mode": settings.mode,
        **{name: rule.level for name, rule in settings.rules.by_id.items()},
        **{f"check {check.id}": check.level for check in settings.checks},
    }


def write_out(home: Tree, charter: Charter) -> None:
    for name, data in charter.files.items():
        home.put(f"charter/{name}", data, MODE)


def restore(engine: Engine, since: float | None = None) -> bool:
    """Log and undo any change to the live copy. False if a writer that began at `since` is still at it."""
    home, edits = Tree(engine.home.root), []
    for name, data in engine.charter.files.items():
        seen = home.read(f"charter/{name}", engine.charter.settings.limits.file_bytes)
        if seen.busy and since and time.monotonic() - since < WRITER_SECONDS:
            return False
        # Making it writable changes nothing that counts, and an editor does that before it saves.
        if not seen.version or seen.version != Version(data, seen.version.mode):
            edits.append(Edit(name, Zone.CHARTER, Version(data, MODE), seen.version))
    if edits:
        origin = Origin(way="direct", agent=UNKNOWN)
        record = new_record(str(engine.home.charter), origin, engine.charter.digest, "rules")
        record["findings"] = [convert.finding_record(_TAMPERED)]
        engine.transition(record, Event.REJECT, edits)
    for edit in edits:
        home.put(f"charter/{edit.path}", edit.old.data, MODE)
    return True
