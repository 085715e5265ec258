"""A scratch user's home with its own installation of the gate, for tests that must not run as root."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from world import PATIENCE, World, wait

import gate
from gate.charter.load import SHIPPED

NOBODY = 65534
AS_USER = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}


def works(*command):
    try:
        return subprocess.run(command, capture_output=True, cwd="/", env={}, check=False, **AS_USER).returncode == 0
    except OSError:
        return False


def interpreter():
    """One of this version that the user may run: root's own often lies in a folder that is closed to others."""
    version = "python{}.{}".format(*sys.version_info)
    probe = f"import os; os.listdir({sysconfig.get_path('purelib')!r})"
    for python in (os.path.realpath(sys.executable), shutil.which(version, path=os.defpath)):
        if python and works(python, "-c", probe):
            return python
    return pytest.skip("An unprivileged user cannot run this Python with these packages.")


def require_bubblewrap():
    bwrap = shutil.which("bwrap", path=os.defpath)
    if not bwrap or not works(bwrap, "--unshare-user", "--unshare-pid", "--bind", "/", "/", "--proc", "/proc", "true"):
        pytest.skip("bubblewrap does not work here.")


class Jail(World):
    """Laid out as pipx does it, with the state in its default place."""

    def __init__(self, folder, python):
        super().__init__(folder)
        self.user = folder / "home"
        self.home = type(self.home)(self.user / ".local/state/charter-gate")
        self.venv = self.user / ".local/pipx/charter-gate"
        subprocess.run([python, "-m", "venv", "--without-pip", self.venv], check=True)
        (self.packages,) = self.venv.glob("lib/*/site-packages")
        (self.packages / "dependencies.pth").write_text(sysconfig.get_path("purelib") + "\n")
        shutil.copytree(Path(gate.__file__).parent, self.packages / "gate", ignore=shutil.ignore_patterns("*.onnx"))
        for name in ("charter", "critic_prompts", "systemd"):
            shutil.copytree(SHIPPED / name, self.packages / "gate/shipped" / name, dirs_exist_ok=True)
        (self.venv / "bin/gate").write_text(f"#!{self.venv}/bin/python\nfrom gate.cli import main\nmain()\n")
        (self.venv / "bin/gate").chmod(0o755)
        self.program = self.user / ".local/bin/gate"
        self.program.parent.mkdir()
        self.program.symlink_to(self.venv / "bin/gate")
        self.runtime = folder / "runtime"
        (self.runtime / "systemd").mkdir(parents=True)
        self.env = {
            "PATH": f"{self.program.parent}:{os.defpath}",
            "LANG": "C.UTF-8",
            "HOME": str(self.user),
            "XDG_RUNTIME_DIR": str(self.runtime),
            "TMUX_TMPDIR": str(folder),
        }

    def hand_over(self):
        if AS_USER:
            subprocess.run(["chown", "-hR", f"{NOBODY}:{NOBODY}", self.folder], check=True)

    def popen(self, *command, env=None, **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT} | options
        return subprocess.Popen(command, cwd=self.root, env=self.env | (env or {}), text=True, **AS_USER, **options)

    def start(self, settings=""):
        if not self.home.is_set_up:
            self.init(settings)
        self.hand_over()
        with open(self.folder / "daemon.log", "ab") as log:
            self.daemon = self.popen(self.program, "serve", stdout=log)
        wait(self._is_up, "the daemon")
        return self

    def run(self, *command, code=0, env=None):
        with self.popen(*command, env=env) as process:
            try:
                text = process.communicate(timeout=2 * PATIENCE)[0]
            finally:
                process.kill()
        assert "Traceback" not in text, text
        assert process.returncode == code, text
        return text

    def inside(self, script, **more):
        return self.run(self.program, "run", "--agent", "inmate", "--", "bash", "-c", script, **more)
