"""The daemon's socket. A request is a line of JSON and then a body; an answer is a line of JSON."""

import json
import logging
import os
import socket
import socketserver
import struct
import sys
from pathlib import Path

from gate.core.errors import BadInput, GateError
from gate.daemon import client
from gate.daemon.api import Api

log = logging.getLogger(__name__)

HEADER_BYTES = 1 << 20
READ_SECONDS = 10


class Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 512

    def __init__(self, path: Path, api: Api) -> None:
        self.api = api
        path.unlink(missing_ok=True)
        with client.address(path) as address:
            super().__init__(address, _Handler)
        path.chmod(0o600)


class _Handler(socketserver.StreamRequestHandler):
    server: Server
    timeout = READ_SECONDS

    def handle(self) -> None:
        try:
            answer = {"ok": self._answer()}
        except GateError as error:
            answer = {"error": type(error).__name__, "message": str(error)}
        except Exception as error:
            log.exception("A request failed.")
            answer = {"error": "GateError", "message": f"The daemon failed with {type(error).__name__}: {error}"}
        try:
            self.wfile.write(json.dumps(answer).encode() + b"\n")
        except OSError:
            log.debug("The client has gone.")

    def _answer(self) -> object:
        try:
            header = json.loads(self.rfile.readline(HEADER_BYTES))
            op, args, size = str(header["op"]), dict(header["args"]), int(header["size"])
        except (ValueError, KeyError, TypeError, RecursionError, OverflowError, OSError):
            raise BadInput("The request is not one line of JSON with `op`, `args` and `size`.") from None
        limit = self.server.api.engine.charter.settings.limits.file_bytes
        if not 0 <= size <= 2 * limit + HEADER_BYTES:
            raise BadInput(f"The input is over the limit of {limit:,} bytes (limits.file_bytes in the charter).")
        body = self.rfile.read(size)
        if len(body) != size:
            raise BadInput("The request was cut short.")
        return self.server.api.answer(op, args, body, self._peer())

    def _peer(self) -> dict[str, int]:
        if sys.platform != "linux":
            return {"uid": os.getuid()}
        pid, uid, _ = struct.unpack("iII", self.connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        return {"pid": pid, "uid": uid}
