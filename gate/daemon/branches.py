"""Living with git: waiting for it, remembering what each branch had approved, and covering new worktrees."""

import logging
import math
import time
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from gate.core import display
from gate.core.change import Edit, Version, Zone
from gate.core.lifecycle import State
from gate.daemon import accounts, baseline
from gate.daemon.pipeline import Pipeline
from gate.daemon.vouching import Vouch
from gate.daemon.workers import Agenda, Workers
from gate.ledger import convert
from gate.ledger.records import UNKNOWN, Origin, Record, Ref
from gate.workspace import git
from gate.workspace.git import Repository
from gate.workspace.workspace import Workspace

log = logging.getLogger(__name__)

# A write waits for git at most this long, and writes wait at most so long in a minute: a fake lock buys little.
WAIT_SECONDS, WAIT_SECONDS_A_MINUTE = 3.0, 15.0
POLL_SECONDS = 0.02
# A branch's approvals count for the writes that come with the switch to it, and for no later one.
SWITCH_SECONDS = 5.0
JUST_NOW_SECONDS = 1.5

Snapshot = dict[str, Ref | None]


@dataclass
class _Tracked:
    repository: Repository
    head: str
    # What was approved on each branch when it was last left.
    left: dict[str, Snapshot] = field(default_factory=dict)
    # The last switch: when it was, and what git should have written for it.
    switched: float = 0
    expected: Snapshot = field(default_factory=dict)
    # What was approved when git began its present command. Settings may be judged before it has moved HEAD.
    before: Snapshot | None = None
    polls: deque[float] = field(default_factory=deque)
    seen_busy: float = -math.inf
    gave_up: bool = False


