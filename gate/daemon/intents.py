"""Writes that the ledger has promised and the files may not show yet. Each is noted with what it will replace."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from gate.core.change import Version
from gate.ledger import convert
from gate.ledger.records import Ref
from gate.ledger.store import Ledger
from gate.workspace.workspace import Workspace

Workspaces = Mapping[Path, Workspace]


def save(
    ledger: Ledger, workspaces: Workspaces, root: str = "", replacing: Mapping[str, Version | None] | None = None
) -> None:
    """Note the writes that are about to be made below `root`, and drop those that are done."""
    noted = ledger.memo("intents") or []
    owed = {
        (where, path): old
        for where, path, old in noted
        if Path(where) in workspaces and path in workspaces[Path(where)].known
    }
    owed |= {(root, path): convert.ref(old) for path, old in (replacing or {}).items()}
    if (intents := [[*place, old] for place, old in owed.items()]) != noted:
        ledger.remember("intents", intents)


def interrupted(ledger: Ledger, workspaces: Workspaces) -> Iterator[tuple[Workspace, str, Version | None]]:
    """The paths whose write was not finished, with what they hold. Anything else there is a new write, for review."""
    for root, path, old in ledger.memo("intents") or []:
        workspace = workspaces.get(Path(root))
        if workspace and workspace.root.is_dir():
            there = workspace.read(path).version
            # Where files cannot be exchanged, there is none between two renames.
            if there is None or convert.ref(there) == old or _is_torn(ledger, there, old, workspace.files.get(path)):
                yield workspace, path, there


def _is_torn(ledger: Ledger, there: Version, old: Ref | None, new: Version | None) -> bool:
    """A file that is overwritten in place starts as the new text and ends as the old."""
    if not (old and new and ledger.has_text(old["digest"])) or there.link != new.link or there.fault:
        return False
    pairs = enumerate(zip(there.data, new.data, strict=False))
    done = next((at for at, (one, other) in pairs if one != other), min(len(there.data), len(new.data)))
    return there.data == new.data or there.data[done:] == ledger.text(old["digest"])[done:]
