"""Unlocking an operator's key and sending signed orders."""

import getpass
import os
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import click

from gate.charter.keys import Key, Order
from gate.core.errors import BadInput, Refused
from gate.daemon import client
from gate.home import Home
from gate.ledger.reader import Reader

SHORTEST_PASSPHRASE = 8


def can_ask() -> bool:
    return bool(os.environ.get("GATE_PASSPHRASE_FILE")) or at_terminal()


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def _from_file() -> str | None:
    named = os.environ.get("GATE_PASSPHRASE_FILE")
    if not named:
        return None
    try:
        passphrase = Path(named).read_text("utf-8-sig", "surrogateescape").rstrip("\r\n")
    except OSError as error:
        raise BadInput(f"GATE_PASSPHRASE_FILE names {named}, which cannot be read: {error.strerror}.") from None
    if not passphrase:
        raise BadInput(f"GATE_PASSPHRASE_FILE names {named}, which is empty.")
    return passphrase


def new_operator(name: str | None = None) -> tuple[Key, bytes]:
    """A new key, and its wrapping under a passphrase chosen now."""
    passphrase = _from_file()
    if passphrase is None and not at_terminal():
        raise BadInput("A passphrase is needed. Run this in a terminal, or set GATE_PASSPHRASE_FILE.")
    while passphrase is None:
        click.echo("Choose the passphrase that approves held changes. Do not tell it to an agent.", err=True)
        passphrase = click.prompt("Passphrase", hide_input=True, confirmation_prompt=True, err=True)
        if len(passphrase or "") < SHORTEST_PASSPHRASE:
            click.echo(f"Use at least {SHORTEST_PASSPHRASE} characters.", err=True)
            passphrase = None
    key = Key(name or _login())
    return key, key.wrap(passphrase)


def _login() -> str:
    with suppress(KeyError, OSError):
        return "".join(filter(str.isalnum, getpass.getuser()))[:64] or "operator"
    return "operator"


class Operator:
    """The person at this terminal. The passphrase is asked for once, at the first order."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self._key: Key | None = None
        with closing(Reader(home)) as reader:
            self.log = reader.log_name()
            self._wrapped = {name: reader.text(entry["wrapped"]) for name, entry in reader.operators().items()}

    def unlock(self, op: str, **args: Any) -> Key:
        """The operator's key. A failed attempt at `op` goes on the record."""
        try:
            self._key = self._key or self._unwrap()
        except Refused as refusal:
            unsigned = Order(op=op, args=args, log=self.log, operator="", nonce="", signature="")
            with suppress(Refused):
                client.call(self.home, "order", **unsigned)
            raise Refused(f"{refusal} The attempt has been logged.") from None
        return self._key

    def _unwrap(self) -> Key:
        if not self._wrapped:
            raise Refused("No operator is enrolled yet. Run `gate operator add` in a terminal.")
        if not can_ask():
            raise Refused(
                "Only an operator can do this, with the passphrase: in a terminal, or by GATE_PASSPHRASE_FILE."
            )
        passphrase = _from_file() or click.prompt("Operator's passphrase", hide_input=True, err=True)
        for name, wrapped in self._wrapped.items():
            with suppress(Refused):
                return Key.unwrap(name, wrapped, passphrase)
        raise Refused("The passphrase is wrong.")

    def order(self, op: str, body: bytes = b"", /, **args: Any) -> dict[str, Any]:
        return client.call(self.home, "order", body, **self.unlock(op, **args).order(self.log, op, **args))
