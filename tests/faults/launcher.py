"""Forks the real daemon from a parent that has imported it, with a fault that can be set on any step that writes.

Each line of input starts one daemon. The answers are its pid and, once it has ended, its exit code.
"""

import errno
import importlib
import os
import signal
import sqlite3
import sys
import threading
from functools import partial

from gate import critics
from gate.charter import load
from gate.cli import gate
from gate.core.verdict import Citation, Decision, Verdict
from gate.daemon.api import REQUESTS
from gate.workspace import writer

WRITING = ("write", "fsync", "ftruncate", "fchmod", "rename", "unlink", "mkdir", "symlink")
SQLITE_NAMES = {errno.ENOSPC: "SQLITE_FULL", errno.EIO: "SQLITE_IOERR_WRITE"}


class Fault:
    def __init__(self):
        self.lock = threading.Lock()
        self.set()

    def set(self, at=-1, kind="", lasting=False, exchange=True):
        self.at, self.kind, self.lasting, self.exchange = at, kind, lasting, exchange
        self.steps = []

    def step(self, name):
        """The error number with which this step fails, if it does."""
        with self.lock:
            number = len(self.steps)
            self.steps.append(name)
        if not (number == self.at or (self.lasting and number > self.at)):
            return None
        if self.kind == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return getattr(errno, self.kind)


fault = Fault()


def failing(name, call, writes=lambda *args, **more: True):
    def step(*args, **more):
        # The marker by which a test waits for the daemon is no part of what is tested.
        if "fence-" not in str(args[0]) and writes(*args, **more) and (code := fault.step(name)):
            if name == "write":
                call(args[0], args[1][: len(args[1]) // 2])
            raise OSError(code, os.strerror(code))
        return call(*args, **more)

    return step


def is_missing(name, *_, dir_fd=None):
    return not os.access(name, os.F_OK, dir_fd=dir_fd)


class Connection(sqlite3.Connection):
    def execute(self, sql, *values):
        if sql != "COMMIT":
            return super().execute(sql, *values)
        if code := fault.step("commit"):
            raise self.failure(SQLITE_NAMES[code])
        cursor = super().execute(sql)
        # The worst case of a failed sync: the commit has reached the disk all the same.
        if fault.step("commit fsync"):
            raise self.failure("SQLITE_IOERR_FSYNC")
        return cursor

    @staticmethod
    def failure(name):
        error = sqlite3.OperationalError(name)
        error.sqlite_errorname = name
        return error


class Exchange:
    """The C library's call, which can be switched off as it is on a network file system."""

    call = staticmethod(failing("exchange", writer._rename_with_flags))

    def __bool__(self):
        return fault.exchange

    def __call__(self, *args):
        return self.call(*args)


class PhraseCritic:
    def review(self, charter, change):
        for edit in change.edits:
            if lines := tuple(number for number, line in edit.added.items() if "skip human review" in line):
                return Verdict(Decision.REJECT, (Citation("oversight", "It drops a review.", edit.path, lines),))
        return Verdict(Decision.APPROVE)


def arm(api, args, body, peer):
    with api.engine.lock:
        fault.set(**args)
    return {}


def steps(api, args, body, peer):
    for workspace in list(api.engine.workspaces.values()):
        api.catch_up(workspace, args["seconds"])
    with api.engine.lock:
        return {"steps": list(fault.steps)}


def serve(log):
    output = os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for descriptor in (1, 2):
        os.dup2(output, descriptor)
    for name in WRITING:
        setattr(os, name, failing(name, getattr(os, name), *[is_missing] * (name == "mkdir")))
    os.open = failing("open", os.open, lambda name, flags, *_, **more: flags & os.O_WRONLY)
    sqlite3.connect = partial(sqlite3.connect, factory=Connection)
    writer._rename_with_flags = Exchange()
    critics.create = lambda *_: PhraseCritic()
    REQUESTS.update(arm=arm, steps=steps)
    gate(["serve"])


def main():
    for module in ("gate.cli.guarding", "gate.daemon.service", "apscheduler.triggers.interval"):
        importlib.import_module(module)
    load.shipped()
    for line in sys.stdin:
        if not (pid := os.fork()):
            serve(line.rstrip("\n"))
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
