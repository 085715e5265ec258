"""Reaching the fleet's database as this machine's own role."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from gate.core.errors import BadInput, Refused, Unavailable
from gate.home import Home
from gate.workspace.tree import Tree

# The other modules take psycopg from here, so that its absence is always this error.
try:
    import psycopg as psycopg
    from psycopg import conninfo as conninfo
    from psycopg import sql as sql
except ImportError:
    raise BadInput(
        "A fleet needs psycopg. Install the gate with its extra: pip install '.[fleet]' in its clone."
    ) from None

Connection = psycopg.Connection[tuple[Any, ...]]
# A peer that vanishes without a word is noticed within a minute.
_PATIENCE = {"connect_timeout": "10", "keepalives_idle": "30", "keepalives_interval": "10", "tcp_user_timeout": "30000"}
# Announced to every host. Each host also listens on a channel with its role's name.
EDITIONS = "gate_editions"


@contextmanager
def explained() -> Iterator[None]:
    """For the length of the block, the database's failures are the gate's own errors."""
    try:
        yield
    except psycopg.errors.RaiseException as error:
        raise BadInput(error.diag.message_primary) from None
    except psycopg.errors.InsufficientPrivilege as error:
        raise Refused(f"The fleet's database refused: {error.diag.message_primary}.") from None
    except psycopg.Error as error:
        raise Unavailable(f"The fleet's database cannot be used: {' '.join(str(error).split())}") from None


def connect(parameters: dict[str, str]) -> Connection:
    settings: dict[str, Any] = _PATIENCE | parameters | {"client_encoding": "utf8"}
    return psycopg.connect(autocommit=True, **settings)


def reach(home: Home, *, desk: bool = False) -> Connection:
    home.require_set_up()
    if not home.fleet.exists():
        raise BadInput("This machine is in no fleet. Run `gate fleet init URL` or `gate fleet join TOKEN`.")
    connection = connect(access(home))
    if desk and not at_desk(connection):
        connection.close()
        raise Refused("This machine is not one of the fleet's desks. Run this where the fleet was set up.")
    return connection


@contextmanager
def session(home: Home, *, desk: bool = False) -> Iterator[Connection]:
    with explained(), reach(home, desk=desk) as connection:
        yield connection


def at_desk(connection: Connection) -> bool:
    return bool(one(connection, "SELECT gate.at_desk()"))


def one(connection: Connection, query: str, *values: object) -> Any:
    """The first column of the first row, or None."""
    row = connection.execute(query, values).fetchone()
    return row and row[0]


def access(home: Home) -> dict[str, str]:
    return _read(home.fleet)


def save_access(home: Home, parameters: dict[str, str]) -> None:
    """Under the system service it is the service's, and those who may read the ledger may use it too."""
    Tree(home.root).put(home.fleet.name, json.dumps(parameters).encode(), 0o640 if home.is_system else 0o600)
    if home.is_system:
        service = home.root.stat()
        os.chown(home.fleet, service.st_uid, service.st_gid, follow_symlinks=False)


def remember(home: Home, name: str, value: object) -> None:
    """Keep something for this user's next command."""
    _notes(home).mkdir(0o700, parents=True, exist_ok=True)
    Tree(_notes(home)).put(name, json.dumps(value).encode(), 0o600)


def recall(home: Home, name: str) -> dict[str, Any]:
    return _read(_notes(home) / name)


def _notes(home: Home) -> Path:
    return Home.users_own() if home.is_system else home.root


def _read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}
