"""The console's queue and change pages, fed from the fleet. Its other pages stay this machine's."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gate.console.changes import Changes, Decision
from gate.console.sessions import Signer
from gate.core.change import Edit
from gate.core.errors import BadInput, Conflict, GateError, Unavailable
from gate.core.lifecycle import State
from gate.fleet import database, queue
from gate.fleet.queue import Copy, FleetDesk
from gate.home import Home
from gate.ledger.reader import Reader
from gate.ledger.records import Record

# How long one request waits for all of its hosts' answers.
ANSWER_SECONDS = 5


class Link:
    """One connection for every request, made again when it breaks."""

    def __init__(self, home: Home) -> None:
        self._home, self._lock = home, threading.Lock()
        with database.explained():
            self._connection = database.reach(home, desk=True)

    @contextmanager
    def use(self) -> Iterator[database.Connection]:
        with database.explained():
            with self._lock:
                if self._connection.closed:
                    self._connection = database.reach(self._home, desk=True)
            yield self._connection


def _for_page(record: Record, host: str, seen: str) -> Any:
    """A form names its record by a digest of `files`. With `seen` among them, it names the drawn texts too."""
    first, *others = record["files"]
    return {**record, "host": host, "files": [{**first, "seen": seen}, *others]}


class FleetChanges(Changes):
    def __init__(self, link: Link, home: Home, reader: Reader, signer: Signer) -> None:
        super().__init__(home, reader, signer)
        self._link, self._home = link, home
        # Each row is read once a request, so what is checked is what is signed.
        self._copies: dict[str, Copy] = {}
        self._decided: Copy | None = None
        self._unanswered: list[str] = []
        self._deadline = time.monotonic() + ANSWER_SECONDS

    def stamp(self) -> str:
        with self._link.use() as connection:
            return f"{super().stamp()}.{database.one(connection, 'SELECT sum(hashtext(seen)) FROM gate.held')}"

    def count(self, state: str) -> int:
        if state != State.QUARANTINED:
            return super().count(state)
        with self._link.use() as connection:
            return int(database.one(connection, "SELECT count(essence) FROM gate.held"))

    def queue(self) -> list[list[Record]]:
        with self._link.use() as connection:
            return [[_for_page(one.record, one.host, one.seen) for one in group] for group in queue.groups(connection)]

    def _copy(self, change_id: str) -> Copy:
        if change_id not in self._copies:
            with self._link.use() as connection:
                copy = queue.find(connection, change_id)
            self._copies[change_id] = self._copies.setdefault(copy.held.record["id"], copy)
        return self._copies[change_id]

    def change(self, change_id: str) -> Record:
        try:
            copy = self._copy(change_id)
        except BadInput:
            return super().change(change_id)
        record: Record = _for_page(copy.held.record, copy.host, copy.held.seen)
        return record

    def edits(self, record: Record) -> tuple[Edit, ...]:
        if "host" not in record:
            return super().edits(record)
        copy = self._copy(record["id"])
        if not copy.held.waits:
            raise BadInput(f"It is decided, and its text is kept on {copy.host} alone.")
        return copy.held.edits

    def decide(self, record: Record, decision: Decision) -> Record:
        if "host" not in record:
            return super().decide(record, decision)
        copy = self._copy(record["id"])
        first = self._decided = self._decided or copy
        if not copy.held.waits:
            raise BadInput(f"A change that is decided can be changed only on its host, {copy.host}.")
        if copy.held.essence != first.held.essence:
            raise Conflict(f"Change {record['id']} does not have the text that you read, so it was left alone.")
        with self._link.use() as connection:
            desk = FleetDesk(self._home, connection, self._signer.sign)
            decision.carry_out(desk.at(copy), copy.held.record)
            ((_, answer),) = desk.answers(self._deadline - time.monotonic())
        if isinstance(answer, Unavailable):
            self._unanswered.append(copy.host)
        elif isinstance(answer, GateError):
            raise type(answer)(f"{copy.host}: {answer}")
        return record

    def outstanding(self) -> str:
        hosts = ", ".join(dict.fromkeys(self._unanswered))
        return hosts and f" No answer yet from {hosts}: the decision is carried out there when the host is back."
