"""`gate uninstall`."""

import os
import shutil
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import click

from gate.cli import connecting, service, signing
from gate.core import display
from gate.core.lifecycle import State
from gate.daemon.staging import RESULTS
from gate.home import Home
from gate.ledger.reader import Reader
from gate.ledger.verify import WITNESS

# What the gate itself wrote. Anything else in `.gate/` is somebody's text, and may be its only copy.
OURS = (RESULTS, WITNESS, ".gate/.gitignore", ".gate/reserve")


@click.command()
@click.option("--yes", is_flag=True, help="Ask nothing but the passphrase.")
def uninstall(yes: bool) -> None:
    """Remove the hooks, the service and each .gate folder, and stop the daemon. Needs the operator's passphrase.

    Guarded files stay as they are. The ledger stays, with every held text.
    """
    home = Home.find()
    home.require_own()
    operator = signing.Operator(home)
    operator.unlock("release")
    if not yes and signing.at_terminal():
        click.confirm("Stop guarding every folder, and remove the gate's hooks and service?", abort=True)
    connecting.disconnect_all(operator)
    service.remove(operator)
    service.stop_daemon(home)
    with closing(Reader(home)) as reader:
        guarded, log = reader.workspaces(), reader.log_name()
        ever_guarded = dict.fromkeys(entry["workspace"] for entry in reader.entries("baseline"))
        undecided = reader.count(State.QUARANTINED) + reader.count(State.PENDING)
    for root in guarded:
        operator.order("release", root=root)
        _say(f"{root} is no longer guarded.")
    for root in ever_guarded:
        if root in guarded or _was_left_by(Path(root), log):
            _clear(home, Path(root))
    _say(f"The ledger stays in {home.root}. `gate log`, `gate show` and `gate verify` still read it.")
    if undecided:
        _say(f"It has the text of {undecided} undecided change{'s' * (undecided != 1)}.")


def _was_left_by(root: Path, log: str) -> bool:
    """A folder that was released earlier may be under another gate by now."""
    witness = root / WITNESS
    return not witness.is_file() or witness.read_bytes().startswith(f"{log}\n".encode())


def _clear(home: Home, root: Path) -> None:
    folder = root / ".gate"
    if folder.is_symlink() or not folder.is_dir() or home.root.is_relative_to(folder):
        return
    ours = [root / name for name in OURS]
    # No link is followed, here or below: a link is moved or removed as a link.
    texts = [
        path
        for parent, folders, files in os.walk(folder)
        for path in (Path(parent, name) for name in (*folders, *files))
        if (path.is_symlink() or path.is_file()) and not any(map(path.is_relative_to, ours))
    ]
    if texts:
        (home.root / "kept").mkdir(exist_ok=True)
        place = Path(tempfile.mkdtemp(prefix=f"{root.name[:100]}-", dir=home.root / "kept"))
        for path in texts:
            target = place / path.relative_to(folder)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)
        _say(f"Moved {len(texts)} staged or kept file{'s' * (len(texts) != 1)} from {folder} to {place}.")
    for path in ours:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    # Only empty folders go, so that nothing written meanwhile is lost.
    for parent, _, _ in os.walk(folder, topdown=False):
        with suppress(OSError):
            os.rmdir(parent)
    if folder.exists():
        _say(f"{folder} still holds something that is not the gate's, and was left.")


def _say(line: str) -> None:
    click.echo(display.one_line(line))
