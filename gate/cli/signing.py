"""Unlocking an operator's key and sending signed orders."""

import getpass
import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import click

from gate.charter.keys import Credentials, Key, Order
from gate.core.errors import BadInput, Refused
from gate.daemon import client
from gate.daemon.operators import unwrap
from gate.home import Home
from gate.ledger.reader import Reader

SHORTEST_PASSPHRASE = 8


def can_ask() -> bool:
    return bool(os.environ.get("GATE_PASSPHRASE_FILE")) or at_terminal()


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def may_confirm(yes: bool) -> bool:
    """Whether a command stops to ask: somebody is there, and has not given `--yes`."""
    return not yes and at_terminal()


def _from_file(variable: str = "GATE_PASSPHRASE_FILE") -> str | None:
    named = os.environ.get(variable)
    if not named:
        return None
    try:
        passphrase = Path(named).read_text("utf-8-sig", "surrogateescape").rstrip("\r\n")
    except OSError as error:
        raise BadInput(f"{variable} names {named}, which cannot be read: {error.strerror}.") from None
    if not passphrase:
        raise BadInput(f"{variable} names {named}, which is empty.")
    return passphrase


class NewOperator(NamedTuple):
    key: Key
    credentials: Credentials
    recovery_code: str

    def print_code(self) -> None:
        """Call once the key is enrolled. Nothing keeps the code, so this is the only time that it is seen."""
        click.echo(f"Recovery code for {self.key.name}, in case the passphrase is lost. Keep it off this machine:")
        click.secho(f"  {self.recovery_code}", bold=True)


def new_operator(name: str | None = None, variable: str = "GATE_PASSPHRASE_FILE") -> NewOperator:
    """A new key, wrapped under a passphrase chosen now."""
    passphrase = _from_file(variable)
    if passphrase is None and not at_terminal():
        raise BadInput(f"A passphrase is needed. Run this in a terminal, or set {variable}.")
    while passphrase is None:
        click.echo("Choose the passphrase that approves held changes. Do not tell it to an agent.", err=True)
        passphrase = click.prompt("Passphrase", hide_input=True, confirmation_prompt=True, err=True)
        if len(passphrase or "") < SHORTEST_PASSPHRASE:
            click.echo(f"Use at least {SHORTEST_PASSPHRASE} characters.", err=True)
            passphrase = None
    key = Key(name or _login())
    return NewOperator(key, *key.credentials(passphrase))


def _login() -> str:
    with suppress(KeyError, OSError):
        return "".join(filter(str.isalnum, getpass.getuser()))[:64] or "operator"
    return "operator"


class Operator:
    """The person at this terminal. The passphrase is asked for once, at the first order."""

    def __init__(self, home: Home, key: Key | None = None) -> None:
        self.home = home
        self._key = key
        with closing(Reader(home)) as reader:
            self.log = reader.log_name()
            self.names = list(reader.operators())

    def unlock(self, op: str, **args: Any) -> Key:
        """The operator's key. A failed attempt at `op` goes on the record."""
        try:
            self._key = self._key or self.ask_for_key()
        except Refused as refusal:
            unsigned = Order(op=op, args=args, log=self.log, operator="", nonce="", signature="")
            with suppress(Refused):
                client.call(self.home, "order", **unsigned)
            raise Refused(f"{refusal} The attempt has been logged.") from None
        return self._key

    def ask_for_key(self) -> Key:
        if not self.names:
            raise Refused("No operator is enrolled yet. Run `gate operator add` in a terminal.")
        if not can_ask():
            raise Refused(
                "Only an operator can do this, with the passphrase: in a terminal, or by GATE_PASSPHRASE_FILE."
            )
        passphrase = _from_file() or click.prompt("Operator's passphrase", hide_input=True, err=True)
        return unwrap(self.home, passphrase, os.environ.get("GATE_OPERATOR"))

    def order(self, op: str, body: bytes = b"", /, **args: Any) -> dict[str, Any]:
        key = self.unlock(op, **args)
        if op in ("seal", "enrol", "dismiss") and self.home.fleet.exists():
            from gate.fleet import publishing

            return publishing.order(self.home, key, op, body, args)
        return client.call(self.home, "order", body, **key.order(self.log, op, **args))
