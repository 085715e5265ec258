"""Checking the ledger against its signatures, its checkpoints, its index and its texts."""

import json
import sqlite3
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from gate.charter import keys
from gate.core.change import canonical, digest
from gate.core.errors import Corrupt, Refused
from gate.home import Home
from gate.ledger import checkpoint, records
from gate.ledger.checkpoint import Checkpoint, Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.reader import Reader, path_key
from gate.ledger.records import Entry
from gate.ledger.store import index_row

# Signatures are slow to check, and each vouches for every entry before it. So one is checked for each stretch
# of this many entries, and the others only to find where a stretch went wrong.
STRETCH = 4096
OPERATORS_ONLY = ("approve", "undo")
# Each workspace holds a copy of a recent checkpoint here, which shows a rollback of the whole home.
WITNESS = ".gate/checkpoint"

Row = tuple[int, str, bytes, bytes]


def verify(home: Home, progress: Callable[[int], None] = lambda done: None) -> int:
    """The number of entries, if all is as it was written. Otherwise raises Corrupt, naming the first fault."""
    reader = Reader(home)
    try:
        verifier = _verifier(reader)
        # Checkpoints first, then one snapshot: whatever the daemon appends meanwhile only makes the log longer.
        kept = _checkpoints(home, reader, verifier)
        reader.db.execute("BEGIN")
        replay = _Replay(verifier.name)
        frontier = Frontier()
        rows = reader.db.execute("SELECT seq, kind, CAST(body AS BLOB), signature FROM entries ORDER BY seq")
        while stretch := rows.fetchmany(STRETCH):
            _check_stretch(stretch, frontier, verifier)
            for row in stretch:
                replay.take(row)
            progress(frontier.size)
        _check_kept(reader, verifier, kept, frontier.size)
        if reader.memo("frontier") != [frontier.size, frontier.pack().hex()]:
            raise Corrupt(f"The ledger's tree head does not match its {frontier.size} entries.")
        replay.compare(reader)
        return frontier.size
    except (sqlite3.DatabaseError, ValueError, KeyError, TypeError) as error:
        raise Corrupt(f"The ledger cannot be read: {error!r}.") from None
    finally:
        reader.close()


def head(home: Home, reader: Reader, note: bytes) -> None:
    """The quick check before anything is appended: the log ends at `note`, and extends every kept checkpoint."""
    verifier = _verifier(reader)
    (size,) = reader.db.execute("SELECT max(seq) + 1 FROM entries").fetchone()
    _check_kept(reader, verifier, _checkpoints(home, reader, verifier), size)
    if verifier.open(note).size != size:
        raise Corrupt("The ledger's tree head does not match its entries. Run `gate verify`.")


def _verifier(reader: Reader) -> Verifier:
    try:
        (body,) = reader.db.execute("SELECT body FROM entries WHERE seq = 0").fetchone()
        return Verifier.parse(json.loads(body)["key"])
    except (ValueError, KeyError, TypeError):
        raise Corrupt("Entry 0, which names the ledger's key, was edited, dropped or moved.") from None


def _checkpoints(home: Home, reader: Reader, verifier: Verifier) -> dict[Path, Checkpoint]:
    try:
        latest = verifier.open(checkpoint.load(home.checkpoint))
    except OSError as error:
        raise Corrupt(f"The checkpoint {home.checkpoint} cannot be read: {error.strerror}.") from None
    kept = {home.checkpoint: latest}
    for root in reader.workspaces():
        place = Path(root) / WITNESS
        try:
            kept[place] = verifier.open(checkpoint.load(place))
        except (OSError, Corrupt):
            # The agent can write there. Only a copy that carries our signature is evidence of anything.
            continue
    return kept


def _check_kept(reader: Reader, verifier: Verifier, kept: Mapping[Path, Checkpoint], size: int) -> None:
    for place, seen in kept.items():
        if seen.size > size:
            raise Corrupt(
                f"Entry {size} and later are missing: {place} vouches for {seen.size} entries. "
                "The ledger was cut, or an older copy was put back."
            )
        row = reader.db.execute("SELECT signature FROM entries WHERE seq = ?", (seen.size - 1,)).fetchone()
        if not row or not verifier.accepts(seen, row[0]):
            raise Corrupt(f"The first {seen.size} entries are not the ones that {place} vouches for.")


def _check_stretch(rows: list[Row], frontier: Frontier, verifier: Verifier) -> None:
    start = frontier.copy()
    for row in rows:
        frontier.append(row[2] or b"")

    def broken(index: int) -> bool:
        tree = start.copy()
        for row in rows[: index + 1]:
            tree.append(row[2] or b"")
        return not verifier.accepts(Checkpoint(tree.size, tree.root()), rows[index][3])

    if not verifier.accepts(Checkpoint(frontier.size, frontier.root()), rows[-1][3]):
        index = bisect_left(range(len(rows)), True, key=broken)
        raise Corrupt(f"Entry {start.size + index} was {_fate(start.size + index, rows[index:])}.")


