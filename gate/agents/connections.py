"""Adding our hooks to an agent's settings and removing them, as changes on the record. Hold the engine's lock.

Nothing in a request says what is written, so connecting can only add protection, and needs no operator.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict

from gate.agents import entries, splicing
from gate.agents.entries import Data, Entries
from gate.agents.profiles import PROFILES, hooks_of
from gate.charter.keys import Order
from gate.core import diff
from gate.core.change import Edit, Version
from gate.core.errors import BadInput, Conflict
from gate.core.lifecycle import Event
from gate.daemon import proposals
from gate.daemon.engine import Engine
from gate.daemon.pipeline import new_record
from gate.ledger.records import UNKNOWN, Origin
from gate.rules import parsing
from gate.workspace.workspace import Workspace


class Trace(TypedDict):
    """The digests of a file before the first `connect`, if there was one, and after the last."""

    before: str | None
    after: str


class Connection(TypedDict):
    agent: str
    # The workspace or, for an agent with hooks only at user level, its own folder.
    folder: str
    python: str
    hook: str
    files: dict[str, Trace]


def listed(engine: Engine) -> list[Connection]:
    return [known for known in engine.ledger.memo("connections") or [] if engine.workspace_of(Path(known["folder"]))]


def own_folder(engine: Engine, agent: str) -> Path | None:
    return next((Path(known["folder"]) for known in listed(engine)[::-1] if known["agent"] == agent), None)


def entries_of(engine: Engine, connection: Connection) -> Entries:
    return Entries(connection["agent"], connection["python"], connection["hook"], str(engine.home.socket))


def find(engine: Engine, agent: str, folder: Path) -> Connection:
    """The connection that covers a folder, or a new one."""
    workspace = engine.workspace_of(folder)
    if hooks_of(agent).user_level:
        if workspace is None:
            raise BadInput(f"{PROFILES[agent].title} keeps its hooks in {folder}. Guard it with `gate init --user`.")
    elif workspace is None or workspace.only:
        raise BadInput(f"{folder} is not guarded. Run `gate init` or `gate guard` there first.")
    else:
        folder = workspace.root
    fresh = Connection(agent=agent, folder=str(folder), python=sys.executable, hook=entries.HOOK, files={})
    return next((known for known in listed(engine) if _same(known, fresh)), fresh)


def renewed(connection: Connection) -> Connection:
    """With this installation's interpreter and hook, unless the ones that it names still work."""
    works = os.access(connection["python"], os.X_OK) and connection["hook"] == entries.HOOK
    return connection if works else connection | {"python": sys.executable, "hook": entries.HOOK}


def plan(engine: Engine, connection: Connection, *, adding: bool) -> tuple[Workspace, dict[str, Edit]]:
    """The edit to each of the connection's files that needs one."""
    ours, edits = entries_of(engine, connection), {}
    for name, wanted in ours.files().items():
        workspace, path, zone = proposals.locate(engine, Path(connection["folder"], name))
        now, trace = workspace.files.get(path), connection["files"].get(name)
        if adding:
            data: bytes | None = wanted.encode() if isinstance(wanted, str) else _with(ours, path, now, wanted)
        elif now and trace and trace["after"] == now.digest and engine.ledger.has_text(trace["before"] or ""):
            data = engine.ledger.text(trace["before"] or "")
        else:
            created = bool(trace and trace["before"] is None)
            data = None if isinstance(wanted, str) or now is None else _without(ours, path, now, created)
        after = None if data is None else replace(now or Version(b""), data=data)
        if after != now:
            edits[name] = Edit(path, zone, now, after)
    return workspace, edits


def _settings(path: str, version: Version | None) -> Data:
    parse = parsing.parser(path)
    assert parse is not None
    try:
        return parsing.settings(parse, version or Version(b""))
    except parsing.Unreadable as error:
        raise BadInput(f"{path} cannot be read: {error}. Mend it with `gate edit`, and try again.") from None


