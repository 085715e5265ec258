"""The whole log as one ZIP file, which anyone can check with the public key and nothing else."""

import hashlib
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from gate.core.errors import Corrupt
from gate.ledger import authority, checkpoint, index, proofs, records, verify
from gate.ledger.authority import Authority
from gate.ledger.checker import MALFORMED
from gate.ledger.checkpoint import Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.reader import Reader

CHECKPOINT, ENTRIES, TEXTS = "checkpoint", "entries.jsonl", "texts/"
LONGEST_ENTRY = 256 << 20
_DAMAGED = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, *MALFORMED)


def write(reader: Reader, file: IO[bytes], *, texts: bool) -> None:
    _, note = proofs.latest(reader)
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bundle:
        bundle.writestr(CHECKPOINT, note)
        with bundle.open(ENTRIES, "w", force_zip64=True) as entries:
            rows = reader.db.execute("SELECT body FROM entries ORDER BY seq")
            while stretch := rows.fetchmany(verify.STRETCH):
                entries.write(b"".join(body + b"\n" for (body,) in stretch))
        if texts:
            # With an operator's wrapped key, the reader of a bundle could guess at the passphrase.
            private = {name for entry in reader.entries("operator") for name in records.texts_named(entry)}
            for name, data, _ in reader.texts.walk():
                if name not in private:
                    bundle.writestr(TEXTS + name, bytes(data))


def check(path: Path, key: Verifier, since: Path | None, progress: Callable[[int, int], None]) -> tuple[int, int]:
    """The numbers of entries and of texts. Raises Corrupt."""
    try:
        with zipfile.ZipFile(path) as bundle:
            names = bundle.namelist()
            texts = {name.removeprefix(TEXTS) for name in names if name.startswith(TEXTS)}
            if len(names) != len(texts) + 2:
                raise Corrupt(f"{path} holds other files than a bundle does, or one of them twice.")
            with bundle.open(CHECKPOINT) as file:
                head = key.open(file.read(checkpoint.NOTE_BYTES))
            with bundle.open(ENTRIES) as file:
                unnamed = _check_entries(file, key, head, since, texts, progress)
            for name in texts:
                with bundle.open(TEXTS + name) as file:
                    if name in unnamed or hashlib.file_digest(file, "sha256").hexdigest() != name:  # type: ignore[call-overload]
                        raise Corrupt(f"The text {name} is not one that the entries name.")
    except _DAMAGED as error:
        raise Corrupt(f"{path} cannot be read as a bundle: {error!r}.") from None
    return head.size, len(texts)


def _check_entries(
    file: IO[bytes],
    key: Verifier,
    head: checkpoint.Checkpoint,
    since: Path | None,
    texts: set[str],
    progress: Callable[[int, int], None],
) -> set[str]:
    """Returns those of `texts` that no entry names."""
    old = since and key.open(checkpoint.load(since))
    tree, unnamed, passed, fault = Frontier(), set(texts), None, None
    # The latest entry of each change that an operator may yet decide.
    undecided: dict[int, bytes] = {}
    signatures = Authority(key.name, None)
    for line in iter(partial(file.readline, LONGEST_ENTRY), b""):
        seq, body = tree.size, line.removesuffix(b"\n")
        if seq == head.size:
            raise Corrupt(f"Entry {seq} and later were added: the checkpoint vouches for {seq} entries.")
        tree.append(body)
        if old and tree.size == old.size:
            passed = tree.root()
        if tree.size % verify.STRETCH == 0:
            progress(tree.size, head.size)
        try:
            entry = index.loads(body)
            previous = undecided.pop(entry.get("previous"), None)
            if authority.concerns(entry):
                signatures.take(entry, index.loads(previous) if previous else None)
            unnamed.difference_update(records.texts_named(entry))
            if entry["kind"] == "change" and entry["record"]["state"] not in ("applied", "undone"):
                undecided[seq] = body
        except (Corrupt, *MALFORMED) as error:
            fault = fault or error
    if checkpoint.Checkpoint(tree.size, tree.root()) != head:
        raise Corrupt(f"The bundle's {tree.size} entries are not the {head.size} that its checkpoint vouches for.")
    if since and old and passed != old.root:
        raise verify.departure(since, old, tree.size)
    if fault:
        raise fault
    return unnamed
