"""A world whose daemon is forked by the launcher, so that a restart costs milliseconds."""

import os
import select
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

from world import PATIENCE, World, wait

from gate.core.errors import Unavailable
from gate.daemon import client, live
from gate.ledger import convert, verify
from gate.ledger.reader import Reader

SETTINGS = "limits.scan_seconds = 0.5\nlimits.rewordings = 100000\ntrust.penalties = {}\nnotify.urls = []\n"


class Forked:
    """As much of Popen as a world uses."""

    def __init__(self, launcher):
        self._answers = launcher.stdout
        self.pid, self.code = int(self._answers.readline()), None

    def poll(self):
        return self.wait(0)

    def wait(self, seconds):
        if self.code is None and select.select([self._answers], [], [], seconds)[0]:
            self.code = int(self._answers.readline())
        return self.code

    def kill(self, number=signal.SIGKILL):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.kill(signal.SIGTERM)


class ForkedWorld(World):
    def __init__(self, folder):
        super().__init__(folder)
        command = [sys.executable, Path(__file__).with_name("launcher.py")]
        self._launcher = subprocess.Popen(
            command, cwd=self.root, env=self.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
        )

    def start(self):
        if not self.home.is_set_up:
            self.init(SETTINGS)
            with closing(Reader(self.home)) as reader:
                self.log = reader.log_name()
        self._launcher.stdin.write(os.fsencode(self.folder / "daemon.log") + b"\n")
        self.daemon = Forked(self._launcher)
        wait(self._is_up, "the daemon")
        return self

    def crash(self):
        """The exit code, which is not SIGKILL's if the daemon has ended by itself."""
        self.daemon.kill()
        return self.daemon.wait(PATIENCE)

    def close(self):
        if self.daemon:
            self.crash()
        self._launcher.communicate()

    def ask(self, op, body=b"", /, **args):
        return client.ask(self.home, op, body, **args)

    def order(self, op, body=b"", **args):
        """Only ever to the daemon: with it dead, a world's own `order` would be served in this process."""
        return self.ask("order", body, **self.key.order(self.log, op, **args))

    def steps(self, seconds=PATIENCE):
        """The writing steps since the fault was set, once the daemon is idle. None if it has died."""
        with suppress(Unavailable):
            return self.ask("steps", seconds=seconds)["steps"]

    def assert_sound(self):
        """What `gate verify` checks."""
        verify.verify(self.home)
        assert live.differences(self.home) == [], self.output()

    def has_kept(self, line):
        """Whether the ledger has this line, or else a file that the gate has set aside."""
        with closing(Reader(self.home)) as reader:
            for change in reader.changes(order="n DESC"):
                if any(line in edit.new.text for edit in convert.edits(reader, change)):
                    return True
        aside = [*self.root.glob(".gate/kept/*"), *self.root.rglob(".gate-*")]
        with suppress(FileNotFoundError):
            return any(line in file.read_text() for file in aside)
