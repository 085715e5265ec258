"""Comparing the live files with the ledger, from outside the daemon."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from gate.charter import load
from gate.charter.model import Charter
from gate.core.change import Edit, Zone
from gate.home import Home
from gate.ledger import convert
from gate.ledger.reader import Reader
from gate.workspace.tree import Tree
from gate.workspace.workspace import Workspace

# A running daemon may be in the middle of a review, so a difference counts only if it lasts this long.
SETTLE_SECONDS = 1.5


def differences(home: Home) -> list[str]:
    lasting = set(_differences(home))
    deadline = time.monotonic() + (SETTLE_SECONDS if home.socket.exists() else 0)
    while lasting and time.monotonic() < deadline:
        time.sleep(0.1)
        lasting &= set(_differences(home))
    return sorted(lasting)


def _differences(home: Home) -> Iterator[str]:
    with closing(Reader(home)) as reader:
        charter = load.parse(reader.sealed_files())
        for name, data in charter.files.items():
            live = Tree(home.root).read(f"charter/{name}", load.FILE_BYTES).version
            if live is None or live.data != data:
                yield f"{home.charter / name} is not the sealed version."
        for root in map(Path, reader.workspaces()):
            if not root.is_dir():
                yield f"The workspace {root} is gone. If that is for good, run `gate unguard` on it."
            elif not os.access(root, os.R_OK | os.X_OK):
                yield f"The workspace {root} is closed to you, so its files were not checked. Try as root."
            else:
                for edit in unapproved(home, reader, charter, root):
                    what = "is not its approved version" if edit.before else "has not been approved"
                    yield f"{root / edit.path} {what}."


def unapproved(home: Home, reader: Reader, charter: Charter, root: Path) -> Iterator[Edit]:
    """How a workspace's files differ from their approved versions."""
    roots = reader.workspaces()
    workspace = Workspace(root, charter, roots.get(str(root), ()))
    workspace.exclude(map(Path, roots), home.root)
    for path, (zone, ref) in reader.approved(str(root)).items():
        workspace.approve(path, Zone(zone), convert.version(reader, ref))
    for path in sorted({*workspace.named(), *(edit.path for edit in workspace.survey() if not edit.pulled)}):
        if workspace.differs(path, there := workspace.read(path).version):
            yield Edit(path, workspace.zone(path) or Zone.RULES, workspace.files.get(path), there)
