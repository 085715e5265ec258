"""`gate approve`, `gate reject` and `gate edit`."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import click

from gate.cli import output, signing
from gate.cli.reading import print_change
from gate.core import diff, display
from gate.core.change import Edit, Version, Zone
from gate.core.errors import Conflict, GateError
from gate.daemon import client
from gate.home import Home
from gate.ledger import convert
from gate.ledger.reader import Reader


@click.command()
@click.argument("change_id", metavar="ID")
@click.option("--yes", is_flag=True, help="Do not show the diff and ask first.")
@click.option("--append", is_flag=True, help="Remove nothing: add the change's new lines at the end of the file.")
@output.as_json
def approve(change_id: str, yes: bool, append: bool, as_json: bool) -> None:
    """Apply a held change, merged with what has landed since. Needs the operator's passphrase.

    If its own lines have changed since, nothing is applied and a fresh diff is shown. Approve again to apply that.
    """
    home = Home.find()
    operator = signing.Operator(home)
    with closing(Reader(home)) as reader:
        record = reader.change(change_id)
        if not yes and signing.at_terminal():
            print_change(reader, record)
            click.confirm("Append its new lines?" if append else "Apply this?", abort=True)
        operator.unlock("approve", id=record["id"])
        if not yes and not signing.at_terminal():
            raise click.UsageError("There is no terminal to confirm in. Read `gate show ID`, then pass --yes.")
        try:
            answer = operator.order("approve", id=record["id"], shown=convert.shown(record), append=append)
        except Conflict as conflict:
            if not as_json:
                print_change(reader, reader.change(record["id"]))
            raise Conflict(
                f"{conflict}\nThe change is now redrawn against today's file. Approve again to apply it."
            ) from None
    output.outcome(answer, as_json, explain=False)


@click.command()
@click.argument("change_id", metavar="ID")
@click.option("--reason", default="", help="Why, for the record.")
@click.option("--yes", is_flag=True, hidden=True)
@output.as_json
def reject(change_id: str, reason: str, yes: bool, as_json: bool) -> None:
    """Refuse a held change. Its text is kept, and is refused if it comes again. Needs the operator's passphrase."""
    home = Home.find()
    with closing(Reader(home)) as reader:
        record = reader.change(change_id)
    args = {"id": record["id"], "shown": convert.shown(record), "reason": display.safe(reason)}
    output.outcome(signing.Operator(home).order("reject", **args), as_json, explain=False)


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--yes", is_flag=True, help="Do not show the diff and ask first.")
def edit(path: Path, yes: bool) -> None:
    """Open a copy of a guarded file in $EDITOR, and apply the result unreviewed. Needs the operator's passphrase."""
    home, path = Home.find(), path.absolute()
    file, operator = client.call(home, "read", path=str(path)), signing.Operator(home)
    operator.unlock("edit")
    before = Version(diff.encode(file["text"] or ""))
    # Kept if anything goes wrong, so that no typing is lost.
    draft = Path(tempfile.mkdtemp(prefix="gate-edit-")) / path.name
    draft.write_bytes(before.data)
    try:
        click.edit(filename=str(draft))
        change = Edit(file["path"], Zone(file["zone"]), before, Version(draft.read_bytes()))
        # The draft lay where an agent could write, so the operator is shown the bytes that will be signed.
        if change.hunks and not yes and signing.at_terminal():
            click.echo("\n".join(output.diff(change)))
            click.confirm("Apply this?", default=True, abort=True)
        if change.hunks:
            args = {"path": str(path), "base": before.digest, "content": change.new.digest}
            output.outcome(operator.order("edit", change.new.data, **args), as_json=False)
        else:
            click.echo("Nothing was changed.")
    except GateError as error:
        raise type(error)(f"{error}\nYour draft is in {draft}.") from None
    shutil.rmtree(draft.parent)
