"""The first run: the operator's key, the sealed charter, and the questions that go with them."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from gate.agents import commits, profiles
from gate.charter import load
from gate.charter.model import Charter
from gate.charter.schema import CriticName
from gate.cli import connecting, signing
from gate.core import display
from gate.core.errors import GateError
from gate.daemon import client, setup
from gate.home import Home

_LEAVES = "Each changed passage, with its context and the charter and with credentials masked, would go to {}."


@contextmanager
def setting_up(home: Home, critic: CriticName | None, *, ask: bool) -> Iterator[bool]:
    """Set the gate up if need be, and say whether this is the first time. The block asks the remaining questions."""
    if home.is_set_up:
        yield False
        return
    critic = critic or (_offer_critic() if ask else None)
    charter = load.with_critic(load.shipped(), critic) if critic else load.shipped()
    operator = signing.new_operator() if signing.can_ask() else None
    first = _create(home, charter, operator)
    try:
        yield first
    finally:
        # Last, or the diffs of the hooks would scroll it off the screen.
        if first and operator:
            operator.print_code()


def _create(home: Home, charter: Charter, operator: signing.NewOperator | None) -> bool:
    """False if another first run was quicker. Then its key and its charter stand."""
    while not home.is_set_up:
        with setup.locked(home) as taken:
            if taken and not home.is_set_up:
                setup.create(home, charter, (operator.key, operator.credentials) if operator else None)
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


def offer_user_level(*, ask: bool) -> bool:
    """Only a person's answer is consent: `--yes` is none."""
    folders = [str(folder) for profile in profiles.PROFILES.values() if (folder := profile.user.find()).is_dir()]
    if not folders:
        return False
    click.echo(f"Rules, memory and settings in {display.one_line(', '.join(folders))} apply to all your projects.")
    if not ask:
        click.echo("They are not guarded unless you run `gate init --user`.")
        return False
    return click.confirm("Guard them too?", default=False)


def offer_hooks(home: Home, folder: Path, *, ask: bool) -> None:
    found = profiles.found(folder)
    if not found:
        return
    connected = {
        known["agent"]
        for known in client.call(home, "connections")["connections"]
        if profiles.HOOKS[known["agent"]].user_level or folder.is_relative_to(known["folder"])
    }
    unconnected = [agent for agent in found if agent in profiles.HOOKS and agent not in connected]
    offers = dict.fromkeys(unconnected, "reviews its edits before they are written")
    if (folder / ".git").is_dir() and not commits.installed(folder):
        offers[connecting.GIT] = "keeps a commit from reverting text that was taken back"
    if set(found) - connected:
        click.echo(f"Found {', '.join(profiles.PROFILES[agent].title for agent in found)}.")
    for agent, purpose in offers.items():
        click.secho(f"`gate connect {agent}` {purpose}.", bold=ask)
        if ask:
            try:
                connecting.add(home, agent, folder, ask=True)
            except GateError as error:
                click.secho(display.safe(str(error)), fg="yellow")
