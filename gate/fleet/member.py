"""What the daemon does for a fleet: joining, adopting editions and obeying decisions. Importing this adds its requests.

Nothing here touches the database, and nothing here believes it.
"""

import json
from collections.abc import Callable, Iterable
from typing import Any, cast

from pydantic import Field

from gate.charter import keys, load
from gate.charter.keys import Credentials, Order
from gate.charter.model import Charter
from gate.core import diff, display
from gate.core.change import canonical, digest
from gate.core.errors import BadInput, Conflict, GateError, Refused
from gate.core.lifecycle import State
from gate.daemon import orders, sealing, setup
from gate.daemon.api import REQUESTS, TROUBLES, Api, Request, SignedOrder
from gate.daemon.engine import Engine
from gate.daemon.orders import ORDERS, Answer
from gate.fleet.held import Held
from gate.ledger import convert, editions
from gate.ledger.reader import Reader

NAME = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
DECISIONS = {"approve": State.APPLIED, "reject": State.REJECTED}
# The trouble that each running sync loop has, if any.
syncing: dict[Api, Callable[[], str]] = {}


def attach(api: Api) -> None:
    """Start the sync loop, if this is the daemon and it belongs to a fleet."""
    with api.engine.lock:
        if api.running and api not in syncing and editions.in_force(api.engine.ledger):
            try:
                from gate.fleet.sync import Sync
            except GateError as error:
                problem = str(error)
                syncing[api] = lambda: problem
            else:
                syncing[api] = Sync(api).start()


def read_order(signed: str) -> Order:
    try:
        order = SignedOrder.model_validate(json.loads(signed)).model_dump()
    except (ValueError, RecursionError):
        raise Refused("This is not an order.") from None
    return cast(Order, order)


def pack(texts: Iterable[bytes]) -> bytes:
    return canonical([diff.decode(text) for text in texts])


def unpack(edition: Order, packed: bytes) -> tuple[dict[str, bytes], list[Credentials]]:
    """The charter's files and the operators that an edition names by their digests."""
    try:
        texts = {digest(data): data for data in map(diff.encode, json.loads(packed))}
        operators = [
            Credentials(
                name=name, key=o["key"], wrapped=texts[o["wrapped"]].decode(), recovery=texts[o["recovery"]].decode()
            )
            for name, o in edition["args"]["operators"].items()
        ]
        return {name: texts[named] for name, named in edition["args"]["files"].items()}, operators
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Refused("These are not the texts that the edition was signed for.") from None


def _put_in_force(engine: Engine, host: str, edition: Order, packed: bytes, **fields: Any) -> None:
    ledger, version = engine.ledger, edition["args"]["version"]
    files, operators = unpack(edition, packed)
    charter = load.parse({**engine.charter.local_files, **files})
    with ledger.transaction():
        before = {name: entry["key"] for name, entry in ledger.operators().items()}
        ledger.append("fleet", {"host": host, "edition": edition, **fields})
        for credentials in operators:
            if before.pop(credentials["name"], None) != credentials["key"]:
                setup.enrol(ledger, credentials, edition=version)
        for name in before:
            ledger.append("operator", {"name": name, "key": "", "edition": version})
        if _needs_seal(ledger, charter):
            sealing.seal(engine, charter, edition=version)


def _needs_seal(reader: Reader, charter: Charter) -> bool:
    """A seal with nobody's signature stops counting once there is an operator."""
    seal = reader.entries("seal")[-1]
    return seal["charter"] != charter.digest or not seal.keys() & {"order", "edition"}


def adopt(api: Api, edition: Order, packed: bytes) -> None:
    """Put the next edition in force. Anyone may deliver it: its signature is its authority."""
    with api.engine.lock:
        standing = editions.in_force(api.engine.ledger)
        if not standing:
            raise BadInput("This machine is in no fleet.")
        editions.check(edition, standing["edition"])
        _put_in_force(api.engine, standing["host"], edition, packed)
    api.guard_all()


def parcel(edition: Order, packed: bytes) -> bytes:
    """An edition with its texts, as the body of a request."""
    return canonical(edition) + b"\n" + packed


def _opened(body: bytes) -> tuple[Order, bytes]:
    signed, _, packed = body.partition(b"\n")
    return read_order(diff.decode(signed)), packed


class Joining(Request):
    host: str = Field(pattern=f"^{NAME}$")
    # The consent of this machine's operator, if it has one.
    order: SignedOrder = SignedOrder(op="join", args={}, log="", operator="", nonce="", signature="")


