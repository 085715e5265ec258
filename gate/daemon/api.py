"""What a client can ask for, over the socket or, with the daemon down, inside its own process."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gate import __version__
from gate.core.errors import BadInput, Unavailable
from gate.core.lifecycle import State
from gate.daemon import accounts, baseline, drift, intake, levels, moves, orders, proposals, staging
from gate.daemon.orders import Answer
from gate.daemon.pipeline import Job, Pipeline
from gate.ledger import records
from gate.ledger.records import AGENT_NAME, UNKNOWN, Origin, Record
from gate.workspace.workspace import Workspace


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Proposal(Request):
    # The file's absolute path or, for a patch, the folder that its names are relative to.
    path: Path
    patch: bool = False
    base: str | None = None
    # Instead of a body: files to delete or rename.
    moved: tuple[moves.Move, ...] = ()
    way: Literal["propose", "client", "mcp", "memory-tool"] = "propose"
    agent: str = Field(UNKNOWN, pattern=f"^{AGENT_NAME}$")
    wait: float = Field(0, ge=0, le=3600)


class Place(Request):
    path: Path
    # List the approved files at and below the path, instead of reading one.
    listing: bool = False


class Folder(Request):
    root: Path
    # For a home folder: the agents' own files and folders in it.
    only: tuple[str, ...] = ()


class SignedOrder(Request):
    op: str
    args: dict[str, Any]
    log: str
    operator: str = Field(pattern=r"^[\w.@ -]{0,64}$")
    nonce: str
    signature: str


_EXPECTED = {
    "agent": "An agent's name has 1 to 64 letters, digits, spaces and `.@/_-`.",
    "wait": "The time to wait is from 0 to 3,600 seconds.",
}

# Requests that the layers above add, such as an agent's hook: (api, args, body, the peer's pid and uid) -> answer.
REQUESTS: dict[str, Callable[["Api", dict[str, Any], bytes, dict[str, int]], Answer]] = {}
# What those layers add to the troubles in `status`. Each is called with the lock held.
TROUBLES: list[Callable[["Api"], Iterable[str]]] = []


class Api:
    """With the daemon down no critic runs, because it would run in the agent's process and environment."""

    running = False

    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.engine = pipeline, pipeline.engine
        self.engine.ledger.held_cap = lambda: self.engine.charter.settings.limits.held_bytes

    def answer(self, op: str, args: dict[str, Any], body: bytes, peer: dict[str, int]) -> Answer:
        try:
            if op in REQUESTS:
                return REQUESTS[op](self, args, body, peer)
            match op:
                case "status":
                    return self._status()
                case "propose":
                    return self._propose(Proposal.model_validate(args), body, peer)
                case "guard":
                    return self._guard(Folder.model_validate(args))
                case "read":
                    place = Place.model_validate(args)
                    return self._list(place.path) if place.listing else self._read(place.path)
                case "charter":
                    return self._charter()
                case "drift":
                    return self._drift()
                case "order" | "enrol":
                    order: Any = SignedOrder.model_validate(args).model_dump()
                    answer = (orders.obey if op == "order" else orders.enrol_first)(self.engine, order, body, peer)
                    if order["op"] in ("seal", "release"):
                        self.guard_all()
                    elif order["op"] in ("adopt", "relock"):
                        self.guard_one(self.engine.workspaces[Path(answer.get("root") or order["args"]["workspace"])])
                    return answer
        except ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"]))
            raise BadInput(_EXPECTED.get(field, f"{field}: {problem['msg']}")) from None
        raise BadInput("The daemon does not know this request. If the gate was upgraded, restart it.")

    def guard_all(self) -> None:
        """Start guarding whatever has joined."""
        for workspace in list(self.engine.workspaces.values()):
            self.guard_one(workspace)

    def guard_one(self, workspace: Workspace) -> None:
        if workspace.root.is_dir():
            with suppress(OSError):  # `status` says why.
                staging.lay_out(workspace)

    def catch_up(self, workspace: Workspace, seconds: float) -> None:
        """Wait until every write made so far has a verdict, or has been taken back to wait for one."""

    def submit(self, draft: intake.Draft, wait: float) -> Record:
        return intake.record_only(self.pipeline, draft)

    def troubles(self) -> list[str]:
        return []

    def _propose(self, proposal: Proposal, body: bytes, peer: dict[str, int]) -> Answer:
        origin = Origin(way=proposal.way, agent=proposal.agent)
        origin.update(peer)  # type: ignore[typeddict-item]
        sent = time.time()

        def draft() -> Job:
            if proposal.moved:
                workspace, edits = moves.edits(self.engine, proposal.moved)
            elif proposal.patch:
                workspace, edits = proposals.from_patch(self.engine, proposal.path, body)
            else:
                workspace, edits = proposals.from_file(self.engine, proposal.path, body, proposal.base, sent)
            return Job(workspace, workspace.with_aliases(edits), origin)

        return records.view(self.submit(draft, proposal.wait))

    def _guard(self, folder: Folder) -> Answer:
        workspace = baseline.cover(self.engine, folder.root, folder.only)
        self.guard_one(workspace)
        return {"root": str(workspace.root), "files": sorted(workspace.files), "running": self.running}

    def _read(self, path: Path) -> Answer:
        """A guarded file as approved. The digest is what a proposal gives as its base."""
        with self.engine.lock:
            workspace, name, zone = proposals.locate(self.engine, path)
            version = workspace.files.get(name)
        text, base = (version.text, version.digest) if version else (None, None)
        return {"workspace": str(workspace.root), "path": name, "zone": zone, "text": text, "digest": base}

    def _list(self, path: Path) -> Answer:
        with self.engine.lock:
            workspace = self.engine.workspace_of(path)
            if workspace is None or not accounts.may_reach(workspace):
                raise BadInput(f"{path} is outside every guarded workspace.")
            below = {name: v for name, v in workspace.files.items() if (workspace.root / name).is_relative_to(path)}
        files = {name: {"digest": version.digest, "size": len(version.data)} for name, version in below.items()}
        return {"workspace": str(workspace.root), "files": files}

    def _charter(self) -> Answer:
        charter = self.engine.charter
        return {
            "digest": charter.digest,
            "articles": {article.id: article.text for article in charter.articles},
            "files": {name: data.decode() for name, data in charter.files.items()},
        }

    def _drift(self) -> Answer:
        if not self.running:
            raise Unavailable("The daemon is not running. Start it with `gate guard`.")
        held, failed = drift.review(self.pipeline)
        return {"held": [records.view(record) for record in held], "failed": failed}

    def _status(self) -> Answer:
        with self.engine.lock:
            ledger, settings = self.engine.ledger, self.engine.charter.settings
            agents = ledger.db.execute("SELECT DISTINCT agent FROM changes WHERE state = 'rejected'").fetchall()
            waiting = next(ledger.changes("state = 'pending'", order="updated DESC LIMIT 1"), None)
            if waiting and (place := self.engine.workspaces.get(Path(waiting["workspace"]))):
                waiting = waiting if accounts.may_reach(place) else None
            troubles = [*self.troubles(), *(t for w in self.engine.workspaces.values() for t in _troubles(w))]
            troubles += [t for w in self.engine.workspaces.values() for t in levels.troubles(w)]
            troubles += [trouble for find in TROUBLES for trouble in find(self)]
            disk = {"ledger_bytes": ledger.disk_bytes(), "held_bytes": ledger.held_bytes()}
            disk |= {"held_limit": settings.limits.held_bytes, "retention_days": settings.limits.retention_days}
            if disk["held_bytes"] > 0.9 * disk["held_limit"]:
                troubles.append("Held changes have nearly filled limits.held_bytes. Decide some with `gate review`.")
            if settings.review_by and settings.review_by < datetime.now(UTC).date():
                troubles.append(f"The charter was due for review on {settings.review_by}.")
            return {
                "running": self.running,
                "pid": os.getpid() if self.running else None,
                "version": __version__,
                **levels.status(self.engine),
                "mode": settings.mode,
                "charter": self.engine.charter.digest,
                "critic": settings.critic.name,
                "usage": {**self.pipeline.meter.today(), "daily_calls": settings.critic.daily_calls},
                "operators": list(ledger.operators()),
                "workspaces": {str(root): sorted(w.files) for root, w in self.engine.workspaces.items()},
                "quarantined": ledger.count(State.QUARANTINED),
                "pending": ledger.count(State.PENDING),
                "pending_reasons": records.reasons(waiting) if waiting else [],
                "trust": {agent: self.pipeline.stages.trust(agent) for (agent,) in agents if agent != UNKNOWN},
                "entries": ledger.size,
                "disk": disk,
                "troubles": troubles,
            }


def _troubles(workspace: Workspace) -> list[str]:
    if not workspace.root.is_dir():
        return [f"{workspace.root} is gone. If that is for good, run `gate unguard` on it."]
    if not workspace.files and not workspace.only:
        return [f"No file is guarded yet in {workspace.root}. Rule and memory files are guarded as they appear."]
    return [f"{workspace.root / path} does not hold its approved text right now." for path in workspace.known]
