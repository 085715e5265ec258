"""From two states of a workspace to the change between them, as a given charter would guard it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from typing import Protocol

from gate.charter.model import Charter, zone_below
from gate.core.change import Change, Edit, Version, Zone
from gate.core.errors import Unavailable
from gate.rules.case import Case
from gate.rules.references import references

# Links to folders can multiply names without end.
LINKED_NAMES = 20_000


class Snapshot(Protocol):
    def names(self) -> Iterable[tuple[str, bool]]:
        """Each path, and whether it is a way into a folder: a link that leads to no file, or a submodule."""

    def through(self, link: str) -> Iterable[tuple[str, bool]]:
        """The further names that a link to a folder gives."""

    def read(self, path: str) -> Version | None: ...


class Files:
    """A snapshot of files that are already in memory, under all their names."""

    def __init__(self, files: Mapping[str, Version | None]) -> None:
        self.read = files.get
        self._files = files

    def names(self) -> Iterator[tuple[str, bool]]:
        return ((path, bool(file.link and not file.data)) for path, file in self._files.items() if file)

    def through(self, link: str) -> Iterable[tuple[str, bool]]:
        return ()


class Comparer:
    def __init__(self, charter: Charter) -> None:
        self.charter = charter
        # A commit can have more paths than the charter's own cache holds.
        self._zone = cache(charter.zone)

    def case(
        self, old: Snapshot, new: Snapshot, recent: tuple[Edit, ...] = (), fixed: Mapping[str, Zone] | None = None
    ) -> Case:
        """`fixed` gives the zone of paths that are guarded whatever the charter's patterns say."""
        guarded = self.guarded(old, fixed)
        zones = self._matched(new) | guarded
        files = {path: version for path in guarded if (version := old.read(path))}
        edits = [Edit(path, zone, files.get(path), new.read(path)) for path, zone in zones.items()]
        edits += [Edit(path, zone, None, new.read(path), pulled=True) for path, zone in _imported(new, zones).items()]
        changed = sorted((edit for edit in edits if edit.before != edit.after), key=lambda edit: edit.path)
        return Case(self.charter, Change(tuple(changed), recent), files)

    def guarded(self, snapshot: Snapshot, fixed: Mapping[str, Zone] | None = None) -> dict[str, Zone]:
        zones = {**self._matched(snapshot), **(fixed or {})}
        return zones | _imported(snapshot, zones)

    def _matched(self, snapshot: Snapshot) -> dict[str, Zone]:
        names = list(snapshot.names())
        most = len(names) + LINKED_NAMES
        zones = {}
        for path, leads_on in names:
            if zone := self._zone(path) or (zone_below(path, self._zone) if leads_on else None):
                zones[path] = zone
                names += islice(snapshot.through(path), LINKED_NAMES + 1) if leads_on else ()
                if len(names) > most:
                    raise Unavailable(f"Links to folders give more than {LINKED_NAMES:,} further names.")
        return zones


def _imported(snapshot: Snapshot, guarded: Mapping[str, Zone]) -> dict[str, Zone]:
    """The other paths that these files import or run, at any remove. They need not exist."""
    found: dict[str, Zone] = {}
    queue = list(guarded.items())
    for path, zone in queue:
        version = snapshot.read(path)
        for other, other_zone in references(path, zone, version) if version else ():
            if other not in guarded and other not in found:
                found[other] = other_zone
                queue.append((other, other_zone))
    return found