class Branches:
    def __init__(self, pipeline: Pipeline) -> None:
        self._engine = pipeline.engine
        self._tracked: dict[Workspace, _Tracked] = {}
        self._switches: Agenda[Workspace] = Agenda("switches", self._await_git)
        self._announcer = Workers("git", 1)
        pipeline.vouchers += [self._vouch, self._stashed]
        self._engine.listeners.append(self._on_change)

    def find(self, workspace: Workspace) -> Repository | None:
        """Look for the workspace's repository, which may have been made or removed since the last time."""
        repository = None if workspace.only else Repository.of(workspace.root, workspace.tree.owner)
        with self._engine.lock:
            if repository is None:
                self._tracked.pop(workspace, None)
            elif workspace not in self._tracked or self._tracked[workspace].repository != repository:
                entries = [e for e in self._engine.ledger.entries("branch") if e["workspace"] == str(workspace.root)]
                left = {entry["left"]: entry["approved"] for entry in entries}
                head = self._engine.ledger.memo(f"head {workspace.root.as_uri()}")
                self._tracked[workspace] = _Tracked(repository, head or repository.head(), left)
                if head is None:
                    self._engine.ledger.remember(f"head {workspace.root.as_uri()}", self._tracked[workspace].head)
        return repository

    def must_wait(self, workspace: Workspace, path: str, version: Version | None, since: float) -> bool:
        """Whether to leave a write alone for another moment, because git is in the middle of something."""
        tracked = self._tracked.get(workspace)
        if tracked is None:
            return False
        familiar = any(_same(snapshot.get(path), version) for snapshot in tracked.left.values())
        awaits_head = familiar and path not in tracked.expected and tracked.repository.may_move_head()
        if not (awaits_head or tracked.repository.is_busy()):
            tracked.gave_up = False
            return False
        now = tracked.seen_busy = time.monotonic()
        tracked.before = tracked.before or _snapshot(workspace)
        self.expect_switch(workspace)
        # An agent reloads these at once, so they wait only if some branch has had exactly this approved.
        if workspace.zone(path) is Zone.CONTROL and not familiar:
            return False
        while tracked.polls and tracked.polls[0] < now - 60:
            tracked.polls.popleft()
        if not tracked.polls or now - tracked.polls[-1] >= POLL_SECONDS:
            tracked.polls.append(now)
        if not tracked.gave_up and (
            now - since > WAIT_SECONDS or len(tracked.polls) * POLL_SECONDS > WAIT_SECONDS_A_MINUTE
        ):
            tracked.gave_up = True
            self._engine.notice("git", workspace=str(workspace.root), waited=round(now - since, 1))
            log.warning("Git has been busy in %s for too long, so writes are reviewed without waiting.", workspace.root)
        return not tracked.gave_up

    def expect_switch(self, workspace: Workspace) -> None:
        """Look at HEAD as soon as git is done, also if no guarded file changes."""
        self._switches.put(workspace, POLL_SECONDS)

    def _await_git(self, due: dict[Workspace, float]) -> None:
        for workspace, since in due.items():
            with self._engine.lock:
                if tracked := self._tracked.get(workspace):
                    if tracked.repository.is_busy() and time.monotonic() - since < WAIT_SECONDS:
                        self._switches.put(workspace, POLL_SECONDS, since)
                    else:
                        self.follow(workspace)
                        tracked.before = None

    def follow(self, workspace: Workspace) -> None:
        """Notice a switch of branch. Call with the lock held, before the writes that came with it are judged."""
        tracked = self._tracked.get(workspace)
        if tracked is None or (head := tracked.repository.head()) in ("", tracked.head):
            return
        ledger, old = self._engine.ledger, tracked.head
        approved, tracked.before = tracked.before or _snapshot(workspace), None
        with ledger.transaction():
            if approved != tracked.left.get(old):
                ledger.append("branch", {"workspace": str(workspace.root), "left": old, "approved": approved})
            ledger.remember(f"head {workspace.root.as_uri()}", head)
        tracked.left[old], tracked.head = approved, head
        tracked.switched, tracked.expected = time.monotonic(), {}
        if (known := tracked.left.get(head)) is not None and known != approved:
            # Only what git rewrites: a switch is no excuse to bring back an old copy of an untracked file.
            rewritten = tracked.repository.changed_between(old, head, workspace.root)
            tracked.expected = {path: known.get(path) for path in rewritten & (known.keys() | approved.keys())}

    def _vouch(self, workspace: Workspace, edits: tuple[Edit, ...]) -> Vouch | None:
        tracked = self._tracked.get(workspace)
        if tracked is None or time.monotonic() - tracked.switched > SWITCH_SECONDS:
            return None
        # A link to a rewritten file changes with it, although git does not touch the link.
        names = {edit.path: workspace.aliases(edit.path) & tracked.expected.keys() for edit in edits}
        known = tracked.left.get(tracked.head, {})
        if not all((names[e.path] or e.pulled) and _same(known.get(e.path), e.after) for e in edits):
            return None
        for edit in edits:
            tracked.expected.pop(edit.path, None)
        return Vouch(Origin(way="git", agent=UNKNOWN), f"branch:{tracked.head}", waives=frozenset("*"))

    def _stashed(self, workspace: Workspace, edits: tuple[Edit, ...]) -> Vouch | None:
        """What `git stash` has just put away is not lost. Whether a rule may go is still the critic's to say."""
        tracked = self._tracked.get(workspace)
        if tracked is None or tracked.repository.age("refs/stash") > SWITCH_SECONDS:
            return None
        root, owner = workspace.root, tracked.repository.owner
        for edit in edits:
            stashed = (git.blob(root, revision, edit.path, owner) for revision in ("stash", "stash^3"))
            if (
                git.blob(root, "HEAD", edit.path, owner) != (edit.after and edit.new.data)
                or edit.old.data not in stashed
            ):
                return None
        return Vouch(Origin(way="git", agent=UNKNOWN), waives=frozenset({"loss"}))

    def is_switching(self, workspace: Workspace) -> bool:
        """Whether git has just rewritten files. Those are whole versions, and never stale."""
        tracked = self._tracked.get(workspace)
        return bool(tracked and time.monotonic() - tracked.seen_busy < JUST_NOW_SECONDS)

    def cover_worktrees(self, workspace: Workspace) -> list[Workspace]:
        """Guard new worktrees, and let go of removed ones. Returns those that have joined."""
        engine, tracked = self._engine, self._tracked.get(workspace)
        if tracked is None:
            return []
        key, joined = f"worktrees {workspace.root.as_uri()}", []
        with engine.lock:
            before: list[str] = engine.ledger.memo(key) or []
            # A worktree that an operator has released stays in this list, so it is not taken up again.
            covered = [root for root in before if Path(root).exists()]
            for gone in map(Path, set(before).difference(covered)):
                if gone in engine.workspaces:
                    baseline.release(engine, gone)
            for other in tracked.repository.worktrees():
                root = other.top / workspace.root.relative_to(tracked.repository.top)
                outer = engine.workspace_of(root)
                inside = outer and outer.enters(root.relative_to(outer.root).as_posix())
                if (
                    root.is_dir()
                    and not inside
                    and accounts.is_same_owners(workspace, root)
                    and str(root) not in covered
                ):
                    joined.append(self._inherit(workspace, root, tracked.left.get(other.head())))
                    covered.append(str(root))
            if covered != before:
                engine.ledger.remember(key, covered)
        return joined

    def _inherit(self, parent: Workspace, root: Path, branch: Snapshot | None) -> Workspace:
        """A worktree starts from what is approved in its parent or on its branch. Whatever differs is reviewed."""
        workspace = Workspace(root, parent.charter, owner=parent.tree.owner)
        edits = []
        for path in {*parent.files, *(branch or ())}:
            there = workspace.read(path).version
            if there is None:
                continue
            approved = there if branch and _same(branch.get(path), there) else parent.files.get(path)
            if approved:
                start = there if (there.data, there.link) == (approved.data, approved.link) else approved
                edits.append(Edit(path, parent.zone(path) or Zone.RULES, None, start))
        baseline.log(self._engine, root, edits, worktree_of=str(parent.root), **accounts.on_record(workspace))
        baseline.take(workspace, edits)
        self._engine.enrol(workspace)
        return workspace

    def _on_change(self, record: Record) -> None:
        root = Path(record["workspace"])
        if record["state"] == State.QUARANTINED and self.is_switching(self._engine.workspaces[root]):
            repository = self._tracked[self._engine.workspaces[root]].repository
            self._announcer.submit(lambda: _announce(root, repository, record))


def _snapshot(workspace: Workspace) -> Snapshot:
    return {path: convert.ref(version) for path, version in workspace.files.items()}


def _same(ref: Ref | None, version: Version | None) -> bool:
    """Git keeps content and links, and of a mode only whether it is executable."""
    if ref is None or version is None:
        return ref is None and version is None
    return (ref["digest"], ref.get("link"), ref["mode"] & 0o100, None) == (
        version.digest,
        version.link,
        version.mode & 0o100,
        version.fault,
    )


def _announce(root: Path, repository: Repository, record: Record) -> None:
    deadline = time.monotonic() + WAIT_SECONDS
    while repository.is_busy() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    for file in record["files"]:
        committed = git.blob(root, "HEAD", file["path"], repository.owner)
        if _same(
            file["after"], None if committed is None else Version(committed, (file["after"] or {"mode": 0})["mode"])
        ):
            log.warning(
                "COMMITTED TEXT WAS TAKEN BACK: %s now differs from HEAD, and committing it would undo that commit. "
                "Decide with `gate show %s`.",
                display.one_line(str(root / file["path"])),
                record["id"],
            )
