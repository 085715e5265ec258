"""Writes that go straight to a guarded file: noticed, grouped into changes, and left in place or taken back."""

import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from gate.core.change import Edit, Zone
from gate.core.errors import GateError
from gate.daemon import batching
from gate.daemon.branches import POLL_SECONDS, Branches
from gate.daemon.engine import Versions
from gate.daemon.latecomers import WRITER_SECONDS, Latecomers
from gate.daemon.pipeline import Job, Pipeline
from gate.daemon.sameness import SharedFiles, moved_folder
from gate.daemon.workers import Agenda, Workers
from gate.ledger.records import UNKNOWN, Origin
from gate.workspace.reading import Seen
from gate.workspace.watch import Watcher
from gate.workspace.workspace import Workspace

log = logging.getLogger(__name__)

# A write stays in its file this long while a quick critic reads it.
VERDICT_SECONDS = 1.0
# Editors and git delete a file just before they write it anew, and `rm` takes many in a row. So a deletion is
# judged once nothing has been deleted for a moment, or after the longest wait.
QUIET_SECONDS, DELETION_SECONDS = 0.1, 0.7
# With `.gate` gone too, the whole project is probably being removed, and restoring files would get in the way.
REMOVAL_SECONDS = 5.0


class DirectWrites:
    def __init__(self, pipeline: Pipeline, watcher: Watcher, branches: Branches) -> None:
        self._pipeline, self._engine, self._watcher = pipeline, pipeline.engine, watcher
        self._branches = branches
        pipeline.vouchers += [moved_folder, SharedFiles(pipeline.engine).vouch]
        self._latecomers = Latecomers(pipeline)
        self._paths: Agenda[tuple[Workspace, str]] = Agenda("direct", self._look)
        self._deadlines: Agenda[Job] = Agenda("deadlines", self._overdue)
        self._critics = Workers("critic", 2)
        # Writes that stand in their files while they are judged.
        self._judging: dict[tuple[Workspace, str], Job] = {}
        # Missing files that are not judged yet, with their successors; and when anything was last deleted.
        self._missing: defaultdict[Workspace, set[str]] = defaultdict(set)
        self._last_deletion: defaultdict[Workspace, float] = defaultdict(float)

    @property
    def idle(self) -> bool:
        return self._paths.idle and not self._judging

    def mark(self, workspace: Workspace, paths: Iterable[str]) -> None:
        """Have these paths compared with their approved versions. Any thread may call this."""
        for path in paths:
            self._paths.put((workspace, path))

    def sift(self, workspace: Workspace, paths: Iterable[str]) -> None:
        """As `mark`, for many paths of which few will differ. They are read here, so that no write waits for that."""
        self.mark(workspace, [path for path in paths if not self._is_as_approved(workspace, path)])

    def _is_as_approved(self, workspace: Workspace, path: str) -> bool:
        with suppress(OSError):
            seen = workspace.read(path)
            if (seen.version, seen.inode) == (workspace.files.get(path), workspace.inode(path)):
                if seen.version:
                    self._watcher.watch(workspace.root, path)
                return path not in workspace.known
        return False

    def note_deletion(self, workspace: Workspace) -> None:
        self._last_deletion[workspace] = time.monotonic()

    def _look(self, due: dict[tuple[Workspace, str], float]) -> None:
        by_workspace: defaultdict[Workspace, dict[str, float]] = defaultdict(dict)
        for (workspace, path), since in due.items():
            by_workspace[workspace][path] = since
        for workspace, paths in by_workspace.items():
            with self._engine.lock:
                if self._engine.workspaces.get(workspace.root) is not workspace or not workspace.root.is_dir():
                    continue
                try:
                    self._look_in(workspace, paths)
                except (GateError, OSError) as error:
                    self._evict(workspace, paths, error)

    def _evict(self, workspace: Workspace, paths: Iterable[str], error: Exception) -> None:
        """What cannot be put on record is not approved, so it may not stay."""
        log.error("A write in %s cannot be recorded now, and is tried again: %s", workspace.root, error)
        if not self._pipeline.observing:
            names = {name for path in paths for name in workspace.aliases(path)}
            news = {name: seen.version for name in names if (seen := self._difference(workspace, name))}
            self._engine.evict(workspace, news)

    def _look_in(self, workspace: Workspace, due: dict[str, float]) -> None:
        now = time.monotonic()
        for path, since in list(due.items()):
            due |= {name: since for name in workspace.aliases(path) if name not in due}
        due |= {path: now for path in self._missing.pop(workspace, ()) if path not in due}
        changed: dict[str, Seen] = {}
        for path, since in due.items():
            if seen := self._difference(workspace, path):
                if seen.busy and now - since < WRITER_SECONDS:
                    # Its closing is an event too, but one that comes a moment before the kernel counts it.
                    self._paths.put((workspace, path), min(0.05, 0.001 + (now - since) / 2), since)
                elif self._branches.must_wait(workspace, path, seen.version, since):
                    self._paths.put((workspace, path), POLL_SECONDS, since)
                else:
                    changed[path] = seen
        if not changed:
            return
        # A new file may be an old one under another name, whose going has not been noticed yet.
        if arrived := {s.version.digest for path, s in changed.items() if s.version and path not in workspace.files}:
            for path in [path for path, version in workspace.files.items() if version.digest in arrived]:
                if path not in due and (seen := self._difference(workspace, path)) and seen.version is None:
                    changed[path], due[path] = seen, now
        self._branches.follow(workspace)
        self._submit_granted(workspace, changed, due)
        deleted = {path for path, seen in changed.items() if seen.version is None}
        if deleted and (wait := self._wait_for_deletions(workspace, min(due[path] for path in deleted))):
            self._missing[workspace] = _with_successors(workspace, deleted, changed)
            for path in self._missing[workspace]:
                self._paths.put((workspace, path), wait, due[path])
                del changed[path]
        self._submit(
            workspace, *({path: changed[path] for path in sorted(group)} for group in _groups(workspace, changed))
        )

    def _submit_granted(self, workspace: Workspace, changed: dict[str, Seen], due: dict[str, float]) -> None:
        """A tool writes the files of one approved change one by one. Take them out of `changed` as one."""
        for path in list(changed):
            group = self._pipeline.grants.companions(workspace, path)
            if path not in changed or not group:
                continue
            seen = {name: changed.get(name) or self._difference(workspace, name) for name in group}
            if all(found and not found.busy for found in seen.values()):
                self._submit(workspace, {name: found for name, found in sorted(seen.items()) if found})
            elif time.monotonic() - due[path] < WRITER_SECONDS:
                self._paths.put((workspace, path), POLL_SECONDS, due[path])
                group = {path}
            else:
                continue
            for name in group:
                changed.pop(name, None)

    def _difference(self, workspace: Workspace, path: str) -> Seen | None:
        """What stands at a path, if that is news."""
        if (workspace, path) in self._judging or not (workspace.zone(path) or workspace.link_zone(path)):
            return None
        if workspace.is_lifted(path):
            return None
        seen = workspace.read(path)
        if not workspace.differs(path, seen.version):
            workspace.known.pop(path, None)
            if path in workspace.files:
                workspace.saw(path, seen.inode)
                self._watcher.watch(workspace.root, path)
            return None
        if seen.version == workspace.standing(path):
            # It is on record, and putting the approved version in its place has failed so far.
            self._engine.restore(workspace, [path])
            return None
        return seen

    def _wait_for_deletions(self, workspace: Workspace, since: float) -> float:
        now = time.monotonic()
        if (
            now - self._last_deletion[workspace] < REMOVAL_SECONDS
            and not (workspace.root / ".gate/.gitignore").exists()
        ):
            return max(0, since + REMOVAL_SECONDS - now)
        until = max(since, self._last_deletion[workspace]) + QUIET_SECONDS
        if any(judged is workspace for judged, _ in self._judging):
            until = now + QUIET_SECONDS  # The deleted text may be moving into a file that is being judged.
        return max(0, min(until, since + DELETION_SECONDS) - now)

    def _submit(self, workspace: Workspace, *changes: dict[str, Seen]) -> None:
        waiting, failures = deque(changes), list[Exception]()
        while waiting and not failures:
            for seen, answer in batching.take_some(self._engine, waiting, partial(self._screen, workspace)):
                if isinstance(answer, Exception):
                    failures.append(answer)
                    _forget(workspace, {path: found.version for path, found in seen.items()})
                elif answer:
                    self._send_to_critic(answer)
        if failures:
            raise failures[0]

    def _screen(self, workspace: Workspace, seen: dict[str, Seen]) -> Job | None:
        """The write's job, if it stays in its file for a critic."""
        pipeline = self._pipeline
        live = {path: found.version for path, found in seen.items()}
        edits = tuple(
            Edit(path, workspace.zone(path) or workspace.link_zone(path) or Zone.RULES, workspace.files.get(path), new)
            for path, new in live.items()
        )
        foreseen = self._branches.is_switching(workspace) or any(pipeline.grants.expects(workspace, e) for e in edits)
        if not pipeline.observing and not foreseen:
            edits = workspace.unstale(edits, max(found.changed for found in seen.values()))
        job = Job(workspace, edits, Origin(way="direct", agent=UNKNOWN), live)
        self._latecomers.expect(job, seen)
        workspace.known.update(live)
        if pipeline.screen(job):
            return None
        assert job.case is not None
        if pipeline.observing or pipeline.reviewer.is_quick(job.case):
            return job
        pipeline.postpone(job)
        return None

    def _send_to_critic(self, job: Job) -> None:
        paths = list(job.live)
        self._judging |= {(job.workspace, path): job for path in paths}
        self._critics.submit(lambda: self._judge(job, paths))
        if not self._pipeline.observing:
            self._deadlines.put(job, VERDICT_SECONDS)

    def _judge(self, job: Job, paths: list[str]) -> None:
        failure = None
        try:
            self._pipeline.finish(job)
        except (GateError, OSError) as error:
            failure = error
        finally:
            with self._engine.lock:
                if job.record:
                    self._pipeline.reviewing.discard(job.record["id"])
                else:
                    _forget(job.workspace, job.live)
                self._release(job, paths)
                if failure:
                    self._evict(job.workspace, paths, failure)

    def _overdue(self, jobs: dict[Job, float]) -> None:
        with self._engine.lock:
            for job in jobs:
                paths = [path for (_, path), judged in self._judging.items() if judged is job]
                if paths and not job.record:
                    try:
                        self._pipeline.postpone(job)
                    except (GateError, OSError) as error:
                        log.error("A write in %s stays until its verdict: %s", job.workspace.root, error)
                        continue
                    assert job.record is not None
                    self._pipeline.reviewing.add(job.record["id"])
                    self._release(job, paths)

    def _release(self, job: Job, paths: list[str]) -> None:
        for path in paths:
            if self._judging.get((job.workspace, path)) is job:
                del self._judging[job.workspace, path]
        # Without a record the ledger has failed, and looking again at once would only spin.
        self.mark(job.workspace, paths if job.record else ())


def _forget(workspace: Workspace, live: Versions) -> None:
    """A write that could not be put on record must count as news next time."""
    for path, version in live.items():
        if path in workspace.known and workspace.known[path] is version:
            del workspace.known[path]


def _with_successors(workspace: Workspace, deleted: set[str], changed: dict[str, Seen]) -> set[str]:
    """Deleted files, their other names, and the new files that carry on their text: a rename is one change."""
    group = {name for path in deleted for name in workspace.aliases(path) if name in changed}
    lines = {line for path in deleted for line in workspace.files[path].lines if line.strip()}
    new = ((path, seen.version) for path, seen in changed.items() if seen.version and path not in workspace.files)
    return group | {path for path, version in new if not lines.isdisjoint(version.lines)}


def _groups(workspace: Workspace, changed: dict[str, Seen]) -> Iterator[set[str]]:
    """Unrelated files are separate changes, so that one bad write holds no other."""
    deleted = {path for path, seen in changed.items() if seen.version is None}
    last = _with_successors(workspace, deleted, changed) if deleted else set()
    left = changed.keys() - last
    while left:
        group = workspace.aliases(min(left)) & left
        left -= group
        yield group
    if last:
        yield last
