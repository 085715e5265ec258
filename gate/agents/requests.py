"""The requests and orders that agents' hooks, `gate connect` and `gate doctor` make. Importing this adds them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from gate.agents import connections, protocols
from gate.agents.hooks import Hooks
from gate.charter.keys import Order
from gate.core import probe
from gate.core.lifecycle import Event, State
from gate.daemon.api import REQUESTS, TROUBLES, Api, Place, Request
from gate.daemon.engine import Engine
from gate.daemon.orders import ORDERS, Answer
from gate.ledger import records

SETTLE_SECONDS = 10


class Fired(Request):
    agent: str
    event: str
    feeder: int = 0


class Target(Request):
    agent: str
    folder: Path


class Connecting(Target):
    # `show` and `show-removal` change nothing.
    step: Literal["show", "show-removal", "apply"] = "show"


@lru_cache(1)
def _hooks(api: Api) -> Hooks:
    """Call with the lock held."""
    return Hooks(api)


def _hook(api: Api, args: dict[str, Any], body: bytes, peer: dict[str, Any]) -> Answer:
    """The answer is in hexadecimal, which the hook can read without a JSON parser."""
    fired = Fired.model_validate(args)
    call = protocols.parse(fired.agent, fired.event, body)
    call = replace(call, contained_as=peer.get("agent", ""), uid=peer.get("uid"))
    with api.engine.lock:
        hooks = _hooks(api)
    text = hooks.answer(call, peer.get("pid", 0), fired.feeder)
    return {"hex": protocols.answer(call.hooks, call.event, text).encode().hex()}


def _connect(api: Api, args: dict[str, Any], body: bytes, peer: dict[str, int]) -> Answer:
    asked, engine = Connecting.model_validate(args), api.engine
    if workspace := engine.workspace_of(asked.folder):
        api.catch_up(workspace, SETTLE_SECONDS)
    with engine.lock:
        connection = connections.renewed(connections.find(engine, asked.agent, asked.folder))
        workspace, edits = connections.plan(engine, connection, adding=asked.step != "show-removal")
        if asked.step == "apply":
            connections.connect(engine, connection)
            _hooks(api).standby.publish(force=True)
    shown = [[edit.path, edit.before and edit.before.text, edit.after and edit.after.text] for edit in edits.values()]
    return {"root": str(workspace.root), "edits": shown, "running": api.running}


def _disconnect(engine: Engine, order: Order, body: bytes) -> Answer:
    target = Target.model_validate(order["args"])
    return {"files": connections.disconnect(engine, connections.find(engine, target.agent, target.folder), order)}


def _connections(api: Api, args: dict[str, Any], body: bytes, peer: dict[str, int]) -> Answer:
    engine = api.engine
    with engine.lock:
        hooks = _hooks(api)
        hooks.standby.publish()
        found = []
        for known in connections.listed(engine):
            ours = connections.entries_of(engine, known)
            commands = {event: ours.command(event) for event in ours.hooks.events}
            workspace = engine.workspace_of(Path(known["folder"]))
            root, heard = workspace and str(workspace.root), known["agent"] in hooks.callers
            found.append({**known, "root": root, "commands": commands, "heard": heard})
        return {"connections": found}


def _probed(api: Api, args: dict[str, Any], body: bytes, peer: dict[str, int]) -> Answer:
    """What became of the doctor's test writes and calls. The writes then leave the queue."""
    path, engine = Place.model_validate(args).path, api.engine
    if workspace := engine.workspace_of(path):
        api.catch_up(workspace, SETTLE_SECONDS)
    with engine.lock:
        hooks, held = _hooks(api), []
        for record in list(engine.ledger.changes("state = ?", [State.QUARANTINED])):
            if record["wording"] == probe.wording():
                engine.transition(record, Event.EXPIRE)
                held += [str(Path(record["workspace"], name)) for name in records.paths(record)]
        fired, hooks.probed = sorted(hooks.probed), set()
        return {"held": held, "fired": fired}


def _troubles(api: Api) -> Iterator[str]:
    for known in connections.listed(api.engine):
        yield from connections.troubles(api.engine, known)


REQUESTS.update(hook=_hook, connect=_connect, connections=_connections, probed=_probed)
ORDERS["disconnect"] = _disconnect
TROUBLES.append(_troubles)
