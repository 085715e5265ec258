"""Signed checkpoints in the C2SP `tlog-checkpoint` and `signed-note` formats, with Ed25519."""

import fcntl
import os
from base64 import b64decode, b64encode
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from gate import durable
from gate.core.errors import Corrupt
from gate.home import Home
from gate.ledger.merkle import Frontier
from gate.ledger.reader import Reader

NOTE_BYTES = 4096


@dataclass(frozen=True)
class Checkpoint:
    size: int
    root: bytes


class Verifier:
    """The log's public half."""

    def __init__(self, name: str, public: bytes) -> None:
        self.name = name
        self._key = Ed25519PublicKey.from_public_bytes(public)
        self._id = sha256(name.encode() + b"\n\x01" + public).digest()[:4]
        self.text = f"{name}+{self._id.hex()}+" + b64encode(b"\x01" + public).decode()

    @classmethod
    def parse(cls, text: str) -> "Verifier":
        """Raises ValueError for anything but a verifier key."""
        name, _, key = text.strip().split("+", 2)
        verifier = cls(name, b64decode(key, validate=True)[1:])
        if verifier.text != text.strip():
            raise ValueError("The key does not match its id.")
        return verifier

    def body(self, checkpoint: Checkpoint) -> bytes:
        return f"{self.name}\n{checkpoint.size}\n{b64encode(checkpoint.root).decode()}\n".encode()

    def note(self, checkpoint: Checkpoint, signature: bytes) -> bytes:
        return self.body(checkpoint) + f"\n— {self.name} {b64encode(self._id + signature).decode()}\n".encode()

    def accepts(self, checkpoint: Checkpoint, signature: bytes) -> bool:
        try:
            self._key.verify(signature, self.body(checkpoint))
        except (InvalidSignature, TypeError):
            return False
        return True

    def open(self, note: bytes) -> Checkpoint:
        """The checkpoint in a note that this key signed. Other signatures, such as a witness's, are skipped."""
        body, _, lines = note.rpartition(b"\n\n")
        try:
            _, size, root = body.split(b"\n")
            checkpoint = Checkpoint(int(size), b64decode(root, validate=True))
            for line in lines.splitlines():
                signature = b64decode(line.rpartition(b" ")[2], validate=True)[4:]
                if self.note(checkpoint, signature) == body + b"\n\n" + line + b"\n":
                    if self.accepts(checkpoint, signature):
                        return checkpoint
                    break
        except ValueError:
            pass
        raise Corrupt("The checkpoint is not signed by this ledger's key.")


class Signer:
    def __init__(self, seed: bytes, name: str = "") -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        public = self._key.public_key().public_bytes_raw()
        self.verifier = Verifier(name or f"charter-gate/{sha256(public).hexdigest()[:16]}", public)

    def sign(self, checkpoint: Checkpoint) -> bytes:
        return self._key.sign(self.verifier.body(checkpoint))


def signer(home: Home) -> Signer:
    try:
        return Signer(home.log_key.read_bytes())
    except (OSError, ValueError) as error:
        raise Corrupt(f"The ledger's key cannot be read: {error}") from None


def stored(reader: Reader, verifier: Verifier) -> tuple[Frontier, bytes]:
    """The tree and its note as the store has them, unchecked."""
    size, packed = reader.memo("frontier") or (0, "")
    tree = Frontier(size, bytes.fromhex(packed))
    last = reader.db.execute("SELECT CAST(signature AS BLOB) FROM entries WHERE seq = ?", (size - 1,)).fetchone()
    return tree, verifier.note(Checkpoint(size, tree.root()), last[0]) if last else b""


def first(home: Home) -> Path:
    """Where a new ledger's checkpoint stands until the store is in its place."""
    return home.store.with_suffix(".new-checkpoint")


def sync(path: Path) -> None:
    """Make a file, or the names in a folder, durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        durable.sync(descriptor)
    finally:
        os.close(descriptor)


def save(path: Path, note: bytes, *, sync: bool) -> None:
    """Overwrite the latest checkpoint. A note fits in one sector, so it needs no new space and cannot tear."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb", buffering=0) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(note)
        file.truncate()
        if sync:
            durable.sync(file.fileno())


def load(path: Path) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        return file.read(NOTE_BYTES) or b""
