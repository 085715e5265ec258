"""Arguments and options that several commands take."""

from pathlib import Path

import click

from gate.ledger.records import UNKNOWN

folder = click.argument(
    "folder",
    metavar="[DIR]",
    default=".",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
)
agent = click.option(
    "--agent", default=UNKNOWN, metavar="NAME", help="The writer's name, for the record and its trust score."
)
yes = click.option("--yes", is_flag=True, help="Do not show the diff and ask first.")
