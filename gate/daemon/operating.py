"""The two orders around `gate operate`: lift the guard, then put it back and log the operator's changes."""

import time
from typing import Any

from gate.charter.keys import Order
from gate.core.change import Edit, Zone
from gate.core.errors import Conflict
from gate.daemon import decisions
from gate.daemon.engine import Engine
from gate.ledger import convert, records
from gate.workspace.lift import Lift


def lift(engine: Engine, order: Order, body: bytes) -> dict[str, Any]:
    args: Any = order["args"]
    workspace = engine.workspace_for(args)
    engine.relock()
    if workspace.lift:
        raise Conflict(f"Another `gate operate` is running in {workspace.root}, as pid {workspace.lift.pid}.")
    engine.notice("lift", workspace=args["workspace"], order=order)
    workspace.lift = Lift(tuple(args["paths"]), args["pid"], time.monotonic() + args["seconds"])
    engine.relock()
    return {}


def conclude(engine: Engine, order: Order, body: bytes) -> dict[str, Any]:
    """`files` are the versions that the operator was shown. A file that holds another by now goes to review."""
    args: Any = order["args"]
    workspace = engine.workspace_for(args)
    if workspace.lift and workspace.lift.pid == args["pid"]:
        workspace.lift = None
    engine.relock()
    edits = []
    for path, shown in args["files"].items():
        there, zone = workspace.read(path).version, workspace.zone(path) or workspace.link_zone(path) or Zone.RULES
        if convert.ref(there) == shown and workspace.differs(path, there) and not (there and there.fault):
            edits.append(Edit(path, zone, workspace.files.get(path), there))
    if not edits:
        engine.notice("relock", workspace=args["workspace"], order=order)
        return {"change": None}
    workspace.known.update({edit.path: edit.after for edit in edits})
    try:
        return {"change": records.view(decisions.write(engine, workspace, edits, "operate", order))}
    finally:
        for edit in edits:
            workspace.known.pop(edit.path, None)
