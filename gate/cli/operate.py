"""`gate operate`."""

import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from gate.charter import load
from gate.cli import output, signing
from gate.core import display
from gate.core.change import Edit
from gate.core.errors import BadInput
from gate.daemon import live
from gate.home import Home
from gate.ledger import convert
from gate.ledger.reader import Reader
from gate.rules.case import matches


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--only", metavar="PATTERN", multiple=True, help="Open only these files, named as in the charter.")
@click.option("--minutes", type=click.FloatRange(0, 1440, min_open=True), default=10, help="The longest lift.")
@click.option("--yes", is_flag=True, help="Approve what changed without being asked.")
@click.argument("command", metavar="-- COMMAND [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
def operate(only: tuple[str, ...], minutes: float, yes: bool, command: tuple[str, ...]) -> None:
    """Run COMMAND with this workspace's lock and review lifted, show what it changed, and log that as yours.

    A file that had an unreviewed edit beforehand, or that you decline, is reviewed as usual. Whatever else writes
    meanwhile looks like COMMAND, so read the diff or use --only. Needs the passphrase, and exits as COMMAND does.
    """
    home = Home.find()
    operator = signing.Operator(home)
    with closing(Reader(home)) as reader:
        roots = reader.workspaces()
    root = next((folder for folder in (Path.cwd(), *Path.cwd().parents) if str(folder) in roots), None)
    if root is None:
        raise BadInput("This folder is not in a guarded workspace.")
    this = {"workspace": str(root), "pid": os.getpid()}
    # Arguments may hold secrets, and an order cannot be erased.
    operator.order("lift", **this, paths=only or ["*"], seconds=minutes * 60, program=os.path.basename(command[0]))
    chosen: list[Edit] = []
    try:
        earlier = {edit.path for edit in _unapproved(home, root)}
        code = _run(command)
        changed = _unapproved(home, root)
        chosen = _confirmed([edit for edit in changed if edit.path not in earlier and _is_named(only, edit)], yes)
    finally:
        change = operator.order("relock", **this, files={e.path: convert.ref(e.after) for e in chosen})["change"]
    if change:
        click.echo(output.summary(change))
    for edit in changed:
        if not change or edit.path not in change["paths"]:
            click.echo(f"{display.one_line(edit.path)} is not part of this, and is reviewed as usual.")
    if not changed:
        click.echo("No guarded file changed.")
    raise SystemExit(code if code >= 0 else 128 - code)


def _unapproved(home: Home, root: Path) -> list[Edit]:
    with closing(Reader(home)) as reader:
        return list(live.unapproved(home, reader, load.parse(reader.sealed_files()), root))


def _is_named(only: tuple[str, ...], edit: Edit) -> bool:
    return not only or matches(only, edit.path)


def _run(command: Sequence[str]) -> int:
    # The command may run a repository's own scripts. They are not to sign orders.
    environment = {name: value for name, value in os.environ.items() if name != "GATE_PASSPHRASE_FILE"}
    # Ctrl-C is for the command. A handler, unlike ignoring, is not passed on to it.
    before = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.run(command, env=environment, check=False).returncode
    finally:
        signal.signal(signal.SIGINT, before)


def _confirmed(edits: list[Edit], yes: bool) -> list[Edit]:
    chosen = []
    for edit in edits:
        click.echo("\n".join(output.diff(edit)))
        if yes or not signing.at_terminal() or click.confirm("Approve this as your own change?"):
            chosen.append(edit)
    return chosen
