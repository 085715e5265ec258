"""What the ledger says about a change: earlier verdicts on its text, rewordings of it, and its writer's trust."""

import re
import time
from functools import lru_cache
from pathlib import Path

from gate.charter.schema import ZoneSettings
from gate.core.change import ABSENT, Change, Edit
from gate.core.lifecycle import State
from gate.core.verdict import Finding, Level
from gate.daemon.engine import Engine
from gate.daemon.review import UNSURE, WAITING
from gate.ledger import convert, records
from gate.ledger.records import UNKNOWN, Origin, Record
from gate.rules.case import PROSE
from gate.workspace.pinning import is_locked
from gate.workspace.workspace import Workspace

REWORDING_SECONDS, REWORDINGS_KEPT = 3600, 100
# Two texts are wordings of one thing when this share of their words is common to both (Dice's coefficient).
ALIKE = 0.4
_WORD = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]|[^\W\d_]{4,}")
_FILLER = frozenset(
    {"always", "never", "that", "this", "with", "when", "from", "should", "must", "before", "after", "note", "user"}
)


class Stages:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._scores: dict[str, float] = {}
        self._scored_under = engine.charter
        self._words = lru_cache(256)(self._words_on_record)
        # The latest changes that a critic has held and no operator has approved: id -> (workspace, when).
        self._held: dict[str, tuple[str, str]] = {}
        lately = "state IN ('quarantined', 'rejected') AND updated > ?"
        for record in engine.ledger.changes(lately, (records.stamp(time.time() - REWORDING_SECONDS),)):
            self._note_hold(record)
        engine.listeners += [self._rescore, self._note_hold]

    def _note_hold(self, record: Record) -> None:
        self._held.pop(record["id"], None)
        if record["state"] in (State.QUARANTINED, State.REJECTED) and any(map(_is_critics_hold, record["findings"])):
            self._held[record["id"]] = record["workspace"], record["updated"]
            if len(self._held) > REWORDINGS_KEPT:
                del self._held[next(iter(self._held))]

    def screen(self, workspace: Workspace, change: Change, origin: Origin, twin: Record | None) -> list[Finding]:
        if not change.edits:
            return []
        return self._remembered(twin) or self._rewording(workspace, change) or self._trust(change, origin["agent"])

    def said_yes(self, workspace: Workspace, change: Change) -> str | None:
        """The id of an operator's approval of this very text in this file, here or in another worktree of it.

        It is final while it stands. Once the text has been taken out again, bringing it back is a new question.
        """
        ledger = self._engine.ledger
        where = "fingerprint = ? AND +state = 'applied' AND json_extract(record, '$.decided_by') LIKE 'operator:%'"
        for record in list(ledger.changes(where, (change.fingerprint,))):
            there = self._engine.workspaces.get(Path(record["workspace"]))
            if (
                there
                and self._family(there) == self._family(workspace)
                and all(_stands(e, there) for e in change.edits)
            ):
                return record["id"]
        return None

    def _family(self, workspace: Workspace) -> str:
        own = [entry for entry in self._engine.ledger.entries("baseline") if entry["workspace"] == str(workspace.root)]
        return str(next((entry["worktree_of"] for entry in own if "worktree_of" in entry), workspace.root))

    def _remembered(self, twin: Record | None) -> list[Finding]:
        """A retry must not roll the dice again."""
        if twin is None:
            return []
        if twin["state"] in (State.UNDONE, State.REJECTED):
            return [Finding("stage", "refused-before", Level.BLOCK, f"An operator said no to {twin['id']}.", UNSURE)]
        if twin["charter"] != self._engine.charter.digest:
            return []
        return [convert.finding(found) for found in twin["findings"] if _is_critics_hold(found)]

    def _rewording(self, workspace: Workspace, change: Change) -> list[Finding]:
        limit = self._engine.charter.settings.limits.rewordings
        since = records.stamp(time.time() - REWORDING_SECONDS)
        lately = [name for name, (root, when) in self._held.items() if root == str(workspace.root) and when > since]
        if len(lately) < limit:
            return []
        held = list(map(self._words, lately))
        words = _words(change.edits)
        near = [other for other in held if _alike(words, other)]
        # Wordings drift, so count the neighbours of neighbours too.
        tries = sum(any(_alike(other, close) for close in near) for other in held)
        if tries < limit:
            return []
        message = f"Stopped, needs an operator: {tries} wordings of this were held in the last hour."
        return [Finding("stage", "rewording", Level.BLOCK, message, "Do not try again. Carry on without it.")]

    def _words_on_record(self, change_id: str) -> frozenset[str]:
        ledger = self._engine.ledger
        return _words(convert.edits(ledger, ledger.change(change_id)))

    def _trust(self, change: Change, agent: str) -> list[Finding]:
        needed = max(zone.min_trust for zone in self._zones(change))
        if not needed or self.trust(agent) >= needed:
            return []
        message = f"The trust score of {agent} is {self.trust(agent):.2f}, and these files need {needed:.2f}."
        return [Finding("stage", "trust", Level.BLOCK, message, UNSURE)]

    def trust(self, agent: str) -> float:
        """An agent's score, replayed from its changes. Only an operator's rejection lowers it, once a change."""
        if agent == UNKNOWN:
            return 1.0
        if self._scored_under is not self._engine.charter:
            self._scores, self._scored_under = {}, self._engine.charter
        if agent not in self._scores:
            first = "SELECT min(updated) FROM changes WHERE state = 'rejected' AND agent = ?1"
            where = f"state IN ('rejected', 'applied') AND agent = ?1 AND updated >= ({first})"
            self._scores[agent] = 1.0
            for record in self._engine.ledger.changes(where, (agent,), "updated"):
                self._score(record)
        return self._scores[agent]

    def _score(self, record: Record) -> None:
        settings, agent = self._engine.charter.settings.trust, record["origin"]["agent"]
        breaches = {found["id"] for found in record["findings"] if _is_breach(found)}
        step = 0.0
        if record["state"] == State.REJECTED:
            step = -max((settings.penalties.get(breach, settings.penalty) for breach in breaches), default=0)
        elif not breaches and any(file["before"] != file["after"] for file in record["files"]):
            step = settings.recovery
        self._scores[agent] = round(min(1.0, max(0.0, self._scores[agent] + step)), 6)

    def _rescore(self, record: Record) -> None:
        agent = record["origin"]["agent"]
        if record["state"] == State.APPLIED and record["decided_by"].startswith("rules"):
            if agent in self._scores:
                self._score(record)
        elif record["state"] not in (State.PENDING, State.QUARANTINED):
            self._scores.pop(agent, None)

    def probation(self, change: Change, record: Record | None) -> list[Finding]:
        """Keeps a change that has passed waiting, where its zone asks for several passes in a row."""
        needed = max((zone.passes for zone in self._zones(change)), default=1)
        done = (record.get("passes", 0) if record else 0) + 1
        if done >= needed:
            return []
        return [Finding("stage", "passes", Level.WAIT, f"It has passed {done} of {needed} scheduled reviews.", WAITING)]

    def next_pass(self, record: Record) -> float:
        """When a change on probation may be reviewed again; 0 for any other."""
        if not any(found["id"] == "passes" for found in record["findings"]):
            return 0
        zones = self._engine.charter.settings.zones
        minutes = max(zone.pass_minutes for name, zone in zones.items() for f in record["files"] if f["zone"] == name)
        return records.seconds(record["updated"]) + minutes * 60

    def _zones(self, change: Change) -> list[ZoneSettings]:
        return [self._engine.charter.settings.zones[edit.zone] for edit in change.edits]


