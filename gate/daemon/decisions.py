"""An operator's orders about changes and files. Their signatures have been checked before they get here."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gate.charter.keys import Order
from gate.core import diff
from gate.core.change import Edit, Zone, digest
from gate.core.errors import BadInput, Conflict, Refused
from gate.core.lifecycle import Event, State, advance
from gate.daemon import proposals
from gate.daemon.engine import Engine
from gate.daemon.pipeline import new_record
from gate.ledger import convert, records
from gate.ledger.records import UNKNOWN, Origin, Record
from gate.rules import parsing
from gate.workspace.workspace import Workspace

Answer = dict[str, Any]


def _as_shown(engine: Engine, order: Order) -> Record:
    record = engine.ledger.change(order["args"]["id"])
    if convert.shown(record) != order["args"]["shown"]:
        if record["state"] in (State.PENDING, State.QUARANTINED):
            raise Conflict(f"Change {record['id']} is no longer as it was shown.")
        by = record["decided_by"].removeprefix("operator:")
        raise Conflict(f"Change {record['id']} was {record['state']} meanwhile, by {by}. Nothing more was done.")
    record["decided_by"] = f"operator:{order['operator']}"
    return record


def approve(engine: Engine, order: Order, body: bytes) -> Answer:
    """Apply a change: whole, or with `append`, with only some `hunks`, or as the `content` in the body."""
    record = _as_shown(engine, order)
    workspace = engine.workspace_for(record)
    advance(State(record["state"]), Event.APPROVE)
    proposed = convert.edits(engine.ledger, record)
    for one in proposed:
        if one.new.fault:
            raise BadInput(f"{one.path} was {one.new.fault}, which cannot be applied. It is in .gate/kept/.")
    try:
        edits = _readable(workspace.rebased(_chosen(engine, proposed, order["args"], body)))
    except Conflict as conflict:
        redrawn = engine.ledger.change(record["id"])
        engine.transition(redrawn, Event.REDRAW, workspace.rebased(proposed, force=True), order=order)
        again = "The change is now redrawn against today's file. Approve again to apply that."
        raise Conflict(f"Nothing was applied. {conflict}\n{again}") from None
    return records.view(engine.transition(record, Event.APPROVE, edits, order=order))


def _chosen(engine: Engine, edits: Sequence[Edit], args: dict[str, Any], body: bytes) -> Sequence[Edit]:
    if args.get("append"):
        edits = [_appended(one) for one in edits if one.added]
    elif args.get("hunks") is not None:
        # By the content and not the path, so that the names of one linked file stay alike.
        wanted = {
            (one.old.digest, one.new.digest): args["hunks"][one.path] for one in edits if one.path in args["hunks"]
        }
        picks = [(one, wanted.get((one.old.digest, one.new.digest), ())) for one in edits]
        edits = [one if one.pulled else _part(one, numbers) for one, numbers in picks if numbers or one.pulled]
    elif args.get("content"):
        if digest(body) != args["content"]:
            raise Refused("This is not the text that the operator signed.")
        edited = next((one.new for one in edits if one.path == args["path"] and not one.pulled), None)
        if edited is None:
            raise BadInput("The change has no such file to edit.")
        edits = [
            replace(one, after=proposals.version(engine, one.path, body, one.after or one.before))
            if one.path == args["path"] or (one.after and one.new.data == edited.data)
            else one
            for one in edits
        ]
    if all(one.pulled for one in edits):
        raise BadInput("That leaves nothing to apply.")
    return edits


def _appended(one: Edit) -> Edit:
    """What the edit adds, at the end of the file, with nothing removed."""
    ending = "\r\n" if b"\r\n" in one.old.data else "\n"
    lines = (line if line.endswith("\n") else line + ending for line in (*one.old.lines, *one.added.values()))
    return replace(one, after=(one.before or one.new).holding(diff.encode("".join(lines))))


def _part(one: Edit, numbers: Sequence[int]) -> Edit:
    hunks = [hunk for number, hunk in enumerate(one.hunks) if number in numbers]
    if len(hunks) == len(one.hunks):
        return one
    return replace(one, after=(one.before or one.new).holding(diff.encode(diff.join(diff.apply(one.old.lines, hunks)))))


def _readable(edits: Sequence[Edit]) -> Sequence[Edit]:
    """Settings that do not parse never land, whoever asks: an agent would drop them all, denials included."""
    for one in edits:
        if one.zone is Zone.CONTROL and one.after and (parse := parsing.parser(one.path)):
            try:
                parsing.settings(parse, one.after)
            except parsing.Unreadable as error:
                raise BadInput(f"{one.path} would not parse: {error}. Nothing was applied.") from None
    return edits


def reject(engine: Engine, order: Order, body: bytes) -> Answer:
    record = _as_shown(engine, order)
    if reason := order["args"].get("reason"):
        record["because"] = str(reason)
    return records.view(engine.transition(record, Event.REJECT, order=order))


def write(engine: Engine, workspace: Workspace, edits: Sequence[Edit], way: str, order: Order) -> Record:
    """An operator's own change. It is merged with what has landed since its base, and is not reviewed."""
    edits = _readable(workspace.with_pulled(workspace.rebased(workspace.with_aliases(edits))))
    origin, by = Origin(way=way, agent=UNKNOWN), f"operator:{order['operator']}"
    record = new_record(str(workspace.root), origin, engine.charter.digest, by)
    return engine.transition(record, Event.APPROVE, edits, order=order)


def edit(engine: Engine, order: Order, body: bytes) -> Answer:
    args = order["args"]
    if digest(body) != args["content"]:
        raise Refused("This is not the text that the operator signed.")
    workspace, edits = proposals.from_file(engine, Path(args["path"]), body, args["base"], time.time())
    return records.view(write(engine, workspace, edits, "edit", order))


def _reversal(edits: Sequence[Edit], workspace: Workspace) -> list[Edit]:
    """The edits that undo these. A file that they created is removed only if nothing was added to it since."""
    undone = []
    for one in edits:
        grown = one.before is None and workspace.files.get(one.path) not in (one.after, None)
        if not one.pulled:
            undone.append(replace(one, before=one.after, after=one.new.holding(b"") if grown else one.before))
    return undone


def undo(engine: Engine, order: Order, body: bytes) -> Answer:
    record = engine.ledger.change(order["args"]["id"])
    advance(State(record["state"]), Event.UNDO)
    workspace = engine.workspace_for(record)
    try:
        undoing = write(engine, workspace, _reversal(convert.edits(engine.ledger, record), workspace), "undo", order)
    except Conflict as conflict:
        raise Conflict(f"Nothing was undone. {conflict}\nUndo the later change first, or use `gate edit`.") from None
    engine.transition(record, Event.UNDO, order=order, undone_by=undoing["id"])
    return records.view(undoing)


def restore(engine: Engine, order: Order, body: bytes) -> Answer:
    """`files` are the edits that the operator was shown, as the ledger stores them."""
    wanted: Any = order["args"]
    workspace = engine.workspace_for(wanted)
    edits = convert.edits(engine.ledger, wanted)
    if any(workspace.files.get(one.path) != one.before for one in edits):
        raise Conflict("A file has changed since this was shown. Nothing was restored; run the command again.")
    return records.view(write(engine, workspace, edits, "restore", order))
