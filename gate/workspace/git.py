"""What git is doing in a workspace. Only `changed_between` and `blob` run git; the rest reads its files."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from gate.workspace import owners
from gate.workspace.owners import Owner

# Between the steps of one command git holds no lock, so it counts as busy for this long after it last moved.
GAP_SECONDS = 0.1
_LOCKS = ("index.lock", "HEAD.lock")
_SEQUENCES = ("rebase-merge", "rebase-apply", "sequencer")
# A rebase that has stopped for a conflict or an edit may stay so for hours. One that is running moves all the time.
_STEP_SECONDS = 1.0


@dataclass(frozen=True)
class Repository:
    # The working tree's top folder, and its own folder of git's files.
    top: Path
    folder: Path
    # Under the system service: the user as whom its files are read and git is run.
    owner: Owner | None = None

    @classmethod
    def of(cls, root: Path, owner: Owner | None = None) -> "Repository | None":
        for top in (root, *root.parents):
            if (top / ".git/HEAD").is_file():
                return cls(top, top / ".git", owner)
            if (pointer := _line(top / ".git", owner)).startswith("gitdir: "):
                return cls(top, (top / pointer.removeprefix("gitdir: ")).resolve(), owner)
        return None

    def head(self) -> str:
        """The branch as `refs/heads/NAME`, or the commit if there is none."""
        return _line(self.folder / "HEAD", self.owner).removeprefix("ref: ")

    def is_busy(self) -> bool:
        # Locks first: git renames each to its file, which in the other order could happen unseen between two looks.
        ages = {name: self.age(name) for name in (*_LOCKS, "index", "HEAD", *_SEQUENCES)}
        moved = min(ages["index"], ages["HEAD"], *(ages[name] for name in _SEQUENCES))
        patience = _STEP_SECONDS if any(ages[name] < float("inf") for name in _SEQUENCES) else GAP_SECONDS
        return moved < patience or any(ages[name] < float("inf") for name in _LOCKS)

    def may_move_head(self) -> bool:
        """A checkout writes the files, then the index, then HEAD. On a busy machine the last can be a while coming."""
        return min(self.age("HEAD"), _STEP_SECONDS) > self.age("index")

    def age(self, name: str) -> float:
        """Seconds since one of git's files changed."""
        try:
            return abs(time.time() - os.stat(f"{self.folder}/{name}").st_ctime)
        except OSError:
            return float("inf")

    def worktrees(self) -> list["Repository"]:
        """The linked working trees that are checked out, and that name this repository in turn."""
        found = []
        for folder in sorted(self.folder.glob("worktrees/*")):
            other = Repository.of((folder / _line(folder / "gitdir", self.owner)).resolve().parent, self.owner)
            if other and other.folder == folder.resolve() and (folder / "index").exists() and not other.is_busy():
                found.append(other)
        return found

    def changed_between(self, old: str, new: str, root: Path) -> set[str]:
        """The paths below `root` that git itself rewrites when it goes from one head to the other."""
        options = "-r", "-z", "--name-only", "--relative", "--end-of-options"
        names = _git(root, self.owner, "diff-tree", *options, old, new)
        return set(map(os.fsdecode, (names or b"").split(b"\0")))


def blob(root: Path, revision: str, path: str, owner: Owner | None = None) -> bytes | None:
    """A file as committed, or with an empty `revision` as staged. `path` is relative to `root`."""
    return _git(root, owner, "cat-file", "blob", f"{revision}:./{path}")


def _git(root: Path, owner: Owner | None, *args: str) -> bytes | None:
    # The agent writes the repository's configuration, so nothing in it may start a program.
    command = ["git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--no-optional-locks", *args]
    # The owner can read the environment of a process of theirs, and the service's may hold keys.
    env = ({"PATH": os.defpath} if owner else dict(os.environ)) | {
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_ALLOW_PROTOCOL": "none",
    }
    try:
        with owners.started(
            owner, command, cwd=root, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as git:
            output, _ = git.communicate(timeout=2)
    except (OSError, subprocess.SubprocessError):
        return None
    return None if git.returncode else output


def _line(path: Path, owner: Owner | None) -> str:
    try:
        with owners.acting(owner):
            descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.fsdecode(os.read(descriptor, 4096)).strip().replace("\0", "")
        finally:
            os.close(descriptor)
    except OSError:
        return ""
