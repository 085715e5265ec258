"""`gate verify`, `gate redact` and `gate drift`."""

import os
import sys
from contextlib import closing

import click

from gate.cli import output, signing
from gate.core import display
from gate.core.change import digest
from gate.core.errors import Corrupt, Unavailable
from gate.daemon import client
from gate.home import Home
from gate.ledger.reader import Reader


@click.command()
@output.as_json
def verify(as_json: bool) -> None:
    """Check the log, its checkpoints, the stored texts and the live files. Exits 0 only if all agree."""
    from gate.daemon import live
    from gate.ledger.verify import verify as verify_ledger

    def progress(done: int) -> None:
        if sys.stderr.isatty():
            click.echo(f"{done:,} entries checked\r", err=True, nl=False)

    home, entries = Home.find(), None
    try:
        entries = verify_ledger(home, progress)
        problems = live.differences(home)
    except Corrupt as error:
        problems = [str(error)]
    if as_json:
        output.print_json({"ok": not problems, "entries": entries, "problems": problems})
    elif problems:
        click.secho("\n".join(f"FAILED: {display.one_line(problem)}" for problem in problems), fg="red")
    else:
        click.secho(f"Verified: {entries:,} entries, their texts and the live files agree.", fg="green")
    raise SystemExit(1 if problems else 0)


@click.command()
@click.argument("change_id", metavar="[ID]", required=False)
@click.option("--text", is_flag=True, help="Erase a text that you type, or that comes on standard input.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def redact(change_id: str | None, text: bool, yes: bool) -> None:
    """Erase the credentials that change ID adds, or else all its new lines, from every stored text.

    The ledger logs this and still verifies. It cannot be undone. Needs the operator's passphrase.
    """
    if bool(change_id) == text:
        raise click.UsageError("Give either ID or --text.")
    home = Home.find()
    if not yes and signing.at_terminal():
        click.confirm("Erasing cannot be undone. Go on?", abort=True)
    if change_id:
        with closing(Reader(home)) as reader:
            change_id = reader.change(change_id)["id"]
        answer = signing.Operator(home).order("erase", id=change_id)
    else:
        typed = click.prompt("Text", hide_input=True).encode() if signing.at_terminal() else sys.stdin.buffer.read()
        needle, salt = typed.strip(), os.urandom(16)
        answer = signing.Operator(home).order("erase", needle, salt=salt.hex(), text=digest(salt + needle))
    click.echo(f"Erased it from {answer['texts']} stored text{'s' * (answer['texts'] != 1)}.")
    if not answer["flushed"]:
        raise Unavailable("Another command is reading the ledger, so old pages remain on disk. Run this again.")


@click.command()
@output.as_json
def drift(as_json: bool) -> None:
    """Review each file against the last version that a human approved. The daemon also does this on a schedule.

    Lines that break the charter are taken back and queued. Exits 1 if there were any, 3 if a file could not be read.
    """
    answer = client.ask(Home.find(), "drift")
    for record in answer["held"]:
        output.outcome(record, as_json)
    if answer["failed"]:
        raise Unavailable(f"{answer['failed']} files could not be reviewed now.")
    if not answer["held"] and not as_json:
        click.echo("No drift found.")
    raise SystemExit(1 if answer["held"] else 0)
