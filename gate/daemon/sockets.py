"""The operator's socket, and one for each contained agent, on which only an agent's requests exist.

`gate run` has the daemon make a folder under `home.agents` with the agent's name in it, and holds a lock on that while
the agent lives. So a daemon that starts later finds the agents that still run, and clears up after the others.
"""

import fcntl
import os
import re
import shutil
import tempfile
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gate.core.errors import BadInput, Refused, Unavailable
from gate.daemon import accounts, installation, levels
from gate.daemon.admission import Admission
from gate.daemon.server import Server
from gate.ledger.records import AGENT_NAME, UNKNOWN
from gate.workspace.tree import Tree

if TYPE_CHECKING:
    from gate.daemon.api import Api

AGENT_REQUESTS = frozenset({"status", "propose", "read", "charter", "hook"})
AGENTS_A_USER = 256
# How long a new folder waits for its `gate run` to lock it.
RESERVED_SECONDS = 60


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
        self._awaited: dict[Path, float] = {}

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
                elif time.monotonic() < self._awaited.get(name.parent, 0):
                    continue
                else:
                    shutil.rmtree(name.parent, ignore_errors=True)
            self._awaited.pop(name.parent, None)
        return found

    def _reserve(self, agent: str, uid: int) -> Path:
        """The folder is the daemon's, so under the system service no user can plant a link in it."""
        if agent == UNKNOWN or not re.fullmatch(AGENT_NAME, agent):
            raise BadInput(f"Give --agent a name other than {UNKNOWN}: up to 64 letters, digits, spaces and `.@/_-`.")
        with self._lock:
            agents = self._home.agents
            agents.mkdir(exist_ok=True)
            agents.chmod(0o711)
            if len(list(agents.glob(f"{uid}-*"))) >= AGENTS_A_USER:
                raise Unavailable(f"One user can run at most {AGENTS_A_USER} contained agents at once.")
            folder = Path(tempfile.mkdtemp(prefix=f"{uid}-", dir=agents))
            folder.chmod(0o755)
            Tree(folder).put(self._home.contained_as.name, agent.encode())
            self._awaited[folder] = time.monotonic() + RESERVED_SECONDS
        return folder

    def _for_operator(self, op: str, args: dict[str, Any], body: bytes, peer: dict[str, Any]) -> dict[str, Any]:
        with accounts.serving(self._home, op, peer["uid"]):
            if op == "reserve":
                return {"folder": str(self._reserve(str(args.get("agent", "")), peer["uid"]))}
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
        with accounts.serving(self._home, op, peer["uid"], contained=True):
            answer = self._api.answer(op, args, body, peer)
        return answer | levels.when_contained(answer) if op == "status" else answer
