"""`gate service` and `gate uninstall`, against stand-ins for systemctl and launchctl that start the real daemon."""

import os
import plistlib
import shutil
import subprocess
import sys

import pytest
from world import BAD, MEMORY, NOTE, RULES, wait

from gate.cli import managers, service, signing
from gate.daemon import client
from gate.home import Home

# It records its arguments, and starts and stops the daemon with nothing but what the definition says.
MANAGER = """
import os, plistlib, shlex, subprocess, sys
from pathlib import Path

here, words = Path(__file__).parent, sys.argv[1:]
with open(here / "calls", "a") as calls:
    print(*words, file=calls)
if (here / "broken").exists():
    sys.exit("Failed to connect to bus")
if "print" in words:
    sys.exit(not (here / "pid").exists())
if {"disable", "bootout"} & {*words}:
    os.kill(int((here / "pid").read_text()), 15)
    (here / "pid").unlink()
    sys.exit()
if "restart" in words:
    env = {}
    for line in (Path.home() / ".config/systemd/user/charter-gate.service").read_text().splitlines():
        key, _, value = line.replace("%%", "%").partition("=")
        if key == "ExecStart":
            command = shlex.split(value.removeprefix(":"))
        elif key == "Environment":
            env.update([shlex.split(value)[0].split("=", 1)])
        elif key == "LoadCredential":
            env["CREDENTIALS_DIRECTORY"] = os.path.dirname(value.partition(":")[2])
elif "bootstrap" in words:
    job = plistlib.loads(Path(words[-1]).read_bytes())
    command, env = job["ProgramArguments"], job["EnvironmentVariables"]
else:
    sys.exit()
with open(here.parent / "daemon.log", "ab") as log:
    daemon = subprocess.Popen(command, env=env | {"HOME": str(Path.home())}, stdout=log, stderr=log)
(here / "pid").write_text(str(daemon.pid))
"""
KEY = "not-a-real-key"
ODD = "my 100% $HOME 'o\"dd' %h"


class Manager:
    def __init__(self, world):
        self.folder = world.folder / "manager"
        self.folder.mkdir()
        for name in ("systemctl", "launchctl"):
            (self.folder / name).write_text(f"#!{sys.executable} -IS\n{MANAGER}")
            (self.folder / name).chmod(0o755)
        world.env["PATH"] = f"{self.folder}:{world.env['PATH']}"

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()


