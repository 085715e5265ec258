"""Backups. One is a folder laid out as a home, with the ledger, its key and its checkpoint."""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from gate.charter import load
from gate.charter.keys import Key
from gate.core.errors import BadInput, Corrupt, Refused, Unavailable
from gate.daemon import accounts, sealing, setup
from gate.home import Home
from gate.ledger import checkpoint, proofs
from gate.ledger.checker import MALFORMED
from gate.ledger.reader import Reader
from gate.ledger.store import Ledger
from gate.ledger.verify import verify
from gate.workspace.tree import Tree


def make(home: Home, folder: Path) -> int:
    """Copy the ledger to a new folder, which appears only complete and verified. Returns the number of entries."""
    home.require_keys()
    if folder.exists() or not folder.parent.is_dir():
        raise BadInput(f"A backup needs a new folder in one that exists, and {folder} is not that.")
    with closing(Reader(home)) as reader:
        for root, only in reader.workspaces().items():
            if not only and folder.is_relative_to(root):
                raise BadInput(f"A backup holds held texts and the log's key. Put it outside the workspace {root}.")
    with _copy(home, folder.parent) as (copy, size):
        copy.root.rename(folder)
    checkpoint.sync(folder.parent)
    return size


@contextmanager
def _copy(source: Home, parent: Path) -> Iterator[tuple[Home, int]]:
    """One snapshot of a ledger in a private folder, and its length. What is left of it is then removed."""
    copy = Home(Path(tempfile.mkdtemp(prefix=".gate-copy-", dir=parent)))
    try:
        copy.store.parent.mkdir(0o700)
        for file in (copy.store, copy.log_key):
            file.touch(0o600)
        with closing(Reader(source)) as reader:
            # Read first: the snapshot must extend it, or an older ledger would pass for a good backup.
            checkpoint.save(copy.checkpoint, checkpoint.load(source.checkpoint), sync=False)
            try:
                reader.db.execute("VACUUM INTO ?", (str(copy.store),))
            except sqlite3.DatabaseError as error:
                raise Unavailable(f"{source.store} cannot be copied to {parent}: {error}.") from None
        copy.log_key.write_bytes(source.log_key.read_bytes())
        size = verify(copy, witnesses=False)
        with closing(Reader(copy)) as reader:
            note = proofs.latest(reader)[1]
        checkpoint.signer(copy).verifier.open(note)
        checkpoint.save(copy.checkpoint, note, sync=True)
        for path in (copy.store, copy.log_key, copy.store.parent, copy.root):
            checkpoint.sync(path)
        yield copy, size
    finally:
        shutil.rmtree(copy.root, ignore_errors=True)


def restore(home: Home, folder: Path, unlock: Callable[[Home], Key]) -> tuple[int, Path | None]:
    """Put a backup in the place of the ledger. Returns its number of entries, and where the replaced one went.

    `unlock` gives the key of an operator of the ledger in a home. If this is cut off, it can be run again.
    """
    home.require_keys()
    if not Home(folder).store.exists() or folder == home.root:
        raise BadInput(f"{folder} is not a folder that `gate backup` made.")
    with setup.locked(home) as taken:
        if not taken:
            raise Unavailable("The daemon is running. Stop it, restore, and start it again.")
        with _copy(Home(folder), home.root) as (copy, size):
            with closing(Ledger(copy)) as ledger:
                if home.is_system and ledger.workspaces().keys() - accounts.recorded(home, ledger).keys():
                    raise BadInput(f"{folder} is a backup of a user's own gate, which the system service cannot use.")
                key = unlock(copy) if ledger.operators() else None
                _refuse_stranger(home, key)
                fields: dict[str, Any] = {"backup": str(folder), "abandoned": _abandoned(home)}
                if key:
                    fields["order"] = key.order(ledger.verifier.name, "recover", size=size)
                ledger.append("recover", fields)
                ledger.publish()
                charter = load.parse(ledger.sealed_files())
            replaced = _swap(home, copy)
        sealing.write_out(Tree(home.root), charter)
        if home.is_system:
            service = home.root.stat()
            accounts.hand_over(home, service.st_uid, service.st_gid)
    return size, replaced


def _refuse_stranger(home: Home, key: Key | None) -> None:
    """A backup must not bring back a removed operator, or bring in a ledger of the agent's own making."""
    try:
        with closing(Reader(home)) as reader:
            keys = {entry["key"] for entry in reader.operators().values()}
    except (BadInput, Corrupt, *MALFORMED):
        return
    if keys and not (key and key.public in keys):
        raise Refused(
            f"The ledger in {home.root} has other operators or passphrases than this backup. "
            "If you mean to replace it, move that folder away first."
        )


def _abandoned(home: Home) -> str | None:
    """The checkpoint of the history that is given up."""
    with suppress(OSError, UnicodeError):
        return checkpoint.load(home.checkpoint).decode()
    return None


def _swap(home: Home, copy: Home) -> Path | None:
    """The checkpoint is replaced last, so a home that is half restored refuses to start."""
    replaced = None
    if home.store.exists():
        replaced = Path(tempfile.mkdtemp(prefix=time.strftime("replaced-%Y%m%dT%H%M%S-"), dir=home.root))
        for file in filter(Path.exists, (home.checkpoint, home.log_key)):
            shutil.copy(file, replaced)
        home.store.parent.rename(Home(replaced).store.parent)
    else:
        shutil.rmtree(home.store.parent)
    copy.log_key.replace(home.log_key)
    copy.store.parent.rename(home.store.parent)
    copy.checkpoint.replace(home.checkpoint)
    checkpoint.sync(home.root)
    return replaced
