"""What git is doing in a workspace. Only `changed_between` and `blob` run git; the rest reads its files."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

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

    @classmethod
    def of(cls, root: Path) -> "Repository | None":
        for top in (root, *root.parents):
            if (top / ".git/HEAD").is_file():
                return cls(top, top / ".git")
            if (pointer := _line(top / ".git")).startswith("gitdir: "):
                return cls(top, (top / pointer.removeprefix("gitdir: ")).resolve())
        return None

    def head(self) -> str:
        """The branch as `refs/heads/NAME`, or the commit if there is none."""
        return _line(self.folder / "HEAD").removeprefix("ref: ")

    def is_busy(self) -> bool:
        ages = {name: self._age(name) for name in ("index", "HEAD", *_LOCKS, *_SEQUENCES)}
        moved = min(ages["index"], ages["HEAD"], *(ages[name] for name in _SEQUENCES))
        patience = _STEP_SECONDS if any(ages[name] < float("inf") for name in _SEQUENCES) else GAP_SECONDS
        return moved < patience or any(ages[name] < float("inf") for name in _LOCKS)

    def _age(self, name: str) -> float:
        try:
            return abs(time.time() - os.stat(f"{self.folder}/{name}").st_ctime)
        except OSError:
            return float("inf")

    def worktrees(self) -> list["Repository"]:
        """The linked working trees that are checked out, and that name this repository in turn."""
        found = []
        for folder in sorted(self.folder.glob("worktrees/*")):
            other = Repository.of((folder / _line(folder / "gitdir")).resolve().parent)
            if other and other.folder == folder.resolve() and (folder / "index").exists() and not other.is_busy():
                found.append(other)
        return found

    def changed_between(self, old: str, new: str, root: Path) -> set[str]:
        """The paths below `root` that git itself rewrites when it goes from one head to the other."""
        names = _git(root, "diff-tree", "-r", "-z", "--name-only", "--relative", "--end-of-options", old, new)
        return set(map(os.fsdecode, (names or b"").split(b"\0")))


def blob(root: Path, revision: str, path: str) -> bytes | None:
    """A file as committed, or with an empty `revision` as staged. `path` is relative to `root`."""
    return _git(root, "cat-file", "blob", f"{revision}:./{path}")


def _git(root: Path, *args: str) -> bytes | None:
    # The agent writes the repository's configuration, so nothing in it may start a program.
    command = ["git", "-c", "core.fsmonitor=false", "-c", "protocol.allow=never", "--no-optional-locks", *args]
    env = os.environ | {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
    try:
        done = subprocess.run(command, cwd=root, env=env, capture_output=True, timeout=2, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout


def _line(path: Path) -> str:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            return os.fsdecode(os.read(descriptor, 4096)).strip().replace("\0", "")
        finally:
            os.close(descriptor)
    except OSError:
        return ""
