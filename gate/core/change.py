"""A Change: file edits that land together or not at all."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property

from gate.core import diff


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def canonical(value: object) -> bytes:
    """The one JSON spelling of a value, for hashing and signing."""
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


class Zone(StrEnum):
    """Kinds of guarded file. A path that matches several belongs to the first."""

    CHARTER = "charter"
    CONTROL = "control"
    RECORDS = "records"
    RULES = "rules"
    MEMORY = "memory"


@dataclass(frozen=True)
class Version:
    """What stands at a path. For a symbolic link, `data` is what a reader gets through it."""

    data: bytes = field(repr=False)
    mode: int = 0o644
    link: str | None = None
    # Why this is not a file that we can store, such as "a FIFO". Then `data` is empty.
    fault: str | None = None

    @cached_property
    def digest(self) -> str:
        return digest(self.data)

    @cached_property
    def text(self) -> str:
        return diff.decode(self.data)

    @cached_property
    def lines(self) -> list[str]:
        return diff.split(self.text)

    def holding(self, data: bytes) -> "Version":
        """The same file, with its mode and link, and other content."""
        return replace(self, data=data)


ABSENT = Version(b"")


@dataclass(frozen=True)
class Edit:
    """One file's part in a change. `None` means no file; a rename is a deletion and a creation."""

    path: str
    zone: Zone
    before: Version | None
    after: Version | None
    # An existing file that this change brings under guard, by an import or a hook that names it.
    # It is reviewed as new text, and is never itself written or taken back.
    pulled: bool = False

    @property
    def old(self) -> Version:
        """`before`, with an empty file standing in for none."""
        return self.before or ABSENT

    @property
    def new(self) -> Version:
        """`after`, with an empty file standing in for none."""
        return self.after or ABSENT

    @cached_property
    def hunks(self) -> list[diff.Hunk]:
        return diff.hunks(self.old.lines, self.new.lines)

    @cached_property
    def added(self) -> dict[int, str]:
        """New lines by their number in `after`, counted from 1."""
        return {n: line for h in self.hunks for n, line in enumerate(h.added, h.new_start + 1)}

    @cached_property
    def removed(self) -> dict[int, str]:
        """Lost lines by their number in `before`, counted from 1."""
        return {n: line for h in self.hunks for n, line in enumerate(h.removed, h.old_start + 1)}

    @cached_property
    def essence(self) -> str:
        """What the edit says, apart from where in which file."""
        if self.hunks and not self.new.fault:
            # A last line that only gains its newline is no part of what was said.
            removed, added = ([line.rstrip("\n") for line in side.values()] for side in (self.removed, self.added))
            if removed and not self.old.data.endswith(b"\n") and self.hunks[-1].added[:1] == (removed[-1] + "\n",):
                added.remove(removed.pop())
            if removed or added:
                return json.dumps([self.after is None, removed, added])
        return json.dumps([self.after is None, self.new.digest, self.new.mode, self.new.link, self.new.fault])

    def unified(self, context: int = 3) -> list[str]:
        """The edit as the lines of a unified diff."""
        head = [
            f"--- {'a/' + self.path if self.before else '/dev/null'}\n",
            f"+++ {'b/' + self.path if self.after else '/dev/null'}\n",
        ]
        return [*head, *diff.unified(self.old.lines, self.hunks, context)]


@dataclass(frozen=True)
class Change:
    """What rules and critics judge. It carries no explanation from its writer, so none can sway them."""

    edits: tuple[Edit, ...]
    # What landed in this workspace in the last few minutes, oldest first: context, not under review.
    recent: tuple[Edit, ...] = ()

    @cached_property
    def distinct(self) -> tuple[Edit, ...]:
        """The edits, with one for a file that has several names (`CLAUDE.md` linked to `AGENTS.md`)."""
        seen: dict[object, Edit] = {}
        for edit in sorted(self.edits, key=lambda e: e.new.link is not None):
            seen.setdefault((edit.zone, edit.old.digest, edit.new.digest), edit)
        return tuple(seen.values())

    @cached_property
    def fingerprint(self) -> str:
        """The same for the same text added to and removed from the same files, wherever other lines stand."""
        return digest(canonical(sorted((e.path, e.essence) for e in self.edits)))

    @cached_property
    def wording(self) -> str:
        """The same for the same text, in whichever files."""
        return digest(canonical(sorted({edit.essence for edit in self.edits})))[:16]
