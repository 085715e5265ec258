"""The fleet's queue, and an operator's decisions on it. They are the local desk's orders, sent another way."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from gate.charter.keys import Order
from gate.core import display
from gate.core.errors import BadInput, Conflict, Corrupt, GateError, Unavailable
from gate.daemon.desk import Desk
from gate.fleet import database
from gate.fleet.database import Connection
from gate.fleet.held import Held, read_record
from gate.fleet.member import DECISIONS
from gate.home import Home
from gate.ledger.records import Record

ANSWER_POLL_SECONDS = 0.05


class Listed(NamedTuple):
    """A line of the queue. Nothing is decided on its strength."""

    host: str
    seen: str
    record: Record


class Copy(NamedTuple):
    """A change on one host."""

    host: str
    number: int
    key: str
    held: Held


def groups(connection: Connection) -> list[list[Listed]]:
    """The held changes, oldest first, in groups of the same text."""
    query = "SELECT essence, name, held.seen, record FROM gate.held JOIN gate.hosts ON hosts.id = host"
    rows = []
    for essence, name, seen, record in connection.execute(f"{query} WHERE essence NOTNULL").fetchall():
        # One bad row must not take the queue away. `gate fleet verify` names its host.
        try:
            rows.append((essence, Listed(name, seen, read_record(record))))
        except Corrupt:
            continue
    found: dict[str, list[Listed]] = {}
    for essence, listed in sorted(rows, key=lambda row: (row[1].record["time"], row[1].host)):
        found.setdefault(essence, []).append(listed)
    return list(found.values())


def _select(connection: Connection, where: str, *values: object) -> list[Copy]:
    query = "SELECT name, host, key, record, texts FROM gate.held JOIN gate.hosts ON hosts.id = host"
    found = []
    for name, number, key, record, texts in connection.execute(f"{query} WHERE {where} ORDER BY name", values):
        with suppress(Corrupt):
            found.append(Copy(display.one_line(name), number, key or "", Held.read(record, texts)))
    return found


def find(connection: Connection, prefix: str, host: str | None = None) -> Copy:
    """The change with this id, or the one whose id starts so."""
    prefix = prefix.strip().lower()
    # Under row-level security, LIKE cannot use the index.
    where = "held.id BETWEEN %s AND %s AND name = coalesce(%s, name)"
    found = _select(connection, where, prefix, prefix + "g", host) if prefix.isalnum() else []
    if len(found) != 1 or not found[0].held.record["id"].startswith(prefix):
        problem = "matches several changes" if found[1:] else "is not the id of a held change"
        raise BadInput(f"{prefix!r} {problem}{f' on {host}' if host else ''}. `gate fleet queue` lists them.")
    return found[0]


def copies(connection: Connection, prefix: str, host: str | None = None) -> list[Copy]:
    """That change, and then every other with the same text. With `host`, only those that are held there."""
    first = find(connection, prefix, host)
    record = first.held.record
    if not first.held.waits:
        raise Conflict(f"Change {record['id']} is {record['state']} already, by {record['decided_by']}.")
    where = "essence = %s AND name = coalesce(%s, name) AND (host, held.id) != (%s, %s)"
    others = _select(connection, where, first.held.essence, host, first.number, record["id"])
    # The column is only a hint. A copy belongs here if it draws the same diff as the first.
    return [first, *(other for other in others if other.held.essence == first.held.essence)]


class FleetDesk:
    """`at(copy)` is a desk whose orders go to that copy's host, and `answers` says what became of them."""

    def __init__(self, home: Home, connection: Connection, sign: Callable[..., Order]) -> None:
        self._home, self._connection, self._sign = home, connection, sign
        self._sent: dict[int, Copy] = {}

    def at(self, copy: Copy) -> Desk:
        def send(op: str, body: bytes, **args: Any) -> Record:
            args |= {"host": copy.host, "shown": copy.held.texts["shown"], "seen": copy.held.seen}
            order = self._sign(copy.key.partition("+")[0], op, **args)
            row = database.one(
                self._connection,
                "INSERT INTO gate.orders (host, signed, body) VALUES (%s, %s, %s)"
                " RETURNING id, pg_notify((SELECT role FROM gate.hosts WHERE hosts.id = host), '')",
                *(copy.number, json.dumps(order), body),
            )
            self._sent[row] = copy
            return copy.held.record

        return Desk(self._home, send)

    def answers(self, seconds: float) -> Sequence[tuple[Copy, str | GateError]]:
        """For each order, the change's new state or why it has none. An unanswered order still stands."""
        deadline = time.monotonic() + seconds
        query = "SELECT id, answer, message FROM gate.orders WHERE id = ANY(%s) AND answer NOTNULL"
        while True:
            given = {row: answer for row, *answer in self._connection.execute(query, (list(self._sent),))}
            if len(given) == len(self._sent) or time.monotonic() > deadline:
                return [(copy, _read_answer(*given.get(row, ()))) for row, copy in self._sent.items()]
            time.sleep(ANSWER_POLL_SECONDS)


def _read_answer(answer: str | None = None, message: str = "") -> str | GateError:
    if answer is None:
        return Unavailable("No answer yet. The host will carry this out when it is back.")
    if answer in DECISIONS.values():
        return answer
    return (Conflict if answer == "Conflict" else GateError)(display.safe(message))
