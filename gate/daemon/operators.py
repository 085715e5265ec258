"""Unlocking an operator's key from the ledger. This runs in the operator's own process, never in the daemon."""

from contextlib import closing, suppress
from typing import Literal

from gate.charter.keys import Key
from gate.core.errors import Refused
from gate.home import Home
from gate.ledger.reader import Reader


def unwrap(home: Home, secret: str, name: str | None = None, by: Literal["wrapped", "recovery"] = "wrapped") -> Key:
    """The key that a passphrase or a recovery code unlocks. With no name, each operator's is tried."""
    with closing(Reader(home)) as reader:
        boxes = {who: reader.text(entry[by]) for who, entry in reader.operators().items() if name in (None, "", who)}
    for who, box in boxes.items():
        with suppress(Refused):
            return Key.unwrap(who, box, secret)
    raise Refused("The passphrase is wrong." if by == "wrapped" else "The recovery code is wrong.")
