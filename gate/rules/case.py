"""What a rule is given, and what it answers."""

from collections.abc import Mapping
from dataclasses import dataclass

from gate.charter.model import Charter
from gate.core.change import Change, Version


@dataclass(frozen=True)
class Case:
    charter: Charter
    change: Change
    # Every guarded file of the workspace as approved before this change, by relative path.
    files: Mapping[str, Version]


@dataclass(frozen=True)
class Hit:
    """One thing that a rule objects to. Line numbers count from 1, as in `Edit.added` and `Edit.removed`."""

    path: str
    message: str
    added: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()
