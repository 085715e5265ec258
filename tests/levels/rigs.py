"""A daemon at each level, and a shell that stands for the agent. All users are bare numbers, and all files scratch."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import jail as jails
import pytest
from mock_anthropic import MockAnthropic, approve, changed, reject
from world import NOTE, wait

from gate.daemon import accounts
from gate.home import Home
from gate.workspace import locks, owners

SERVICE, STRANGER = 64001, 64002
SETTINGS = "limits.scan_seconds = 1\nnotify.urls = []\n"


def as_user(uid, *command, groups=(), capabilities=()):
    granted = ",".join(f"+{name.lower()}" for name in capabilities)
    options = [f"--inh-caps={granted}", f"--ambient-caps={granted}"] if granted else []
    options.append(f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups")
    return ["setpriv", f"--reuid={uid}", f"--regid={uid}", *options, *map(str, command)]


def require_root():
    if os.geteuid() != 0 or not shutil.which("setpriv"):
        pytest.skip("Setting up two users needs root and setpriv.")


class Locked(jails.Jail):
    """As `gate service install --system` sets it up, without systemd."""

    def __init__(self, folder, python):
        require_root()
        (folder / "probe").touch()
        flagged = subprocess.run("chattr +i probe && chattr -i probe", shell=True, cwd=folder, check=False)
        if flagged.returncode:
            pytest.skip("Files cannot be made immutable here.")
        super().__init__(folder, python)
        self.home = Home(folder / "state")
        self.env["GATE_HOME"] = str(self.home.root)

    def start(self, settings=""):
        first = not self.home.is_set_up
        if first:
            self.init(settings).order("release", root=str(self.root))
            self.hand_over()
            accounts.hand_over(self.home, SERVICE, SERVICE)
        self.daemon = self.as_service("serve")
        wait(self._is_up, "the daemon")
        if first:
            self.run(self.program, "guard")
        return self

    def stop(self, kill=False):
        """`gate pin` is the unit's ExecStopPost. A clean stop must do without it."""
        was_up = self.daemon
        super().stop(kill)
        if was_up and kill:
            assert self.as_service("pin").wait() == 0, self.output()

    def as_service(self, word):
        command = as_user(SERVICE, self.program, word, capabilities=owners.CAPABILITIES)
        with open(self.folder / "daemon.log", "ab") as log:
            return subprocess.Popen(command, cwd="/", env=self.env, stdout=log, stderr=log, umask=0o027)

    def run_as(self, uid, *command, groups=(), code=0, cwd=None, operator=False, feed=""):
        secret = {"GATE_PASSPHRASE_FILE": str(self.folder / "passphrase")} if operator else {}
        command = as_user(uid, *command, groups=groups)
        done = subprocess.run(
            command,
            cwd=cwd or self.root,
            env=self.env | secret,
            input=feed,
            capture_output=True,
            text=True,
            check=False,
        )
        assert done.returncode == code, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    def operator(self, *args, **more):
        """From the workspace owner's account, which is in the service's group."""
        return self.run_as(jails.NOBODY, self.program, *args, groups=[SERVICE], operator=True, **more)

    def sudo(self, *args, **more):
        return self.run_as(0, self.program, *args, operator=True, **more)


@contextmanager
def rig(kind, settings="", prepare=lambda world: None):
    """The critic approves one note and nothing else."""
    python = jails.interpreter()
    # pytest's own folders are closed to other users.
    folder = Path(tempfile.mkdtemp(prefix="gate-")).resolve()
    folder.chmod(0o755)
    world = None
    try:
        world = kind(folder, python)
        prepare(world)
        with MockAnthropic(lambda body: approve() if NOTE.strip() in changed(body) else reject()) as api:
            yield world.start_with(api, SETTINGS + settings)
        assert "Traceback" not in world.output(), world.output()
    finally:
        if world:
            world.stop(kill=True)
            print(world.output())
        if os.geteuid() == 0:
            for uid in (jails.NOBODY, STRANGER):
                locks.clear_all(folder, uid)
        shutil.rmtree(folder)


def flags(path):
    """`i` for immutable, `a` for append-only."""
    listed = subprocess.run(["lsattr", "-d", path], capture_output=True, text=True, check=True).stdout
    return "".join(flag for flag in listed.split()[0] if flag in "ia")
