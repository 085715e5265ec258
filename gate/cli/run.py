"""`gate run`."""

import os
import re
import signal

import click

from gate.core import display
from gate.core.errors import GateError
from gate.home import Home

# As `env` and `docker run` do, to keep our failure apart from the command's own exit codes.
NOT_RUN = 125


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--agent", metavar="NAME", help="The name on its changes. By default, the command's.")
@click.argument("command", metavar="-- COMMAND [ARGS]...", nargs=-1, required=True, type=click.UNPROCESSED)
def run(agent: str | None, command: tuple[str, ...]) -> None:
    """Start an agent that cannot write the charter or the gate's code, see its state, or signal its daemon.

    Needs Linux, bubblewrap and a running daemon. Exits as COMMAND does, or with 125 if it could not be contained.
    """
    from gate.agents import contain

    name = agent or re.sub(r"[^\w.@ -]", "_", os.path.basename(command[0]))[:64]
    try:
        code = contain.run(Home.find(), name, command, _say)
    except (GateError, OSError) as error:
        _say(f"{error} The command was not run.")
        raise SystemExit(NOT_RUN) from None
    if code < 0:
        signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    raise SystemExit(code)


def _say(message: str) -> None:
    click.echo(f"gate: {display.one_line(message)}", err=True)
