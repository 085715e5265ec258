"""The database as a witness: who is there, what they logged, and whether any history has changed."""

import json
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from gate.core import display
from gate.core.errors import Corrupt
from gate.fleet import database, pushing
from gate.fleet.database import Connection
from gate.fleet.held import Held
from gate.home import Home
from gate.ledger import records
from gate.ledger.checkpoint import Checkpoint, Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.reader import Reader

# Each host's name, key, size and root as last verified from this machine. It makes the database answerable too.
WITNESSED = "fleet-witnessed.json"

# One signature vouches for every entry before it, so one is checked for this many, and the rest only to find a fault.
STRETCH = 4096

Row = tuple[int, bytes, bytes, bytes | None]


def status(connection: Connection, edition: int, quiet_seconds: float) -> Iterator[dict[str, Any]]:
    rows = connection.execute(
        "SELECT name, desk, revoked, key NOTNULL, seen, extract(epoch FROM now() - seen), size, edition,"
        " (SELECT count(*) FROM gate.held WHERE host = hosts.id AND essence NOTNULL),"
        " (SELECT count(*) FROM gate.orders WHERE host = hosts.id AND answer ISNULL)"
        " FROM gate.hosts ORDER BY name, id"
    )
    for name, desk, revoked, joined, seen, silent, size, version, held, waiting in rows:
        quiet = silent is None or silent > quiet_seconds
        yield {
            "host": name,
            "state": "revoked" if revoked else "invited" if not joined else "quiet" if quiet else "up",
            "desk": desk,
            "seen": seen and records.stamp(seen.timestamp()),
            "entries": size or 0,
            "edition": version,
            "old_charter": not revoked and version is not None and version < edition,
            "held": held,
            "orders_waiting": waiting,
        }


def log(connection: Connection, host: str | None) -> Iterator[dict[str, Any]]:
    """The pushed entries, host by host. `verify` says whether they are true."""
    query = "SELECT id, name FROM gate.hosts WHERE name = coalesce(%s, name) ORDER BY name, id"
    for number, name in connection.execute(query, (host,)).fetchall():
        for stretch in _stretches(connection, number):
            for seq, body, _, _ in stretch:
                try:
                    yield {**json.loads(body), "seq": seq, "host": name}
                except (ValueError, TypeError, RecursionError):
                    yield {"kind": "unreadable", "seq": seq, "host": name}


def _stretches(connection: Connection, host: int) -> Iterator[list[Row]]:
    query = "SELECT seq, body, signature, voucher FROM gate.entries WHERE host = %s AND seq > %s ORDER BY seq LIMIT %s"
    last = -1
    while rows := connection.execute(query, (host, last, STRETCH), binary=True).fetchall():
        yield rows
        last = rows[-1][0]


def verify(home: Home, connection: Connection) -> tuple[int, int, list[str]]:
    """The numbers of hosts and of entries that are sound, and each other host's first fault."""
    before = database.recall(home, WITNESSED)
    known = before.setdefault(connection.info.user, {})
    missing, sound, entries, problems = dict(known), 0, 0, []
    with connection.transaction():
        connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        query = "SELECT id, name, key, size, root, role = session_user FROM gate.hosts WHERE key NOTNULL ORDER BY name"
        for number, name, key, size, root, is_this in connection.execute(query).fetchall():
            try:
                claims = {"it last reported": Checkpoint(size or 0, root or Frontier().root())}
                if seen := missing.pop(str(number), None):
                    if seen[:2] != [name, key]:
                        raise Corrupt(f"It stands in the place of {seen[0]}, whose name or key was replaced.")
                    claims["was verified here before"] = Checkpoint(seen[2], bytes.fromhex(seen[3]))
                head = _check_entries(connection, number, key, claims)
                if (size or 0) < head.size:
                    raise Corrupt(f"It was rolled back: it pushed {head.size} entries, and now has {size or 0}.")
                if is_this:
                    _check_own(home, head)
                for row in connection.execute("SELECT record, texts FROM gate.held WHERE host = %s", (number,)):
                    Held.read(*row)
                known[str(number)] = [name, key, head.size, head.root.hex()]
                sound, entries = sound + 1, entries + head.size
            except Corrupt as fault:
                problems.append(display.one_line(f"{name}: {fault}"))
    problems += [display.one_line(f"{name}: It has been deleted from the database.") for name, *_ in missing.values()]
    database.remember(home, WITNESSED, before)
    return sound, entries, problems


def _check_entries(connection: Connection, host: int, key: str, claims: dict[str, Checkpoint]) -> Checkpoint:
    """The tree of a host's pushed entries, if its key signed them and they lead through every claim."""
    try:
        verifier = Verifier.parse(key)
    except ValueError:
        raise Corrupt("Its key is not a ledger's key.") from None
    tree, sizes = Frontier(), {claim.size for claim in claims.values()}
    roots = {0: tree.root()}

    def take(tree: Frontier, rows: list[Row]) -> bool:
        for seq, body, _, voucher in rows:
            if seq != tree.size:
                raise Corrupt(f"Entry {tree.size} is missing from the database.")
            tree.extend(Frontier(1, pushing.leaf_of(key, seq, body, voucher)))
            if tree.size in sizes:
                roots[tree.size] = tree.root()
        return verifier.accepts(Checkpoint(tree.size, tree.root()), rows[-1][2])

    for stretch in _stretches(connection, host):
        start = tree.copy()
        if not take(tree, stretch):
            seq = next(row[0] for row in stretch if not take(start, [row]))
            raise Corrupt(
                f"Entry {seq} does not continue the entries before it. "
                "The host rewrote or rolled back its history, or a row was forged."
            )
    for which, claim in claims.items():
        if claim.size > tree.size:
            raise Corrupt(f"The database has only {tree.size} of the {claim.size} entries of the history that {which}.")
        if roots.get(claim.size) != claim.root:
            raise Corrupt(f"Its history was rewritten: the pushed entries are not the history that {which}.")
    return Checkpoint(tree.size, tree.root())


def _check_own(home: Home, pushed: Checkpoint) -> None:
    with closing(Reader(home)) as reader:
        tree = pushing.grown(Frontier(), reader, pushed.size)
    if Checkpoint(tree.size, tree.root()) != pushed:
        raise Corrupt("The ledger on this machine was rewritten or rolled back after it was pushed.")
