"""Questions about the past: searching the log, grouping the queue, blame, and a file at a point in time."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gate.core import diff, probe, secrets
from gate.core.errors import BadInput
from gate.ledger.reader import Reader, path_key
from gate.ledger.records import Record, Ref

# A condition on the `changes` table, with `probe.wording()` as its value.
IS_PROBE = "state = 'expired' AND json_extract(record, '$.wording') = ?"


@dataclass(frozen=True)
class Search:
    """Times are stamps. `path` is absolute, and a file or a folder."""

    path: str | None = None
    agent: str | None = None
    states: tuple[str, ...] = ()
    since: str | None = None
    until: str | None = None
    text: str | None = None

    def sql(self) -> tuple[str, list[object]]:
        """A condition on the `changes` table, and its values."""
        place = path_key((self.path or "").rstrip("/"))
        touched = "n IN (SELECT n FROM touched WHERE place = ? OR place BETWEEN ? AND ?)"
        parts: list[tuple[object, str, tuple[object, ...]]] = [
            (self.path, touched, (place, place + b"/", place + b"/\xff")),
            (self.agent, "agent = ?", (self.agent,)),
            (self.states, f"state IN ({', '.join('?' * len(self.states))})", self.states),
            (self.since, "time >= ?", (self.since,)),
            (self.until, "time <= ?", (self.until,)),
            (self.text, "n IN (SELECT n FROM said WHERE instr(text, ?))", ((self.text or "").casefold(),)),
        ]
        used = [(condition, values) for wanted, condition, values in parts if wanted]
        return " AND ".join(condition for condition, _ in used) or "1", [v for _, values in used for v in values]


def found_json(reader: Reader, search: Search, last: int | None = None, skip: int = 0) -> Iterator[bytes]:
    """The matching changes as JSON, oldest first. With `last`, only that many, ending `skip` before the newest."""
    where, values = search.sql()
    if last is not None:
        where, values = (
            f"n IN (SELECT n FROM changes WHERE {where} ORDER BY n DESC LIMIT ? OFFSET ?)",
            [*values, last, skip],
        )
    rows = reader.db.execute(f"SELECT CAST(record AS BLOB) FROM changes WHERE {where} ORDER BY n", values)
    return (record for (record,) in rows)


def found(reader: Reader, search: Search, last: int | None = None, skip: int = 0) -> list[Record]:
    return list(map(json.loads, found_json(reader, search, last, skip)))


def queue(reader: Reader) -> list[list[Record]]:
    """The quarantined changes, oldest first. Those with the same text are one group, and take one decision."""
    groups: dict[str, list[Record]] = {}
    for record in reader.changes("state = 'quarantined'"):
        groups.setdefault(record["wording"], []).append(record)
    return list(groups.values())


def hits(reader: Reader) -> Counter[tuple[str, str, str]]:
    """Counts by (rule, check or article; its id; hits, overrides or rejected)."""
    counts: Counter[tuple[str, str, str]] = Counter()
    rows = reader.db.execute(
        "SELECT kind, name, state, by_operator, count(*) FROM cited JOIN changes USING (n)"
        f" WHERE NOT ({IS_PROBE}) GROUP BY 1, 2, 3, 4",
        (probe.wording(),),
    )
    for kind, name, state, by_operator, count in rows:
        counts[kind, name, "hits"] += count
        counts[kind, name, "overrides"] += count * (state == "applied" and by_operator)
        counts[kind, name, "rejected"] += count * (state == "rejected")
    return counts


def absolute(path: Path) -> Path:
    """A path as the ledger names it. A link to a file is guarded under its own name, so it is not followed."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name


def locate(reader: Reader, path: Path) -> tuple[str, str]:
    """The innermost workspace that holds a path, and the path below it: empty for the workspace itself."""
    path, roots = absolute(path), reader.workspaces()
    for root in (path, *path.parents):
        if str(root) in roots:
            return str(root), "" if root == path else path.relative_to(root).as_posix()
    raise BadInput(f"{path} is outside every guarded workspace. `gate status` lists them.")


def blame(reader: Reader, workspace: str, path: str) -> list[tuple[str, str | None]]:
    """Each line of a file as approved, masked, with the id of the change that wrote it. None is the baseline."""
    key = workspace, path_key(path)
    where = "FROM versions WHERE workspace = ?1 AND path = ?2"
    latest = reader.db.execute(f"SELECT ref {where} ORDER BY seq DESC LIMIT 1", key).fetchone()
    if not latest or not latest[0]:
        raise BadInput(f"{path} is not a guarded file. `gate status --files` lists them.")
    text = secrets.mask(diff.decode(reader.text(json.loads(latest[0])["digest"])))
    lines = [line.removesuffix("\n").removesuffix("\r") for line in diff.split(text)]
    # The hunks' positions are on record, so no earlier text has to be read or compared.
    since = f"seq > coalesce((SELECT max(seq) {where} AND change ISNULL), -1)"
    rows = reader.db.execute(f"SELECT change, spans {where} AND {since} ORDER BY seq", key).fetchall()
    steps = json.loads(f"[{','.join(spans for _, spans in rows)}]")
    writers: list[str | None] = [None] * (len(lines) - sum(new - old for step in steps for _, old, new in step))
    for (change, _), step in zip(rows, steps, strict=True):
        for start, old, new in reversed(step):
            writers[start : start + old] = [change] * new
    return list(zip(lines, writers, strict=False))


def as_of(reader: Reader, workspace: str, below: str, seq: int) -> dict[str, tuple[str, Ref | None]]:
    """The zone and version that each file at or below a path had after entry `seq`, where that is not today's.

    A file that came under guard later, in a baseline, is left out: what it held before is not known.
    """
    past: dict[str, tuple[str, Ref | None]] = {}
    moved = reader.db.execute(
        "SELECT path, zone, change, min(seq) FROM versions WHERE workspace = ? AND seq > ? GROUP BY path",
        (workspace, seq),
    )
    for key, zone, first_change, _ in moved.fetchall():
        path = key.decode("utf-8", "surrogateescape")
        then = reader.db.execute(
            "SELECT ref FROM versions WHERE workspace = ? AND path = ? AND seq <= ? ORDER BY seq DESC LIMIT 1",
            (workspace, key, seq),
        ).fetchone()
        created = first_change and not any(
            f.get("pulled") for f in reader.change(first_change)["files"] if f["path"] == path
        )
        if (not below or path == below or path.startswith(below + "/")) and ((then and then[0]) or created):
            past[path] = zone, then and then[0] and json.loads(then[0])
    return past


def sources(reader: Reader, ids: Iterable[str]) -> dict[str, dict[str, str]]:
    """For each of these changes: when it landed, who wrote it, how it came in and who approved it."""
    rows = reader.db.execute(
        "SELECT id, updated, agent, json_extract(record, '$.origin.way'), json_extract(record, '$.decided_by')"
        " FROM changes WHERE id IN (SELECT value FROM json_each(?))",
        (json.dumps(list(ids)),),
    )
    return {row[0]: dict(zip(("change", "time", "agent", "way", "decided_by"), row, strict=True)) for row in rows}
