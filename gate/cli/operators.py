"""`gate operator`."""

import sys
from contextlib import closing

import click

from gate.cli import output, signing
from gate.core.change import canonical, digest
from gate.core.errors import BadInput
from gate.daemon import client
from gate.daemon.operators import unwrap
from gate.home import Home
from gate.ledger.reader import Reader


@click.group()
def operator() -> None:
    """The people who may approve a held change or amend the charter."""


@operator.command()
@click.argument("name", required=False)
def add(name: str | None) -> None:
    """Enrol an operator. NAME defaults to your login.

    The first needs nobody's consent, and seals the charter that is in force. Any other needs an operator's
    passphrase, and then chooses their own, at the terminal or in GATE_NEW_PASSPHRASE_FILE.
    """
    home = Home.find()
    sponsor = signing.Operator(home)
    if sponsor.names:
        sponsor.unlock("enrol")
        if not name or name in sponsor.names:
            raise BadInput(f"Give a NAME that is not taken. The operators are {', '.join(sponsor.names)}.")
        _enrol(sponsor, name)
    else:
        with closing(Reader(home)) as reader:
            files = {file: digest(data) for file, data in reader.sealed_files().items()}
        first = signing.new_operator(name)
        body = canonical(first.credentials)
        order = first.key.order(sponsor.log, "enrol", credentials=digest(body), files=files)
        name = client.call(home, "enrol", body, **order)["name"]
        first.print_code()
    click.echo(f"{name} is now an operator.")


def _enrol(sponsor: signing.Operator, name: str) -> None:
    new = signing.new_operator(name, "GATE_NEW_PASSPHRASE_FILE")
    body = canonical(new.credentials)
    sponsor.order("enrol", body, credentials=digest(body))
    new.print_code()


@operator.command()
@click.argument("name")
def remove(name: str) -> None:
    """Withdraw an operator. Their past decisions stand. Needs an operator's passphrase."""
    signing.Operator(Home.find()).order("dismiss", name=name)
    click.echo(f"{name} is no longer an operator.")


@operator.command()
@click.option("--recover", is_flag=True, help="Unlock with the recovery code, typed or on standard input.")
def passphrase(recover: bool) -> None:
    """Choose a new passphrase, at the terminal or in GATE_NEW_PASSPHRASE_FILE.

    This makes a new key and a new recovery code, so the old passphrase and code unlock nothing that counts.
    """
    home, key = Home.find(), None
    if recover:
        code = click.prompt("Recovery code", hide_input=True) if signing.at_terminal() else sys.stdin.readline()
        digits = "".join(filter(str.isalnum, code.lower()))
        key = unwrap(home, "-".join(digits[i : i + 4] for i in range(0, len(digits), 4)), by="recovery")
    myself = signing.Operator(home, key)
    name = myself.unlock("enrol").name
    _enrol(myself, name)
    click.echo(f"{name} has a new passphrase.")


@operator.command("list")
@output.as_json
def list_operators(as_json: bool) -> None:
    """List the operators."""
    with closing(Reader(Home.find())) as reader:
        for name, entry in reader.operators().items():
            if as_json:
                output.print_json({"name": name, "key": entry["key"], "since": entry["time"]})
            else:
                click.echo(f"{name}  key {entry['key'][:16]}  since {entry['time'][:19]}Z")
