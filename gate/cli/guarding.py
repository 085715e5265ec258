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

from gate.agents import commits, profiles
from gate.charter import load
from gate.charter.schema import CriticName
from gate.cli import connecting, signing
from gate.cli.charter import seal_charter
from gate.core import display
from gate.core.errors import GateError, Unavailable
from gate.daemon import client, setup
from gate.home import Home
from gate.ledger.reader import Reader
from gate.workspace import owners

LISTED_FILES = 20
_folder = click.argument(
    "folder",
    metavar="[DIR]",
    default=".",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
)
_critic = click.option("--critic", type=click.Choice(get_args(CriticName)), help="The critic that reviews prose.")
_yes = click.option("--yes", is_flag=True, help="Ask nothing but the passphrase.")
_user = click.option("--user", is_flag=True, help="Also guard the agents' own files in your home folder.")
_LEAVES = "Each changed passage, with its context and the charter and with credentials masked, would go to {}."


@click.command()
@_folder
@_critic
@_user
@_yes
def init(folder: Path, critic: CriticName | None, user: bool, yes: bool) -> None:
    """Set up the operator's key and the sealed charter, and take DIR's files as they stand as the baseline.

    Taking a new baseline for a folder that is already guarded needs the operator's passphrase. With --user, that
    is done for the files in your home folder, and DIR keeps the baseline that it has.
    """
    home = Home.find()
    first = _set_up(home, critic, yes)
    wanted = _wanted(folder, user or (first and _offer_user_level(yes)))
    with closing(Reader(home)) as reader:
        charter, roots = load.parse(reader.sealed_files()), reader.workspaces().items()
    anew = [
        place
        for place in (profiles.user_workspaces() if user else [folder])
        if any(place == Path(root) if only else place.is_relative_to(root) for root, only in roots)
        or (home.is_system and not user and place.stat().st_uid != os.getuid())
    ]
    operator = signing.Operator(home)
    for place in anew:
        operator.unlock("adopt")
        if not yes and signing.at_terminal():
            click.confirm(f"Approve every guarded file in {place} as it stands, without a review?", abort=True)
    if critic and critic != charter.settings.critic.name:
        seal_charter(operator, load.with_critic(charter, critic), charter)
    for place, only in wanted.items():
        adopted = operator.order("adopt", root=str(place)) if place in anew else None
        _report(adopted or client.call(home, "guard", root=str(place), only=only))
    _offer_hooks(home, folder, ask=not yes and signing.at_terminal())
    with suppress(client.NotRunning):
        client.ask(home, "status")
        return
    if client.call(home, "connections")["connections"]:
        connecting.offer_service(home, ask=not yes and signing.at_terminal())
    else:
        click.echo("Nothing is reviewed until the daemon runs. Start it with `gate guard`.")


@click.command()
@_folder
@_critic
@_user
@_yes
def guard(folder: Path, critic: CriticName | None, user: bool, yes: bool) -> None:
    """Guard DIR and every folder guarded before, in the foreground. A running daemon is handed DIR instead."""
    home = Home.find()
    first = _set_up(home, critic, yes)
    if not first and critic:
        with closing(Reader(home)) as reader:
            if load.parse(reader.sealed_files()).settings.critic.name != critic:
                raise click.UsageError(f"The critic is part of the sealed charter. Run `gate init --critic {critic}`.")
    wanted = _wanted(folder, user or (first and _offer_user_level(yes)))
    if first:
        for place, only in wanted.items():
            client.call(home, "guard", root=str(place), only=only)
        _offer_hooks(home, folder, ask=not yes and signing.at_terminal())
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
    deadline = time.monotonic() + client.LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(client.NotRunning):
            if not wanted:
                raise GateError(
                    f"A daemon is already running for {home.root}, as pid {client.ask(home, 'status')['pid']}."
                )
            for place, only in wanted.items():
                _report(client.ask(home, "guard", root=str(place), only=only))
            click.echo("The daemon that is already running has it.")
            return
        with setup.locked(home) as taken:
            if taken:
                _serve(home, wanted)
        time.sleep(0.05)
    raise Unavailable(f"Another process holds {home.lock} and does not answer on {home.socket}.")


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
    from gate.daemon.api import Api
    from gate.daemon.engine import Engine
    from gate.daemon.pipeline import Pipeline
    from gate.daemon.service import Daemon
    from gate.fleet import member

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s", datefmt="%H:%M:%S", stream=sys.stderr)
    for chatty in ("apscheduler", "httpx2", "anthropic"):
        logging.getLogger(chatty).setLevel(logging.ERROR)
    engine = Engine(home)
    pipeline = Pipeline(engine)
    answers = [Api(pipeline).answer("guard", {"root": root, "only": only}, b"", {}) for root, only in wanted.items()]

    daemon = Daemon(pipeline)

    def ready() -> None:
        member.attach(daemon)
        for answer in answers:
            _report(answer)
        if engine.charter.settings.mode == "observe":
            click.secho("Observing only: nothing is held.", fg="yellow", bold=True)
        click.echo(f"The gate is up, with the {engine.charter.settings.critic.name} critic. Ctrl-C stops it.")

    daemon.serve(ready)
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


def _wanted(folder: Path, user: bool) -> dict[Path, list[str]]:
    """The folders to guard, each with the parts to which the guard is confined."""
    return {folder: [], **(profiles.user_workspaces() if user else {})}


def _offer_user_level(yes: bool) -> bool:
    """Only a person's answer is consent: `--yes` is none."""
    folders = [str(folder) for profile in profiles.PROFILES.values() if (folder := profile.user.find()).is_dir()]
    if not folders:
        return False
    click.echo(f"Rules, memory and settings in {display.one_line(', '.join(folders))} apply to all your projects.")
    if yes or not signing.at_terminal():
        click.echo("They are not guarded unless you run `gate init --user`.")
        return False
    return click.confirm("Guard them too?", default=False)


def _offer_hooks(home: Home, folder: Path, *, ask: bool) -> None:
    found = profiles.found(folder)
    if not found:
        return
    click.echo(f"Found {', '.join(profiles.PROFILES[agent].title for agent in found)}.")
    connected = {
        known["agent"]
        for known in client.call(home, "connections")["connections"]
        if profiles.HOOKS[known["agent"]].user_level or folder.is_relative_to(known["folder"])
    }
    offers = {agent: "reviews its edits before they are written" for agent in found if agent in profiles.HOOKS}
    if (folder / ".git").is_dir() and not commits.installed(folder):
        offers[connecting.GIT] = "keeps a commit from reverting text that was taken back"
    for agent in (agent for agent in offers if agent not in connected):
        click.echo(f"`gate connect {agent}` {offers[agent]}.")
        if ask and click.confirm("Run it now?", default=True):
            try:
                connecting.add(home, agent, folder, ask=True)
            except GateError as error:
                click.secho(display.safe(str(error)), fg="yellow")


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
