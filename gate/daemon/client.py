"""Asking the daemon. This module is on every command's path, so it imports little."""

import json
import os
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from gate.core import errors
from gate.home import Home

# How long to wait for a daemon that is starting, or for another command that has the ledger open.
LOCK_SECONDS = 60
_LONGEST_ADDRESS = 100

T = TypeVar("T")


class NotRunning(errors.Unavailable):
    pass


@contextmanager
def address(path: Path) -> Iterator[str]:
    """A name for the socket that fits the kernel's limit, however deep the home lies."""
    if len(os.fsencode(path)) <= _LONGEST_ADDRESS or sys.platform != "linux":
        yield str(path)
        return
    folder = os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def peer(connection: socket.socket) -> dict[str, int]:
    """Who is at the other end, as the kernel says."""
    if sys.platform != "linux":
        return {"uid": os.getuid()}
    pid, uid, _ = struct.unpack("iII", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return {"pid": pid, "uid": uid}


@contextmanager
def connected(home: Home) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            with address(home.socket) as name:
                connection.connect(name)
        except (FileNotFoundError, ConnectionRefusedError):
            remedy = "Ask the operator to start it" if home.is_contained else "Start it"
            raise NotRunning(f"The daemon is not running. {remedy} with `{home.start_command}`.") from None
        except PermissionError as error:
            raise PermissionError(error.errno, error.strerror, str(home.socket)) from None
        yield connection


def ask(home: Home, op: str, body: bytes = b"", /, **args: Any) -> dict[str, Any]:
    """The running daemon's answer. Raises NotRunning if there is none, and the daemon's own errors as they were."""
    with connected(home) as connection:
        # The daemon hangs up on an oversized body, and its answer says so.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.sendall(json.dumps({"op": op, "args": args, "size": len(body)}).encode() + b"\n" + body)
        line = b""
        with suppress(ConnectionResetError), connection.makefile("rb") as stream:
            line = stream.readline()
    if not line.endswith(b"\n"):
        raise errors.Unavailable("The daemon stopped before it answered. `gate log` shows what was recorded.")
    answer = json.loads(line)
    if "error" in answer:
        raise getattr(errors, answer["error"], errors.GateError)(answer["message"])
    return dict(answer["ok"])


def call(home: Home, op: str, body: bytes = b"", /, **args: Any) -> dict[str, Any]:
    """As `ask`; but with the daemon down, the request is served here, on the same code."""
    if home.is_contained or home.is_system:
        return ask(home, op, body, **args)

    def serve_here() -> dict[str, Any]:
        from gate.daemon.api import Api
        from gate.daemon.engine import Engine
        from gate.daemon.pipeline import Pipeline

        with closing(Engine(home)) as engine:
            return Api(Pipeline(engine)).answer(op, args, body, {"pid": os.getpid(), "uid": os.getuid()})

    return ask_or_lock(home, lambda: ask(home, op, body, **args), serve_here)


def ask_or_lock(home: Home, asking: Callable[[], T], alone: Callable[[], T]) -> T:
    """`asking()` or, if that finds no daemon, `alone()` with the home's lock held.

    While another process has the lock, both are tried again: it is a daemon that is starting, or a short command.
    """
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(NotRunning):
            return asking()
        home.require_set_up()
        from gate.daemon import setup

        with setup.locked(home) as taken:
            if taken:
                return alone()
        time.sleep(0.02)
    raise errors.Unavailable(f"Another process holds {home.lock} and does not answer on {home.socket}.")
