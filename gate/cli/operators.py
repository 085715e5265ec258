"""`gate operator`."""

from contextlib import closing

import click

from gate.cli import output, signing
from gate.core.change import digest
from gate.daemon import client
from gate.home import Home
from gate.ledger.reader import Reader


@click.group()
def operator() -> None:
    """The people who may approve a held change or amend the charter."""


@operator.command()
@click.argument("name", required=False)
def add(name: str | None) -> None:
    """Enrol the first operator, who then seals the charter that is in force. NAME defaults to your login."""
    home = Home.find()
    with closing(Reader(home)) as reader:
        log, files = reader.log_name(), {file: digest(data) for file, data in reader.sealed_files().items()}
    key, wrapped = signing.new_operator(name)
    client.call(home, "enrol", wrapped, **key.order(log, "enrol", key=key.public, files=files))
    click.echo(f"{key.name} is now the operator.")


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