def _with(ours: Entries, path: str, now: Version | None, wanted: Data) -> bytes:
    old = _settings(path, now)
    try:
        new = old if entries.holds(old, wanted) else entries.merged(ours.without(old), wanted)
    except ValueError as error:
        raise BadInput(f"{path} cannot take the hooks: {error}. Mend it with `gate edit`, and try again.") from None
    return _spliced(path, now, old, new)


def _without(ours: Entries, path: str, now: Version, created: bool) -> bytes | None:
    old = _settings(path, now)
    new = ours.without(old)
    return None if created and not new else _spliced(path, now, old, new)


def _spliced(path: str, now: Version | None, old: Data, new: Data) -> bytes:
    data = diff.encode(splicing.rewrite(path, now.text if now else "", old, new))
    if _settings(path, Version(data)) != new:
        raise BadInput(f"{path} is laid out in a way that the gate cannot edit safely. Nothing was changed.")
    return data


def connect(engine: Engine, connection: Connection) -> None:
    workspace, edits = plan(engine, connection, adding=True)
    ours = entries_of(engine, connection)
    _apply(engine, workspace, list(edits.values()), None)
    for name, edit in edits.items():
        earlier = connection["files"].get(name)
        if earlier and earlier["after"] == edit.old.digest:
            earlier["after"] = edit.new.digest
        elif isinstance(ours.files()[name], str) or edit.before is None:
            connection["files"][name] = Trace(before=None, after=edit.new.digest)
        elif ours.without(old := _settings(edit.path, edit.before)) == old:
            connection["files"][name] = Trace(before=edit.before.digest, after=edit.new.digest)
    engine.ledger.remember("connections", [*_others(engine, connection), connection])


def disconnect(engine: Engine, connection: Connection, order: Order) -> list[str]:
    """Returns the files that it changed."""
    workspace, edits = plan(engine, connection, adding=False)
    _apply(engine, workspace, list(edits.values()), order)
    engine.ledger.remember("connections", _others(engine, connection))
    for edit in (edit for edit in edits.values() if edit.after is None):
        for folder in (workspace.root / inner for inner in Path(edit.path).parents[:-1]):
            # Only an empty folder goes, and not one in an append-only folder.
            with workspace.tree.acting(), suppress(OSError):
                folder.rmdir()
    return [str(workspace.root / edit.path) for edit in edits.values()]


def _apply(engine: Engine, workspace: Workspace, edits: list[Edit], order: Order | None) -> None:
    for edit in edits:
        if workspace.differs(edit.path, workspace.read(edit.path).version):
            path = workspace.root / edit.path
            raise Conflict(f"{path} has changes that are not reviewed yet. Start `gate guard`, and try again.")
    if edits:
        way = "disconnect" if order else "connect"
        by = f"operator:{order['operator']}" if order else way
        record = new_record(str(workspace.root), Origin(way=way, agent=UNKNOWN), engine.charter.digest, by)
        signed: dict[str, Any] = {"order": order} if order else {}
        engine.transition(record, Event.APPROVE if order else Event.PASS, workspace.with_aliases(edits), **signed)


def _same(a: Connection, b: Connection) -> bool:
    return (a["agent"], a["folder"]) == (b["agent"], b["folder"])


def _others(engine: Engine, connection: Connection) -> list[Connection]:
    return [known for known in listed(engine) if not _same(known, connection)]


def troubles(engine: Engine, connection: Connection) -> Iterator[str]:
    agent, folder = connection["agent"], connection["folder"]
    gap = f"so its writes are reviewed only after they are made. Run `gate connect {agent}` there."
    if gone := [path for path in (connection["python"], connection["hook"]) if not os.path.exists(path)]:
        yield f"The hook of {agent} in {folder} needs {gone[0]}, which is gone, {gap}"
    elif os.path.isdir(folder):
        try:
            missing = bool(plan(engine, connection, adding=True)[1])
        except BadInput:
            missing = True
        if missing:
            yield f"The hooks of {agent} in {folder} are missing or out of date, {gap}"
