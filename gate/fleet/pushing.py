"""Sending a ledger's entries and held changes. The database's count is the cursor: nothing is lost or doubled."""

import json
import time
from base64 import b64decode
from hashlib import sha256

from gate.core import secrets
from gate.core.change import canonical
from gate.core.errors import Corrupt
from gate.fleet.database import Connection
from gate.fleet.held import Held, each_string
from gate.ledger import merkle, records
from gate.ledger.checkpoint import Checkpoint, Signer, Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.reader import Reader

BATCH = 500
# A decided change keeps its row this long, without its texts, so that a second operator learns what became of it.
DECIDED_SECONDS = 86400
# A masked entry no longer hashes to its leaf. It comes with the leaf, and the host's signature on the two together,
# made under another name so that it can never pass for a checkpoint.
MASKED = "masked-"


def _vouched(seq: int, leaf: bytes, body: bytes) -> Checkpoint:
    return Checkpoint(seq, sha256(leaf + body).digest())


def leaf_of(key: str, seq: int, body: bytes, voucher: bytes | None) -> bytes:
    """A pushed entry's leaf in its host's tree."""
    if voucher:
        name, _, public = key.split("+", 2)
        if Verifier(MASKED + name, b64decode(public)[1:]).accepts(_vouched(seq, voucher[:32], body), voucher[32:]):
            return voucher[:32]
    return merkle.leaf_hash(body)


def grown(tree: Frontier, reader: Reader, size: int) -> Frontier:
    """`tree`, with a ledger's entries added until it has `size` or they run out."""
    query = "SELECT CAST(body AS BLOB) FROM entries WHERE seq >= ? AND seq < ? ORDER BY seq"
    for (body,) in reader.db.execute(query, (tree.size, size)):
        tree.append(body)
    return tree


class Pusher:
    def __init__(self, reader: Reader, seed: bytes) -> None:
        self._reader = reader
        self._signer = Signer(seed, MASKED + reader.log_name())
        # Hashed from the entries as they are now, so one that was rewritten after it was pushed shows in the root.
        self._tree = Frontier()
        # Changes whose row may be out of date. None stands for all.
        self.stale: set[str] | None = None

    def push(self, connection: Connection, host: int, edition: int) -> bool:
        """Send one batch, and say that this host is alive. True if there may be more."""
        with connection.transaction():
            ((stored,),) = connection.execute(
                "SELECT coalesce(max(seq) + 1, 0) FROM gate.entries WHERE host = %s", (host,)
            )
            self._tree = grown(self._tree if self._tree.size <= stored else Frontier(), self._reader, stored)
            query = "SELECT seq, kind, CAST(body AS BLOB), signature FROM entries WHERE seq >= ? ORDER BY seq LIMIT ?"
            rows = self._reader.db.execute(query, (stored, BATCH)).fetchall()
            if rows:
                seqs, kinds, bodies, signatures = map(list, zip(*rows, strict=True))
                masked, vouchers = map(list, zip(*map(self._prepare, seqs, bodies), strict=True))
                connection.execute(
                    "INSERT INTO gate.entries"
                    " SELECT %s, * FROM unnest(%b::bigint[], %b::bytea[], %b::bytea[], %b::bytea[])",
                    (host, seqs, masked, signatures, vouchers),
                )
                if "erase" in kinds:
                    self.stale = None
                    connection.execute("UPDATE gate.orders SET message = '' WHERE host = %s", (host,))
            connection.execute(
                "UPDATE gate.hosts SET seen = now(), size = %s, root = %s, edition = %s WHERE id = %s",
                (self._tree.size, self._tree.root(), edition, host),
            )
            if len(rows) == BATCH:
                return True
            self._refresh(connection, host)
        self.stale = set()
        return False

    def _prepare(self, seq: int, body: bytes) -> tuple[bytes, bytes | None]:
        self._tree.append(body)
        entry = json.loads(body)
        if self.stale is not None and entry["kind"] == "change":
            self.stale.add(entry["record"]["id"])
        # Where JSON has escaped nothing, each string stands in the body as it is.
        if b"\\" in body or any(secrets.find(body.decode())):
            masked = canonical(each_string(entry, secrets.mask))
            if masked != body:
                leaf = merkle.leaf_hash(body)
                return masked, leaf + self._signer.sign(_vouched(seq, leaf, masked))
        return body, None

    def _refresh(self, connection: Connection, host: int) -> None:
        if self.stale == set():
            return
        stale = self.stale and list(self.stale)
        query = "DELETE FROM gate.held WHERE host = %s AND (id = ANY(%s) OR %s) RETURNING id"
        had = [one for (one,) in connection.execute(query, (host, stale, stale is None))]
        listed = "id IN (SELECT value FROM json_each(?))"
        since = records.stamp(time.time() - DECIDED_SECONDS)
        decided = self._reader.changes(f"{listed} AND state != 'quarantined' AND updated > ?", [json.dumps(had), since])
        where, values = (listed, [json.dumps(stale)]) if stale else ("1", [])
        for record in [*decided, *self._reader.changes(f"state = 'quarantined' AND {where}", values)]:
            try:
                held = Held.of(self._reader, record)
            except Corrupt:
                # One damaged text must not cut the host off. `gate verify` reports it there.
                continue
            row = (host, record["id"], held.essence, held.seen, json.dumps(held.record), json.dumps(held.texts))
            connection.execute("INSERT INTO gate.held VALUES (%s, %s, %s, %s, %s, %s)", row)