def _fate(seq: int, rows: list[Row]) -> str:
    """What happened to the entry that should come first in `rows`."""

    def claims(row: Row) -> object:
        try:
            return json.loads(row[2])["seq"]
        except (ValueError, KeyError, TypeError):
            return seq

    if claims(rows[0]) == seq:
        return "edited"
    return "reordered" if any(claims(row) == seq for row in rows) else "dropped"


class _Replay:
    """Rebuilds from the entries what the index must say, and checks each operator's signature on the way."""

    def __init__(self, log: str) -> None:
        self.log = log
        self.size = 0
        self.operators: dict[str, str] = {}
        self.changes: dict[str, tuple[str, str]] = {}
        self.versions: set[int] = set()
        self.nonces: set[str] = set()
        self.texts: set[str] = set()
        self.erased: dict[str, str] = {}

    def take(self, row: Row) -> None:
        entry: Entry = json.loads(row[2])
        if (row[0], row[1]) != (self.size, entry["kind"]):
            raise Corrupt(f"Entry {self.size} was edited.")
        self.size += 1
        kind = entry["kind"]
        self._check_order(entry)
        self.texts.update(_texts(entry))
        if kind == "operator":
            self.operators[entry["name"]] = entry["key"]
        elif kind == "change":
            self.changes[entry["record"]["id"]] = digest(canonical(entry["record"])), entry["messages"]
        self.erased.update(entry.get("erased", {}))
        workspace, files = records.approved_by(entry)
        change = entry["record"]["id"] if kind == "change" else None
        for file in files:
            ref = file["after"] and canonical(file["after"])
            self.versions.add(hash((workspace, path_key(file["path"]), row[0], file["zone"], ref, change)))

    def _check_order(self, entry: Entry) -> None:
        guarded = entry["kind"] in ("seal", "operator", "erase") and any(self.operators.values())
        if "order" in entry:
            try:
                keys.check(entry["order"], self.log, self.operators)
            except Refused:
                raise Corrupt(f"Entry {entry['seq']} carries a signature that is no operator's.") from None
            self.nonces.add(entry["order"]["nonce"])
        elif guarded or entry.get("event") in OPERATORS_ONLY:
            raise Corrupt(f"Entry {entry['seq']} needs an operator's signature and has none.")

    def compare(self, reader: Reader) -> None:
        db = reader.db
        for *columns, text in db.execute(
            "SELECT id, workspace, state, agent, fingerprint, updated, time, record FROM changes"
        ):
            record = json.loads(text)
            logged, messages = self.changes.pop(columns[0], ("", ""))
            said = digest(canonical([found["message"] for found in record["findings"]]))
            same = digest(canonical(records.without_messages(record))) == logged and index_row(record) == (*columns,)
            if not same or records.view(record) != record or (said != messages and messages not in self.erased):
                raise Corrupt(f"The index of change {columns[0]} is not what the entries say.")
        if self.changes:
            raise Corrupt(f"Change {next(iter(self.changes))} was dropped from the index.")
        rows = db.execute("SELECT workspace, path, seq, zone, ref, change FROM versions")
        if {hash((*row[:4], row[4] and canonical(json.loads(row[4])), row[5])) for row in rows} != self.versions:
            raise Corrupt("The index of approved versions is not what the entries say.")
        if {nonce for (nonce,) in db.execute("SELECT nonce FROM orders")} != self.nonces:
            raise Corrupt("The index of operators' orders is not what the entries say.")
        for name, data, standin in db.execute("SELECT digest, CAST(data AS BLOB), standin FROM texts"):
            if self.erased.get(name) != standin if standin else digest(data or b"") != name:
                raise Corrupt(f"The stored text {name} was altered.")
            self.texts.discard(name)
        if self.texts:
            raise Corrupt(f"The stored text {min(self.texts)} is missing.")


def _texts(entry: Entry) -> Iterator[str]:
    """The digests of the texts that an entry names."""
    if entry["kind"] == "seal":
        yield from entry["files"].values()
    elif entry["kind"] in ("change", "baseline"):
        for file in (*entry.get("record", entry)["files"], *entry.get("attempt", {}).get("files", ())):
            yield from (side["digest"] for side in (file["before"], file["after"]) if side)
    yield from entry.get("erased", {}).values()
    yield from (entry[field] for field in ("messages", "wrapped", "recovery") if entry.get(field))
