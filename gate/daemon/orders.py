"""What only an operator may do. Each order is signed by a key that only the passphrase unlocks."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from gate.charter import keys, load
from gate.charter.keys import Credentials, Order
from gate.core import diff
from gate.core.change import digest
from gate.core.errors import BadInput, Conflict, Refused
from gate.daemon import baseline, decisions, erasing, operating, sealing, setup
from gate.daemon.engine import Engine
from gate.ledger import editions

Answer = dict[str, Any]
FLEETS = (
    "The charter and the operators are the fleet's, and are changed at one of its desks. "
    "Stricter articles for this host go in with `gate charter edit local/all.md`."
)


def obey(engine: Engine, order: Order, body: bytes, peer: dict[str, int]) -> Answer:
    """Carry out an order, or log that it was refused. `body` holds what is too large or too secret to sign as is."""
    with engine.lock:
        ledger = engine.ledger
        operators = {name: entry["key"] for name, entry in ledger.operators().items()}
        try:
            if not operators:
                raise Refused("No operator is enrolled yet. Run `gate operator add` in a terminal.")
            keys.check(order, ledger.verifier.name, operators)
            if ledger.has_obeyed(order["nonce"]):
                raise Refused("This order has been carried out before.")
            if order["op"] in ("enrol", "dismiss") and editions.in_force(ledger):
                raise Refused(FLEETS)
            if order["op"] not in ORDERS:
                raise BadInput("There is no such order.")
        except Refused as refusal:
            change = str(order["args"].get("id", ""))
            about = {"change": change} if re.fullmatch("[0-9a-f]{12}", change) else {}
            engine.notice("refused", op=re.sub("[^a-z-]", "", order["op"])[:20], reason=str(refusal), **about, **peer)
            raise
        return ORDERS[order["op"]](engine, order, body)


def enrol_first(engine: Engine, order: Order, body: bytes, peer: dict[str, int]) -> Answer:
    """The first operator needs nobody's signature, and seals the charter that is in force."""
    with engine.lock:
        if engine.ledger.operators():
            reason = "An operator is enrolled already, and only an operator adds another."
            engine.notice("refused", op="operator", reason=reason, **peer)
            raise Refused(reason)
        credentials = _credentials(order, body)
        keys.check(order, engine.ledger.verifier.name, {credentials["name"]: credentials["key"]})
        if order["args"]["files"] != sealing.digests(engine.charter):
            raise Conflict("The charter has changed meanwhile. Try again.")
        with engine.ledger.transaction():
            setup.enrol(engine.ledger, credentials, **peer)
            sealing.log_seal(engine.ledger, engine.charter, order=order)
        return {"name": credentials["name"]}


def _credentials(order: Order, body: bytes) -> Credentials:
    if digest(body) != order["args"]["credentials"]:
        raise Refused("This is not the key that was signed for.")
    return read_credentials(body)


def read_credentials(body: bytes) -> Credentials:
    sent = json.loads(body)
    if not re.fullmatch(r"[\w.@ -]{1,64}", sent["name"]):
        raise BadInput("An operator's name has at most 64 letters, digits, spaces and `.@_-`.")
    return Credentials(name=sent["name"], key=sent["key"], wrapped=sent["wrapped"], recovery=sent["recovery"])


def _enrol(engine: Engine, order: Order, body: bytes) -> Answer:
    """Add an operator, or replace one's own key. Nobody replaces another's, so a name stays one person's."""
    credentials = _credentials(order, body)
    if credentials["name"] != order["operator"] and credentials["name"] in engine.ledger.operators():
        raise BadInput(f"{credentials['name']} is an operator already.")
    setup.enrol(engine.ledger, credentials, order=order)
    return {"name": credentials["name"]}


def _dismiss(engine: Engine, order: Order, body: bytes) -> Answer:
    name, operators = order["args"]["name"], engine.ledger.operators()
    if name not in operators:
        raise BadInput(f"{name} is not an operator.")
    if len(operators) == 1:
        raise BadInput("The last operator cannot be removed: then anyone, an agent too, could enrol.")
    engine.notice("operator", name=name, key="", order=order)
    return {"name": name}


def _seal(engine: Engine, order: Order, body: bytes) -> Answer:
    charter = load.parse({name: diff.encode(text) for name, text in json.loads(body).items()})
    if sealing.digests(charter) != order["args"]["files"]:
        raise Refused("These are not the files that the operator signed.")
    if order["args"]["replaces"] != engine.charter.digest:
        raise Conflict("Another charter was sealed meanwhile. Nothing was changed.")
    if editions.in_force(engine.ledger) and charter.shared_files != engine.charter.shared_files:
        raise Refused(FLEETS)
    sealing.seal(engine, charter, order=order)
    return {"charter": charter.digest}


def _adopt(engine: Engine, order: Order, body: bytes) -> Answer:
    workspace = baseline.adopt(engine, Path(order["args"]["root"]), order=order)
    return {"root": str(workspace.root), "files": sorted(workspace.files)}


def _release(engine: Engine, order: Order, body: bytes) -> Answer:
    baseline.release(engine, Path(order["args"]["root"]), order=order)
    return {}


def _erase(engine: Engine, order: Order, body: bytes) -> Answer:
    args = order["args"]
    if "id" in args:
        return erasing.erase(engine, erasing.secrets_of(engine, engine.ledger.change(args["id"])), order)
    if digest(bytes.fromhex(args["salt"]) + body) != args["text"]:
        raise Refused("This is not the text that the operator signed for.")
    return erasing.erase(engine, [body], order)


def _stop_service(engine: Engine, order: Order, body: bytes) -> Answer:
    """The operator's own command removes the service. This puts on record who asked."""
    engine.notice("stop-service", order=order)
    return {}


ORDERS: dict[str, Callable[[Engine, Order, bytes], Answer]] = {
    "approve": decisions.approve,
    "reject": decisions.reject,
    "edit": decisions.edit,
    "undo": decisions.undo,
    "restore": decisions.restore,
    "enrol": _enrol,
    "dismiss": _dismiss,
    "seal": _seal,
    "adopt": _adopt,
    "release": _release,
    "stop-service": _stop_service,
    "erase": _erase,
    "lift": operating.lift,
    "relock": operating.conclude,
}
