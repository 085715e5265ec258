"""`gate pin`. It imports little, because a folder can be swapped until it has run."""

import click

from gate.home import Home
from gate.workspace import owners, pins


@click.command()
def pin() -> None:
    """Make the kernel hold every folder and link on the way to a locked file, until the daemon starts again.

    The system service runs this when its daemon has ended. It needs that service's user and capabilities.
    """
    owners.take_privileges()
    for one in pins.load(Home.find()):
        one.flag(on=True)
