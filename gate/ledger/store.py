"""Appending to the ledger. An entry is durable, and covered by a signed checkpoint, before `append` returns."""

import json
import math
import os
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from gate import durable
from gate.core.change import canonical, digest
from gate.core.errors import Unavailable
from gate.home import Home
from gate.ledger import checkpoint, index, records
from gate.ledger.checkpoint import Checkpoint
from gate.ledger.reader import FORMAT, SCHEMA, Reader
from gate.ledger.records import OPEN, Entry, Record

# Whoever sends a change in one of these ways still has its text after a refusal.
REFUSABLE = ("propose", "client", "mcp", "memory-tool", "staging")
WAL_BYTES = 16 << 20


class Ledger(Reader):
    """The one writer. Its caller holds the home's lock and lets one thread in at a time."""

    def __init__(self, home: Home) -> None:
        super().__init__(home, "rw")
        self._home = home
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON"):
            self.db.execute(f"PRAGMA {pragma}")
        self.db.execute(f"PRAGMA journal_size_limit = {WAL_BYTES}")
        # What the pending and quarantined changes may take up.
        self.held_cap: Callable[[], float] = lambda: math.inf
        self._signer = checkpoint.signer(home)
        self.verifier = self._signer.verifier
        self._frontier, self.note = checkpoint.stored(self, self.verifier)

    @classmethod
    @contextmanager
    def create(cls, home: Home) -> Iterator["Ledger"]:
        """A new ledger, which comes to exist only with everything that the block appends."""
        with open(os.open(home.log_key, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb", buffering=0) as file:
            file.write(os.urandom(32))
            durable.sync(file.fileno())
        draft = Home(home.root)
        draft.store, draft.checkpoint = home.store.with_suffix(".new"), checkpoint.first(home)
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
        ledger.publish()
        ledger.close()
        for source, target in ((draft.store, home.store), (draft.checkpoint, home.checkpoint)):
            source.rename(target)
            checkpoint.sync(target.parent)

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
            if getattr(error, "sqlite_errorname", "").endswith("FSYNC"):
                durable.halt(error)  # The disk may or may not hold the commit.
            self._frontier, self.note = before, note
            self.db.rollback()
            if isinstance(error, sqlite3.OperationalError):
                raise Unavailable(f"The ledger cannot be written ({error}), so nothing was changed.") from error
            raise
        if self.size > before.size:
            # The entries stand, so the caller must go on. A checkpoint that lags is no fault: the next catches up.
            with suppress(OSError):
                checkpoint.save(self._home.checkpoint, self.note, sync=False)

    def publish(self) -> None:
        """Sync the latest checkpoint, where it is kept apart from the store."""
        if self.note:
            checkpoint.save(self._home.checkpoint, self.note, sync=True)

    def append(self, kind: str, fields: Mapping[str, Any], texts: Mapping[str, bytes] | None = None) -> Entry:
        with self.transaction():
            return self._append(kind, fields, texts or {})[0]

    def _append(self, kind: str, fields: Mapping[str, Any], texts: Mapping[str, bytes]) -> tuple[Entry, int]:
        """The entry as it will be read back, and the bytes that it and its new texts take."""
        body = canonical({**fields, "seq": self.size, "time": records.stamp(time.time()), "kind": kind})
        entry: Entry = index.loads(body)
        files = records.files_named(entry)
        bases = {f["after"]["digest"]: f["before"]["digest"] for f in files if f["before"] and f["after"]}
        used = len(body)
        for name in sorted(texts, key=bases.__contains__):
            base = bases.get(name, "")
            used += self.texts.put(self.size, name, texts[name], (base, texts[base]) if base in texts else None)
        self._frontier.append(body)
        head = Checkpoint(self.size, self._frontier.root())
        signature = self._signer.sign(head)
        self.note = self.verifier.note(head, signature)
        self.db.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (entry["seq"], kind, body, signature))
        self.db.executemany("INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", index.versions(entry))
        if "order" in entry:
            self.db.execute("INSERT OR IGNORE INTO orders VALUES (?)", (entry["order"]["nonce"],))
        return entry, used

    def record(self, event: str, record: Record, texts: Mapping[str, bytes], said: str | None, **fields: Any) -> None:
        """Log what has just happened to a change. `said` is its text for searching, if that is new."""
        messages = [found["message"] for found in record["findings"]]
        packed = canonical(messages)
        fields |= {"event": event, "record": records.without_messages(record), "messages": digest(packed)}
        db = self.db
        with self.transaction():
            query = "SELECT n, seq, record, text FROM changes JOIN said USING (n) WHERE id = ?"
            n, previous, before, said_before = db.execute(query, (record["id"],)).fetchone() or (self.size, 0, "", "")
            if before:
                fields |= {"first": n, "previous": previous}
                db.executemany("DELETE FROM touched WHERE place = ? AND n = ?", index.touched(json.loads(before), n))
                db.execute("DELETE FROM cited WHERE n = ?", (n,))
            said = said_before if said is None else said
            fields["said"] = index.said_digest(said.encode())
            entry, used = self._append("change", fields, {**texts, fields["messages"]: packed})
            row = index.change(entry, messages)
            if before:
                db.execute(
                    "UPDATE changes SET seq = ?2, id = ?3, workspace = ?4, state = ?5, agent = ?6, fingerprint = ?7,"
                    " updated = ?8, time = ?9, record = ?10 WHERE n = ?1",
                    row,
                )
            else:
                db.execute("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
                used += len(row[-1]) + len(said)
            db.executemany("INSERT INTO touched VALUES (?, ?)", set(index.touched(record, n)))
            db.executemany("INSERT INTO cited VALUES (?, ?, ?, ?)", index.cited(record, n))
            if not before or said != said_before:
                db.execute("REPLACE INTO said VALUES (?, NULL, ?)", (n, said))
            if record["state"] in OPEN:
                self._hold(n, used, fields.get("attempt", {}) if before else record)
            elif before:
                db.execute("DELETE FROM held WHERE n = ?", (n,))

    def _hold(self, n: int, used: int, arrival: Mapping[str, Any]) -> None:
        self.db.execute("INSERT INTO held VALUES (?1, ?2) ON CONFLICT DO UPDATE SET bytes = bytes + ?2", (n, used))
        if arrival and arrival["origin"]["way"] in REFUSABLE and self.held_bytes() > (cap := self.held_cap()):
            raise Unavailable(
                f"This change would have to wait, and those that wait may take up {cap:,} bytes (limits.held_bytes). "
                "Nothing was recorded or changed. Keep the text, and send it again once an operator has run "
                "`gate review`."
            )

    def erase(
        self,
        kind: str,
        standins: Mapping[str, str | None],
        rewritten: Mapping[int, tuple[str, list[str]]],
        **fields: Any,
    ) -> None:
        """Remove texts, and give changes (by `n`) another text for searching and other messages. Log both."""
        digests = {
            str(n): [index.said_digest(said.encode()), digest(canonical(messages))]
            for n, (said, messages) in rewritten.items()
        }
        with self.transaction():
            seq = self.append(kind, {"erased": dict(standins), "rewritten": digests, **fields})["seq"]
            self.texts.erase(standins, seq)
            for n, (said, messages) in rewritten.items():
                (latest,) = self.db.execute("SELECT seq FROM changes WHERE n = ?", (n,)).fetchone()
                view = index.change(self.entry(latest), messages)[-1]
                self.db.execute("UPDATE changes SET record = ? WHERE n = ?", (view, n))
                self.db.execute("REPLACE INTO said VALUES (?, ?, ?)", (n, seq, said))

    def flush(self) -> bool:
        """Empty the write-ahead log, which still has erased pages. A reader in mid-query can prevent it."""
        return not self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def remember(self, key: str, value: object) -> None:
        """Keep bookkeeping that is no part of the audit trail."""
        with self.transaction():
            self.db.execute("REPLACE INTO memo VALUES (?, ?)", (key, json.dumps(value)))

    def has_obeyed(self, nonce: str) -> bool:
        return self.db.execute("SELECT 1 FROM orders WHERE nonce = ?", (nonce,)).fetchone() is not None
