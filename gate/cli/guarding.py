"""`gate init`, `gate guard` and `gate unguard`."""

import logging
import os
import shutil
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn, get_args

import click

from gate.charter import load
from gate.charter.schema import CriticName
from gate.cli import signing
from gate.cli.charter import seal_charter
from gate.core import display
from gate.core.errors import GateError, Unavailable
from gate.daemon import client, setup
from gate.home import Home
from gate.ledger.reader import Reader

LISTED_FILES = 20
_folder = click.argument(
    "folder",
    metavar="[DIR]",
    default=".",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
)
_critic = click.option("--critic", type=click.Choice(get_args(CriticName)), help="The critic that reviews prose.")
_yes = click.option("--yes", is_flag=True, help="Ask nothing but the passphrase.")
_LEAVES = "Each changed passage, with its context and the charter and with credentials masked, would go to {}."


@click.command()
@_folder
@_critic
@_yes
def init(folder: Path, critic: CriticName | None, yes: bool) -> None:
    """Set up the operator's key and the sealed charter, and take DIR's files as they stand as the baseline.

    Taking a new baseline for a folder that is already guarded needs the operator's passphrase.
    """
    home = Home.find()
    if _set_up(home, critic, yes):
        _report(client.call(home, "guard", root=str(folder)))
    else:
        operator = signing.Operator(home)
        with closing(Reader(home)) as reader:
            charter = load.parse(reader.sealed_files())
            roots = reader.workspaces().items()
            guarded = any(folder == Path(root) if only else folder.is_relative_to(root) for root, only in roots)
        if guarded:
            operator.unlock("adopt")
            if not yes and signing.at_terminal():
                click.confirm(f"Approve every file in {folder} as it stands, without a review?", abort=True)
        if critic and critic != charter.settings.critic.name:
            seal_charter(operator, load.with_critic(charter, critic), charter)
        _report(operator.order("adopt", root=str(folder)) if guarded else client.call(home, "guard", root=str(folder)))
    with suppress(client.NotRunning):
        client.ask(home, "status")
        return
    click.echo("Nothing is reviewed until the daemon runs. Start it with `gate guard`.")


@click.command()
@_folder
@_critic
@_yes
def guard(folder: Path, critic: CriticName | None, yes: bool) -> None:
    """Guard DIR and every folder guarded before, in the foreground. A running daemon is handed DIR instead."""
    home = Home.find()
    if not _set_up(home, critic, yes) and critic:
        with closing(Reader(home)) as reader:
            if load.parse(reader.sealed_files()).settings.critic.name != critic:
                raise click.UsageError(f"The critic is part of the sealed charter. Run `gate init --critic {critic}`.")
    _serve_or_hand_over(home, folder)


@click.command()
def serve() -> None:
    """Run the daemon in the foreground for the folders guarded so far. This is what a service manager starts."""
    home = Home.find()
    home.require_set_up()
    _serve_or_hand_over(home, None)


def _serve_or_hand_over(home: Home, folder: Path | None) -> None:
    deadline = time.monotonic() + client.LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(client.NotRunning):
            if folder is None:
                raise GateError(
                    f"A daemon is already running for {home.root}, as pid {client.ask(home, 'status')['pid']}."
                )
            _report(client.ask(home, "guard", root=str(folder)))
            click.echo("The daemon that is already running has it.")
            return
        with setup.locked(home) as taken:
            if taken:
                _serve(home, folder)
        time.sleep(0.05)
    raise Unavailable(f"Another process holds {home.lock} and does not answer on {home.socket}.")


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(resolve_path=True, path_type=Path))
def unguard(folder: Path) -> None:
    """Stop guarding DIR. Its files and its history stay. Needs the operator's passphrase."""
    signing.Operator(Home.find()).order("release", root=str(folder))
    click.echo(f"{display.one_line(str(folder))} is no longer guarded.")


def _serve(home: Home, folder: Path | None) -> NoReturn:
    from gate.daemon.api import Api
    from gate.daemon.engine import Engine
    from gate.daemon.pipeline import Pipeline
    from gate.daemon.service import Daemon

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S", stream=sys.stderr)
    for chatty in ("apscheduler", "httpx2", "anthropic"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    engine = Engine(home)
    pipeline = Pipeline(engine)
    answer = folder and Api(pipeline).answer("guard", {"root": folder}, b"", {})

    def ready() -> None:
        if answer:
            _report(answer)
        if engine.charter.settings.mode == "observe":
            click.secho("Observing only: nothing is held.", fg="yellow", bold=True)
        click.echo(f"The gate is up, with the {engine.charter.settings.critic.name} critic. Ctrl-C stops it.")

    Daemon(pipeline).serve(ready)
    # All is on disk. Tearing the interpreter down under a thread that is inside a critic's library could crash.
    sys.stdout.flush()
    os._exit(0)


def _set_up(home: Home, critic: CriticName | None, yes: bool) -> bool:
    """True if this was the first time."""
    if home.is_set_up:
        return False
    critic = critic or (_offer_critic() if signing.at_terminal() and not yes else None)
    charter = load.with_critic(load.shipped(), critic) if critic else load.shipped()
    operator = signing.new_operator() if signing.can_ask() else None
    while not home.is_set_up:
        with setup.locked(home) as taken:
            if taken and not home.is_set_up:
                setup.create(home, charter, operator)
                break
        time.sleep(0.05)
    else:
        return False
    click.echo(f"Sealed the charter in {home.charter}.")
    if not operator:
        click.secho("There is no operator yet: held changes wait until you run `gate operator add`.", fg="yellow")
    return True


def _offer_critic() -> CriticName | None:
    """The best critic at hand, if the user agrees to what it sends away."""
    offers: list[tuple[CriticName, object, str]] = [
        ("anthropic", os.environ.get("ANTHROPIC_API_KEY"), "the Anthropic API, on your key"),
        ("claude", shutil.which("claude"), "Anthropic, through your `claude` command"),
    ]
    for name, found, destination in offers:
        if found:
            click.echo(f"The `{name}` critic is a large model; the built-in one is small and sends nothing away.")
            click.echo(_LEAVES.format(destination))
            return name if click.confirm(f"Use `{name}`?", default=False) else None
    return None


def _report(answer: dict[str, Any]) -> None:
    files, root = answer["files"], display.one_line(answer["root"])
    if not files:
        click.secho(f"No file is guarded yet in {root}.", fg="yellow", bold=True)
        click.echo("It has no rule or memory file, such as CLAUDE.md or AGENTS.md. They are guarded as they appear.")
        return
    click.echo(f"Guarding {len(files)} file{'s' * (len(files) != 1)} in {root}:")
    for path in files[:LISTED_FILES]:
        click.echo(f"  {display.one_line(path)}")
    if len(files) > LISTED_FILES:
        click.echo(f"  and {len(files) - LISTED_FILES} more (`gate status --files` lists them)")
