"""`gate approve` and `gate reject`."""

from contextlib import closing

import click

from gate.cli import output, signing
from gate.cli.reading import print_change
from gate.core import display
from gate.core.errors import Conflict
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
