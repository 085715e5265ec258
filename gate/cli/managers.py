"""The service manager: systemd, or launchd on macOS."""

import os
import plistlib
import re
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from gate.charter.load import SHIPPED
from gate.core.errors import BadInput, Unavailable
from gate.home import Home
from gate.workspace.tree import Tree

UNIT, LABEL = "charter-gate.service", "charter-gate"
# Longer than systemd's own 90 seconds for a start, so that its message is the one shown.
COMMAND_SECONDS = 120


class Manager(Protocol):
    file: Path
    # Where to read the daemon's output.
    logs: str

    def definition(self, command: Sequence[str], environment: Mapping[str, str], keys: Sequence[str]) -> bytes:
        """`keys` are the names of files in the home's `credentials` folder."""

    def serves_this_home(self) -> bool:
        """Whether the installed definition is for this GATE_HOME."""

    def enable(self) -> None:
        """Have the service started at each login. Raises Unavailable if the manager does not answer."""

    def restart(self) -> None: ...

    def remove(self) -> None:
        """Stop the service and delete its definition."""


def find(home: Home) -> Manager:
    return Launchd(home) if sys.platform == "darwin" else Systemd(home)


class Systemd:
    logs = "journalctl --user -u charter-gate"
    template, scope = UNIT, "--user"

    def __init__(self, home: Home) -> None:
        self._home = home
        self.file = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "systemd" / "user" / UNIT

    def definition(self, command: Sequence[str], environment: Mapping[str, str], keys: Sequence[str]) -> bytes:
        lines = [
            _executing("ExecStart", command),
            *(_setting(name, value) for name, value in environment.items()),
            *(f"LoadCredential={name}:{_literal(str(self._home.credentials / name))}" for name in keys),
        ]
        unit = (SHIPPED / "systemd" / self.template).read_text("utf-8")
        unit = re.sub(r"(?m)^ExecStopPost=.*$", lambda _: _executing("ExecStopPost", [*command[:-1], "pin"]), unit)
        return os.fsencode(re.sub(r"(?m)^ExecStart=.*$", lambda _: "\n".join(lines), unit))

    def serves_this_home(self) -> bool:
        text = os.fsdecode(self.file.read_bytes())
        if "GATE_HOME=" not in text:
            return not os.environ.get("GATE_HOME")
        return _setting("GATE_HOME", str(self._home.root)) in text.splitlines()

    def enable(self) -> None:
        _run("systemctl", self.scope, "daemon-reload")
        _run("systemctl", self.scope, "enable", UNIT)

    def restart(self) -> None:
        _run("systemctl", self.scope, "restart", UNIT)

    def remove(self) -> None:
        _run("systemctl", self.scope, "disable", "--now", UNIT)
        self.file.unlink(missing_ok=True)
        _run("systemctl", self.scope, "daemon-reload")


class SystemWide(Systemd):
    logs = "journalctl -u charter-gate"
    template, scope = "charter-gate-system.service", "--system"

    def __init__(self, home: Home) -> None:
        self._home, self.file = home, Path("/etc/systemd/system", UNIT)
        self.network = self.file.with_name(f"{UNIT}.d") / "network.conf"

    def give_network(self, *, wanted: bool) -> None:
        """It counts from the next `enable` and `restart`."""
        if not wanted:
            self.network.unlink(missing_ok=True)
            # The folder may hold the administrator's own drop-ins.
            with suppress(OSError):
                self.network.parent.rmdir()
            return
        drop_in = (SHIPPED / "systemd" / self.network.name).read_bytes()
        with suppress(OSError):
            for server in re.findall(rb"(?m)^nameserver[ \t]+([0-9A-Fa-f.:]+)", Path("/etc/resolv.conf").read_bytes()):
                drop_in += b"IPAddressAllow=%b\n" % server
        self.network.parent.mkdir(0o755, exist_ok=True)
        Tree(self.network.parent).put(self.network.name, drop_in)

    def add_user(self, operator: str | None) -> None:
        """The service's own account, whose group may read the ledger."""
        member = [f"m {operator} {LABEL}"] if operator else []
        _run("systemd-sysusers", "--inline", f'u {LABEL} - "Charter gate" {self._home.root}', *member)


def _literal(text: str) -> str:
    if not text.isprintable():
        raise BadInput(f"{text!r} has a character that a unit file cannot hold.")
    return text.replace("%", "%%")


def _quoted(text: str) -> str:
    return '"' + _literal(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _executing(setting: str, command: Sequence[str]) -> str:
    """systemd takes no quote or backslash in a program's own name. `:` keeps it from expanding `$`."""
    words = ["/usr/bin/env", *command] if re.search(r"""["'\\]""", command[0]) else command
    return f"{setting}=:" + " ".join(map(_quoted, words))


def _setting(name: str, value: str) -> str:
    return "Environment=" + _quoted(f"{name}={value}")


class Launchd:
    def __init__(self, home: Home) -> None:
        self._home, self._domain = home, f"gui/{os.getuid()}"
        self.file = Path.home() / "Library" / "LaunchAgents" / f"{LABEL}.plist"
        self.logs = str(home.root / "service.log")

    def definition(self, command: Sequence[str], environment: Mapping[str, str], keys: Sequence[str]) -> bytes:
        # launchd has no credentials, so the daemon is pointed at the folder in the way that systemd would do it.
        credentials = {"CREDENTIALS_DIRECTORY": str(self._home.credentials)} if keys else {}
        return plistlib.dumps(
            {
                "Label": LABEL,
                "ProgramArguments": list(command),
                "EnvironmentVariables": {**environment, **credentials},
                "RunAtLoad": True,
                "KeepAlive": True,
                "ThrottleInterval": 1,
                # An agent's tool call waits for the daemon, so it must not be throttled as background work.
                "ProcessType": "Interactive",
                "StandardOutPath": self.logs,
                "StandardErrorPath": self.logs,
            }
        )

    def serves_this_home(self) -> bool:
        try:
            return bool(
                plistlib.loads(self.file.read_bytes())["EnvironmentVariables"]["GATE_HOME"] == str(self._home.root)
            )
        except Exception as error:
            raise BadInput(f"{self.file} is not a service that the gate wrote. Move it away.") from error

    def enable(self) -> None:
        _run("launchctl", "enable", f"{self._domain}/{LABEL}")

    def restart(self) -> None:
        self._unload()
        _run("launchctl", "bootstrap", self._domain, str(self.file))

    def remove(self) -> None:
        self._unload()
        self.file.unlink(missing_ok=True)

    def _unload(self) -> None:
        """`bootout` returns before the job has gone, and `bootstrap` fails until it has."""
        job, deadline = f"{self._domain}/{LABEL}", time.monotonic() + COMMAND_SECONDS
        if _run("launchctl", "print", job, check=False):
            _run("launchctl", "bootout", job)
            while _run("launchctl", "print", job, check=False) and time.monotonic() < deadline:
                time.sleep(0.1)


def _run(*command: str, check: bool = True) -> bool:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=COMMAND_SECONDS, check=False
        )
    except FileNotFoundError:
        raise Unavailable(f"There is no `{command[0]}` here.") from None
    except subprocess.TimeoutExpired:
        raise Unavailable(f"`{' '.join(command)}` did not finish.") from None
    if check and done.returncode:
        raise Unavailable(f"`{' '.join(command)}` failed: {done.stderr.decode(errors='replace').strip()}")
    return done.returncode == 0
