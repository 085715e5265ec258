"""Git's pre-commit hook: python -I -m gate.agents.commits GATE_HOME

Committed text that the gate has taken back makes the file differ from HEAD, and `git commit -a` would revert it.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path

from gate.core import diff, display, probe
from gate.core.errors import BadInput, GateError
from gate.home import Home
from gate.ledger import convert, queries
from gate.ledger.reader import Reader
from gate.workspace import git

_HEAD = "#!/bin/sh\n# Written by `gate connect git`, and removed by `gate disconnect git`.\n"


def line(home: Home) -> str:
    """The check as one line of shell. It lets the commit through if the gate is no longer installed."""
    command = shlex.join([sys.executable, "-I", "-m", "gate.agents.commits", str(home.root)])
    return f"[ ! -f {shlex.quote(__file__)} ] || [ ! -x {shlex.quote(sys.executable)} ] || {command} || exit 1"


def git_path(root: Path, name: str) -> Path | None:
    """Where git keeps one of its own files for this working tree, if it is one."""
    if git.Repository.of(root) is None:
        return None
    done = subprocess.run(["git", "rev-parse", "--git-path", name], cwd=root, capture_output=True, check=False)
    return None if done.returncode else root / os.fsdecode(done.stdout.removesuffix(b"\n"))


def _is_ours(hook: Path) -> bool:
    """Not if the user has added to it."""
    text = hook.read_bytes() if hook.is_file() else b""
    return text.startswith(_HEAD.encode()) and text.count(b"\n") == _HEAD.count("\n") + 1


def place(home: Home, root: Path) -> Path:
    """Where the hook can be written without touching one of the user's."""
    hook = git_path(root, "hooks/pre-commit")
    if hook is None:
        raise BadInput(f"{root} is not in a git repository.")
    if ".git" not in hook.parts or (os.path.lexists(hook) and not _is_ours(hook)):
        raise BadInput(f"{hook} is yours or your hook manager's, so it was left alone. Add this line:\n{line(home)}")
    return hook


def install(home: Home, hook: Path) -> None:
    hook.parent.mkdir(exist_ok=True)
    hook.write_bytes(os.fsencode(f"{_HEAD}{line(home)}\n"))
    hook.chmod(0o755)


def installed(root: Path) -> Path | None:
    hook = git_path(root, "hooks/pre-commit")
    return hook if hook and _is_ours(hook) else None


def reverted(home: Home, top: Path) -> Iterator[tuple[str, Path]]:
    """Each undecided change whose text is in HEAD and not in the commit being made, with its file."""

    # Expired changes pile up, and git is asked once a file however many there are.
    @cache
    def lines(root: Path, revision: str, path: str) -> set[str]:
        return {text.strip() for text in diff.split(diff.decode(git.blob(root, revision, path) or b""))}

    undecided = f"state IN ('pending', 'quarantined', 'expired') AND NOT ({queries.IS_PROBE})"
    with closing(Reader(home)) as reader:
        for record in reader.changes(undecided, [probe.wording()]):
            root = Path(record["workspace"])
            repository = git.Repository.of(root)
            if not (repository and repository.top == top and convert.is_kept(reader, record["files"])):
                continue
            for edit in convert.edits(reader, record):
                head, staged = lines(root, "HEAD", edit.path), lines(root, "", edit.path)
                added, removed = ({text.strip() for text in side.values()} for side in (edit.added, edit.removed))
                if (added & head - staged or removed & staged - head) - {""}:
                    yield record["id"], root / edit.path


def main() -> int:
    try:
        found = list(reverted(Home(Path(sys.argv[1])), Path.cwd().resolve()))
    except GateError as error:
        print(f"gate: this commit was not checked: {display.one_line(str(error))}", file=sys.stderr)
        return 0
    for change, path in found:
        print(
            f"gate: this commit would revert committed text in {display.one_line(str(path))}, which the gate has "
            f"taken back. Run `gate show {change}` and approve or reject it, or leave the file out of the commit.",
            file=sys.stderr,
        )
    return int(bool(found))


if __name__ == "__main__":
    sys.exit(main())
