"""A host's one thread and one connection to the fleet. No review ever waits for it."""

import logging
import os
import random
import select
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress

from gate.core.errors import GateError, Unavailable
from gate.daemon.api import Api
from gate.fleet import database, member
from gate.fleet.database import Connection, sql
from gate.fleet.pushing import Pusher
from gate.ledger import editions
from gate.ledger.reader import Reader

log = logging.getLogger(__name__)

# The net under LISTEN, and the heartbeat.
POLL_SECONDS = 10
FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 0.25, 10
ORDERS_A_ROUND = 100


class Sync:
    def __init__(self, api: Api) -> None:
        self._api, self._engine, self._home = api, api.engine, api.engine.home
        self._trouble = ""
        self._retry = FIRST_RETRY_SECONDS
        self._woken, self._waker = os.pipe()
        os.set_blocking(self._waker, False)

    def start(self) -> Callable[[], str]:
        """Returns a way to ask what is wrong."""
        self._engine.listeners.append(self._wake)
        threading.Thread(target=self._run, name="fleet", daemon=True).start()
        return lambda: self._trouble

    def _wake(self, _: object) -> None:
        with suppress(BlockingIOError):
            os.write(self._waker, b".")

    def _run(self) -> None:
        with closing(Reader(self._home)) as reader:
            pusher = Pusher(reader, self._home.log_key.read_bytes())
            while True:
                try:
                    if editions.in_force(reader):
                        with database.session(self._home) as connection:
                            self._serve(connection, reader, pusher)
                    self._trouble = ""
                except Exception as error:
                    trouble = f"This host is cut off from its fleet, and keeps reviewing. {error}"
                    if trouble != self._trouble:
                        log.warning("%s", trouble, exc_info=not isinstance(error, GateError))
                    self._trouble = trouble
                # At random, so that a fleet does not storm a database that has just come back.
                time.sleep(self._retry * random.uniform(0.5, 1))
                self._retry = min(2 * self._retry, LONGEST_RETRY_SECONDS)

    def _serve(self, connection: Connection, reader: Reader, pusher: Pusher) -> None:
        """Until this machine leaves the fleet or joins another."""
        connection.add_notify_handler(self._wake)
        for channel in (database.EDITIONS, connection.info.user):
            connection.execute(sql.SQL("LISTEN {}").format(sql.Identifier(channel)))
        pusher.stale, access = None, self._home.fleet.read_bytes()
        while (standing := editions.in_force(reader)) and self._home.fleet.read_bytes() == access:
            host = database.one(connection, "SELECT gate.me()")
            if host is None:
                raise Unavailable("It has been revoked. `gate fleet leave` makes it a single machine again.")
            version = standing["edition"]["args"]["version"]
            busy = self._adopt(connection, version)
            answers = self._obey(connection, host, pusher)
            # An answer arrives together with the diff that it redrew.
            with connection.transaction():
                busy |= pusher.push(connection, host, version)
                for row, answer in answers.items():
                    query = "UPDATE gate.orders SET answer = %s, message = %s, body = '' WHERE id = %s"
                    connection.execute(query, (*answer, row))
            self._trouble, self._retry = "", FIRST_RETRY_SECONDS
            if not busy and len(answers) < ORDERS_A_ROUND:
                self._wait(connection)

    def _wait(self, connection: Connection) -> None:
        poll = select.poll()
        for source in (connection.fileno(), self._woken):
            poll.register(source, select.POLLIN)
        if self._woken in dict(poll.poll(POLL_SECONDS * 1000)):
            os.read(self._woken, 1 << 16)

    def _adopt(self, connection: Connection, version: int) -> bool:
        """Take the next edition, if there is one. True if there was."""
        query = "SELECT signed, texts FROM gate.editions WHERE version = %s ORDER BY id"
        for row in connection.execute(query, (version + 1,)).fetchall():
            with self._engine.lock:
                standing = editions.in_force(self._engine.ledger)
                if not standing or standing["edition"]["args"]["version"] != version:
                    return True
                try:
                    member.adopt(self._api, member.read_order(row[0]), row[1])
                    return True
                except GateError as refusal:
                    member.refuse_once(self._engine, row, "seal", refusal)
        return False

    def _obey(self, connection: Connection, host: int, pusher: Pusher) -> dict[int, tuple[str, str]]:
        query = "SELECT id, signed, body FROM gate.orders WHERE host = %s AND answer ISNULL ORDER BY id LIMIT %s"
        rows = connection.execute(query, (host, ORDERS_A_ROUND)).fetchall()
        answers = {row: member.decide(self._engine, row, signed, body) for row, signed, body in rows}
        if any(answer == "Conflict" for answer, _ in answers.values()):
            # The operator may have been looking at a row that somebody altered.
            pusher.stale = None
        return answers
