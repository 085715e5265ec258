"""`gate fleet`: many hosts, one queue and one audit trail."""

import re
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from gate.cli import output, signing
from gate.cli.reading import print_edits, unified
from gate.core import display
from gate.core.errors import BadInput, Conflict, GateError
from gate.daemon import client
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
_host = click.option("--host", metavar="NAME", help="Only on this host.")
_wait = click.option(
    "--wait", type=click.FloatRange(0), default=10, metavar="SECONDS", help="How long to wait for the hosts' answers."
)


@click.group()
def fleet() -> None:
    """Many hosts with one charter, one queue and one audit trail, on PostgreSQL."""


def _argument(given: str) -> str:
    return sys.stdin.readline().strip() if given == "-" else given


@fleet.command()
@click.argument("url")
@click.option("--name", help="This machine's name in the fleet. The default is its host name.")
def init(url: str, name: str | None) -> None:
    """Create a fleet in the database at URL, with this machine's charter and operators. `-` reads URL from input.

    This machine becomes the first desk, with a role of its own. URL is not kept. Needs the operator's passphrase.
    """
    from gate.fleet import enrolment

    home, url = Home.find(), _argument(url)
    name = name or re.sub(r"[^\w-]", "", socket.gethostname().partition(".")[0], flags=re.ASCII)[:63]
    enrolment.found(home, url, name, signing.Operator(home).unlock("join"))
    click.echo(f"The fleet is set up, and this machine is its desk, {name}. Add a host with `gate fleet invite NAME`.")


@fleet.command()
@click.argument("name")
@click.option("--desk", is_flag=True, help="Let the machine also read every host's queue, send decisions and invite.")
def invite(name: str, desk: bool) -> None:
    """Print a token with which one machine can join as NAME. It replaces an unused token for that name."""
    from gate.fleet import database, enrolment, publishing

    home = Home.find()
    with database.session(home, desk=True) as connection:
        edition, address = publishing.catch_up(home, connection), database.recall(home, home.fleet.name)
        click.echo(enrolment.invite(connection, address, edition, name, desk).text())


@fleet.command()
@click.argument("token")
@click.option("--yes", is_flag=True, hidden=True)
def join(token: str, yes: bool) -> None:
    """Join a fleet. Its charter and operators replace this machine's. `-` reads TOKEN from standard input.

    Needs the passphrase of this machine's operator, if it has one.
    """
    from gate.fleet import enrolment

    home, parsed = Home.find(), enrolment.Token.parse(_argument(token))
    enrolment.join(home, parsed, lambda: signing.Operator(home).unlock("join"))
    click.echo(f"Joined as {parsed.host}. The operators are {', '.join(signing.Operator(home).names)}.")
    with suppress(client.NotRunning):
        client.ask(home, "status")
        return
    click.echo("Nothing is reviewed or pushed until the daemon runs. Start it with `gate guard`.")


@fleet.command()
def leave() -> None:
    """Make this a single machine again, with the charter and operators that it has. Needs the passphrase."""
    from gate.fleet import member  # noqa: F401  It adds the order.

    signing.Operator(Home.find()).order("leave")
    click.echo("This machine is in no fleet now. Withdraw its role at a desk, with `gate fleet revoke NAME`.")


@fleet.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Shut a host out of the database at once, or withdraw its token. Its entries stay; its held changes go."""
    from gate.fleet import database

    with database.session(Home.find(), desk=True) as connection:
        connection.execute("SELECT gate.revoke(%s)", (name,))
    click.echo(f"{name} is revoked.")


@fleet.command()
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
    database.save(home, SHOWN, dict(list(shown.items())[-SHOWN_KEPT:]))


@fleet.command()
@_id
@_host
@output.as_json
def show(change_id: str, host: str | None, as_json: bool) -> None:
    """Print a held change's diff and reasons, and every place where the same text is held."""
    from gate.fleet import database
    from gate.fleet.queue import copies

    home = Home.find()
    with database.session(home, desk=True) as connection:
        _present(home, copies(connection, change_id, host), as_json)


@fleet.command()
@_id
@click.option("--yes", is_flag=True, help="Do not show the diff and ask first.")
@click.option("--append", is_flag=True, help="Remove nothing: add the change's new lines at the end of the file.")
@_host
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


@fleet.command()
@_id
@click.option("--reason", default="", help="Why, for the record and for the agent.")
@click.option("--yes", is_flag=True, hidden=True)
@_host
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


@fleet.command()
@click.option("--quiet-after", type=float, default=60, metavar="SECONDS", help="A host unheard for longer is quiet.")
@output.as_json
def status(quiet_after: float, as_json: bool) -> None:
    """List the hosts, and say which have gone quiet or run an old charter. A host that is no desk sees only itself."""
    from gate.fleet import audit, database, publishing

    home = Home.find()
    with database.session(home) as connection:
        edition = publishing.catch_up(home, connection)["args"]["version"]
        hosts = list(audit.status(connection, edition, quiet_after))
    if not as_json:
        click.echo(f"Edition {edition} of the charter and operators is the latest.")
    for host in hosts:
        if as_json:
            output.print_json(host)
            continue
        notes = {
            "desk": host["desk"],
            f"last heard {host['seen'] or 'never'}": host["state"] == "quiet",
            f"old charter (edition {host['edition']})": host["old_charter"],
            f"{host['orders_waiting']} decisions wait for it": host["orders_waiting"],
        }
        line = f"{host['host']:<20} {host['state']:<8}{host['entries']:>10,} entries {host['held']:>4} held  "
        line += ", ".join(note for note, applies in notes.items() if applies)
        worrying = host["state"] == "quiet" or host["old_charter"]
        click.secho(display.one_line(line.rstrip()), fg="yellow" if worrying else None)


@fleet.command()
@_host
@output.as_json
def log(host: str | None, as_json: bool) -> None:
    """Print every ledger entry that the hosts have pushed, host by host."""
    from gate.fleet import audit, database

    with database.session(Home.find()) as connection:
        for entry in audit.log(connection, host):
            if as_json:
                output.print_json(entry)
            else:
                record = entry["record"] if isinstance(entry.get("record"), dict) else {}
                words = [entry.get(key) for key in ("host", "seq", "time", "kind", "reason")]
                words += [record.get(key) for key in ("id", "state", "decided_by")]
                click.echo(display.one_line("  ".join(str(word) for word in words if word is not None)))


@fleet.command()
@output.as_json
def verify(as_json: bool) -> None:
    """Check every host's pushed history. Exits 1 if one was rewritten, rolled back, forged or deleted."""
    from gate.fleet import audit, database

    home = Home.find()
    with database.session(home) as connection:
        hosts, entries, problems = audit.verify(home, connection)
    if as_json:
        output.print_json({"ok": not problems, "hosts": hosts, "entries": entries, "problems": problems})
    elif problems:
        click.secho("\n".join(f"FAILED: {problem}" for problem in problems), fg="red")
    else:
        click.secho(f"Verified: {entries:,} entries of {hosts} host{'s' * (hosts != 1)}.", fg="green")
    raise SystemExit(1 if problems else 0)
