"""First-time set-up, and the lock that lets one process at a time write a home."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from gate.charter.keys import Credentials, Key
from gate.charter.model import Charter
from gate.core.change import digest
from gate.daemon import sealing
from gate.home import Home
from gate.ledger.store import Ledger
from gate.workspace.tree import Tree


@contextmanager
def locked(home: Home) -> Iterator[bool]:
    """Take the home's lock for the block if it is free, and say whether it was."""
    home.make()
    descriptor = os.open(home.lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            taken = True
        except BlockingIOError:
            taken = False
        yield taken
    finally:
        os.close(descriptor)


def create(home: Home, charter: Charter, operator: tuple[Key, Credentials] | None) -> None:
    """A new ledger with a sealed charter and, if there is one, the first operator's key. Hold the lock."""
    sealing.write_out(Tree(home.root), charter)
    with Ledger.create(home) as ledger:
        signed: dict[str, Any] = {}
        if operator:
            key, credentials = operator
            enrol(ledger, credentials)
            signed["order"] = key.order(ledger.verifier.name, "seal", files=sealing.digests(charter))
        sealing.log_seal(ledger, charter, **signed)


def enrol(ledger: Ledger, credentials: Credentials, **fields: Any) -> None:
    wrapped, recovery = credentials["wrapped"].encode(), credentials["recovery"].encode()
    entry = {**credentials, "wrapped": digest(wrapped), "recovery": digest(recovery), **fields}
    ledger.append("operator", entry, {digest(wrapped): wrapped, digest(recovery): recovery})
