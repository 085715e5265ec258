"""The Merkle tree of RFC 6962."""

from collections.abc import Callable
from hashlib import sha256

# The root of the entries from the first number up to, and without, the second.
Roots = Callable[[int, int], bytes]


def leaf_hash(entry: bytes) -> bytes:
    return sha256(b"\x00" + entry).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The roots of a tree's complete subtrees, largest first: all that appending needs."""

    def __init__(self, size: int = 0, packed: bytes = b"") -> None:
        self.size = size
        self._roots = [packed[i : i + 32] for i in range(0, len(packed), 32)]

    @classmethod
    def of(cls, entries: list[bytes]) -> "Frontier":
        """As appending each would give, but a level at a time, which is faster."""
        level, roots = list(map(leaf_hash, entries)), []
        while level:
            if len(level) & 1:
                roots.append(level.pop())
            level = list(map(node_hash, level[::2], level[1::2]))
        return cls(len(entries), b"".join(reversed(roots)))

    def pack(self) -> bytes:
        return b"".join(self._roots)

    def copy(self) -> "Frontier":
        return Frontier(self.size, self.pack())

    def append(self, entry: bytes) -> None:
        self._graft(leaf_hash(entry), 1)

    def extend(self, other: "Frontier") -> None:
        """Append a tree of its own. This one's size must be a multiple of that one's largest subtree."""
        widths = [1 << bit for bit in reversed(range(other.size.bit_length())) if other.size >> bit & 1]
        for node, width in zip(other._roots, widths, strict=True):
            self._graft(node, width)

    def _graft(self, node: bytes, width: int) -> None:
        size = self.size // width
        while size & 1:
            node, size = node_hash(self._roots.pop(), node), size >> 1
        self._roots.append(node)
        self.size += width

    def root(self) -> bytes:
        if not self._roots:
            return sha256().digest()
        node = self._roots[-1]
        for left in reversed(self._roots[:-1]):
            node = node_hash(left, node)
        return node


def _middle(start: int, stop: int) -> int:
    return start + (1 << (stop - start - 1).bit_length() - 1)


def inclusion(roots: Roots, index: int, size: int) -> list[bytes]:
    """The proof that an entry is in the tree of this size."""
    proof, start, stop = [], 0, size
    while stop - start > 1:
        middle = _middle(start, stop)
        proof.append(roots(middle, stop) if index < middle else roots(start, middle))
        start, stop = (start, middle) if index < middle else (middle, stop)
    return proof[::-1]


def consistency(roots: Roots, old: int, size: int) -> list[bytes]:
    """The proof that the tree of this size starts with that of `old` entries, where 0 < old <= size."""
    proof, start, stop = [], 0, size
    while old < stop:
        middle = _middle(start, stop)
        proof.append(roots(middle, stop) if old <= middle else roots(start, middle))
        start, stop = (start, middle) if old <= middle else (middle, stop)
    return [*([roots(start, stop)] if start else []), *reversed(proof)]


def includes(root: bytes, size: int, index: int, entry: bytes, proof: list[bytes]) -> bool:
    return 0 <= index < size and _climb(index, size - 1, leaf_hash(entry), proof)[1] == root


def extends(root: bytes, size: int, old_root: bytes, old: int, proof: list[bytes]) -> bool:
    if not 0 < old < size or not proof:
        return old == size and old_root == root and not proof
    seed, *rest = proof if old & (old - 1) else [old_root, *proof]
    node, last = old - 1, size - 1
    while node & 1:
        node, last = node >> 1, last >> 1
    return _climb(node, last, seed, rest) == (old_root, root)


def _climb(node: int, last: int, seed: bytes, proof: list[bytes]) -> tuple[bytes | None, bytes | None]:
    """From a node to the top: the root of the tree that ends with that node, and the root of the whole."""
    left = whole = seed
    for sibling in proof:
        if last == 0 or len(sibling) != 32:
            return None, None
        if node & 1 or node == last:
            left, whole = node_hash(sibling, left), node_hash(sibling, whole)
            while node and not node & 1:
                node, last = node >> 1, last >> 1
        else:
            whole = node_hash(whole, sibling)
        node, last = node >> 1, last >> 1
    return (None, None) if last else (left, whole)
