"""Direct writes that have been judged before they were made, and so are not judged again."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from gate.charter.model import Charter
from gate.core.change import Edit
from gate.core.verdict import Finding
from gate.ledger.records import Origin
from gate.workspace.workspace import Workspace

# Long enough for a person to answer the agent's own permission prompt.
GRANT_SECONDS = 600


@dataclass(frozen=True)
class Vouch:
    """What is already known of a direct write."""

    origin: Origin
    # Who approved it. If nobody did, the checks and critics still review it.
    decided_by: str = ""
    findings: tuple[Finding, ...] = ()
    # The rules that the approval overrides, by id. "*" is all of them.
    waives: frozenset[str] = frozenset()


Voucher = Callable[[Workspace, tuple[Edit, ...]], Vouch | None]
# Whether a tool that was to write the first text is known to write the second in its place.
Equivalent = Callable[[Edit, Edit], bool]


@dataclass(frozen=True, eq=False)
class Grant:
    edits: Mapping[str, Edit]
    vouch: Vouch
    charter: Charter
    expires: float
    equivalent: Equivalent | None

    def covers(self, edit: Edit) -> bool:
        granted = self.edits.get(edit.path)
        if granted is None or granted.before != edit.before or (granted.after is None) != (edit.after is None):
            return False
        if (granted.new.link, edit.new.fault) != (edit.new.link, None):
            return False
        return granted.new.data == edit.new.data or bool(self.equivalent and self.equivalent(granted, edit))


class Grants:
    """Approvals given ahead of a write. Each fits exactly its bytes, works once, and expires."""

    def __init__(self) -> None:
        self._open: dict[tuple[Workspace, str], list[Grant]] = {}

    def give(self, workspace: Workspace, edits: Iterable[Edit], vouch: Vouch, equivalent: Equivalent | None) -> None:
        now = time.monotonic()
        self._keep(lambda grant: grant.expires > now)
        by_path = {edit.path: edit for edit in edits if edit.before != edit.after}
        grant = Grant(by_path, vouch, workspace.charter, now + GRANT_SECONDS, equivalent)
        for path in by_path:
            self._open[workspace, path] = [grant, *self._open.get((workspace, path), ())][:8]

    def companions(self, workspace: Workspace, path: str) -> set[str]:
        """The files that the latest approved write to `path` changes."""
        grants = self._live(workspace, path)
        return {name for name, edit in grants[0].edits.items() if not edit.pulled} if grants else set()

    def expects(self, workspace: Workspace, edit: Edit) -> bool:
        """Whether exactly this write was approved. Its base is then known, and it cannot be stale."""
        return any(grant.covers(edit) for grant in self._live(workspace, edit.path))

    def take(self, workspace: Workspace, edits: tuple[Edit, ...]) -> Vouch | None:
        """Any write to a granted file uses its grant up, whether it matches or not."""
        grants = [grant for edit in edits for grant in self._live(workspace, edit.path)]
        if not grants:
            return None
        self._keep(lambda grant: grant not in grants)
        for grant in grants:
            # A change lands whole or not at all: half of an approved move is a removal that nobody has judged.
            if len(edits) == len(grant.edits) and all(map(grant.covers, edits)) and grant.charter is workspace.charter:
                return grant.vouch
        return None

    def _live(self, workspace: Workspace, path: str) -> list[Grant]:
        return [grant for grant in self._open.get((workspace, path), ()) if grant.expires > time.monotonic()]

    def _keep(self, wanted: Callable[[Grant], bool]) -> None:
        self._open = {key: kept for key, grants in self._open.items() if (kept := list(filter(wanted, grants)))}
