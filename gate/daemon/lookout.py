"""Where to look: routes file events, walks new folders, and scans for what events have missed."""

import errno
import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname

from gate.charter.load import PROMPTS
from gate.core.change import digest
from gate.core.lifecycle import State
from gate.daemon import sealing, staging
from gate.daemon.branches import Branches
from gate.daemon.direct import DirectWrites
from gate.daemon.intake import Intake
from gate.daemon.pipeline import Pipeline
from gate.daemon.staging import STAGING, Staging
from gate.daemon.workers import Agenda
from gate.ledger.records import Record
from gate.workspace import watch
from gate.workspace.watch import Sign
from gate.workspace.workspace import Workspace
from gate.workspace.writer import TEMPORARY

log = logging.getLogger(__name__)

# A worktree that takes longer than this to check out is found by the next scan.
CHECKOUT_SECONDS = 5


class Lookout:
    def __init__(self, pipeline: Pipeline, intake: Intake) -> None:
        self._engine = pipeline.engine
        self.watcher = watch.create(self._on_event)
        self._branches = Branches(pipeline)
        self.direct = DirectWrites(pipeline, self.watcher, self._branches)
        self._worktrees: Agenda[Workspace] = Agenda("worktrees", self._cover_worktrees)
        self._git_folders: dict[Path, Workspace] = {}
        self._worktree_news: dict[Workspace, float] = {}
        self._fences: dict[str, threading.Event] = {}
        self._staging = Staging(pipeline.engine, intake)
        self._folders: Agenda[tuple[Workspace, str]] = Agenda("folders", self._walk_due)
        self._charter: Agenda[None] = Agenda("charter", self._check_charter)
        # The inode of each root when it was last walked: a folder that was made anew has no watches.
        self._roots: dict[Workspace, int] = {}
        self.troubles: dict[Path, str] = {}
        self._engine.listeners.append(self._on_change)

    def scan(self, *, walk: bool = False, only: Workspace | None = None) -> None:
        """Reread every guarded file. With `walk`, and for a new workspace, also search for files and folders."""
        self._charter.put(None)
        self._engine.relock()
        self._scan([only] if only else list(self._engine.workspaces.values()), walk)
        for reserve in self._engine.reserves():
            reserve.keep()

    def catch_up(self, workspace: Workspace, seconds: float) -> None:
        """Events come in order. Once our own marker's has arrived, so has that of every earlier write."""
        deadline, path = time.monotonic() + seconds, f".gate/fence-{os.urandom(8).hex()}"
        passed = self._fences[path] = threading.Event()
        try:
            with workspace.tree.acting():
                os.close(os.open(workspace.root / path, os.O_CREAT | os.O_EXCL, 0o600))
                os.unlink(workspace.root / path)
            passed.wait(seconds)
        except OSError:
            self.direct.mark(workspace, workspace.named())
        finally:
            del self._fences[path]
        while not (self._folders.idle and self.direct.idle) and time.monotonic() < deadline:
            time.sleep(0.001)

    def _cover_worktrees(self, due: dict[Workspace, float]) -> None:
        for workspace, since in due.items():
            if repository := self._branches.find(workspace):
                for folder in ("", "worktrees"):
                    self._git_folders[repository.folder] = workspace
                    self._watch(repository.folder, folder)
                self._scan(self._branches.cover_worktrees(workspace), True)
                # A new worktree's folder appears first, and its files some time later.
                if time.monotonic() - self._worktree_news.get(workspace, -CHECKOUT_SECONDS) < CHECKOUT_SECONDS:
                    self._worktrees.put(workspace, 0.1, since)

    def _scan(self, workspaces: list[Workspace], walk: bool) -> None:
        for workspace in workspaces:
            if workspace not in self._roots:
                self._branches.find(workspace)
            self._worktrees.put(workspace)
            try:
                inode = workspace.root.stat().st_ino
                staging.lay_out(workspace)
            except OSError as error:
                self._roots.pop(workspace, None)
                if not workspace.root.is_dir():
                    continue
                if error.errno != errno.EROFS:  # `status` names that, with its fix.
                    self.troubles[workspace.root] = f"{workspace.root}/.gate cannot be written: {error.strerror}."
                inode = 0
            if walk or self._roots.get(workspace) != inode:
                self._walk(workspace, "", tidy=workspace not in self._roots)
                self._roots[workspace] = inode
            else:
                self._walk(workspace, ".gate")
                self.direct.sift(workspace, workspace.named())

    def _on_event(self, root: Path, path: str, sign: Sign) -> None:
        workspace = self._engine.workspaces.get(root)
        if workspace is None:
            if root == self._engine.home.charter:
                self._charter.put(None, 0.02)
            elif path == "HEAD" and root in self._git_folders:
                self._branches.expect_switch(self._git_folders[root])
            elif path.startswith("worktrees") and root in self._git_folders:
                self._worktree_news[self._git_folders[root]] = time.monotonic()
                self._worktrees.put(self._git_folders[root])
            return
        if TEMPORARY.fullmatch(basename(path)):
            return
        if path == ".git":
            self._worktrees.put(workspace, 0.1)
        if passed := self._fences.get(path):
            passed.set()
        if sign is Sign.FOLDER:
            self._folders.put((workspace, path))
        if path.startswith(".gate/"):
            if path.startswith(STAGING + "/") and sign not in (Sign.GONE, Sign.FOLDER):
                self._staging.mark(workspace, path, whole=sign is Sign.ARRIVED)
            return
        if sign in (Sign.GONE, Sign.FOLDER):
            self.direct.note_deletion(workspace)
        if workspace.zone(path) or (sign in (Sign.APPEARED, Sign.ARRIVED) and workspace.link_zone(path)):
            self.direct.mark(workspace, [path])

    def _on_change(self, record: Record) -> None:
        """What has been applied may have a new inode to watch, or be a link to a folder to walk."""
        if record["state"] == State.APPLIED and (workspace := self._engine.workspaces.get(Path(record["workspace"]))):
            for file in record["files"]:
                self.direct.mark(workspace, [file["path"]])
                if any("link" in side for side in (file["before"], file["after"]) if side):
                    self._folders.put((workspace, file["path"]))

    def _walk_due(self, due: dict[tuple[Workspace, str], float]) -> None:
        for workspace, folder in due:
            if not any((workspace, outer) in due for outer in ("", dirname(folder)) if outer != folder):
                self._walk(workspace, folder)

    def _walk(self, workspace: Workspace, start: str, *, tidy: bool = False) -> None:
        def enter(folder: str) -> bool:
            wanted = folder in (".gate", STAGING) or folder.startswith(STAGING + "/") or workspace.enters(folder)
            if wanted:
                self._watch(workspace.root, folder)
            return wanted

        below, found = start and start + "/", []
        if not os.path.islink(workspace.root / start) or start in workspace.files:
            for path, is_link in workspace.tree.walk(start, enter):
                if path.startswith(STAGING + "/"):
                    self._staging.mark(workspace, path)
                elif workspace.zone(path) or (is_link and workspace.link_zone(path)):
                    found.append(path)
                elif tidy and TEMPORARY.fullmatch(basename(path)):
                    self._tidy(workspace, path)
        self.direct.sift(workspace, {*found, *(path for path in workspace.named() if path.startswith(below))})

    def _watch(self, root: Path, folder: str) -> None:
        try:
            self.watcher.watch(root, folder)
        except OSError as error:
            self.troubles[root] = (
                f"Not every folder of {root} is watched ({error.strerror}), so a write may wait for the next scan. "
                "Raise fs.inotify.max_user_watches, or add large folders to `ignore`."
            )

    def _tidy(self, workspace: Workspace, path: str) -> None:
        """A crash left one of our temporary files. It is kept unless the ledger has its text."""
        with self._engine.lock:
            left = workspace.read(path).version
            if left is None:
                return
            with suppress(OSError):
                if not left.fault and (not left.data or self._engine.ledger.has_text(digest(left.data))):
                    workspace.tree.remove(path)
                else:
                    workspace.tree.set_aside(path)

    def _check_charter(self, due: dict[None, float]) -> None:
        with self._engine.lock:
            if not sealing.restore(self._engine, due[None]):
                self._charter.put(None, 0.02, due[None])
        for folder in ("", PROMPTS):
            self._watch(self._engine.home.charter, folder)
