"""Reading the ledger. It needs no daemon, no key and no heavy import."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any

from gate.core.errors import BadInput, Corrupt
from gate.home import Home
from gate.ledger.records import Entry, Record, Ref
from gate.ledger.texts import Texts

FORMAT = 1

# `entries` is the log and `texts` what it names. `memo` and `held` are bookkeeping. The rest is an index of the log.
# A change's `n` and `seq` are its first and its latest entry. `erased` is the entry that erased a text or a part of it.
SCHEMA = f"""
CREATE TABLE entries (seq INTEGER PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT NULL, signature BLOB NOT NULL);
CREATE INDEX entries_by_kind ON entries (kind) WHERE kind != 'change';
CREATE TABLE texts (
    id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, seq INTEGER NOT NULL, base INTEGER, weight INTEGER NOT NULL,
    erased INTEGER, standin TEXT, data BLOB
);
CREATE TABLE memo (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE held (n INTEGER PRIMARY KEY, bytes INTEGER NOT NULL);
CREATE TABLE changes (
    n INTEGER PRIMARY KEY, seq INTEGER NOT NULL, id TEXT NOT NULL UNIQUE, workspace TEXT NOT NULL, state TEXT NOT NULL,
    agent TEXT NOT NULL, fingerprint TEXT NOT NULL, updated TEXT NOT NULL, time TEXT NOT NULL, record TEXT NOT NULL
);
CREATE INDEX changes_by_state ON changes (state, updated);
CREATE INDEX changes_applied ON changes (workspace, state, updated) WHERE state = 'applied';
CREATE INDEX changes_by_text ON changes (fingerprint);
CREATE INDEX changes_by_agent ON changes (agent);
CREATE INDEX changes_by_time ON changes (time);
CREATE TABLE touched (place BLOB, n INTEGER, PRIMARY KEY (place, n)) WITHOUT ROWID;
CREATE TABLE cited (n INTEGER, kind TEXT, name TEXT, by_operator INTEGER, PRIMARY KEY (n, kind, name)) WITHOUT ROWID;
CREATE TABLE said (n INTEGER PRIMARY KEY, erased INTEGER, text TEXT NOT NULL);
CREATE TABLE versions (
    workspace TEXT, path BLOB, seq INTEGER, time TEXT NOT NULL, zone TEXT NOT NULL, ref TEXT, change TEXT,
    spans TEXT, by_human INTEGER,
    PRIMARY KEY (workspace, path, seq)
) WITHOUT ROWID;
CREATE TABLE orders (nonce TEXT PRIMARY KEY) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
"""
# It leaps from path to path, so its cost is that of the files and not of their histories.
_APPROVED = """
WITH RECURSIVE paths(name) AS (
    SELECT min(path) FROM versions WHERE workspace = ?1
    UNION ALL SELECT (SELECT min(path) FROM versions WHERE workspace = ?1 AND path > name) FROM paths WHERE name NOTNULL
) SELECT path, zone, ref FROM paths CROSS JOIN versions
WHERE workspace = ?1 AND path = name AND seq = (SELECT max(seq) FROM versions WHERE workspace = ?1 AND path = name)
"""


def path_key(path: str) -> bytes:
    """A path as the `versions` table keys it: bytes, because a file's name need not be valid UTF-8."""
    return path.encode("utf-8", "surrogateescape")


class Reader:
    def __init__(self, home: Home, mode: str = "ro") -> None:
        home.require_set_up()
        try:
            uri = f"{home.store.as_uri()}?mode={mode}"
            self.db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, timeout=10)
            (version,) = self.db.execute("PRAGMA user_version").fetchone()
        except sqlite3.Error as error:
            raise Corrupt(f"The ledger {home.store} cannot be read: {error}.") from None
        if version != FORMAT:
            raise Corrupt(f"The ledger {home.store} has format {version}, and this release reads format {FORMAT}.")
        self.texts = Texts(self.db)

    def close(self) -> None:
        self.db.close()

    def entries(self, kind: str) -> list[Entry]:
        """Every entry of one kind other than `change`, oldest first."""
        rows = self.db.execute("SELECT body FROM entries WHERE kind = ? AND kind != 'change' ORDER BY seq", (kind,))
        return [json.loads(body) for (body,) in rows]

    def entry(self, seq: int) -> Entry:
        row = self.db.execute("SELECT body FROM entries WHERE seq = ?", (seq,)).fetchone()
        if row is None:
            raise Corrupt(f"Entry {seq} is missing. Run `gate verify`.")
        return dict(json.loads(row[0]))

    def entries_of(self, change_id: str) -> list[int]:
        """The numbers of a change's entries, oldest first."""
        found = [self.db.execute("SELECT seq FROM changes WHERE id = ?", (change_id,)).fetchone()[0]]
        while (previous := self.entry(found[-1]).get("previous", found[-1])) < found[-1]:
            found.append(previous)
        return found[::-1]

    def log_name(self) -> str:
        """The name that this ledger's checkpoints and orders carry."""
        return str(self.entries("init")[0]["key"].partition("+")[0])

    def text(self, digest: str) -> bytes:
        """A stored text, checked against its digest. For a redacted one, the copy that lacks the erased part.

        Raises BadInput if retention has removed it.
        """
        return self.texts.read(digest)

    def has_text(self, digest: str) -> bool:
        return self.texts.has(digest)

    def held_bytes(self) -> int:
        """What the pending and quarantined changes take up."""
        return int(self.db.execute("SELECT total(bytes) FROM held").fetchone()[0])

    def disk_bytes(self) -> int:
        (pages,), (size,) = (self.db.execute(f"PRAGMA {name}").fetchone() for name in ("page_count", "page_size"))
        return int(pages * size)

    def memo(self, key: str) -> Any:
        row = self.db.execute("SELECT value FROM memo WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def changes(self, where: str = "1", values: Sequence[object] = (), order: str = "n") -> Iterator[Record]:
        """Changes that meet an SQL condition. `where` is our own text; anything from outside goes in `values`."""
        for (record,) in self.db.execute(f"SELECT record FROM changes WHERE {where} ORDER BY {order}", values):
            yield json.loads(record)

    def change(self, prefix: str) -> Record:
        """The change with this id, or the one whose id starts so."""
        prefix = prefix.strip().lower()
        found = list(self.changes("id >= ?1 AND id < ?1 || 'g'", (prefix,), "n LIMIT 2")) if prefix.isalnum() else []
        if len(found) != 1:
            problem = "matches several changes" if found else "is not the id of a change"
            raise BadInput(f"{prefix!r} {problem}. `gate log` lists them.")
        return found[0]

    def count(self, state: str) -> int:
        return int(self.db.execute("SELECT count(*) FROM changes WHERE state = ?", (state,)).fetchone()[0])

    def workspaces(self) -> dict[str, list[str]]:
        """Each guarded folder, with the parts to which the guard is confined if it is a home folder."""
        found: dict[str, list[str]] = {}
        for entry in self.entries("baseline"):
            found[entry["workspace"]] = entry.get("only", found.get(entry["workspace"], []))
            if entry.get("released"):
                del found[entry["workspace"]]
        return found

    def approved(self, workspace: str) -> dict[str, tuple[str, Ref]]:
        """The zone and approved version of each guarded file."""
        rows = self.db.execute(_APPROVED, (workspace,))
        return {path.decode("utf-8", "surrogateescape"): (zone, json.loads(ref)) for path, zone, ref in rows if ref}

    def history(self, workspace: str, path: str) -> Iterator[tuple[str, Ref | None, str | None]]:
        """A file's approved versions, newest first, as (time, version, change id). A baseline has no change id."""
        rows = self.db.execute(
            "SELECT time, ref, change FROM versions WHERE workspace = ? AND path = ? ORDER BY seq DESC",
            (workspace, path_key(path)),
        )
        return ((time, ref and json.loads(ref), change) for time, ref, change in rows)

    def operators(self) -> dict[str, Entry]:
        """The entry that enrolled each of today's operators, by name."""
        latest = {entry["name"]: entry for entry in self.entries("operator")}
        return {name: entry for name, entry in latest.items() if entry["key"]}

    def sealed_files(self) -> dict[str, bytes]:
        """The charter in force."""
        return {name: self.text(digest) for name, digest in self.entries("seal")[-1]["files"].items()}
