"""Questions that only the console asks of the ledger. Each walks an index, never the whole log."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from gate.core import diff, probe
from gate.core.change import digest
from gate.ledger import queries, records
from gate.ledger.reader import Reader
from gate.ledger.records import Entry


class GuardedFile(NamedTuple):
    workspace: str
    path: str
    zone: str
    changed: str
    exists: bool

    @property
    def key(self) -> str:
        return file_key(self.path, self.workspace)


def file_key(path: str, workspace: str) -> str:
    """A file's name in an address. The agent chooses paths, and one can hold a credential."""
    return digest(diff.encode(f"{workspace}\0{path}"))[:16]


def files(reader: Reader) -> Iterator[GuardedFile]:
    """Every file that ever had an approved version, in reverse order. One seek a file, however many versions."""
    query = (
        "SELECT workspace, path, zone, time, ref NOTNULL FROM versions WHERE (workspace, path, seq) < (?, ?, -1)"
        " ORDER BY workspace DESC, path DESC, seq DESC LIMIT 1"
    )
    row = (b"", b"")  # SQLite sorts bytes after all text.
    while found := reader.db.execute(query, row).fetchone():
        row = found[:2]
        yield GuardedFile(found[0], diff.decode(found[1]), found[2], found[3], bool(found[4]))


def events(reader: Reader, count: int, skip: int) -> list[Entry]:
    """Entries other than changes, newest first."""
    rows = reader.db.execute(
        "SELECT body FROM entries WHERE seq IN (SELECT seq FROM entries INDEXED BY entries_by_kind"
        " WHERE kind != 'change' ORDER BY seq DESC LIMIT ? OFFSET ?) ORDER BY seq DESC",
        (count, skip),
    )
    return [json.loads(body) for (body,) in rows]


class Bucket(NamedTuple):
    start: str
    changes: int
    held: int


def activity(reader: Reader, now: float, seconds: int, count: int) -> list[Bucket]:
    """For each of the last `count` stretches: the changes that came in, and how many of them needed an operator."""
    first = (int(now) // seconds - count + 1) * seconds
    edges = [records.stamp(first + n * seconds) for n in range(count + 1)]

    def tally(numbers: str, *values: object) -> Counter[int]:
        query = "SELECT (strftime('%s', substr(time, 1, 19)) - ?) / ?, count(*) FROM changes"
        query += f" WHERE +time >= ? AND n IN ({numbers}) GROUP BY 1"
        return Counter(dict(reader.db.execute(query, (first, seconds, edges[0], *values))))

    held = tally(
        "SELECT n FROM changes WHERE state IN ('quarantined', 'rejected', 'expired')"
        " UNION ALL SELECT n FROM cited WHERE by_operator"
    )
    tests = tally(f"SELECT n FROM changes WHERE {queries.IS_PROBE}", probe.wording())
    total = "SELECT count(*) FROM changes WHERE time >= ? AND time < ?"
    totals = [reader.db.execute(total, span).fetchone()[0] for span in pairwise(edges)]
    return [Bucket(edges[n], totals[n] - tests[n], held[n] - tests[n]) for n in range(count)]
