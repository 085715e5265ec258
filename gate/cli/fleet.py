"""`gate fleet`, with its commands for joining and leaving."""

import re
import socket
import sys
from contextlib import suppress

import click

from gate.cli import signing, system_service
from gate.cli.fleet_audit import log, status, verify
from gate.cli.fleet_deciding import approve, queue, reject, show
from gate.daemon import client
from gate.home import Home


@click.group(commands=[queue, show, approve, reject, status, log, verify])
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
    home.require_keys()
    name = name or re.sub(r"[^\w-]", "", socket.gethostname().partition(".")[0], flags=re.ASCII)[:63]
    enrolment.found(home, url, name, signing.Operator(home).unlock("join"))
    click.echo(f"The fleet is set up, and this machine is its desk, {name}. Add a host with `gate fleet invite NAME`.")
    system_service.fit_network(home)


@fleet.command()
@click.argument("name")
@click.option("--desk", is_flag=True, help="Let the machine also read every host's queue, send decisions and invite.")
def invite(name: str, desk: bool) -> None:
    """Print a token with which one machine can join as NAME. It replaces an unused token for that name."""
    from gate.fleet import database, enrolment, publishing

    home = Home.find()
    with database.session(home, desk=True) as connection:
        edition, address = publishing.catch_up(home, connection), database.access(home)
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
    home.require_keys()
    enrolment.join(home, parsed, lambda: signing.Operator(home).unlock("join"))
    click.echo(f"Joined as {parsed.host}. The operators are {', '.join(signing.Operator(home).names)}.")
    system_service.fit_network(home)
    with suppress(client.NotRunning):
        client.ask(home, "status")
        return
    click.echo(f"Nothing is reviewed or pushed until the daemon runs. Start it with `{home.start_command}`.")


@fleet.command()
def leave() -> None:
    """Make this a single machine again, with the charter and operators that it has. Needs the passphrase."""
    from gate.fleet import member  # noqa: F401  It adds the order.

    home = Home.find()
    home.require_keys()
    signing.Operator(home).order("leave")
    click.echo("This machine is in no fleet now. Withdraw its role at a desk, with `gate fleet revoke NAME`.")
    system_service.fit_network(home)


@fleet.command()
@click.argument("name")
def revoke(name: str) -> None:
    """Shut a host out of the database at once, or withdraw its token. Its entries stay; its held changes go."""
    from gate.fleet import database

    with database.session(Home.find(), desk=True) as connection:
        connection.execute("SELECT gate.revoke(%s)", (name,))
    click.echo(f"{name} is revoked.")
