"""Space that is set aside, and given up when a disk is too full to record a write or to take it back."""

import shutil
from contextlib import suppress
from random import randbytes

from gate.workspace.tree import Tree

BYTES = 1 << 20
# The reserve is taken again only when the disk has this many times its size to spare.
HEADROOM = 4


class Reserve:
    def __init__(self, tree: Tree, path: str) -> None:
        self._tree, self._path = tree, path

    def keep(self) -> None:
        with suppress(OSError):
            roomy = shutil.disk_usage(self._tree.root).free > HEADROOM * BYTES
            if roomy and not (self._tree.root / self._path).exists():
                # Zeros would take no space on a file system that compresses.
                self._tree.put(self._path, randbytes(BYTES))

    def release(self) -> None:
        with suppress(OSError):
            self._tree.remove(self._path)
