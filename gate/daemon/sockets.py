"""The operator's socket, and one for each contained agent, on which only an agent's requests exist.

`gate run` makes a folder under `home.agents`, writes the agent's name into it, and holds a lock on it while the agent
lives. So a daemon that starts later finds the agents that are still running, and clears up after the others.
"""

import fcntl
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gate.core.errors import Refused
from gate.daemon import accounts, installation
from gate.daemon.admission import Admission
from gate.daemon.server import Server
from gate.home import Home

if TYPE_CHECKING:
    from gate.daemon.api import Api

AGENT_REQUESTS = frozenset({"status", "propose", "read", "charter", "hook"})
LEVEL = "contained"
LEVEL_GAP = (
    "This agent can still write your other files, such as shell start-up files, that later run uncontained; "
    "can use any service that you can reach, such as Docker, SSH or X11; "
    "and can read a write in the moment before it is taken back."
)


@contextmanager
def reserved(home: Home, agent: str) -> Iterator[Path]:
    """A folder in which the daemon, once it is asked to `contain`, keeps a socket for this agent."""
    home.agents.mkdir(0o700, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix="", dir=home.agents))
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH)
        # The name appears last and whole. Until then the daemon leaves the folder alone.
        (folder / "new").write_text(agent, "utf-8")
        (folder / "new").rename(folder / home.contained_as.name)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)


def _is_reserved(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


class Sockets:
    def __init__(self, api: "Api") -> None:
        self._api, self._engine, self._home = api, api.engine, api.engine.home
        self._admission = Admission(lambda: self._engine.charter.settings.limits.requests_per_second)
        self._lock = threading.Lock()
        self._servers: dict[Path, Server] = {}

    def listen(self) -> None:
        """Open each socket that is missing, and close those of agents that have ended."""
        with self._lock:
            self._home.make()
            wanted = {**self._agents(), self._home.socket: ""}
            for path in [path for path in self._servers if path not in wanted or not path.exists()]:
                self._servers.pop(path).close()
            for path, agent in wanted.items():
                if path not in self._servers:
                    answer = partial(self._for_agent, agent) if agent else self._for_operator
                    # An agent may end, and its folder go, at any moment.
                    with suppress(FileNotFoundError):
                        self._servers[path] = Server(path, self._engine, self._admission, answer, agent)

    def _agents(self) -> dict[Path, str]:
        found = {}
        for name in list(self._home.agents.glob(f"*/{self._home.contained_as.name}")):
            with suppress(FileNotFoundError):
                if _is_reserved(name.parent):
                    found[name.with_name(self._home.socket.name)] = name.read_text("utf-8")
                else:
                    shutil.rmtree(name.parent, ignore_errors=True)
        return found

    def _for_operator(self, op: str, args: dict[str, Any], body: bytes, peer: dict[str, Any]) -> dict[str, Any]:
        with accounts.serving(self._home, op, peer["uid"]):
            if op != "contain":
                return self._api.answer(op, args, body, peer)
        self.listen()
        with self._engine.lock:
            workspaces = [str(root) for root in self._engine.workspaces]
        return {"workspaces": workspaces, **installation.of_daemon(self._engine.charter)}

    def _for_agent(
        self, agent: str, op: str, args: dict[str, Any], body: bytes, peer: dict[str, Any]
    ) -> dict[str, Any]:
        # A change's origin is updated from the peer last, so this name wins over any that the request claims.
        peer = {**peer, "agent": agent}
        if op not in AGENT_REQUESTS:
            reason = "A contained agent may only read and propose. An operator does the rest, outside `gate run`."
            self._engine.notice("refused", op=op if op.isidentifier() and len(op) < 20 else "", reason=reason, **peer)
            raise Refused(reason)
        answer = self._api.answer(op, args, body, peer)
        return {**answer, "level": LEVEL, "level_gap": LEVEL_GAP} if op == "status" else answer
