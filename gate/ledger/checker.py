"""The parts of a verification that need no other part, so that several processes can share them."""

import os
import sqlite3
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from hashlib import sha256
from typing import Any

from msgspec import msgpack

from gate.core.change import canonical, digest
from gate.core.errors import BadInput, Corrupt
from gate.ledger import authority, index, records
from gate.ledger.checkpoint import Checkpoint, Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.reader import SCHEMA, Reader
from gate.ledger.records import Entry

# What an entry or a row of the wrong shape raises.
MALFORMED = (sqlite3.DatabaseError, ValueError, LookupError, TypeError, AttributeError, RecursionError)
# These tables are not in the log's order. Each is compared with the entries by a sum of its rows' hashes,
# salted anew at every start.
SUMMED = {"versions": "approved versions", "touched": "paths", "cited": "cited rules"}

_SALT, _pack = os.urandom(16), msgpack.Encoder().encode
_ENTRIES = "SELECT seq, kind, CAST(body AS BLOB), signature FROM entries WHERE seq >= ? AND seq < ? ORDER BY seq"
_CHANGES = "SELECT changes.*, said.erased, CAST(said.text AS BLOB) FROM changes JOIN said USING (n) WHERE"


@dataclass
class Stretch:
    """What a run of entries comes to. Nothing in it counts until the tree's signature has been checked."""

    tree: Frontier
    signature: bytes
    fault: str = ""
    # The entries for `Authority`, each with the previous one of its change.
    signed: list[tuple[Entry, Entry | None]] = field(default_factory=list)
    # For each summed table, its sum. And how many changes begin, and how many end.
    sums: Counter[str] = field(default_factory=Counter)


