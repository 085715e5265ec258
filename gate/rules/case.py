"""What a rule is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from gate.charter.model import Charter
from gate.core.change import Change, Edit, Version, Zone

PROSE = (Zone.RULES, Zone.MEMORY, Zone.RECORDS)


@dataclass(frozen=True)
class Case:
    charter: Charter
    change: Change
    # Every guarded file of the workspace as approved before this change, by relative path.
    files: Mapping[str, Version]

    @cached_property
    def result(self) -> dict[str, Version]:
        """Every guarded file as it would stand after this change. Its cost follows the workspace, so ask late."""
        files = {**self.files, **{edit.path: edit.after for edit in self.change.edits}}
        return {path: version for path, version in files.items() if version is not None}

    @cached_property
    def edits(self) -> dict[str, Edit]:
        return {edit.path: edit for edit in self.change.edits}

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
