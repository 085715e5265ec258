"""Sealing a charter, and keeping its live copy equal to what was sealed."""

import logging
import time
from typing import Any

from gate.charter.model import Charter
from gate.core.change import Edit, Version, Zone, digest
from gate.core.errors import Unavailable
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

log = logging.getLogger(__name__)

MODE = 0o444
# From a seal until its files are written out: the digests that the live copy had before. Finding those is no tampering.
REPLACED = "replaced charter"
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
    with engine.ledger.transaction():
        log_seal(engine.ledger, charter, levels=levels, **fields)
        engine.ledger.remember(REPLACED, digests(engine.charter))
        moves = {workspace: baseline.coverage(workspace, charter) for workspace in engine.workspaces.values()}
        for workspace, edits in moves.items():
            if edits:
                baseline.log(engine, workspace.root, edits, **fields)
    engine.charter = charter
    for workspace, edits in moves.items():
        workspace.charter = charter
        baseline.take(workspace, edits)
    try:
        restore(engine)
    except (OSError, Unavailable) as error:
        log.error("The charter is sealed and in force. Its live copy is written at the next scan: %s", error)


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
    replaced: dict[str, str] = engine.ledger.memo(REPLACED) or {}
    for name, data in engine.charter.files.items():
        seen = home.read(f"charter/{name}", engine.charter.settings.limits.file_bytes)
        if seen.busy and since and time.monotonic() - since < WRITER_SECONDS:
            return False
        # Making it writable changes nothing that counts, and an editor does that before it saves.
        if not seen.version or seen.version != Version(data, seen.version.mode):
            edits.append(Edit(name, Zone.CHARTER, Version(data, MODE), seen.version))
    tampered = [edit for edit in edits if not replaced or (edit.after and edit.new.digest != replaced.get(edit.path))]
    if tampered:
        origin = Origin(way="direct", agent=UNKNOWN)
        record = new_record(str(engine.home.charter), origin, engine.charter.digest, "rules")
        record["findings"] = [convert.finding_record(_TAMPERED)]
        engine.transition(record, Event.REJECT, tampered)
    for edit in edits:
        home.put(f"charter/{edit.path}", edit.old.data, MODE)
    if replaced:
        for name in replaced.keys() - engine.charter.files.keys():
            (engine.home.charter / name).unlink(missing_ok=True)
        engine.ledger.remember(REPLACED, None)
    return True
