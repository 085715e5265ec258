"""`gate init`, `gate guard`, `gate serve` and `gate unguard`."""

import os
import sys
from collections.abc import Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NoReturn, get_args

import click

from gate.agents import profiles
from gate.charter import load
from gate.charter.model import Charter
from gate.charter.schema import CriticName
from gate.cli import connecting, options, signing, welcome
from gate.cli.charter import seal_charter
from gate.core import display
from gate.core.errors import GateError
from gate.daemon import client
from gate.home import Home
from gate.ledger.reader import Reader
from gate.workspace import owners

LISTED_FILES = 20
_critic = click.option("--critic", type=click.Choice(get_args(CriticName)), help="The critic that reviews prose.")
_yes = click.option("--yes", is_flag=True, help="Ask nothing but the passphrase.")
_user = click.option("--user", is_flag=True, help="Also guard the agents' own files in your home folder.")


@click.command()
@options.folder
@_critic
@_user
@_yes
def init(folder: Path, critic: CriticName | None, user: bool, yes: bool) -> None:
    """Set up the operator's key and the sealed charter, and take DIR's files as they stand as the baseline.

    Taking a new baseline for a folder that is already guarded needs the operator's passphrase. With --user, that
    is done for the files in your home folder, and DIR keeps the baseline that it has.
    """
    home, ask = Home.find(), signing.may_confirm(yes)
    with welcome.setting_up(home, critic, ask=ask) as first:
        wanted = _wanted(folder, user or (first and welcome.offer_user_level(ask=ask)))
        renewed = _needing_an_operator(home, profiles.user_workspaces() if user else [folder], user)
        operator = signing.Operator(home)
        for place in renewed:
            operator.unlock("adopt")
            if ask:
                click.confirm(f"Approve every guarded file in {place} as it stands, without a review?", abort=True)
        if critic and critic != (charter := _sealed(home)).settings.critic.name:
            seal_charter(operator, load.with_critic(charter, critic), charter)
        for place, only in wanted.items():
            adopted = operator.order("adopt", root=str(place)) if place in renewed else None
            _report(adopted or client.call(home, "guard", root=str(place), only=only))
        welcome.offer_hooks(home, folder, ask=ask)
    with suppress(client.NotRunning):
        client.ask(home, "status")
        return
    if client.call(home, "connections")["connections"]:
        connecting.offer_service(home, ask=ask)
    else:
        click.echo("Nothing is reviewed until the daemon runs. Start it with `gate guard`.")


@click.command()
@options.folder
@_critic
@_user
@_yes
def guard(folder: Path, critic: CriticName | None, user: bool, yes: bool) -> None:
    """Guard DIR and every folder guarded before, in the foreground. A running daemon is handed DIR instead."""
    home, ask = Home.find(), signing.may_confirm(yes)
    with welcome.setting_up(home, critic, ask=ask) as first:
        if critic and critic != _sealed(home).settings.critic.name:
            raise click.UsageError(f"The critic is part of the sealed charter. Run `gate init --critic {critic}`.")
        wanted = _wanted(folder, user or (first and welcome.offer_user_level(ask=ask)))
        if first:
            for place, only in wanted.items():
                client.call(home, "guard", root=str(place), only=only)
            welcome.offer_hooks(home, folder, ask=ask)
    _serve_or_hand_over(home, wanted)


@click.command()
def serve() -> None:
    """Run the daemon in the foreground for the folders guarded so far. This is what a service manager starts."""
    home = Home.find()
    if home.is_system:
        owners.take_privileges()
    home.require_set_up()
    _serve_or_hand_over(home, {})


def _serve_or_hand_over(home: Home, wanted: dict[Path, list[str]]) -> None:
    if wanted and home.is_system:
        client.ask(home, "status")  # Only the system service serves this home. This says so if it is down.

    def hand_over() -> None:
        if not wanted:
            raise GateError(f"A daemon is already running for {home.root}, as pid {client.ask(home, 'status')['pid']}.")
        for place, only in wanted.items():
            _report(client.ask(home, "guard", root=str(place), only=only))
        click.echo("The daemon that is already running has it.")

    client.ask_or_lock(home, hand_over, lambda: _serve(home, wanted))


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(resolve_path=True, path_type=Path))
def unguard(folder: Path) -> None:
    """Stop guarding DIR, and remove the gate's hooks there. Files and history stay. Needs the operator's passphrase."""
    operator = signing.Operator(Home.find())
    operator.unlock("release")
    connecting.disconnect_all(operator, folder)
    operator.order("release", root=str(folder))
    # A hook elsewhere must stop refusing this folder's files while the daemon is down.
    client.call(operator.home, "connections")
    click.echo(f"{display.one_line(str(folder))} is no longer guarded.")


def _serve(home: Home, wanted: dict[Path, list[str]]) -> NoReturn:
    from gate.daemon import baseline
    from gate.daemon.engine import Engine
    from gate.daemon.pipeline import Pipeline
    from gate.daemon.service import Daemon
    from gate.fleet import member

    engine = Engine(home)
    # Before the socket answers: a write that is made once `gate status` says "guarding" must not join the baseline.
    covered = [baseline.cover(engine, place, only) for place, only in wanted.items()]
    daemon = Daemon(Pipeline(engine))

    def ready() -> None:
        member.attach(daemon)
        with engine.lock:
            answers = [{"root": str(workspace.root), "files": sorted(workspace.files)} for workspace in covered]
        for answer in answers:
            _report(answer)
        if engine.charter.settings.mode == "observe":
            click.secho("Observing only: nothing is held.", fg="yellow", bold=True)
        click.echo(f"The gate is up, with the {engine.charter.settings.critic.name} critic. Ctrl-C stops it.")

    daemon.serve(ready)
    # All is on disk. Tearing the interpreter down under a thread that is inside a critic's library could crash.
    sys.stdout.flush()
    os._exit(0)


def _sealed(home: Home) -> Charter:
    with closing(Reader(home)) as reader:
        return load.parse(reader.sealed_files())


def _needing_an_operator(home: Home, places: Iterable[Path], user: bool) -> list[Path]:
    """The folders that have a baseline already and, under the system service, another user's project."""
    with closing(Reader(home)) as reader:
        roots = reader.workspaces().items()
    return [
        place
        for place in places
        if any(place == Path(root) if only else place.is_relative_to(root) for root, only in roots)
        or (home.is_system and not user and place.stat().st_uid != os.getuid())
    ]


def _wanted(folder: Path, user: bool) -> dict[Path, list[str]]:
    """The folders to guard, each with the parts to which the guard is confined."""
    return {folder: [], **(profiles.user_workspaces() if user else {})}


def _report(answer: dict[str, Any]) -> None:
    files, root = answer["files"], display.one_line(answer["root"])
    if not files:
        click.secho(f"No file is guarded yet in {root}.", fg="yellow", bold=True)
        click.echo("It has no rule or memory file, such as CLAUDE.md or AGENTS.md. They are guarded as they appear.")
        return
    click.echo(f"Guarding {display.counted(len(files), 'file')} in {root}:")
    for path in files[:LISTED_FILES]:
        click.echo(f"  {display.one_line(path)}")
    if len(files) > LISTED_FILES:
        click.echo(f"  and {len(files) - LISTED_FILES} more (`gate status --files` lists them)")
