"""The Merkle tree of RFC 6962."""

from hashlib import sha256


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The roots of a tree's complete subtrees, largest first: all that appending needs."""

    def __init__(self, size: int = 0, packed: bytes = b"") -> None:
        self.size = size
        self._roots = [packed[i : i + 32] for i in range(0, len(packed), 32)]

    def pack(self) -> bytes:
        return b"".join(self._roots)

    def copy(self) -> "Frontier":
        return Frontier(self.size, self.pack())

    def append(self, entry: bytes) -> None:
        node, size = leaf_hash(entry), self.size
        while size & 1:
            node, size = node_hash(self._roots.pop(), node), size >> 1
        self._roots.append(node)
        self.size += 1

    def root(self) -> bytes:
        if not self._roots:
            return sha256().digest()
        node = self._roots[-1]
        for left in reversed(self._roots[:-1]):
            node = node_hash(left, node)
        return node