def _deliver(api: Api, args: dict[str, Any], body: bytes, peer: dict[str, int]) -> Answer:
    adopt(api, *_opened(body))
    return {}


def _join(api: Api, args: dict[str, Any], body: bytes, peer: dict[str, int]) -> Answer:
    """As with a first operator, a machine that has none needs nobody's consent."""
    asked, engine = Joining.model_validate(args), api.engine
    with engine.lock:
        if engine.ledger.operators():
            orders.obey(engine, cast(Order, asked.order.model_dump()), body, peer)
        else:
            _put_in_force(engine, asked.host, *_opened(body))
    api.guard_all()
    attach(api)
    return {}


def _join_by_order(engine: Engine, order: Order, body: bytes) -> Answer:
    edition, packed = _opened(body)
    if editions.pin(edition) != order["args"]["edition"]:
        raise Refused("This is not the fleet that the operator signed for.")
    _put_in_force(engine, order["args"]["host"], edition, packed, order=order)
    return {}


def _leave(engine: Engine, order: Order, body: bytes) -> Answer:
    if editions.in_force(engine.ledger):
        engine.notice("fleet", edition=None, order=order)
    elif not engine.home.fleet.exists():
        raise BadInput("This machine is in no fleet.")
    engine.home.fleet.unlink(missing_ok=True)
    return {}


def refuse_once(engine: Engine, row: object, op: str, refusal: GateError) -> None:
    """Log a row of the database that was not what it claimed to be, however often it is read."""
    key = f"fleet refused {digest(repr(row).encode())}"
    with engine.lock, engine.ledger.transaction():
        if not engine.ledger.memo(key):
            engine.notice("refused", op=op, reason=display.safe(str(refusal)), way="fleet")
            engine.ledger.remember(key, True)


def decide(engine: Engine, row: int, signed: str, body: bytes) -> tuple[str, str]:
    """Obey a row of `gate.orders`. The answer is the change's new state, or an error's class and message."""
    ledger = engine.ledger
    with engine.lock:
        try:
            order = _addressed(engine, signed)
            key, spent = f"fleet order {order['nonce']}", ledger.has_obeyed(order["nonce"])
            if spent and ledger.memo(key) != row:
                raise Refused("This order has been carried out before.")
        except Refused as refusal:
            refuse_once(engine, (row, signed), "decide", refusal)
            return "Refused", str(refusal)
        if spent:
            # The same row again: the answer was lost with the connection, or the daemon was killed before it.
            state = DECISIONS[order["op"]]
            done = list(ledger.changes("id = ? AND state = ?", (order["args"]["id"], state)))
            return (state, "") if done else ("Conflict", "The change had moved on, so this was not carried out.")
        ledger.remember(key, row)
        try:
            _check_seen(ledger, order)
            return orders.obey(engine, order, body, {})["state"], ""
        except GateError as error:
            # An order that failed is spent too, or it could be played again when it suits somebody.
            if not ledger.has_obeyed(order["nonce"]):
                engine.notice("declined", order=order)
            return type(error).__name__, display.safe(str(error))


def _addressed(engine: Engine, signed: str) -> Order:
    order, standing = read_order(signed), editions.in_force(engine.ledger)
    operators = engine.ledger.operators()
    keys.check(order, engine.ledger.verifier.name, {name: entry["key"] for name, entry in operators.items()})
    # The name too, because that is what the operator read, and only the database says which ledger goes with it.
    if order["op"] not in DECISIONS or not standing or order["args"].get("host") != standing["host"]:
        raise Refused("This order is not a decision for this host.")
    return order


def _check_seen(reader: Reader, order: Order) -> None:
    args = order["args"]
    record = reader.change(args["id"])
    held = Held.of(reader, record)
    # A change that has moved on is refused by the order itself, which says what became of it.
    if held.seen != args["seen"] and convert.shown(record) == args["shown"]:
        raise Conflict(f"Change {record['id']} is not as it was shown. Nothing was done.")
    if args.get("content") and [e.new.data for e in held.edits] != [e.new.data for e in convert.edits(reader, record)]:
        raise BadInput("This change holds a credential, which was masked. Edit it on its host.")


REQUESTS.update({"join": _join, "edition": _deliver})
ORDERS.update({"join": _join_by_order, "leave": _leave})
TROUBLES.append(lambda api: filter(None, [syncing[api]()] if api in syncing else []))
