"""`gate mcp`."""

from pathlib import Path

import click

from gate.cli import options


@click.command()
@options.folder
@options.agent
@click.option("--wait", default=45.0, metavar="SECONDS", help="How long to wait for a slow critic.", show_default=True)
def mcp(folder: Path, agent: str, wait: float) -> None:
    """Serve the tools propose, status and read_charter over MCP on standard input and output.

    Paths are relative to DIR. No tool can approve.
    """
    from gate.agents.mcp import create

    create(folder, agent, wait).run("stdio")
