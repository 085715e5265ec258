"""The stored texts. Each is kept whole, or as a delta against an earlier one, and is known by its SHA-256.

A delta holds only bytes of its own text, and no text rests on an erased one. So erasing the texts that hold
a secret removes all of it, wherever the deltas happened to cut it.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from hashlib import sha256

from gate.core.errors import BadInput, Corrupt
from gate.ledger import deltas

# A text is stored whole again once the deltas that lead to it weigh more than it does. That bounds the work of
# reading it, and makes a change cost the same on average in a file of any size. A link weighs this beside its bytes.
LINK_WEIGHT = 256
CACHE_BYTES = 16 << 20
_CHAIN = """
WITH RECURSIVE chain(id, base, data) AS (
    SELECT id, base, data FROM texts WHERE id = ?
    UNION ALL SELECT t.id, t.base, t.data FROM chain c JOIN texts t ON t.id = c.base AND t.id < c.id
) SELECT CAST(data AS BLOB) FROM chain
"""


class Texts:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def brought_by(self, name: str) -> int | None:
        """The entry for which a text was stored, if it still is."""
        row = self._db.execute("SELECT seq FROM texts WHERE digest = ? AND erased ISNULL", (name,)).fetchone()
        return row[0] if row else None

    def _find(self, name: str) -> tuple[int, int] | None:
        query = "SELECT id, weight FROM texts WHERE digest = ? AND erased ISNULL"
        found: tuple[int, int] | None = self._db.execute(query, (name,)).fetchone()
        return found

    def standing_for(self, name: str) -> tuple[str, int | None, int | None]:
        """The digest, id and erasing entry of this text or, if a part was erased, of the copy that lacks it."""
        seen = set()
        while name not in seen:
            seen.add(name)
            row = self._db.execute("SELECT id, erased, standin FROM texts WHERE digest = ?", (name,)).fetchone()
            if row is None:
                break
            if row[2] is None:
                return name, row[0], row[1]
            name = row[2]
        return name, None, None

    def read(self, name: str) -> bytes:
        # A chain is read in one statement, but a text may be erased between finding it and reading it.
        for _ in range(2):
            name, number, erased = self.standing_for(name)
            if erased is not None:
                raise BadInput(
                    f"The text {name[:12]} is no longer stored: log entry {erased} removed it, under "
                    "limits.retention_days or limits.held_bytes. `gate log` still lists the change."
                )
            data = self._build(number)
            if number is not None and sha256(data).hexdigest() == name:
                return bytes(data)
        raise Corrupt(f"The stored text {name} is missing or was altered. Run `gate verify`.")

    def _build(self, number: int | None) -> bytearray:
        links = [data or b"" for (data,) in self._db.execute(_CHAIN, (number,))]
        text = bytearray(links.pop() if links else b"")
        for delta in reversed(links):
            deltas.apply(text, delta)
        return text

    def walk(self, start: int = 0, stop: int | None = None) -> Iterator[tuple[str, bytearray, bytearray | None]]:
        """The digest, bytes and base's bytes of each text with an id in this range. Nothing is checked."""
        stop = self._db.execute("SELECT max(id) + 1 FROM texts").fetchone()[0] if stop is None else stop
        young: dict[int, bytearray] = {}
        old: dict[int, bytearray] = {}
        size = 0
        query = "SELECT id, digest, base, CAST(data AS BLOB) FROM texts WHERE id >= ? AND id < ? AND erased ISNULL"
        for number, name, base, data in self._db.execute(f"{query} ORDER BY id", (start, stop)):
            if base is None or base >= number:
                source, text = None, bytearray(data or b"")
            else:
                source = young.get(base) or old.get(base) or self._build(base)
                text = deltas.apply(source.copy(), data or b"")
                young[base] = source
            young[number] = text
            if (size := size + len(text) + len(source or b"")) > CACHE_BYTES:
                young, old, size = {}, young, 0
            yield name, text, source

    def put(self, seq: int, name: str, data: bytes, like: tuple[str, bytes] | None = None) -> int:
        """Store a text for entry `seq`, and return the bytes used. `like` is the digest and bytes of a similar one."""
        if self.has(name):
            return 0
        found = like and self._find(like[0])
        base, weight, stored = _packed(data, *found, like[1]) if like and found else (None, 0, data)
        # A text that was erased and comes in again is stored again.
        self._db.execute(
            "REPLACE INTO texts (digest, seq, base, weight, data) VALUES (?, ?, ?, ?, ?)",
            (name, seq, base, weight, stored),
        )
        return len(stored)

    def erase(self, standins: Mapping[str, str | None], seq: int) -> None:
        """Remove texts as entry `seq` says. Each may leave the digest of a stored text that stands in for it."""
        listed = "IN (SELECT value FROM json_each(?))"
        rows = self._db.execute(f"SELECT id, base FROM texts WHERE digest {listed}", (json.dumps(list(standins)),))
        # For each text that goes: its nearest base that stays.
        firm: dict[int, int | None] = {}
        for number, base in sorted(rows, key=lambda row: row[0]):
            firm[number] = firm.get(base, base)
        resting = self._db.execute(
            f"SELECT id, base FROM texts WHERE id > ? AND base {listed}", (min(firm, default=0), json.dumps(list(firm)))
        )
        for number, gone in resting.fetchall():
            if number not in firm:
                self._rebase(number, firm[gone])
        self._db.executemany(
            "UPDATE texts SET data = NULL, base = NULL, erased = ?, standin = ? WHERE digest = ?",
            [(seq, standin, name) for name, standin in standins.items()],
        )

    def _rebase(self, number: int, base: int | None) -> None:
        data = bytes(self._build(number))
        found = self._db.execute("SELECT id, weight FROM texts WHERE id = ?", (base,)).fetchone()
        packed = _packed(data, found[0], found[1], bytes(self._build(base))) if found else (None, 0, data)
        self._db.execute("UPDATE texts SET base = ?, weight = ?, data = ? WHERE id = ?", (*packed, number))


def _packed(data: bytes, base: int, weight: int, base_data: bytes) -> tuple[int | None, int, bytes]:
    delta = deltas.make(base_data, data)
    weight += len(delta) + LINK_WEIGHT
    return (base, weight, delta) if weight < len(data) else (None, 0, data)