@pytest.fixture
def manager(world, api):
    world.home = Home(world.folder / ODD)
    world.env |= {"GATE_HOME": str(world.home.root), "ANTHROPIC_API_KEY": KEY}
    url = api.environment["ANTHROPIC_BASE_URL"]
    world.init(f'critic.name = "anthropic"\ncritic.anthropic.base_url = "{url}"')
    yield Manager(world)
    service.stop_daemon(world.home)


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_a_systemd_service_from_install_to_uninstall(world, manager):
    unit = world.folder / "home/.config/systemd/user/charter-gate.service"
    foreground = world.start().daemon
    assert "needs a key" in world.gate("service", "install", env={"ANTHROPIC_API_KEY": ""}, code=2)
    (manager.folder / "broken").touch()
    said = world.gate("service", "install", code=3)
    assert ("Failed to connect" in said, "run `gate serve`" in said) == (True, True)
    assert (unit.exists(), list(world.home.credentials.iterdir()), foreground.poll()) == (False, [], None)
    (manager.folder / "broken").unlink()

    world.env["PATH"] += f":{world.root}/.venv/bin:relative"
    world.gate("service", "install")
    assert foreground.wait() == 0
    assert manager.calls()[1:] == [
        "--user daemon-reload",
        *(f"--user {verb} {unit.name}" for verb in ("enable", "restart")),
    ]
    assert world.propose("MEMORY.md", MEMORY + NOTE)["state"] == "applied"
    text, key = unit.read_text(), world.home.credentials / "ANTHROPIC_API_KEY"
    assert (key.read_text(), key.stat().st_mode & 0o777) == (KEY, 0o600)
    assert f"PATH={manager.folder}:" in text
    assert not any(part in text for part in (KEY, f"{world.root}/.venv", "relative"))

    assert "Only an operator" in world.gate("service", "install", env={"ANTHROPIC_API_KEY": "another"}, code=1)
    assert "Only an operator" in world.gate("service", "uninstall", code=1)
    other = {"GATE_HOME": str(world.folder / "other")}
    world.gate("init", world.folder / "home", env=other, operator=True)
    assert "another GATE_HOME" in world.gate("service", "install", env=other, code=2)
    assert "No service" in world.gate("service", "uninstall", env=other, operator=True)
    assert (unit.read_text(), key.read_text()) == (text, KEY)

    world.gate("service", "uninstall", operator=True)
    wait(lambda: not world.home.socket.exists(), "the daemon to stop")
    assert (unit.exists(), key.exists(), len(world.entries("stop-service"))) == (False, False, 1)
    assert manager.calls()[-2:] == [f"--user disable --now {unit.name}", "--user daemon-reload"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("name", ["my 100% $HOME %h", ODD])
def test_systemd_reads_odd_paths_as_they_were_meant(tmp_path, name):
    home, unit = Home(tmp_path / name), tmp_path / "charter-gate.service"
    home.make()
    program = home.root / "python"
    program.symlink_to(sys.executable)
    unit.write_bytes(managers.Systemd(home).definition([str(program), "serve"], {"GATE_HOME": str(home.root)}, ["KEY"]))
    command = [shutil.which("systemd-analyze"), "verify", "--recursive-errors=no", unit]
    done = subprocess.run(command, env={"SYSTEMD_LOG_LEVEL": "debug"}, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[-2000:]
    assert f"Environment: GATE_HOME={home.root}\n" in done.stdout
    assert "my 100% " in next(line for line in done.stdout.splitlines() if "Command Line:" in line)


def test_a_launchd_service_from_install_to_uninstall(world, manager, monkeypatch):
    for name, value in (world.env | {"GATE_PASSPHRASE_FILE": str(world.folder / "passphrase")}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(managers, "find", managers.Launchd)
    service.install(world.home)
    plist = world.folder / "home/Library/LaunchAgents/charter-gate.plist"
    assert plistlib.loads(plist.read_bytes())["KeepAlive"] is True
    assert KEY not in plist.read_text()
    assert world.propose("MEMORY.md", MEMORY + NOTE)["state"] == "applied"
    assert service.remove(signing.Operator(world.home))
    assert [call.split()[0] for call in manager.calls()] == [
        "enable",
        "print",
        "bootstrap",
        "print",
        "bootout",
        "print",
    ]
    assert not plist.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="systemd")
def test_uninstall_leaves_the_files_and_keeps_the_ledger(world, manager):
    world.gate("service", "install")
    earlier = world.folder / "earlier"
    earlier.mkdir()
    client.call(world.home, "guard", root=str(earlier))
    world.order("release", root=str(earlier))
    world.gate("connect", "claude-code", "--yes")
    held = world.propose("CLAUDE.md", RULES + BAD)
    world.write(".gate/staging/notes.txt", "not a guarded file\n")
    wait(lambda: world.read(".gate/results/notes.txt.json"), "the staged file to be refused")
    world.write(".gate/staging/memory/draft.md.part", NOTE)
    (world.root / ".gate/kept/link").symlink_to(world.root)

    assert "Only an operator" in world.gate("uninstall", code=1)
    assert world.status()["running"]
    said = world.gate("uninstall", operator=True)
    assert "1 undecided change" in said
    assert (world.status()["running"], world.status()["workspaces"]) == (False, {})
    assert (sorted(os.listdir(world.root)), os.listdir(earlier)) == (["CLAUDE.md", "MEMORY.md"], [])
    assert (world.read("CLAUDE.md"), world.read("MEMORY.md")) == (RULES, MEMORY)
    assert not list((world.folder / "home").rglob("*.service"))
    (kept,) = (world.home.root / "kept").iterdir()
    assert str(kept) in said
    assert {path.read_text() for path in kept.rglob("*.*") if path.is_file()} == {"not a guarded file\n", NOTE}
    assert BAD.strip() in world.gate("show", held["id"])
    world.gate("verify")
    world.gate("uninstall", operator=True)
