"""Reading a git repository's objects.

Only plumbing that hands over stored bytes is run: never a diff, a checkout or anything that reads the index. So no
attribute, filter, diff driver or hook can hide a file or start a program, and nothing is fetched.
"""

import os
import subprocess
from contextlib import ExitStack
from functools import lru_cache
from typing import IO, NamedTuple, Self

from gate.core.errors import BadInput, Unavailable

_GIT = ("git", "-c", "core.fsmonitor=false", "-c", "core.commitGraph=false", "-c", "advice.graftFileDeprecated=false")
# Replacement refs and grafts would show other objects than those that get merged. A lazy fetch runs transports.
_ENVIRONMENT = {
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_GRAFT_FILE": os.devnull,
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_TERMINAL_PROMPT": "0",
}
WHOLE_HISTORY = "Fetch the whole history, with no filter (`fetch-depth: 0` in GitHub Actions)."


class Entry(NamedTuple):
    mode: str
    oid: str


class Repository:
    """The repository around the current folder."""

    def __init__(self) -> None:
        self._stack = ExitStack()
        self._readers: dict[str, tuple[IO[bytes], IO[bytes]]] = {}
        self.size = lru_cache(4096)(self._size)
        found = self._run("rev-parse", "--git-dir")
        if found.returncode:
            raise BadInput(f"Run this inside a git repository. Git says: {_complaint(found)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def commit(self, revision: str) -> str:
        found = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if found.returncode or not found.stdout.strip().isalnum():
            raise BadInput(f"{revision!r} is not a commit of this repository. In CI, fetch it first.")
        return found.stdout.decode().strip()

    def merge_base(self, base: str, head: str) -> str:
        found = self._run("merge-base", "--all", base, head).stdout.decode().split()
        if not found:
            raise Unavailable(f"The two commits have no common ancestor here. {WHOLE_HISTORY}")
        if len(found) > 1:
            raise Unavailable("The branch has several merge bases, so no one diff shows it. Merge the base into it.")
        return found[0]

    def first_parents(self, revisions: str) -> list[tuple[str, str | None]]:
        """The commits of a range, oldest first, each with its first parent. A merge stands for all that it brings."""
        found = self._run("rev-list", "--first-parent", "--parents", "--reverse", "--end-of-options", revisions, "--")
        if found.returncode:
            raise BadInput(f"{revisions!r} is not a range of commits. Git says: {_complaint(found)}")
        rows = map(str.split, found.stdout.decode().splitlines())
        return [(commit, parents[0] if parents else None) for commit, *parents in rows]

    def entries(self, commit: str) -> dict[str, Entry]:
        """Every folder, file, link and submodule of a commit, by its path from the top."""
        found = self._run("ls-tree", "-r", "-t", "-z", "--full-tree", commit)
        if found.returncode:
            raise Unavailable(f"Commit {commit[:12]} cannot be read: {_complaint(found)} {WHOLE_HISTORY}")
        entries = {}
        for row in found.stdout.decode("utf-8", "surrogateescape").split("\0")[:-1]:
            facts, _, path = row.partition("\t")
            mode, _, oid = facts.split()
            # A tree made by hand can list a name twice, or one that leads out of a check's scratch folder.
            if path in entries or not {"", ".", ".."}.isdisjoint(path.split("/")):
                raise Unavailable(f"Commit {commit[:12]} is malformed at the path {path!r}.")
            entries[path] = Entry(mode, oid)
        return entries

    def blob(self, oid: str) -> bytes:
        """Ask for its `size` first."""
        size, stream = self._ask("--batch", oid)
        data = stream.read(size + 1)
        if len(data) <= size:
            raise Unavailable(f"Object {oid[:12]} is damaged. Run `git fsck`.")
        return data[:size]

    def _size(self, oid: str) -> int:
        return self._ask("--batch-check", oid)[0]

    def _ask(self, mode: str, oid: str) -> tuple[int, IO[bytes]]:
        if mode not in self._readers:
            process = subprocess.Popen(
                [*_GIT, "cat-file", mode],
                env=os.environ | _ENVIRONMENT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            self._stack.enter_context(process)
            assert process.stdin is not None
            assert process.stdout is not None
            self._readers[mode] = process.stdin, process.stdout
        requests, answers = self._readers[mode]
        os.write(requests.fileno(), f"{oid}\n".encode())
        header = answers.readline().split()
        if header[1:2] != [b"blob"]:
            del self._readers[mode]  # Git may have ended, or be about to print something that is no blob.
            raise Unavailable(f"Object {oid[:12]} is not in this clone. {WHOLE_HISTORY}")
        return int(header[2]), answers

    def _run(self, *words: str) -> subprocess.CompletedProcess[bytes]:
        try:
            return subprocess.run(
                [*_GIT, *words],
                env=os.environ | _ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                check=False,
            )
        except OSError as error:
            raise Unavailable(f"Git cannot be run: {error.strerror}.") from None


def _complaint(result: subprocess.CompletedProcess[bytes]) -> str:
    return " ".join(result.stderr.decode(errors="replace").split())
