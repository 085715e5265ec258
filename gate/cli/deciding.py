"""`gate approve`, `gate reject` and `gate edit`."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import click

from gate.cli import options, output, signing
from gate.cli.reading import print_change
from gate.core import diff, display
from gate.core.change import Edit, Version, Zone
from gate.core.errors import Conflict
from gate.daemon import client
from gate.daemon.desk import Desk
from gate.home import Home
from gate.ledger.reader import Reader

_teach = click.option("--teach", is_flag=True, help="Also save the cited lines as an example under their article.")


@click.command()
@click.argument("change_id", metavar="ID")
@options.yes
@click.option("--append", is_flag=True, help="Remove nothing: add the change's new lines at the end of the file.")
@_teach
@output.as_json
def approve(change_id: str, yes: bool, append: bool, teach: bool, as_json: bool) -> None:
    """Apply a held change, merged with what has landed since. Needs the operator's passphrase.

    If its own lines have changed since, nothing is applied and a fresh diff is shown. Approve again to apply that.
    """
    home = Home.find()
    operator = signing.Operator(home)
    desk = Desk(home, operator.order)
    with closing(Reader(home)) as reader:
        record = reader.change(change_id)
        if signing.may_confirm(yes):
            print_change(reader, record)
            click.confirm("Append its new lines?" if append else "Apply this?", abort=True)
        operator.unlock("approve", id=record["id"])
        if not yes and not signing.at_terminal():
            raise click.UsageError("There is no terminal to confirm in. Read `gate show ID`, then pass --yes.")
        try:
            output.outcome(desk.approve(record, append=append), as_json, explain=False)
        except Conflict:
            if not as_json:
                print_change(reader, reader.change(record["id"]))
            raise
    if teach:
        desk.teach(record, holds=False)


@click.command()
@click.argument("change_id", metavar="ID")
@click.option("--reason", default="", help="Why, for the record and for the agent.")
@click.option("--yes", is_flag=True, hidden=True)
@_teach
@output.as_json
def reject(change_id: str, reason: str, yes: bool, teach: bool, as_json: bool) -> None:
    """Refuse a held change. Its text is kept, and is refused if it comes again. Needs the operator's passphrase."""
    home = Home.find()
    with closing(Reader(home)) as reader:
        record = reader.change(change_id)
    desk = Desk(home, signing.Operator(home).order)
    output.outcome(desk.reject(record, reason), as_json, explain=False)
    if teach:
        desk.teach(record, holds=True)


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@options.yes
def edit(path: Path, yes: bool) -> None:
    """Open a copy of a guarded file in $EDITOR, and apply the result unreviewed. Needs the operator's passphrase."""
    home, path = Home.find(), path.absolute()
    file, operator = client.call(home, "read", path=str(path)), signing.Operator(home)
    operator.unlock("edit")
    start = Version(diff.encode(file["text"] or ""))
    with drafting(Edit(file["path"], Zone(file["zone"]), start, start), yes) as change:
        if change.hunks:
            args = {"path": str(path), "base": start.digest, "content": change.new.digest}
            output.outcome(operator.order("edit", change.new.data, **args), as_json=False)
        else:
            click.echo("Nothing was changed.")


@contextmanager
def drafting(start: Edit, yes: bool = False) -> Iterator[Edit]:
    """An edit with its result as the operator's editor left it. If the block fails, the draft is kept."""
    draft = Path(tempfile.mkdtemp(prefix="gate-edit-")) / Path(start.path).name
    draft.write_bytes(start.new.data)
    try:
        click.edit(filename=str(draft))
        change = replace(start, after=(start.after or start.old).holding(draft.read_bytes()))
        # The draft lay where an agent could write, so the operator is shown the bytes that will be signed.
        if change.hunks and signing.may_confirm(yes):
            click.echo("\n".join(output.diff(change)))
            click.confirm("Apply this?", default=True, abort=True)
        yield change
    except BaseException:
        click.echo(f"Your draft is in {display.one_line(str(draft))}.", err=True)
        raise
    shutil.rmtree(draft.parent)
