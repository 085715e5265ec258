"""Running a command at level `contained`, under bubblewrap."""

import fcntl
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import cast

from gate.agents import leader, mounts
from gate.agents.terminal import Terminal
from gate.core.errors import Unavailable
from gate.daemon import client, installation
from gate.home import Home

ISOLATION = ("--unshare-user", "--unshare-pid", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL")
UNSET = ("GATE_PASSPHRASE_FILE", "CREDENTIALS_DIRECTORY", "DBUS_SESSION_BUS_ADDRESS", "NOTIFY_SOCKET", "TMUX", "STY")
FORWARDED = (
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGTSTP, signal.SIGCONT),
)
# A shell stops a loop only if the job died of the signal, and did not just exit with its number.
_RERAISED = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)


def run(home: Home, agent: str, command: Sequence[str], warn: Callable[[str], None]) -> int:
    """The command's exit code, or minus a signal to die of. Raises Unavailable if it could not be contained."""
    if sys.platform != "linux":
        raise Unavailable("Containment needs Linux.")
    bwrap = shutil.which("bwrap")
    if bwrap is None:
        raise Unavailable("Containment needs bubblewrap, and `bwrap` is not on PATH. Install the package `bubblewrap`.")
    if home.is_contained or not home.is_system:
        home.require_set_up()
    with _reserved(home, agent) as folder:
        daemon = client.ask(home, "contain")
        own = installation.of_this_process()
        own["programs"].append(os.path.abspath(bwrap))
        view = mounts.plan(home, folder, [own, cast(installation.Installation, daemon)], daemon["workspaces"])
        for link in sorted(view.loose_links):
            warn(f"{link} is a link on the way to the gate's files, and the agent can replace it.")
        return _supervise([bwrap, *ISOLATION, *view.arguments(), "--chdir", str(Path.cwd())], command)


@contextmanager
def _reserved(home: Home, agent: str) -> Iterator[Path]:
    """A folder in which the daemon, once it is asked to `contain`, keeps a socket for this agent."""
    folder = Path(client.ask(home, "reserve", agent=agent)["folder"])
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield folder
    finally:
        # The system service's folder is not ours to remove. Its next scan does that.
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def _supervise(bwrap: list[str], command: Sequence[str]) -> int:
    streams = [stream for stream in (0, 1, 2) if os.isatty(stream)]
    terminal = Terminal(streams) if streams else None
    stdin, stdout, stderr = (terminal.slave if terminal and stream in streams else None for stream in (0, 1, 2))
    signals = _catch_signals()
    channel, inner = socket.socketpair()
    script = [sys.executable, "-I", "-S", leader.__file__, str(inner.fileno()), str(streams[0] if streams else -1)]
    with inner:
        # In a session of its own, because a signal to one's own process group crosses a PID namespace.
        process = subprocess.Popen(
            [*bwrap, "--", *script, *command],
            env={name: value for name, value in os.environ.items() if name not in UNSET},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=[inner.fileno()],
            start_new_session=True,
        )
    try:
        last = _relay(channel, signals, terminal)
    finally:
        channel.close()
        code = process.wait()
        if terminal:
            terminal.give_back()
    if last is None:
        raise Unavailable(
            "bubblewrap could not set up containment; its reason is above. It needs unprivileged user namespaces, "
            "which a container or a security policy may forbid."
        )
    return -last if last in _RERAISED else code if code >= 0 else 128 - code


def _catch_signals() -> int:
    """A descriptor that yields the number of each signal. One that is ignored, as under nohup, stays so."""
    signals, wake = os.pipe()
    os.set_blocking(wake, False)
    signal.set_wakeup_fd(wake)
    for number in (*FORWARDED, signal.SIGWINCH):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    return signals


def _relay(channel: socket.socket, signals: int, terminal: Terminal | None) -> int | None:
    """Until the leader has gone. Returns its last message, or None if it never started."""
    last, sources = None, [channel.fileno(), signals]
    while True:
        ready = terminal.relay_until(sources) if terminal else select.select(sources, [], [])[0]
        for number in os.read(signals, 64) if signals in ready else ():
            if number != signal.SIGWINCH:
                _tell(channel, number)
            elif terminal:
                terminal.resize()
        if channel.fileno() in ready:
            message = b""
            with suppress(ConnectionResetError):
                message = channel.recv(1)
            if not message:
                return last
            last = message[0]
            if last == signal.SIGTSTP:
                _suspend(terminal)
                _tell(channel, signal.SIGCONT)


def _tell(channel: socket.socket, number: int) -> None:
    with suppress(OSError):
        channel.send(bytes([number]))


def _suspend(terminal: Terminal | None) -> None:
    """Stop as the command has, and return when the shell continues the job.

    Only this process stops. The agent decides when, and the daemon may be in the same process group.
    """
    if terminal:
        terminal.give_back()
    handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
    signal.raise_signal(signal.SIGTSTP)
    signal.signal(signal.SIGTSTP, handler)
