"""Operators' keys and signed orders. A private key exists only while its passphrase has unlocked it."""

import json
import os
from collections.abc import Mapping
from typing import Any, TypedDict

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from gate.core.change import canonical
from gate.core.errors import Refused

# The agent can read the wrapped key, so each guess must cost it real time and 128 MiB.
SCRYPT_N = 1 << 17
_CONTEXT = b"charter-gate order v1\n"


class Order(TypedDict):
    """What an operator signs. `log` ties it to one ledger, and `nonce` to one use."""

    op: str
    args: dict[str, Any]
    log: str
    operator: str
    nonce: str
    signature: str


class Credentials(TypedDict):
    """An operator's public key, and the private one wrapped under the passphrase and under the recovery code."""

    name: str
    key: str
    wrapped: str
    recovery: str


class Key:
    """An unlocked key."""

    def __init__(self, name: str, seed: bytes | None = None) -> None:
        self.name = name
        self._key = Ed25519PrivateKey.from_private_bytes(seed or os.urandom(32))
        self.public = self._key.public_key().public_bytes_raw().hex()

    @classmethod
    def unwrap(cls, name: str, wrapped: bytes, passphrase: str) -> "Key":
        box = json.loads(wrapped)
        try:
            cipher = _cipher(passphrase, bytes.fromhex(box["salt"]), box["n"])
            return cls(name, cipher.decrypt(bytes(12), bytes.fromhex(box["sealed"]), None))
        except InvalidTag:
            raise Refused("The passphrase is wrong.") from None

    def credentials(self, passphrase: str) -> tuple["Credentials", str]:
        """What the ledger keeps of this key, and the recovery code that also unlocks it."""
        code = "-".join(os.urandom(2).hex() for _ in range(8))
        # The code is 128 random bits, so guessing it need not be slowed down.
        wrapped, recovery = self._wrap(passphrase, SCRYPT_N), self._wrap(code, 2)
        return Credentials(name=self.name, key=self.public, wrapped=wrapped.decode(), recovery=recovery.decode()), code

    def _wrap(self, passphrase: str, cost: int) -> bytes:
        # A fresh salt gives a fresh cipher key, so the fixed nonce is never used twice.
        salt = os.urandom(16)
        sealed = _cipher(passphrase, salt, cost).encrypt(bytes(12), self._key.private_bytes_raw(), None)
        return canonical({"salt": salt.hex(), "n": cost, "sealed": sealed.hex()})

    def order(self, log: str, op: str, **args: Any) -> Order:
        order = Order(op=op, args=args, log=log, operator=self.name, nonce=os.urandom(16).hex(), signature="")
        order["signature"] = self._key.sign(_CONTEXT + canonical(order)).hex()
        return order


def check(order: Order, log: str, public_keys: Mapping[str, str]) -> None:
    """Raise Refused unless one of these operators signed this order for this ledger."""
    try:
        public = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_keys[order["operator"]]))
        public.verify(bytes.fromhex(order["signature"]), _CONTEXT + canonical({**order, "log": log, "signature": ""}))
    except (InvalidSignature, KeyError, TypeError, ValueError):
        raise Refused("This needs an operator's signature, and has none that is valid.") from None


def _cipher(passphrase: str, salt: bytes, n: int) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(Scrypt(salt, 32, n, 8, 1).derive(passphrase.encode("utf-8", "surrogateescape")))
