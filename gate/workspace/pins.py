"""Every flag that is to stand while the daemon is down. They are noted in a file, so setting them needs no ledger."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from gate.core.change import Version
from gate.core.errors import Corrupt
from gate.home import Home
from gate.workspace.locks import Locks
from gate.workspace.owners import Owner
from gate.workspace.tree import Tree


@dataclass(frozen=True)
class Pins:
    """One workspace's. They are set with its owner's rights, and through no link but the approved ones."""

    root: str
    uid: int
    links: dict[str, str]
    names: list[str]

    def flag(self, *, on: bool, but: Iterable[str] = ()) -> None:
        approved = {path: Version(b"", link=link) for path, link in self.links.items()}
        tree = Tree(Path(self.root), approved, Owner.of(self.uid))
        Locks(tree, approved).flag(set(self.names).difference(but), on=on)


def save(home: Home, pins: Iterable[Pins]) -> None:
    Tree(home.root).put(home.pins.name, json.dumps([asdict(one) for one in pins]).encode(), 0o600)


def load(home: Home) -> list[Pins]:
    try:
        return [Pins(**one) for one in json.loads(home.pins.read_bytes())]
    except FileNotFoundError:
        return []
    except (ValueError, TypeError):
        raise Corrupt(f"{home.pins} is damaged. The daemon writes it anew when it starts.") from None
