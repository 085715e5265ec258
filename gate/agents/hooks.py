"""The one path that every agent's hook takes inside the daemon."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from posixpath import basename

from gate.agents import connections, predicting, telling
from gate.agents.news import News
from gate.agents.permissions import Permissions
from gate.agents.predicting import Write
from gate.agents.protocols import Call
from gate.agents.standby import Standby
from gate.core import diff, probe
from gate.core.change import Edit
from gate.core.errors import BadInput
from gate.core.verdict import Level
from gate.daemon import accounts, previews, proposals
from gate.daemon.api import Api
from gate.daemon.vouching import GRANT_SECONDS, Vouch
from gate.ledger import convert
from gate.ledger.records import FindingRecord, Record
from gate.workspace import keyed
from gate.workspace.workspace import Workspace

# Both are below what hook.py waits for.
REVIEW_SECONDS, CATCH_UP_SECONDS = 10, 3

Place = tuple[Workspace, str]


@dataclass(frozen=True)
class Running:
    """A tool call that has been let through."""

    call: Call
    expires: float
    # The guarded files that it writes, as far as its arguments say.
    places: tuple[Place, ...] = ()
    warnings: tuple[FindingRecord, ...] = ()


class Hooks:
    def __init__(self, api: Api) -> None:
        self._api, self._engine = api, api.engine
        self._news = News(api.engine)
        self._permissions = Permissions()
        self._running: dict[tuple[str, str], Running] = {}
        self.standby = Standby(api.engine)
        # The agents that have called since the daemon started, and the events that the last `gate doctor` has fired.
        self.callers: set[str] = set()
        self.probed: set[tuple[str, str]] = set()
        api.pipeline.vouchers += [self._permissions.vouch, self._attribute]

    def answer(self, call: Call, hook: int, feeder: int) -> str:
        """What to tell the agent. `hook` is the process that asks, and `feeder` the one that gave it the payload."""
        deadline, is_test = time.monotonic() + REVIEW_SECONDS, call.conversation.startswith(probe.PREFIX)
        with self._engine.lock:
            self.standby.publish()
            self._news.meet(call)
            if is_test:
                self.probed.add((call.agent, call.event))
            else:
                self.callers.add(call.agent)
            # The workspaces whose files may steer this agent: its own, the user-level ones, and those below it.
            here = self._engine.workspace_of(call.cwd)
            near = [w for w in self._engine.workspaces.values() if accounts.may_reach(w)]
            near = [w for w in near if w is here or w.only or w.root.is_relative_to(call.cwd)]
            if call.moment == "permission":
                if here and here in near:
                    self._permissions.report(call, here, hook, feeder)
                return ""
            if call.hooks.program and call.moment != "after":
                self._permissions.meet(hook, feeder)
            prompted = self._permissions.are_open(call)
            last = self._running.get((call.agent, call.conversation))
        if call.moment == "charter":
            return telling.summary(self._engine.charter) if near else ""
        # The last tool has finished, or its permission prompt was answered. What it wrote needs a verdict first.
        if call.moment != "before" or prompted:
            near += {workspace for workspace, _ in last.places if workspace not in near} if last else ()
            self._catch_up(near)
            with self._engine.lock:
                self._permissions.close(call)
                self._running.pop((call.agent, call.conversation), None)
        if call.moment == "before":
            return self._before(call, deadline)
        with self._engine.lock:
            charter = self._engine.charter
            parts = [
                telling.summary(charter) if near and call.moment == "turn" else "",
                telling.warnings(charter, last.warnings) if last else "",
                "" if is_test else telling.news(charter, *self._news.gather(call, near)),
            ]
        return "\n\n".join(filter(None, parts))

    def _catch_up(self, workspaces: list[Workspace]) -> None:
        deadline = time.monotonic() + CATCH_UP_SECONDS
        for workspace in workspaces:
            self._api.catch_up(workspace, max(0.05, deadline - time.monotonic()))

    def _before(self, call: Call, deadline: float) -> str:
        with self._engine.lock:
            own_folder = connections.own_folder(self._engine, call.agent) if call.hooks.user_level else None
            writes = predicting.writes(call, own_folder)
            if any(Path(os.path.realpath(write.path)).is_relative_to(self._engine.home.root) for write in writes):
                self._engine.notice("refused", reason="Only an operator changes the gate's state.", **_about(call))
                return telling.OWN_FILES
            guarded = [(write, place) for write in writes if (place := self._locate(write.path))]
            places = tuple(place for _, place in guarded)
            self._let_run(Running(call, time.monotonic() + GRANT_SECONDS, places))
            moving = [w for w, name in places if w.differs(name, w.read(name).version)]
        self._catch_up(list(dict.fromkeys(moving)))
        try:
            with self._engine.lock:
                changes = self._changes(guarded)
        except ValueError:
            return ""  # The payload does not predict the bytes. The watcher reviews them.
        except BadInput as error:
            return telling.unreviewable(str(error))
        for workspace, edits in changes.items():
            if record := self._review(call, workspace, edits, deadline):
                with self._engine.lock:
                    self._running.pop((call.agent, call.conversation), None)
                    self._news.note(call, [record])
                    return telling.refusal(self._engine.charter, record, len(writes) > len(edits))
        return ""

    def _review(self, call: Call, workspace: Workspace, edits: list[Edit], deadline: float) -> Record | None:
        """None if the tool may write. Otherwise the gate has the change, in any state, and the agent is told which."""
        stamped = partial(predicting.differs_by_stamp, call.conversation) if call.agent == "claude-code" else None
        seconds = max(0, deadline - time.monotonic())
        verdict = previews.preview(self._api.pipeline, workspace, edits, call.origin("hook"), seconds, stamped)
        warned = tuple(convert.finding_record(found) for found in verdict.findings if found.level is Level.WARN)
        with self._engine.lock:
            if warned and (running := self._running.get((call.agent, call.conversation))):
                self._let_run(replace(running, warnings=warned))
        return verdict.record

    def _locate(self, path: Path) -> Place | None:
        for name in dict.fromkeys((path, Path(os.path.realpath(path)))):
            with suppress(BadInput, OSError, RuntimeError):
                return proposals.locate(self._engine, name)[:2]
        return None

    def _changes(self, guarded: list[tuple[Write, Place]]) -> dict[Workspace, list[Edit]]:
        changes: defaultdict[Workspace, list[Edit]] = defaultdict(list)
        if len({place for _, place in guarded}) < len(guarded):
            raise ValueError("one file twice")
        for write, (workspace, name) in guarded:
            source = write.source and self._locate(write.source)
            if name in keyed.FILES or (write.source and not source):
                raise ValueError("we do not have the text that the tool starts from")
            start = source and source[0].files.get(source[1])
            text, current = write.result(start.text if start else ""), workspace.files.get(name)
            if text is None:
                edits = [Edit(name, proposals.locate(self._engine, workspace.root / name)[2], current, None)]
            else:
                base, data = current.digest if current and write.source else None, diff.encode(text)
                _, edits = proposals.from_file(self._engine, workspace.root / name, data, base, time.time())
            if edits := [edit for edit in edits if edit.before != edit.after]:
                changes[workspace] += edits
        return changes

    def _let_run(self, running: Running) -> None:
        self._running = {key: other for key, other in self._running.items() if other.expires > time.monotonic()}
        self._running[running.call.agent, running.call.conversation] = running

    def _attribute(self, workspace: Workspace, edits: tuple[Edit, ...]) -> Vouch | None:
        """A direct write is a tool's only if exactly one running call names its file. Otherwise it is nobody's."""
        calls = [
            running.call
            for running in self._running.values()
            if running.expires > time.monotonic() and any(self._names(running, workspace, edit.path) for edit in edits)
        ]
        return Vouch(calls[0].origin("direct")) if len(calls) == 1 else None

    def _names(self, running: Running, workspace: Workspace, path: str) -> bool:
        call = running.call
        if not (call.tool and call.tool.kind == "shell"):
            return (workspace, path) in running.places
        # Without a hook after the tool, nothing says when a command has ended.
        bounded = "after" in call.hooks.events.values()
        near = workspace.only or self._engine.workspace_of(call.cwd) is workspace
        return bool(bounded and near) and basename(path) in str(call.arguments.get(call.tool.text))


def _about(call: Call) -> dict[str, str]:
    return {"op": "hook", "agent": call.agent, "conversation": call.conversation, "tool": call.tool_name}
