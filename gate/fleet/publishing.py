"""On a machine that is in a fleet, sealing a charter or changing an operator publishes the next edition."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Any

from gate.charter import load
from gate.charter.keys import Credentials, Key, Order
from gate.core import diff
from gate.core.change import digest
from gate.core.errors import BadInput, Conflict, Refused
from gate.daemon import client, orders
from gate.fleet import database, member
from gate.fleet.database import Connection
from gate.home import Home
from gate.ledger import editions
from gate.ledger.reader import Reader

Operators = dict[str, Credentials]


def contents(reader: Reader) -> tuple[dict[str, bytes], Operators]:
    """What this machine would publish today."""
    operators = {
        name: Credentials(
            name=name,
            key=entry["key"],
            wrapped=reader.text(entry["wrapped"]).decode(),
            recovery=reader.text(entry["recovery"]).decode(),
        )
        for name, entry in reader.operators().items()
    }
    return load.parse(reader.sealed_files()).shared_files, operators


def sign(
    key: Key, fleet: str, previous: Order | None, files: Mapping[str, bytes], operators: Operators
) -> tuple[Order, bytes]:
    """The edition after `previous`, and its texts."""
    boxes = {name: (one["wrapped"].encode(), one["recovery"].encode()) for name, one in operators.items()}
    edition = key.order(
        fleet,
        "edition",
        version=previous["args"]["version"] + 1 if previous else 1,
        after=previous and editions.pin(previous),
        files={name: digest(data) for name, data in files.items()},
        operators={
            name: {"key": operators[name]["key"], "wrapped": digest(wrapped), "recovery": digest(recovery)}
            for name, (wrapped, recovery) in boxes.items()
        },
    )
    return edition, member.pack([*files.values(), *(box for pair in boxes.values() for box in pair)])


def insert(connection: Connection, edition: Order, packed: bytes) -> None:
    row = edition["args"]["version"], json.dumps(edition), packed
    connection.execute("INSERT INTO gate.editions (version, signed, texts) VALUES (%s, %s, %s)", row)
    connection.execute("SELECT pg_notify(%s, '')", (database.EDITIONS,))


def candidates(connection: Connection, version: int) -> Iterator[tuple[Order, bytes]]:
    """The rows that claim to be a version, and have the texts that they name."""
    query = "SELECT signed, texts FROM gate.editions WHERE version = %s ORDER BY id"
    for signed, packed in connection.execute(query, (version,)).fetchall():
        with suppress(Refused):
            edition = member.read_order(signed)
            member.unpack(edition, packed)
            yield edition, packed


def _successor(connection: Connection, edition: Order) -> tuple[Order, bytes] | None:
    for candidate, packed in candidates(connection, edition["args"]["version"] + 1):
        with suppress(Refused):
            editions.check(candidate, edition)
            return candidate, packed
    return None


def standing(home: Home) -> Order:
    with closing(Reader(home)) as reader:
        entry = editions.in_force(reader)
    if not entry:
        raise BadInput(
            "This machine has not finished joining its fleet. Join with a new token, or run `gate fleet leave`."
        )
    edition: Order = entry["edition"]
    return edition


def catch_up(home: Home, connection: Connection) -> Order:
    """Put the fleet's latest edition in force on this machine, whether its daemon runs or not, and return it."""
    while following := _successor(connection, edition := standing(home)):
        try:
            client.call(home, "edition", member.parcel(*following))
        except Refused:
            # Unless the daemon was faster.
            if standing(home) == edition:
                raise
    return edition


def order(home: Home, key: Key, op: str, body: bytes, args: dict[str, Any]) -> dict[str, Any]:
    """Carry out `seal`, `enrol` or `dismiss` for the whole fleet. A host's own articles stay on the host."""
    with closing(Reader(home)) as reader:
        log, previous = reader.log_name(), standing(home)
        current, (files, operators) = load.parse(reader.sealed_files()), contents(reader)
    if op == "seal":
        draft = load.parse({name: diff.encode(text) for name, text in json.loads(body).items()})
        if args["replaces"] != current.digest:
            raise Conflict("Another charter was sealed meanwhile. Nothing was changed.")
        if draft.shared_files != files:
            _publish(home, previous, *sign(key, previous["log"], previous, draft.shared_files, operators))
            args = args | {"replaces": load.parse(current.local_files | draft.shared_files).digest}
        if draft.local_files != current.local_files:
            client.call(home, "order", body, **key.order(log, op, **args))
        return {"charter": draft.digest}
    if op == "enrol":
        credentials = orders.read_credentials(body)
        name, operators[credentials["name"]] = credentials["name"], credentials
    elif not operators.pop(name := args["name"], None):
        raise BadInput(f"{name} is not an operator.")
    _publish(home, previous, *sign(key, previous["log"], previous, files, operators))
    return {"name": name}


def _publish(home: Home, previous: Order, edition: Order, packed: bytes) -> None:
    editions.check(edition, previous)
    with database.session(home) as connection:
        if not database.at_desk(connection):
            raise Refused(orders.FLEETS)
        with connection.transaction():
            connection.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", (database.EDITIONS,))
            overtaken = _successor(connection, previous)
            if not overtaken:
                insert(connection, edition, packed)
        catch_up(home, connection)
    if overtaken:
        raise Conflict("The fleet has a newer edition, which is now in force here. Nothing else was changed.")
