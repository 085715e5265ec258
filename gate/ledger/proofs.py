"""Small proofs for someone who has only the public key: a change is in the log, and the log extends a checkpoint."""

import json
from base64 import b64decode, b64encode
from functools import cache
from pathlib import Path
from typing import Any

from gate.core.errors import Corrupt
from gate.ledger import checkpoint, merkle, verify
from gate.ledger.checker import MALFORMED
from gate.ledger.checkpoint import Checkpoint, Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.reader import Reader
from gate.ledger.records import Entry

PROOF_BYTES = 64 << 20


def latest(reader: Reader) -> tuple[Checkpoint, bytes]:
    """The checkpoint of the whole log, and its signed note. The reader then stays on that snapshot."""
    reader.db.execute("BEGIN")
    verifier = verify.verifier_of(reader)
    note = checkpoint.stored(reader, verifier)[1]
    return verifier.open(note), note


def make(reader: Reader, change_id: str | None, since: Path | None) -> dict[str, Any]:
    head, note = latest(reader)

    @cache
    def roots(start: int, stop: int) -> bytes:
        tree = Frontier()
        rows = reader.db.execute("SELECT body FROM entries WHERE seq >= ? AND seq < ? ORDER BY seq", (start, stop))
        while stretch := rows.fetchmany(verify.STRETCH):
            tree.extend(Frontier.of([body for (body,) in stretch]))
        return tree.root()

    proof: dict[str, Any] = {"checkpoint": note.decode(), "entries": []}
    for seq in reader.entries_of(reader.change(change_id)["id"]) if change_id else ():
        (body,) = reader.db.execute("SELECT body FROM entries WHERE seq = ?", (seq,)).fetchone()
        path = merkle.inclusion(roots, seq, head.size)
        if not merkle.includes(head.root, head.size, seq, body, path):
            raise Corrupt("The entries are not the ones that were signed. Run `gate verify`.")
        proof["entries"].append({"index": seq, "entry": body.decode(), "proof": _spelt(path)})
    if since:
        old = verify.verifier_of(reader).open(checkpoint.load(since))
        path = merkle.consistency(roots, old.size, head.size) if old.size <= head.size else []
        if not merkle.extends(head.root, head.size, old.root, old.size, path):
            raise verify.departure(since, old, head.size)
        proof["since"] = {"checkpoint": checkpoint.load(since).decode(), "proof": _spelt(path)}
    return proof


def check(path: Path, key: Verifier, since: Path | None) -> tuple[int, list[Entry]]:
    """The log's size, and the entries that are proved to be in it. Raises Corrupt."""
    with path.open("rb") as file:
        data = file.read(PROOF_BYTES)
    try:
        proof = json.loads(data)
        head, entries = key.open(proof["checkpoint"].encode()), []
        for one in proof["entries"]:
            if not merkle.includes(head.root, head.size, one["index"], one["entry"].encode(), _hashes(one["proof"])):
                raise Corrupt(f"Entry {one['index']} is not in the log that the checkpoint vouches for.")
            entries.append(json.loads(one["entry"]))
        starts = [(path, key.open(proof["since"]["checkpoint"].encode()))] if "since" in proof else []
        for place, old in [*starts, *([(since, key.open(checkpoint.load(since)))] if since else [])]:
            steps = _hashes(proof["since"]["proof"]) if starts else []
            if not merkle.extends(head.root, head.size, old.root, old.size, steps):
                raise Corrupt(f"This does not prove that the log extends the {old.size} entries of {place}.")
    except MALFORMED:
        raise Corrupt(f"{path} is damaged, or is neither a bundle nor a proof from `gate export`.") from None
    return head.size, entries


def _spelt(hashes: list[bytes]) -> list[str]:
    return [b64encode(one).decode() for one in hashes]


def _hashes(spelt: list[str]) -> list[bytes]:
    return [b64decode(one, validate=True) for one in spelt]
