"""What a rule is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from gate.charter.model import Charter, Globs
from gate.core.change import Change, Edit, Version, Zone
from gate.rules.text import plain

PROSE = (Zone.RULES, Zone.MEMORY, Zone.RECORDS)

_globs = cache(Globs)


def matches(patterns: tuple[str, ...], path: str) -> bool:
    """Whether a path matches patterns written as in .gitignore."""
    return bool(patterns) and path in _globs(patterns)


@dataclass(frozen=True)
class Case:
    charter: Charter
    change: Change
    # Every guarded file of the workspace as approved before this change, by relative path.
    files: Mapping[str, Version]
    # Who wrote the change, if that is known.
    agent: str | None = None

    @cached_property
    def result(self) -> dict[str, Version]:
        """Every guarded file as it would stand after this change. Its cost follows the workspace, so ask late."""
        files = {**self.files, **{edit.path: edit.after for edit in self.change.edits}}
        return {path: version for path, version in files.items() if version is not None}

    @cached_property
    def edits(self) -> dict[str, Edit]:
        return {edit.path: edit for edit in self.change.edits}

    @cached_property
    def zones(self) -> dict[str, Zone | None]:
        """The zone of each file of `result`. None is a file that is guarded only because another names it."""
        return {path: self.edits[path].zone if path in self.edits else self.charter.zone(path) for path in self.result}

    @cached_property
    def places(self) -> dict[str, set[str]]:
        """The files of `result` in which each line stands, by what it says."""
        found: dict[str, set[str]] = {}
        for path, version in self.result.items():
            for line in version.lines:
                found.setdefault(plain(line), set()).add(path)
        return found

    def before(self, path: str) -> Version | None:
        return self.edits[path].before if path in self.edits else self.files.get(path)

    def after(self, path: str) -> Version | None:
        return self.edits[path].after if path in self.edits else self.files.get(path)


@dataclass(frozen=True)
class Hit:
    """One thing that a rule objects to. Line numbers count from 1, as in `Edit.added` and `Edit.removed`."""

    path: str
    message: str
    added: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()
    # Worth telling, but no reason to hold, whatever the rule's level.
    advice: bool = False