class Checker:
    """Reads one snapshot of the ledger."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._db = reader, reader.db
        self._entry = lru_cache(16)(reader.entry)

    def begin(self) -> int:
        """Take a new snapshot, and return the number of its entries."""
        self._db.rollback()
        self._db.execute("BEGIN")
        return int(self._db.execute("SELECT max(seq) + 1 FROM entries").fetchone()[0] or 0)

    def outline(self) -> dict[str, Any]:
        """A trigger, a view or another index could change what any query answers, so the schema is checked too."""
        fresh = sqlite3.connect(":memory:")
        fresh.executescript(SCHEMA)
        schema = "SELECT type, name, tbl_name, sql FROM sqlite_master ORDER BY name"
        same = fresh.execute(schema).fetchall() == self._db.execute(schema).fetchall()
        fresh.close()
        if not same:
            raise Corrupt("The ledger's tables are not the ones that the gate made.")
        numbers = self._db.execute(
            "SELECT (SELECT min(seq) FROM entries), (SELECT max(seq) + 1 FROM entries),"
            " (SELECT min(id) FROM texts), (SELECT max(id) + 1 FROM texts)"
        ).fetchone()
        if numbers[0] != 0:
            raise Corrupt(f"Entry {numbers[0]} stands before the first.")
        return {"size": numbers[1], "texts": (numbers[2] or 0, numbers[3] or 0), "head": self._reader.memo("frontier")}

    def tree(self, start: int, stop: int) -> Frontier:
        return Frontier.of([row[2] or b"" for row in self._db.execute(_ENTRIES, (start, stop))])

    def stretch(self, start: int, stop: int) -> Stretch:
        rows = self._db.execute(_ENTRIES, (start, stop)).fetchall()
        found = Stretch(Frontier.of([row[2] or b"" for row in rows]), rows[-1][3] if rows else b"")
        try:
            self._compare(rows, start, stop, found)
        except Corrupt as error:
            found.fault = str(error)
        except MALFORMED as error:
            found.fault = f"Entries {start} to {stop - 1}, or their index, cannot be read: {error!r}."
        return found

    def _compare(self, rows: list[Any], start: int, stop: int, found: Stretch) -> None:
        indexed = {row[0]: row for row in self._db.execute(f"{_CHANGES} n >= ? AND n < ?", (start, stop))}
        texts: list[str] = []
        versions: list[index.Row] = []
        touched: list[index.Row] = []
        cited: list[index.Row] = []
        begun = ended = 0
        for seq, (number, kind, body, _) in enumerate(rows, start):
            entry = index.loads(body)
            if not seq == number == entry["seq"] or kind != entry["kind"]:
                raise Corrupt(f"Entry {seq} was edited.")
            if authority.concerns(entry):
                found.signed.append((entry, self._entry(entry["previous"]) if "previous" in entry else None))
            texts += records.texts_named(entry)
            versions += index.versions(entry)
            if kind != "change":
                continue
            record, n = entry["record"], entry.get("first", seq)
            row = indexed.get(n) or self._db.execute(f"{_CHANGES} n = ?", (n,)).fetchone()
            if row is None:
                raise Corrupt(f"Change {record['id']} was dropped from the index.")
            begun += n == seq
            if row[1] < seq or row[2] != record["id"] or (row[1] == seq and not self._is_indexed(entry, row)):
                raise Corrupt(f"The index of change {record['id']} is not what the entries say.")
            if row[1] == seq:
                ended += 1
                touched += index.touched(record, n)
                if record["findings"]:
                    cited += index.cited(record, n)
        sums = {"versions": _sum(versions), "touched": _sum(set(touched)), "cited": _sum(cited)}
        found.sums.update(sums, begun=begun, ended=ended)
        self._require(texts)

    def _require(self, names: list[str]) -> None:
        """Most texts were stored one after another, by these very entries. One read finds those."""
        wanted, listed = set(names), "IN (SELECT value FROM json_each(?))"
        last = f"SELECT max(id) FROM texts WHERE digest {listed}"
        run = f"SELECT digest FROM texts WHERE id <= ({last}) ORDER BY id DESC LIMIT ?"
        wanted.difference_update(*self._db.execute(run, (index.dumps(names[-64:]), len(wanted))))
        rest = self._db.execute(f"SELECT digest FROM texts WHERE digest {listed}", (index.dumps(list(wanted)),))
        if missing := wanted.difference(*rest):
            raise Corrupt(f"The stored text {min(missing)} is missing.")

    def _is_indexed(self, entry: Entry, row: index.Row) -> bool:
        """Byte for byte, so that no parser can read anything else from the row."""
        messages, digests = [], [index.said_digest(row[11]), index.NO_MESSAGES]
        if entry["record"]["findings"]:
            messages = [found["message"] for found in index.loads(row[9])["findings"]]
            digests[1] = digest(canonical(messages))
        vouched = [entry["said"], entry["messages"]]
        if row[10] is not None and row[10] > entry["seq"]:
            vouched = self._entry(row[10]).get("rewritten", {}).get(str(row[0]))
        return (
            digests == vouched
            and len(messages) == len(entry["record"]["findings"])
            and index.change(entry, messages) == row[:10]
        )

    def sum_of(self, table: str) -> int:
        return _sum(self._db.execute(f"SELECT * FROM {table}"))

    def counts(self) -> tuple[int, int, set[str]]:
        """The rows of `changes` and of `said`, and the orders that count as carried out."""
        changes, said = self._db.execute("SELECT (SELECT count(*) FROM changes), count(*) FROM said").fetchone()
        return changes, said, {nonce for (nonce,) in self._db.execute("SELECT nonce FROM orders")}

    def texts(self, start: int, stop: int) -> None:
        for name, data, _ in self._reader.texts.walk(start, stop):
            if sha256(data).hexdigest() != name:
                raise Corrupt(f"The stored text {name} was altered.")
        erased = self._db.execute(
            "SELECT digest, erased, standin, data ISNULL AND base ISNULL FROM texts"
            " WHERE id >= ? AND id < ? AND (erased NOTNULL OR standin NOTNULL) ORDER BY erased",
            (start, stop),
        )
        for name, seq, standin, is_empty in erased:
            entry = {} if seq is None else self._entry(seq)
            # Only an operator's order puts one text in the place of another.
            allowed = entry.get("kind") == ("erase" if standin else "prune")
            if not (is_empty and allowed and entry["erased"].get(name, "") == standin):
                raise Corrupt(f"The stored text {name} was altered.")

    def stored(self, name: str) -> bytes:
        try:
            return self._reader.text(name)
        except BadInput:
            raise Corrupt(f"The stored text {name} is missing.") from None

    def signatures(self, key: str, tree: Frontier, stop: int) -> None:
        """Check each entry's own signature, from the end of `tree` up to `stop`, and name the first that fails."""
        verifier, tree = Verifier.parse(key), tree.copy()
        rows = self._db.execute(_ENTRIES, (tree.size, stop)).fetchall()
        for at, (_, _, body, signature) in enumerate(rows):
            tree.append(body or b"")
            if not verifier.accepts(Checkpoint(tree.size, tree.root()), signature):
                raise Corrupt(f"Entry {tree.size - 1} was {_fate(tree.size - 1, rows[at:])}.")
        if tree.size < stop:
            raise Corrupt(f"Entry {tree.size} was dropped.")

    def database(self) -> None:
        """SQLite's own check, of its pages and of each index against its table."""
        (verdict,) = self._db.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise Corrupt(f"The ledger's database is damaged: {verdict}.")


def _sum(rows: Iterable[index.Row]) -> int:
    """Rows are hashed as bytes, because Python gives many numbers, and a string and its bytes, the same hash."""
    return sum(map(hash, map(_SALT.__add__, map(_pack, rows))))


def _fate(seq: int, rows: list[Any]) -> str:
    """What happened to the entry that should come first in `rows`."""

    def claims(row: Any) -> object:
        try:
            return index.loads(row[2])["seq"]
        except MALFORMED:
            return seq

    if claims(rows[0]) == seq:
        return "edited"
    return "reordered" if any(claims(row) == seq for row in rows) else "dropped"
