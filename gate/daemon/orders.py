"""What only an operator may do. Each order is signed by a key that only the passphrase unlocks."""

import json
import re
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gate.charter import keys, load
from gate.charter.keys import Order
from gate.core import diff
from gate.core.change import Edit, Zone, digest
from gate.core.errors import BadInput, Conflict, Refused
from gate.core.lifecycle import Event, State, advance
from gate.daemon import baseline, erasing, proposals, sealing, setup
from gate.daemon.engine import Engine
from gate.daemon.pipeline import new_record
from gate.ledger import convert, records
from gate.ledger.records import UNKNOWN, Origin, Record
from gate.rules import parsing
from gate.workspace.workspace import Workspace

Answer = dict[str, Any]


def obey(engine: Engine, order: Order, body: bytes, peer: dict[str, int]) -> Answer:
    """Carry out an order, or log that it was refused. `body` holds what is too large or too secret to sign as is."""
    with engine.lock:
        ledger = engine.ledger
        operators = {name: entry["key"] for name, entry in ledger.operators().items()}
        if order["op"] not in ORDERS:
            raise BadInput("There is no such order.")
        try:
            if not operators:
                raise Refused("No operator is enrolled yet. Run `gate operator add` in a terminal.")
            keys.check(order, ledger.verifier.name, operators)
            if ledger.has_obeyed(order["nonce"]):
                raise Refused("This order has been carried out before.")
        except Refused as refusal:
            change = str(order["args"].get("id", ""))
            about = {"change": change} if re.fullmatch("[0-9a-f]{12}", change) else {}
            engine.notice("refused", op=order["op"], reason=str(refusal), **about, **peer)
            raise
        return ORDERS[order["op"]](engine, order, body)


def enrol_first(engine: Engine, order: Order, wrapped: bytes, peer: dict[str, int]) -> Answer:
    """The first operator needs nobody's signature, and seals the charter that is in force."""
    with engine.lock:
        if engine.ledger.operators():
            reason = "An operator is enrolled already, and only an operator adds another."
            engine.notice("refused", op="operator", reason=reason, **peer)
            raise Refused(reason)
        name, public = order["operator"], order["args"]["key"]
        keys.check(order, engine.ledger.verifier.name, {name: public})
        if order["args"]["files"] != sealing.digests(engine.charter):
            raise Conflict("The charter has changed meanwhile. Try again.")
        with engine.ledger.transaction():
            setup.enrol(engine.ledger, name, public, wrapped, **peer)
            sealing.log_seal(engine.ledger, engine.charter, order=order)
        return {"name": name}


def _as_shown(engine: Engine, order: Order) -> Record:
    record = engine.ledger.change(order["args"]["id"])
    if convert.shown(record) != order["args"]["shown"]:
        raise Conflict(f"Change {record['id']} is no longer as it was shown.")
    record["decided_by"] = f"operator:{order['operator']}"
    return record


def _approve(engine: Engine, order: Order, body: bytes) -> Answer:
    record = _as_shown(engine, order)
    workspace = engine.workspace_for(record)
    advance(State(record["state"]), Event.APPROVE)
    edits: Sequence[Edit] = convert.edits(engine.ledger, record)
    for edit in edits:
        if edit.new.fault:
            raise BadInput(f"{edit.path} was {edit.new.fault}, which cannot be applied. It is in .gate/kept/.")
    if order["args"].get("append"):
        edits = tuple(_appended(edit) for edit in edits if edit.added)
        if not edits:
            raise BadInput("This change adds no line, so there is nothing to append.")
    try:
        edits = _readable(workspace.rebased(edits))
    except Conflict as conflict:
        redrawn = engine.ledger.change(record["id"])
        engine.transition(redrawn, Event.REDRAW, workspace.rebased(edits, force=True), order=order)
        raise Conflict(f"Nothing was applied. {conflict}") from None
    return records.view(engine.transition(record, Event.APPROVE, edits, order=order))


def _readable(edits: Sequence[Edit]) -> Sequence[Edit]:
    """Settings that do not parse never land, whoever asks: an agent would drop them all, denials included."""
    for edit in edits:
        if edit.zone is Zone.CONTROL and edit.after and (parse := parsing.parser(edit.path)):
            try:
                parsing.settings(parse, edit.after)
            except parsing.Unreadable as error:
                raise BadInput(f"{edit.path} would not parse: {error}. Nothing was applied.") from None
    return edits


def write(engine: Engine, workspace: Workspace, edits: Sequence[Edit], way: str, order: Order) -> Record:
    """An operator's own change. It is merged with what has landed since its base, and is not reviewed."""
    edits = _readable(workspace.with_pulled(workspace.rebased(workspace.with_aliases(edits))))
    origin, by = Origin(way=way, agent=UNKNOWN), f"operator:{order['operator']}"
    record = new_record(str(workspace.root), edits, origin, engine.charter.digest, by)
    return engine.transition(record, Event.APPROVE, edits, order=order)


def _edit(engine: Engine, order: Order, body: bytes) -> Answer:
    args = order["args"]
    if digest(body) != args["content"]:
        raise Refused("This is not the text that the operator signed.")
    workspace, edits = proposals.from_file(engine, Path(args["path"]), body, args["base"], time.time())
    return records.view(write(engine, workspace, edits, "edit", order))


def _appended(edit: Edit) -> Edit:
    """What the edit adds, at the end of the file, with nothing removed."""
    ending = "\r\n" if b"\r\n" in edit.old.data else "\n"
    lines = (line if line.endswith("\n") else line + ending for line in (*edit.old.lines, *edit.added.values()))
    return replace(edit, after=(edit.before or edit.new).holding(diff.encode("".join(lines))))


def _reject(engine: Engine, order: Order, body: bytes) -> Answer:
    return records.view(engine.transition(_as_shown(engine, order), Event.REJECT, order=order))


def _seal(engine: Engine, order: Order, body: bytes) -> Answer:
    charter = load.parse({name: diff.encode(text) for name, text in json.loads(body).items()})
    if sealing.digests(charter) != order["args"]["files"]:
        raise Refused("These are not the files that the operator signed.")
    if order["args"]["replaces"] != engine.charter.digest:
        raise Conflict("Another charter was sealed meanwhile. Nothing was changed.")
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


ORDERS: dict[str, Callable[[Engine, Order, bytes], Answer]] = {
    "approve": _approve,
    "reject": _reject,
    "edit": _edit,
    "seal": _seal,
    "adopt": _adopt,
    "release": _release,
    "erase": _erase,
}
