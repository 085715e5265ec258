"""`gate fleet queue`, `show`, `approve` and `reject`."""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from gate.cli import output, signing
from gate.cli.reading import print_edits, unified
from gate.core import display
from gate.core.errors import BadInput, Conflict, GateError
from gate.daemon.desk import Desk
from gate.home import Home
from gate.ledger import records
from gate.ledger.records import Record

if TYPE_CHECKING:
    from gate.fleet.queue import Copy

LISTED_HOSTS = 12
# What was last printed for each id, so that `approve --yes` cannot be handed something else in its place.
SHOWN, SHOWN_KEPT = "fleet-shown.json", 10_000

_id = click.argument("change_id", metavar="ID")
host_option = click.option("--host", metavar="NAME", help="Only on this host.")
_wait = click.option(
    "--wait", type=click.FloatRange(0), default=10, metavar="SECONDS", help="How long to wait for the hosts' answers."
)


@click.command()
@output.as_json
def queue(as_json: bool) -> None:
    """List what is held on all hosts, oldest first. The same text is one item, wherever it is held."""
    from gate.fleet import database
    from gate.fleet.queue import groups

    with database.session(Home.find(), desk=True) as connection:
        found = groups(connection)
    for group in found:
        record, hosts = group[0].record, list(dict.fromkeys(listed.host for listed in group))
        if as_json:
            copies = [{"id": listed.record["id"], "host": listed.host} for listed in group]
            output.print_json({**records.view(record), "host": hosts[0], "hosts": hosts, "copies": copies})
        else:
            more = f" and {len(hosts) - LISTED_HOSTS} more" if len(hosts) > LISTED_HOSTS else ""
            where = display.one_line(f"  on {', '.join(hosts[:LISTED_HOSTS])}{more}")
            click.echo("\n".join([output.summary(record), where, *output.reasons(record["findings"][:3])]))
    if not as_json:
        click.echo("Decide with `gate fleet show ID` and `gate fleet approve ID`." if found else "Nothing is held.")


def _present(home: Home, copies: list["Copy"], as_json: bool = False) -> None:
    from gate.fleet import database

    first = copies[0].held
    if as_json:
        places = [{"id": copy.held.record["id"], "host": copy.host} for copy in copies]
        output.print_json({**records.view(first.record), "copies": places, "diff": unified(first.edits)})
    else:
        print_edits(first.record, first.edits, "gate fleet approve")
        click.echo()
        for copy in copies:
            record = copy.held.record
            where = f"{', '.join(records.paths(record))} in {record['workspace']}"
            click.echo(display.one_line(f"On {copy.host}: {record['id']}, {where}"))
    shown = database.recall(home, SHOWN) | {copy.held.record["id"]: first.essence for copy in copies}
    database.remember(home, SHOWN, dict(list(shown.items())[-SHOWN_KEPT:]))


@click.command()
@_id
@host_option
@output.as_json
def show(change_id: str, host: str | None, as_json: bool) -> None:
    """Print a held change's diff and reasons, and every place where the same text is held."""
    from gate.fleet import database
    from gate.fleet.queue import copies

    home = Home.find()
    with database.session(home, desk=True) as connection:
        _present(home, copies(connection, change_id, host), as_json)


@click.command()
@_id
@click.option("--yes", is_flag=True, help="Do not show the diff and ask first.")
@click.option("--append", is_flag=True, help="Remove nothing: add the change's new lines at the end of the file.")
@host_option
@_wait
@output.as_json
def approve(change_id: str, yes: bool, append: bool, host: str | None, wait: float, as_json: bool) -> None:
    """Apply a held change on every host that holds the same text. Needs the operator's passphrase.

    Exits 1 if a host could not, and 3 if one has not answered yet: it will when it is back.
    """
    from gate.fleet import database

    def confirm(home: Home, copies: list["Copy"]) -> None:
        first = copies[0].held
        if not yes and not signing.at_terminal():
            raise click.UsageError("There is no terminal to confirm in. Read `gate fleet show ID`, then pass --yes.")
        if not yes:
            _present(home, copies)
            click.confirm("Append its new lines?" if append else "Apply this?", abort=True)
            return
        shown = database.recall(home, SHOWN)
        asked = [essence for one, essence in shown.items() if one.startswith(change_id.strip().lower())]
        if shown.get(first.record["id"], asked[-1] if asked else first.essence) != first.essence:
            _present(home, copies, as_json)
            raise Conflict("This is not what was shown here before. Nothing was sent. Approve again to apply this.")

    _decide("approve", change_id, host, wait, as_json, lambda desk, one: desk.approve(one, append=append), confirm)


@click.command()
@_id
@click.option("--reason", default="", help="Why, for the record and for the agent.")
@click.option("--yes", is_flag=True, hidden=True)
@host_option
@_wait
@output.as_json
def reject(change_id: str, reason: str, yes: bool, host: str | None, wait: float, as_json: bool) -> None:
    """Refuse a held change on every host that holds the same text. Needs the operator's passphrase."""
    _decide("reject", change_id, host, wait, as_json, lambda desk, record: desk.reject(record, reason))


def _decide(
    op: str,
    change_id: str,
    host: str | None,
    wait: float,
    as_json: bool,
    decide: Callable[[Desk, Record], object],
    confirm: Callable[[Home, list["Copy"]], None] | None = None,
) -> None:
    from gate.fleet import database, publishing
    from gate.fleet.queue import FleetDesk, copies

    home, codes = Home.find(), set()
    with database.session(home, desk=True) as connection:
        publishing.catch_up(home, connection)
        found = copies(connection, change_id, host)
        if confirm:
            confirm(home, found)
        key = signing.Operator(home).unlock(op, id=found[0].held.record["id"])
        desk = FleetDesk(home, connection, key.order)
        with connection.transaction():
            for copy in found:
                decide(desk.at(copy), copy.held.record)
        for copy, answer in desk.answers(wait):
            one = copy.held.record["id"]
            if as_json:
                outcome = {"state": answer} if isinstance(answer, str) else {"state": None, "error": str(answer)}
                output.print_json({"id": one, "host": copy.host, **outcome})
            else:
                click.echo(f"{one}  {copy.host}: {answer}")
            if isinstance(answer, GateError):
                codes.add(answer.exit_code)
            if isinstance(answer, Conflict) and not as_json:
                # A change that lost a race is no longer held, and has no diff to show.
                with suppress(BadInput, Conflict):
                    _present(home, copies(connection, one, copy.host))
    raise SystemExit(min(codes, default=0))
