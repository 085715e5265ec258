"""Keeping the ledger's texts within bounds: old ones are removed, and held ones past their cap are moved out."""

import json
import logging
import time
from collections.abc import Iterator
from contextlib import closing
from posixpath import basename

from gate.core.lifecycle import Event
from gate.daemon.engine import Engine
from gate.ledger import index, records
from gate.ledger.reader import Reader
from gate.ledger.records import Record
from gate.workspace.tree import KEPT
from gate.workspace.workspace import RECENT_EDITS

log = logging.getLogger(__name__)

# Texts, and changes, for one entry and one turn with the lock.
BATCH = 2000
_OPEN = "state IN ('pending', 'quarantined')"


def prune_if_due(engine: Engine) -> None:
    with engine.lock:
        days, last = engine.charter.settings.limits.retention_days, engine.ledger.memo("pruned")
    if days and not 0 <= time.time() - (last or 0) < 86400:
        prune(engine, records.stamp(max(0, time.time() - days * 86400)))
        with engine.lock:
            engine.ledger.remember("pruned", time.time())


def prune(engine: Engine, before: str) -> int:
    """Remove the texts that only the time before this stamp needs. Returns how many."""
    # The long part reads a snapshot, without the lock.
    with closing(Reader(engine.home)) as reader:
        reader.db.execute("BEGIN")
        (seen,) = reader.db.execute("SELECT max(seq) + 1 FROM entries").fetchone()
        needed = {*_named_since(reader, before), *_in_use(reader)}
        needed = {reader.texts.standing_for(name)[0] for name in needed}
        stored = reader.db.execute("SELECT digest FROM texts WHERE erased ISNULL ORDER BY id")
        old = [name for (name,) in stored if name not in needed]
        query = f"SELECT n FROM changes JOIN said USING (n) WHERE updated < ? AND text != '' AND NOT {_OPEN}"
        closed = [n for (n,) in reader.db.execute(query, (before,))]
    ledger, removed = engine.ledger, 0
    for at in range(0, max(len(old), len(closed)), BATCH):
        with engine.lock:
            for seq in range(seen, ledger.size):
                needed.update(ledger.texts.standing_for(name)[0] for name in records.texts_named(ledger.entry(seq)))
            seen = ledger.size
            names = [name for name in old[at : at + BATCH] if name not in needed and ledger.has_text(name)]
            where = "n IN (SELECT value FROM json_each(?)) AND +updated < ?"
            _remove(engine, names, where, (json.dumps(closed[at : at + BATCH]), before), before=before)
            removed += len(names)
    if old or closed:
        with engine.lock:
            ledger.flush()
        log.info("Retention removed %d texts from before %s.", removed, before)
    return removed


def _named_since(reader: Reader, before: str) -> Iterator[str]:
    """An entry names the version that it replaces too, so every state since then can be restored."""
    for (body,) in reader.db.execute("SELECT body FROM entries ORDER BY seq DESC"):
        entry = index.loads(body)
        # Every entry is read, because a clock that was wrong for a while leaves them out of order.
        if (entry["time"] >= before or entry["kind"] in ("seal", "operator")) and entry["kind"] != "erase":
            yield from records.texts_named(entry)


def _in_use(reader: Reader) -> Iterator[str]:
    for record in reader.changes(_OPEN):
        for seq in reader.entries_of(record["id"]):
            yield from records.texts_named(reader.entry(seq))
    # Also for folders that were released and files that were deleted, since either can come back.
    for root in {entry["workspace"] for entry in reader.entries("baseline")}:
        yield from (ref["digest"] for _, ref in reader.approved(root).values())
        for (path,) in reader.db.execute("SELECT DISTINCT path FROM versions WHERE workspace = ?", (root,)):
            yield from _drift_base(reader, root, path)
        # The daemon reads these when it starts, as context for the next reviews.
        for record in reader.changes(
            "state = 'applied' AND workspace = ?", (root,), f"updated DESC LIMIT {RECENT_EDITS}"
        ):
            yield from records.versions_named(record["files"])


def _drift_base(reader: Reader, root: str, path: bytes) -> Iterator[str]:
    """The last version that a human approved is rebuilt from the baseline and the humans' changes since."""
    key, where = (root, path), "FROM versions WHERE workspace = ? AND path = ?"
    seq, ref = reader.db.execute(f"SELECT max(seq), ref {where} AND change ISNULL", key).fetchone()
    if ref:
        yield json.loads(ref)["digest"]
    for (change_id,) in reader.db.execute(f"SELECT change {where} AND seq > ? AND by_human", (*key, seq or 0)):
        yield from records.versions_named(reader.change(change_id)["files"])


def _remove(engine: Engine, names: list[str], where: str, values: tuple[str, ...], **fields: object) -> None:
    """Remove these texts, and the text for searching of the changes that meet a condition."""
    rows = engine.ledger.db.execute(f"SELECT n, record FROM changes WHERE {where}", values)
    blanks = {n: ("", [found["message"] for found in json.loads(record)["findings"]]) for n, record in rows}
    if names or blanks:
        engine.ledger.erase("prune", dict.fromkeys(names), blanks, **fields)


def spill(engine: Engine) -> None:
    """A write to a file cannot be refused: it is recorded and taken back. Past the cap, the newest then move out."""
    ledger = engine.ledger
    with engine.lock:
        waiting = ledger.db.execute("SELECT id FROM held JOIN changes USING (n) ORDER BY n DESC")
        newest = [one for (one,) in waiting] if ledger.held_bytes() > ledger.held_cap() else []
    for change_id in newest:
        with engine.lock:
            if ledger.held_bytes() <= ledger.held_cap():
                return
            record = ledger.change(change_id)
            if record["state"] in records.OPEN and any(str(root) == record["workspace"] for root in engine.workspaces):
                try:
                    _move_out(engine, record)
                except OSError as error:
                    log.error("Change %s stays in the ledger, past limits.held_bytes: %s", change_id, error)


def _move_out(engine: Engine, record: Record) -> None:
    ledger = engine.ledger
    own = ledger.entries_of(record["id"])
    files = [file for seq in own for file in records.files_named(ledger.entry(seq))]
    paths = {file["after"]["digest"]: file["path"] for file in files if file["after"]}
    kept = {name: f"{KEPT}/{record['id']}-{name[:8]}-{basename(path)[:50]}.kept" for name, path in paths.items()}
    for name, place in kept.items():
        if ledger.texts.standing_for(name)[2] is None:
            engine.workspace_for(record).tree.put(place, ledger.text(name), 0o600)
    # A text that this change brought can be needed only by it, and by the entries since.
    others = (ledger.entry(seq) for seq in set(range(own[0], ledger.size)).difference(own))
    shared = {name for entry in others for name in records.texts_named(entry)}
    names = [name for name in kept if name not in shared and ledger.texts.brought_by(name) in own]
    with ledger.transaction():
        engine.transition(record, Event.EXPIRE, kept=list(kept.values()))
        _remove(engine, names, "id = ?", (record["id"],), change=record["id"])
    log.warning("Held changes are past limits.held_bytes, so the text of %s was moved to %s.", record["id"], KEPT)