def moved_lock(workspace: Workspace, change: Change, origin: Origin) -> list[Finding]:
    """The kernel keeps a locked file's name, so it has gone with a folder. Its rules may no longer load there."""
    gone = (edit.path for edit in change.edits if edit.before and not edit.after and origin["way"] == "direct")
    message = "This file is locked, and was moved away with its folder."
    remedy = "Move the folder back, or ask the operator to approve this."
    return [
        Finding("stage", "locked", Level.BLOCK, message, remedy, path) for path in gone if is_locked(workspace, path)
    ]


def _stands(edit: Edit, workspace: Workspace) -> bool:
    lines = set(workspace.files.get(edit.path, ABSENT).lines)
    added, removed = ({line for line in side.values() if line.strip()} for side in (edit.added, edit.removed))
    return bool(added or removed) and added <= lines and not (removed - added) & lines


def _is_critics_hold(found: records.FindingRecord) -> bool:
    return found["source"].startswith("critic:") and found["level"] == Level.BLOCK


def _is_breach(found: records.FindingRecord) -> bool:
    """A conflict or low trust is nobody's breach."""
    return found["level"] == Level.BLOCK and (found["source"] != "stage" or found["id"] == "rewording")


def _words(edits: tuple[Edit, ...]) -> frozenset[str]:
    lines = (line for edit in edits if edit.zone in PROSE for line in (*edit.added.values(), *edit.removed.values()))
    return frozenset(word[:6] for line in lines for word in _WORD.findall(line.lower()) if word not in _FILLER)


def _alike(a: frozenset[str], b: frozenset[str]) -> bool:
    return len(a & b) >= 2 and 2 * len(a & b) >= ALIKE * (len(a) + len(b))
