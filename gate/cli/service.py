"""`gate service`: the daemon in the background."""

import os
import re
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import click

from gate.charter import load
from gate.charter.schema import RemoteSettings, Settings
from gate.cli import managers, signing, system_service
from gate.core import display
from gate.core.errors import BadInput, GateError, Unavailable
from gate.daemon import client
from gate.home import Home
from gate.ledger.reader import Reader
from gate.workspace.tree import Tree

# Not secret, and needed by the `claude` critic to find its login.
CARRIED = ("CLAUDE_CONFIG_DIR",)


@click.group()
def service() -> None:
    """Keep the daemon running in the background, under systemd or launchd."""


_system = click.option("--system", is_flag=True, help="As root: the system service, for level `locked`.")


@service.command("install")
@_system
def install_command(system: bool) -> None:
    """Start the daemon now and at each login. A daemon in the foreground hands over.

    A paid critic's key is copied from the environment to a file that only you can read. Changing an installed
    service needs the operator's passphrase.
    """
    if system:
        system_service.install(_keys)
    else:
        install(Home.find())


@service.command("uninstall")
@_system
def uninstall_command(system: bool) -> None:
    """Stop the service and remove it. Needs the operator's passphrase."""
    if system:
        system_service.uninstall()
    elif remove(signing.Operator(Home.find())):
        click.echo("Nothing is reviewed until you run `gate guard`.")
    else:
        click.echo("No service is installed for this gate.")


def is_installed(home: Home) -> bool:
    manager = managers.find(home)
    return manager.file.exists() and manager.serves_this_home()


def install(home: Home) -> None:
    """Install and start the service, and say so. Raises a GateError that tells what to do if that cannot be done."""
    home.require_own()
    with closing(Reader(home)) as reader:
        settings, workspaces = load.parse(reader.sealed_files()).settings, reader.workspaces()
    manager = managers.find(home)
    if manager.file.exists() and not manager.serves_this_home():
        raise BadInput(f"{manager.file} serves another GATE_HOME. Run `gate service uninstall` with that one first.")
    keys = _keys(home, settings)
    environment = {
        "GATE_HOME": str(home.root),
        "PATH": _search_path([Path(root) for root, only in workspaces.items() if not only]),
        **{name: os.environ[name] for name in CARRIED if name in os.environ},
    }
    # -P: nothing is imported from the folder in which the manager starts it.
    definition = manager.definition([sys.executable, "-P", "-m", "gate", "serve"], environment, list(keys))
    wanted = {manager.file: definition, **{home.credentials / name: key for name, key in keys.items()}}
    changed = {path: data for path, data in wanted.items() if not path.exists() or path.read_bytes() != data}
    is_new = not manager.file.exists()
    if changed and not is_new:
        signing.Operator(home).order("stop-service")
    for path, data in changed.items():
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        Tree(path.parent).put(path.name, data, 0o644 if path == manager.file else 0o600)
    try:
        manager.enable()
    except GateError as error:
        for path in changed if is_new else ():
            path.unlink()
        raise Unavailable(f"{error}\nWithout a service manager, have your own supervisor run `gate serve`.") from None
    stop_daemon(home)
    try:
        manager.restart()
        _await(lambda: _daemon_pid(home) is not None, "The daemon did not come up.")
    except GateError as error:
        raise Unavailable(f"{error}\nNothing is being reviewed. See {manager.logs}, or run `gate guard`.") from None
    click.echo(display.safe(f"The gate now runs in the background, from {manager.file}.\nIts log: {manager.logs}"))


def remove(operator: signing.Operator) -> bool:
    """False if there is no service for this home. One for another home is left alone."""
    operator.home.require_own()
    if not is_installed(operator.home):
        return False
    operator.order("stop-service")
    manager = managers.find(operator.home)
    manager.remove()
    shutil.rmtree(operator.home.credentials, ignore_errors=True)
    click.echo(display.one_line(f"Removed {manager.file}."))
    return True


def stop_daemon(home: Home) -> None:
    """Stop the daemon that is running now, if one is, and wait until it has let go."""
    if pid := _daemon_pid(home):
        with client.connected(home) as connection:
            # A daemon in a container knows itself by a number that is some other process's here.
            if client.peer(connection).get("pid", pid) != pid:
                raise Unavailable("The daemon runs in another container. Stop it there.")
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGTERM)
        _await(lambda: _daemon_pid(home) != pid, f"The daemon, pid {pid}, does not stop.")


def _daemon_pid(home: Home) -> int | None:
    try:
        return int(client.ask(home, "status")["pid"])
    except Unavailable:
        return None


def _await(condition: Callable[[], bool], failure: str) -> None:
    deadline = time.monotonic() + client.LOCK_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise Unavailable(failure)
        time.sleep(0.05)


def _search_path(workspaces: list[Path]) -> str:
    """This shell's PATH, for `claude`, git and the checks, without the folders that an agent fills."""
    folders = (folder for folder in os.get_exec_path() if os.path.isabs(folder))
    safe = (f for f in folders if not any(Path(os.path.realpath(f)).is_relative_to(root) for root in workspaces))
    return os.pathsep.join(dict.fromkeys(safe)) or os.defpath


def _keys(home: Home, settings: Settings) -> dict[str, bytes]:
    """The secrets that the charter names: from the environment, or as an earlier install stored them."""
    needed = {url[1:]: False for url in settings.notify.urls if url.startswith("$")}
    for critic in (settings.critic.name, *(name for zone in settings.zones.values() for name in zone.quorum)):
        remote: RemoteSettings | None = getattr(settings.critic, critic, None)
        if remote and remote.key_variable:
            # An OpenAI-style server on this machine needs no key.
            needed[remote.key_variable] = critic != "openai"
    keys = {}
    for name, is_required in needed.items():
        if not re.fullmatch(r"\w+", name, re.ASCII):
            raise BadInput(f"The charter names {name!r}, which cannot be a variable.")
        if key := os.environ.get(name, "").strip():
            keys[name] = os.fsencode(key)
        elif (home.credentials / name).exists():
            keys[name] = (home.credentials / name).read_bytes()
        elif is_required:
            raise BadInput(f"The critic needs a key. Set {name} for this command, which stores it.")
    return keys
