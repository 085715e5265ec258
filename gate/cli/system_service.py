"""`gate service install --system`: the daemon under a user of its own, for level `locked`."""

import os
import pwd
import shutil
import stat
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import click

import gate
from gate.charter import load
from gate.charter.schema import Settings
from gate.cli import managers, signing
from gate.core import display
from gate.core.errors import BadInput, Corrupt, GateError, Refused, Unavailable
from gate.daemon import accounts, client, setup
from gate.home import SYSTEM, Home
from gate.ledger.reader import Reader
from gate.workspace import locks, pins
from gate.workspace.tree import Tree


def install(secrets: Callable[[Home, Settings], dict[str, bytes]]) -> None:
    home, manager = _as_root()
    _check_code()
    if home.is_set_up:
        signing.Operator(home).unlock("stop-service")
        first = None
    else:
        # Without an operator from the start, whoever asked first would become one.
        first = signing.new_operator(os.environ.get("SUDO_USER"))
    manager.add_user(os.environ.get("SUDO_USER"))
    if first:
        with setup.locked(home):
            setup.create(home, load.shipped(), (first.key, first.credentials))
        first.print_code()
    keys = secrets(home, _settings(home))
    for name, key in keys.items():
        home.credentials.mkdir(0o700, exist_ok=True)
        Tree(home.credentials).put(name, key, 0o600)
    user = pwd.getpwnam(managers.LABEL)
    accounts.hand_over(home, user.pw_uid, user.pw_gid)
    # -I: nothing is imported by way of the environment or the current folder.
    unit = manager.definition([sys.executable, "-I", "-m", "gate", "serve"], {"GATE_HOME": str(home.root)}, list(keys))
    Tree(manager.file.parent).put(manager.file.name, unit)
    _start(home, manager)
    click.echo(
        f"The gate runs as the user {user.pw_name}. Its log: {manager.logs}\n"
        "Hand it a folder with `gate guard`, as that folder's owner. Stop any daemon of your own that guards it.\n"
        f"An operator's account must be in the group {user.pw_name}, which counts from the next login."
    )


def _start(home: Home, manager: managers.SystemWide) -> None:
    manager.give_network(wanted=_needs_network(home))
    manager.enable()
    try:
        manager.restart()
    except GateError as error:
        raise Unavailable(f"{error}\nSee `{manager.logs}`.") from None


def fit_network(home: Home) -> None:
    """After joining or leaving a fleet: restart the installed service with a network, or without, as it now needs."""
    manager = managers.SystemWide(home)
    if home.root == SYSTEM.resolve() and manager.file.exists() and manager.network.exists() != _needs_network(home):
        _start(home, manager)
        click.echo(f"The service has restarted {'with' if manager.network.exists() else 'without'} a network.")


def _settings(home: Home) -> Settings:
    with closing(Reader(home)) as reader:
        return load.parse(reader.sealed_files()).settings


def _needs_network(home: Home) -> bool:
    settings = _settings(home)
    critics = {settings.critic.name, *(name for zone in settings.zones.values() for name in zone.quorum)}
    return critics != {"embedded"} or bool(set(settings.notify.urls) - {"desktop"}) or home.fleet.exists()


def uninstall() -> None:
    from gate.cli import connecting

    home, manager = _as_root()
    if not home.is_system:
        raise BadInput("The system service is not installed.")
    operator = signing.Operator(home)
    operator.unlock("stop-service")
    with suppress(client.NotRunning):
        connecting.disconnect_all(operator)
        operator.order("stop-service")
    manager.give_network(wanted=False)
    if manager.file.exists():
        manager.remove()
    with closing(Reader(home)) as reader:
        places = {(Path(root), owner.uid) for root, owner in accounts.recorded(home, reader).items()}
    with suppress(Corrupt):
        # Files are also locked behind an approved link to a folder elsewhere.
        for one in pins.load(home):
            places |= {(Path(one.root, path).parent / link, one.uid) for path, link in one.links.items()}
    cleared = sum(locks.clear_all(place, uid) for place, uid in places)
    home.pins.unlink(missing_ok=True)
    shutil.rmtree(home.credentials, ignore_errors=True)
    # With its standby file gone, a hook that is left lets every write through.
    shutil.rmtree(home.socket.parent, ignore_errors=True)
    home.system_mark.unlink()
    click.echo(f"Removed the system service, and unlocked {cleared} files and folders. Nothing is guarded now.")
    click.echo(f"The user {managers.LABEL} and the ledger stay. Read that with GATE_HOME={home.root} gate log.")


def _as_root() -> tuple[Home, managers.SystemWide]:
    if sys.platform != "linux" or not os.path.isdir("/run/systemd/system"):
        raise BadInput("The system service needs Linux with systemd. In a container, use the sidecar layout.")
    if os.geteuid() != 0:
        raise Refused("This needs root. Run it with sudo.")
    return Home(SYSTEM), managers.SystemWide(Home(SYSTEM))


def _check_code() -> None:
    """Whoever can write the service's code has its privileges. Hooks run the same code, so all must reach it."""
    trees = {Path(gate.__file__).parent, *(Path(folder) for folder in sys.path if folder.startswith(sys.prefix))}
    tops = {Path(sys.executable), Path(sys.base_prefix), *trees}
    above = {folder for top in tops for form in (top, top.resolve()) for folder in (form, *form.parents)}
    for path in sorted(above) + [inner for tree in trees for inner in tree.rglob("*")]:
        with suppress(FileNotFoundError):
            status = path.stat()
            writable = status.st_mode & stat.S_IWOTH or (status.st_mode & stat.S_IWGRP and status.st_gid != 0)
            if status.st_uid != 0 or writable or not status.st_mode & stat.S_IROTH:
                raise Refused(
                    f"The service would run code from {display.one_line(str(path))}, which must be readable by all "
                    "and writable only by root. Install the gate as root, for example in /opt/charter-gate."
                )
