"""A socket of the daemon's. A request is a line of JSON and then a body; an answer is a line of JSON."""

import io
import json
import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from gate.core.errors import BadInput, GateError
from gate.daemon import client
from gate.daemon.admission import Admission
from gate.daemon.engine import Engine
from gate.daemon.workers import Threads

log = logging.getLogger(__name__)

HEADER_BYTES, HEADER_DEPTH = 1 << 20, 16
READ_SECONDS = 10

# (op, args, body, the peer's pid and uid) -> answer.
Answering = Callable[[str, dict[str, Any], bytes, dict[str, Any]], dict[str, Any]]


class Server:
    """Serves on its own threads until it is closed. Each process is a caller, unless `caller` names all of them."""

    def __init__(self, path: Path, engine: Engine, admission: Admission, answer: Answering, caller: str = "") -> None:
        self._engine, self._admission, self._answer, self._caller = engine, admission, answer, caller
        self._closed = False
        self._threads = Threads("request")
        self._socket = socket.socket(socket.AF_UNIX)
        path.unlink(missing_ok=True)
        with client.address(path) as address:
            self._socket.bind(address)
        path.chmod(0o666 if engine.home.is_system else 0o600)
        self._socket.listen(socket.SOMAXCONN)
        threading.Thread(target=self._accept_all, name="socket", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def _accept_all(self) -> None:
        with self._socket:
            while not self._closed:
                try:
                    self._admit(self._socket.accept()[0])
                except OSError:
                    # Out of descriptors, or closed. Callers wait in the kernel's queue meanwhile.
                    time.sleep(0.05)

    def _admit(self, connection: socket.socket) -> None:
        peer = client.peer(connection)
        caller = self._caller or (f"process {peer['pid']}" if peer.get("pid") else f"user {peer['uid']}")
        try:
            turns = self._admission.enter(caller)
        except GateError as error:
            _send(connection, _failure(error))
            return
        try:
            self._threads.run(partial(self._serve, connection, peer, caller, turns))
        except RuntimeError as error:
            self._admission.leave(caller)
            _send(connection, _failure(error))

    def _serve(self, connection: socket.socket, peer: dict[str, int], caller: str, turns: threading.Semaphore) -> None:
        connection.settimeout(READ_SECONDS)
        try:
            with turns:
                try:
                    with connection.makefile("rb") as stream:
                        request = read_request(stream, self._engine.charter.settings.limits.file_bytes)
                    answer: dict[str, Any] = {"ok": self._answer(*request, peer)}
                except Exception as error:
                    answer = _failure(error)
                _send(connection, answer)
        finally:
            self._admission.leave(caller)


def read_request(stream: io.BufferedIOBase, file_bytes: int) -> tuple[str, dict[str, Any], bytes]:
    """A request's op, arguments and body. Nothing past a limit is read."""
    line = _read(stream.readline, HEADER_BYTES)
    if len(line) == HEADER_BYTES:
        raise BadInput(f"The request's first line is over the limit of {HEADER_BYTES:,} bytes.")
    try:
        header = json.loads(line)
        _check_depth(header)
        op, args, size = str(header["op"]), dict(header["args"]), int(header["size"])
    except RecursionError:
        raise BadInput(f"The request is nested more than {HEADER_DEPTH} levels deep.") from None
    except (ValueError, KeyError, TypeError, OverflowError):
        raise BadInput("The request is not one line of JSON with `op`, `args` and `size`.") from None
    if not 0 <= size <= 2 * file_bytes + HEADER_BYTES:
        raise BadInput(f"The input is over the limit of {file_bytes:,} bytes (limits.file_bytes in the charter).")
    body = _read(stream.read, size)
    if len(body) != size:
        raise BadInput("The request was cut short.")
    return op, args, body


def _read(read: Callable[[int], bytes], size: int) -> bytes:
    try:
        return read(size)
    except OSError:
        raise BadInput(f"The request was cut short, or stalled for {READ_SECONDS} seconds.") from None


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(HEADER_DEPTH):
        nests = (item.values() if isinstance(item, dict) else item for item in level if isinstance(item, dict | list))
        level = [inner for nest in nests for inner in nest]
    if level:
        raise RecursionError


def _failure(error: Exception) -> dict[str, Any]:
    if isinstance(error, GateError):
        return {"error": type(error).__name__, "message": str(error)}
    log.error("A request failed.", exc_info=error)
    return {"error": "GateError", "message": f"The daemon failed with {type(error).__name__}: {error}"}


def _send(connection: socket.socket, answer: dict[str, Any]) -> None:
    with connection, suppress(OSError):
        connection.sendall(json.dumps(answer).encode() + b"\n")
