"""`gate mcp`."""

from pathlib import Path

import click

from gate.ledger.records import UNKNOWN


@click.command()
@click.argument(
    "folder",
    metavar="[DIR]",
    default=".",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
)
@click.option("--agent", default=UNKNOWN, metavar="NAME", help="The writer's name, for the record and its trust score.")
@click.option("--wait", default=45.0, metavar="SECONDS", help="How long to wait for a slow critic.", show_default=True)
def mcp(folder: Path, agent: str, wait: float) -> None:
    """Serve the tools propose, status and read_charter over MCP on standard input and output.

    Paths are relative to DIR. No tool can approve.
    """
    from gate.agents.mcp import create

    create(folder, agent, wait).run("stdio")
