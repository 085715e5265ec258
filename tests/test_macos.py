"""The daemon with `sys.platform` set to darwin and Linux's own calls taken away. This is no test on a real Mac."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from world import BAD, MEMORY, NOTE, RULES, wait

from gate.agents import contain
from gate.cli import managers
from gate.core.errors import Unavailable
from gate.home import Home

# Libraries are loaded first and keep their real platform, since their macOS parts cannot run here.
AS_MACOS = """
import ctypes, fcntl, importlib, os, pkgutil, select, socket, sys
import platformdirs, watchdog.observers.polling

def import_all():
    for module in pkgutil.walk_packages(importlib.import_module("gate").__path__, "gate."):
        if module.name != "gate.__main__":
            try:
                importlib.import_module(module.name)
            except sys.modules["gate.core.errors"].BadInput as error:
                assert "needs psycopg" in str(error)

import_all()
for name in [name for name in sys.modules if name.partition(".")[0] == "gate"]:
    del sys.modules[name]
watchdog.observers.Observer = lambda: watchdog.observers.polling.PollingObserver(timeout=0.05)
for name in [name for name in sys.modules if "inotify" in name] + ["watchdog.observers.inotify_c"]:
    sys.modules[name] = None
for module, names in {
    os: "O_PATH O_TMPFILE O_NOATIME O_DIRECT pipe2 eventfd memfd_create pidfd_open fdatasync sched_getaffinity "
    "getxattr setxattr listxattr posix_fallocate posix_fadvise copy_file_range splice",
    fcntl: "F_SETLEASE F_GETLEASE F_SETSIG F_NOTIFY F_SETPIPE_SZ",
    socket: "SO_PEERCRED SO_PASSCRED SCM_CREDENTIALS",
    select: "epoll",
}.items():
    for name in names.split():
        vars(module).pop(name, None)
sys.platform = "darwin"

def audit(event, args):
    if event in ("open", "os.listdir", "os.scandir") and str(args[0]).startswith(("/proc/", "/sys/")):
        print("Traceback: Linux only:", args, flush=True)
    if event == "ctypes.dlsym" and args[1] in ("renameat2", "prctl", "inotify_init", "inotify_init1"):
        print("Traceback: Linux only:", args, flush=True)

sys.addaudithook(audit)
import_all()
sys.modules["gate.cli"].main()
"""


@pytest.fixture
def mac(world, api):
    # macOS has no way round the limit on a socket's path, and pytest's folders can be long.
    state = Path(tempfile.mkdtemp(prefix="gate-")).resolve()
    world.home = Home(state)
    world.env |= api.environment | {"GATE_HOME": str(state)}
    world.init('critic.name = "anthropic"')
    with open(world.folder / "daemon.log", "ab") as log:
        command = [sys.executable, "-c", AS_MACOS, "serve"]
        world.daemon = subprocess.Popen(command, env=world.env, stdout=log, stderr=log)
    try:
        wait(world._is_up, "the daemon")
        yield world
    finally:
        world.stop()
        shutil.rmtree(state)


def test_the_tree_watcher_guards_files_with_nothing_linux_only(mac):
    mac.append("CLAUDE.md", BAD)
    mac.await_changes("quarantined")
    mac.await_text("CLAUDE.md", RULES)
    mac.write("memory/new/dates.md", NOTE)
    mac.await_changes("applied")
    mac.write(".gate/staging/MEMORY.md", MEMORY + NOTE)
    mac.await_text("MEMORY.md", MEMORY + NOTE)
    assert "pid" not in mac.propose("memory/ports.md", "- The API is on port 8000.\n")["origin"]

    # A root that is made anew is watched anew.
    shutil.rmtree(mac.root)
    mac.root.mkdir(exist_ok=True)
    mac.gate("guard")
    mac.await_text("CLAUDE.md", RULES)
    mac.write("sub/AGENTS.md", BAD)
    wait(lambda: any("sub/AGENTS.md" in change["paths"] for change in mac.changes("quarantined")), "the new file")


def test_macos_gets_launchd_and_no_containment(monkeypatch):
    home = Home.find()
    monkeypatch.setattr(sys, "platform", "darwin")
    assert isinstance(managers.find(home), managers.Launchd)
    with pytest.raises(Unavailable, match="needs Linux"):
        contain.run(home, "agent", ["true"], print)
