"""Comparing the live files with the ledger, from outside the daemon."""

import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from gate.charter import load
from gate.core.change import Zone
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
        roots = {Path(root): only for root, only in reader.workspaces().items()}
        for root, only in roots.items():
            if not root.is_dir():
                yield f"The workspace {root} is gone. If that is for good, run `gate unguard` on it."
                continue
            workspace = Workspace(root, charter, only)
            workspace.exclude([*roots, home.root])
            for path, (zone, ref) in reader.approved(str(root)).items():
                workspace.approve(path, Zone(zone), convert.version(reader, ref))
            for path in {*workspace.named(), *(edit.path for edit in workspace.survey() if not edit.pulled)}:
                if workspace.differs(path, workspace.read(path).version):
                    what = "is not its approved version" if path in workspace.files else "has not been approved"
                    yield f"{root / path} {what}."
