"""Appending to the ledger. An entry is durable, and covered by a signed checkpoint, before `append` returns."""

import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from gate.core.change import canonical, digest
from gate.core.errors import Corrupt, Unavailable
from gate.home import Home
from gate.ledger import checkpoint, records
from gate.ledger.checkpoint import Checkpoint, Signer
from gate.ledger.merkle import Frontier
from gate.ledger.reader import FORMAT, SCHEMA, Reader, path_key
from gate.ledger.records import Entry, Record


class Ledger(Reader):
    """The one writer. Its caller holds the home's lock and lets one thread in at a time."""

    def __init__(self, home: Home) -> None:
        super().__init__(home, "rw")
        self._home = home
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            self.db.execute(f"PRAGMA {pragma}")
        try:
            self._signer = Signer(home.log_key.read_bytes())
        except (OSError, ValueError) as error:
            raise Corrupt(f"The ledger's key cannot be read: {error}") from None
        self.verifier = self._signer.verifier
        size, packed = self.memo("frontier") or (0, "")
        self._frontier = Frontier(size, bytes.fromhex(packed))
        last = self.db.execute("SELECT signature FROM entries WHERE seq = ?", (size - 1,)).fetchone()
        self.note = self.verifier.note(Checkpoint(size, self._frontier.root()), bytes(last[0])) if last else b""

    @classmethod
    @contextmanager
    def create(cls, home: Home) -> Iterator["Ledger"]:
        """A new ledger, which comes to exist only with everything that the block appends."""
        with open(os.open(home.log_key, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb", buffering=0) as file:
            file.write(os.urandom(32))
            os.fsync(file.fileno())
        draft = Home(home.root)
        draft.store, draft.checkpoint = home.store.with_suffix(".new"), home.store.with_suffix(".new-checkpoint")
        for leftover in home.store.parent.iterdir():
            leftover.unlink()
        draft.store.touch(0o600)
        db = sqlite3.connect(draft.store)
        db.executescript(SCHEMA)
        db.close()
        ledger = cls(draft)
        with ledger.transaction():
            ledger.append("init", {"format": FORMAT, "key": ledger.verifier.text})
            yield ledger
        ledger.close()
        draft.store.rename(home.store)
        draft.checkpoint.rename(home.checkpoint)

    @property
    def size(self) -> int:
        return self._frontier.size

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Everything in the block becomes durable together, or not at all. Blocks may nest."""
        if self.db.in_transaction:
            yield
            return
        before, note = self._frontier.copy(), self.note
        try:
            self.db.execute("BEGIN IMMEDIATE")
            yield
            if self.size > before.size:
                self.remember("frontier", [self.size, self._frontier.pack().hex()])
            self.db.execute("COMMIT")
        except BaseException as error:
            self._frontier, self.note = before, note
            self.db.rollback()
            if isinstance(error, sqlite3.OperationalError):
                raise Unavailable(f"The ledger cannot be written ({error}), so nothing was changed.") from error
            raise
        if self.size > before.size:
            self.publish(sync=False)

    def publish(self, *, sync: bool) -> None:
        """Write the latest checkpoint where it is kept apart from the store."""
        if self.note:
            checkpoint.save(self._home.checkpoint, self.note, sync=sync)

    def append(self, kind: str, fields: Mapping[str, Any], texts: Mapping[str, bytes] | None = None) -> Entry:
        entry = {**fields, "seq": self.size, "time": records.stamp(time.time()), "kind": kind}
        body = canonical(entry)
        with self.transaction():
            for name, data in (texts or {}).items():
                # A text that was erased and comes in again is stored again.
                if not self.has_text(name):
                    self.db.execute("REPLACE INTO texts VALUES (?, ?, NULL)", (name, data))
            self._frontier.append(body)
            head = Checkpoint(self.size, self._frontier.root())
            signature = self._signer.sign(head)
            self.note = self.verifier.note(head, signature)
            self.db.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (entry["seq"], kind, body, signature))
            self._index(entry)
        return entry

    def record(self, event: str, record: Record, texts: Mapping[str, bytes], said: str | None, **fields: Any) -> None:
        """Log what has just happened to a change. `said` is its text for searching, if that is new."""
        messages = canonical([found["message"] for found in record["findings"]])
        fields |= {"event": event, "record": records.without_messages(record), "messages": digest(messages)}
        with self.transaction():
            entry = self.append("change", fields, {**texts, digest(messages): messages})
            ((n,),) = self.db.execute(
                "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET"
                " state = ?4, fingerprint = ?6, updated = ?7, record = ?9 RETURNING n",
                (entry["seq"], *index_row(record), json.dumps(records.view(record))),
            )
            cited = {
                (n, "article" if found["source"].startswith("critic:") else found["source"], found["id"])
                for found in record["findings"]
                if found["level"] in ("warn", "block")
            }
            by_operator = record["decided_by"].startswith("operator:")
            self.db.executemany("REPLACE INTO cited VALUES (?, ?, ?, ?)", [(*row, by_operator) for row in cited])
            if said is not None:
                places = [(path_key(f"{record['workspace']}/{path}"), n) for path in records.paths(record)]
                self.db.executemany("INSERT OR IGNORE INTO touched VALUES (?, ?)", places)
                self.db.execute("REPLACE INTO said VALUES (?, ?)", (n, said))

    def remember(self, key: str, value: object) -> None:
        """Keep bookkeeping that is no part of the audit trail."""
        with self.transaction():
            self.db.execute("REPLACE INTO memo VALUES (?, ?)", (key, json.dumps(value)))

    def _index(self, entry: Entry) -> None:
        workspace, files = records.approved_by(entry)
        change = entry["record"]["id"] if "record" in entry else None
        by_human = "record" in entry and entry["record"]["decided_by"].startswith(
            ("operator:", "precedent:", "branch:")
        )
        for file in files:
            ref = file["after"] and json.dumps(file["after"])
            row = (workspace, path_key(file["path"]), entry["seq"], entry["time"], file["zone"], ref, change)
            self.db.execute(
                "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", (*row, json.dumps(file["spans"]), by_human)
            )
        if "order" in entry:
            self.db.execute("INSERT OR IGNORE INTO orders VALUES (?)", (entry["order"]["nonce"],))

    def has_obeyed(self, nonce: str) -> bool:
        return self.db.execute("SELECT 1 FROM orders WHERE nonce = ?", (nonce,)).fetchone() is not None


def index_row(record: Mapping[str, Any]) -> tuple[str, ...]:
    """The columns of `changes` that queries filter on."""
    agent = record["origin"]["agent"]
    times = record["updated"], record["time"]
    return record["id"], record["workspace"], record["state"], agent, record["fingerprint"], *times
