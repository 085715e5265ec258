"""Running a test's body in a mount namespace of its own, where it may mount what it likes."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

CALL = "import importlib, json, pathlib, sys; module, name, folder = sys.argv[1:]; " + (
    "print(json.dumps(getattr(importlib.import_module(module), name)(pathlib.Path(folder))))"
)


def run(function, folder, seconds=300):
    """What `function(folder)` returns there. Everything that it starts ends with it."""
    unshare = [
        "unshare",
        *["--map-root-user"] * (os.geteuid() != 0),
        "--mount",
        "--pid",
        "--kill-child",
        "--mount-proc",
    ]
    if sys.platform != "linux" or subprocess.run([*unshare, "true"], capture_output=True, check=False).returncode:
        pytest.skip("needs mount namespaces")
    search = [folder for folder in sys.path if Path(folder).is_relative_to(Path(__file__).parent)]
    env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "PYTHONPATH": os.pathsep.join(map(str, search)), "LANG": "C.UTF-8"}
    command = [*unshare, sys.executable, "-c", CALL, function.__module__, function.__name__, folder.resolve()]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=seconds, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def mount(*args):
    subprocess.run(["mount", *map(str, args)], check=True)
