"""Founding a fleet, inviting a host and joining."""

import os
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from contextlib import closing
from importlib.resources import files

from pydantic import BaseModel, Field

from gate.charter import load
from gate.charter.keys import Key, Order
from gate.core.errors import BadInput, Corrupt, GateError, Refused
from gate.daemon import client, setup
from gate.fleet import database, member, publishing
from gate.fleet.database import Connection, conninfo, psycopg, sql
from gate.home import Home
from gate.ledger import editions
from gate.ledger.reader import Reader

PREFIX = "gate1_"
# What a host takes over from the administrator's URL: where the server is and how to trust it, and no identity.
SHARED = ("host", "hostaddr", "port", "dbname", "sslmode", "sslrootcert", "channel_binding", "target_session_attrs")


class Token(BaseModel):
    host: str = Field(pattern=f"^{member.NAME}$")
    # The digest of an edition. It covers the fleet's name, its charter and its operators' keys.
    pin: str
    version: int
    parameters: dict[str, str]

    def text(self) -> str:
        return PREFIX + urlsafe_b64encode(self.model_dump_json().encode()).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str) -> "Token":
        try:
            token = cls.model_validate_json(urlsafe_b64decode(text.strip().removeprefix(PREFIX) + "=="))
            if token.parameters.keys() <= {*SHARED, "user", "password"}:
                return token
        except ValueError:
            pass
        raise BadInput("That is not a whole token. `gate fleet invite NAME` prints one.")


def _password(connection: Connection) -> tuple[str, str]:
    """A new password, and the hash that the server is sent in its place, so that no server log holds it."""
    password = os.urandom(24).hex()
    return password, connection.pgconn.encrypt_password(password.encode(), b"", b"scram-sha-256").decode()


def invite(connection: Connection, address: dict[str, str], edition: Order, host: str, desk: bool) -> Token:
    if not re.fullmatch(member.NAME, host):
        raise BadInput("A host's name has at most 63 letters, digits and `._-`, and starts with a letter or digit.")
    password, verifier = _password(connection)
    role = database.one(connection, "SELECT gate.invite(%s, %s, %s)", host, desk, verifier)
    parameters = {name: address[name] for name in SHARED if name in address} | {"user": role, "password": password}
    return Token(host=host, pin=editions.pin(edition), version=edition["args"]["version"], parameters=parameters)


def found(home: Home, url: str, host: str, key: Key) -> None:
    """Create the schema, publish this machine's charter and operators, and join as the first desk."""
    try:
        given = {name: str(value) for name, value in conninfo.conninfo_to_dict(url).items()}
    except psycopg.ProgrammingError:
        # libpq's own message would repeat the password.
        raise BadInput("That is not a database's URL, such as postgresql://admin@db.example.com/fleet.") from None
    name = f"gate_fleet_{os.urandom(8).hex()}"
    with closing(Reader(home)) as reader:
        _require_single(reader)
        edition, packed = publishing.sign(key, name, None, *publishing.contents(reader))
    with database.explained(), database.connect(given) as admin:
        if database.one(admin, "SELECT to_regnamespace('gate') NOTNULL"):
            raise BadInput("This database has a fleet already. Ask for a token, and run `gate fleet join`.")
        with admin.transaction():
            admin.execute(files(__package__).joinpath("schema.sql").read_text().replace("{members}", name))
            publishing.insert(admin, edition, packed)
            address = {"host": admin.info.host, "port": str(admin.info.port), "dbname": admin.info.dbname}
            token = invite(admin, address | given, edition, host, desk=True)
        try:
            join(home, token, lambda: key)
        except GateError:
            # Most often pg_hba.conf does not let the new role in. Leave nothing in the way of another try.
            roles = sql.SQL(", ").join(map(sql.Identifier, (token.parameters["user"], name)))
            admin.execute(sql.SQL("DROP SCHEMA gate CASCADE; DROP ROLE {}").format(roles))
            raise


def _require_single(reader: Reader) -> None:
    if standing := editions.in_force(reader):
        raise BadInput(f"This machine is in a fleet already, as {standing['host']}. Run `gate fleet leave` first.")


def join(home: Home, token: Token, unlock: Callable[[], Key]) -> None:
    """`unlock` is called only if this machine has an operator, and before the token is spent."""
    key = None
    if home.is_system:
        # Only the service can log the joining. Find out that it is down before the token is spent.
        client.ask(home, "status")
    if home.is_set_up:
        with closing(Reader(home)) as reader:
            _require_single(reader)
            key = unlock() if reader.operators() else None
    with database.explained(), database.connect(token.parameters) as connection:
        edition, packed = _pinned(connection, token)
        charter = load.parse(member.unpack(edition, packed)[0])
        if not home.is_set_up:
            with setup.locked(home) as taken:
                if not taken or home.is_set_up:
                    raise BadInput("Another command is setting the gate up. Run this again.")
                setup.create(home, charter, None)
        with closing(Reader(home)) as reader:
            log, public = reader.log_name(), reader.entries("init")[0]["key"]
        password, verifier = _password(connection)
        connection.execute("SELECT gate.enrol(%s, %s)", (public, verifier))
    database.save_access(home, token.parameters | {"password": password})
    consent = {"order": key.order(log, "join", host=token.host, edition=token.pin)} if key else {}
    try:
        client.call(home, "join", member.parcel(edition, packed), host=token.host, **consent)
    except GateError:
        home.fleet.unlink()
        raise
    with database.session(home) as connection:
        publishing.catch_up(home, connection)


def _pinned(connection: Connection, token: Token) -> tuple[Order, bytes]:
    if database.one(connection, "SELECT key ISNULL FROM gate.hosts WHERE role = session_user") is not True:
        raise Refused("This token has been used or withdrawn. Ask for another.")
    for edition, packed in publishing.candidates(connection, token.version):
        if editions.pin(edition) == token.pin:
            return edition, packed
    raise Corrupt("The database does not hold the charter and operators that this token was made for.")
