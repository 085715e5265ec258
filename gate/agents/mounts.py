"""What a contained agent's file system looks like: the user's own, less whatever would give it the gate.

Folders are covered rather than files wherever that is possible. A mount on a file is lost when the file is replaced.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from gate.core.errors import Unavailable
from gate.daemon.installation import Installation
from gate.home import Home

# A fresh /dev has none of the user's other terminals. These come back: accelerators, sound and shared memory.
DEVICES = ("dri", "nvidia*", "kfd", "dxg", "kvm", "snd", "shm")
# logind kills a user's own processes on request, and a terminal multiplexer types into the user's other shells.
SERVICES = ("/run/dbus", "/run/systemd/private", "/run/screen", "/run/credentials")
# Read-only already, except to root. /sys has the control groups, through which a user can freeze or kill a service.
SYSTEM = ("/sys", "/usr", "/etc")
_MOST_LINKS = 40


@dataclass
class Mounts:
    # The home folder, the workspaces, the current folder and /tmp: where the agent must be able to write.
    work: Sequence[Path]
    # Links on the way to something protected, which the agent could point elsewhere.
    loose_links: set[Path] = field(default_factory=set)
    _read_only: set[Path] = field(default_factory=set)
    _hidden: set[Path] = field(default_factory=set)
    _frozen: set[Path] = field(default_factory=set)
    _pinned: set[Path] = field(default_factory=set)
    _shown: dict[Path, Path] = field(default_factory=dict)

    def protect(self, folder: Path, *, make: bool = False) -> None:
        """Make a folder read-only. With `make` it is created first, or the agent could create it."""
        if make and not folder.exists() and not self._is_protected(Path(os.path.realpath(folder))):
            nearest = next(parent for parent in folder.parents if parent.exists())
            if _is_ours(nearest):
                folder.mkdir(parents=True, exist_ok=True)
        if folder.exists():
            real = self._follow(folder)
            if held := self.work_in(real):
                raise Unavailable(
                    f"The gate runs code from {real}, so that must be read-only, but the agent works in {held}. "
                    "Install the gate by itself, as pipx does, and start it as `gate`, not `python -m gate`."
                )
            self._read_only.add(real)

    def protect_program(self, program: Path) -> None:
        real = self._follow(program)
        self.protect(real if self.work_in(real.parent) else real.parent)

    def hide(self, path: Path, *, writable: bool = False) -> None:
        """Cover a folder with an empty one, or anything else with a device that cannot be opened."""
        if os.path.exists(path):
            self._hidden.add(real := self._follow(path))
            if not writable:
                self._frozen.add(real)

    def show(self, source: Path, target: Path) -> None:
        """Bring something back, read-only, into a hidden folder. A socket can still be connected to."""
        self._shown[target] = source

    def work_in(self, folder: Path) -> Path | None:
        return next((place for place in self.work if place.is_relative_to(folder)), None)

    def _is_protected(self, path: Path) -> bool:
        return not self._read_only.isdisjoint(path.parents)

    def _follow(self, path: Path) -> Path:
        """The real path. Every folder on the way is pinned, and every link kept from being replaced."""
        here, parts, links = Path("/"), list(path.parts), 0
        while parts:
            step = Path(os.path.normpath(here / parts.pop(0)))
            if step.is_symlink() and (links := links + 1) <= _MOST_LINKS:
                parts[:0] = step.readlink().parts
                if not self.work_in(here):
                    self._read_only.add(here)
                elif _is_ours(here):
                    self.loose_links.add(step)
                continue
            # A mount point cannot be renamed. Otherwise a parent could be moved aside and rebuilt with other contents.
            if parts and step != here and _is_ours(step.parent):
                self._pinned.add(step)
            here = step
        return here

    def arguments(self) -> Iterator[str]:
        """For bubblewrap. Outer paths come first, because a later mount covers what is below it."""
        yield from ("--dev-bind", "/", "/", "--proc", "/proc", "--dev", "/dev")
        for device in (path for pattern in DEVICES for path in Path("/dev").glob(pattern)):
            yield from ("--dev-bind-try", str(device), str(device))
        hidden = sorted(path for path in self._hidden if self._hidden.isdisjoint(path.parents))
        for path in sorted(self._pinned | self._read_only):
            if not self._is_protected(path) and self._hidden.isdisjoint((path, *path.parents)):
                yield from ("--ro-bind" if path in self._read_only else "--bind", str(path), str(path))
        for path in hidden:
            if path.is_dir():
                yield from ("--perms", "0700", "--tmpfs", str(path))
            else:
                yield from ("--ro-bind", os.devnull, str(path))
        for target, source in self._shown.items():
            yield from ("--ro-bind", str(source), str(target))
        for path in hidden:
            if path in self._frozen:
                yield from ("--remount-ro", str(path))


def _is_ours(folder: Path) -> bool:
    return os.access(folder, os.W_OK) or folder.stat().st_uid == os.geteuid()


def plan(home: Home, socket_folder: Path, installations: Sequence[Installation], workspaces: Iterable[str]) -> Mounts:
    mounts = Mounts([Path.home().resolve(), Path.cwd(), Path("/tmp"), *map(Path, workspaces)])
    for installation in installations:
        _cover_installation(mounts, installation)
    _cover_service_manager(mounts)
    mounts.hide(home.named)
    mounts.show(home.charter, home.charter)
    mounts.show(socket_folder, home.socket.parent)
    if home.is_system:
        mounts.show(home.system_mark, home.system_mark)
    return mounts


def _cover_installation(mounts: Mounts, installation: Installation) -> None:
    for folder in installation["code"]:
        mounts.protect(Path(folder), make=True)
    for program in installation["programs"]:
        mounts.protect_program(Path(program))
    for folder in (*SYSTEM, *installation["search"]):
        if os.path.isdir(folder) and not mounts.work_in(Path(folder).resolve()):
            mounts.protect(Path(folder))
    for secret in installation["secrets"]:
        mounts.hide(Path(secret))


def _cover_service_manager(mounts: Mounts) -> None:
    """Units, drop-ins and their environment; then every way to ask for a process outside."""
    for variable, default, names in (
        ("XDG_CONFIG_HOME", ".config", ("systemd", "environment.d")),
        ("XDG_DATA_HOME", ".local/share", ("systemd",)),
    ):
        for base in {Path.home() / default, Path(os.environ.get(variable) or Path.home() / default)}:
            for name in names:
                mounts.protect(base.absolute() / name, make=True)
    uid = os.getuid()
    for runtime in {Path(os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{uid}"), Path(f"/run/user/{uid}")}:
        if held := mounts.work_in(runtime):
            raise Unavailable(f"{runtime} holds the service manager's sockets, but the agent works in {held}.")
        mounts.hide(runtime, writable=True)
        # git needs these two to push and to sign.
        for kept in (runtime / "gnupg", Path(os.environ.get("SSH_AUTH_SOCK", ""))):
            if runtime in kept.parents and os.path.exists(kept):
                mounts.show(kept, runtime.resolve() / kept.relative_to(runtime))
    tmux = Path(os.environ.get("TMUX_TMPDIR") or "/tmp", f"tmux-{uid}")
    for path in (*map(Path, SERVICES), *Path("/run/systemd").glob("io.systemd.*"), tmux, Path.home() / ".screen"):
        mounts.hide(path, writable=True)
    for key, _, value in (part.partition("=") for part in _address_parts()):
        if key == "abstract":
            raise Unavailable(
                "The session bus has an abstract address, which cannot be hidden from a process that has the network. "
                "Use a bus with a path, such as the one of dbus-user-session."
            )
        if key == "path":
            mounts.hide(Path(unquote(value)))


def _address_parts() -> list[str]:
    addresses = os.environ.get("DBUS_SESSION_BUS_ADDRESS", "").split(";")
    return [part for address in addresses for part in address.removeprefix("unix:").split(",")]
