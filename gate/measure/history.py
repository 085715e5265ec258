"""Past changes, from the ledger or from git, reviewed again under another charter."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gate.charter.model import Charter
from gate.core.change import Version
from gate.core.errors import Unavailable
from gate.core.lifecycle import Event, State
from gate.core.verdict import Level
from gate.ledger import convert, records
from gate.ledger.reader import Reader
from gate.measure import branch
from gate.measure.commit import Commit
from gate.measure.dry_run import DryRun, Outcome
from gate.measure.git import Repository
from gate.measure.snapshot import Comparer, Files
from gate.workspace.workspace import RECENT_SECONDS, Workspace


@dataclass(frozen=True)
class Replay:
    id: str
    paths: list[str]
    # Whether the review held it at the time. A commit counts as having passed.
    was_held: bool
    # What became of it: its state in the ledger today, or `committed`.
    fate: str
    outcome: Outcome

    @property
    def differs(self) -> bool:
        return not self.outcome.pending and self.outcome.held != self.was_held


class LedgerHistory:
    """Each change as it stood when its review ended, among the files that were approved at that moment."""

    def __init__(self, reader: Reader, charter: Charter) -> None:
        self._reader, self._charter = reader, charter
        rows = reader.db.execute("SELECT body FROM entries WHERE kind IN ('baseline', 'change') ORDER BY seq")
        self._entries: list[records.Entry] = [json.loads(body) for (body,) in rows]
        self.length = len(self._entries)
        # Changes that were not replayed, by the reason.
        self.skipped: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Replay | None]:
        """One item for each of `length` steps: None where there was nothing to review."""
        run, comparer = DryRun(), Comparer(self._charter)
        workspaces: dict[str, Workspace] = {}
        approved: dict[str, dict[str, Version | None]] = defaultdict(dict)
        for entry in self._entries:
            root = entry.get("record", entry)["workspace"]
            workspace = workspaces.setdefault(root, Workspace(Path(root), self._charter))
            now, was_held = records.seconds(entry["time"]), self._verdict(entry)
            kept = "record" in entry and convert.is_kept(self._reader, entry["record"]["files"])
            edits = convert.edits(self._reader, entry["record"]) if kept else ()
            if was_held is None:
                yield None
            else:
                old = Files(approved[root] | {edit.path: edit.before for edit in edits})
                new = Files(approved[root] | {edit.path: edit.after for edit in edits})
                outcome = run.review(comparer.case(old, new, workspace.since(now - RECENT_SECONDS)), workspace.root)
                record = self._reader.change(entry["record"]["id"])
                yield Replay(record["id"], records.paths(entry["record"]), was_held, _fate(record), outcome)
            if files := records.approved_by(entry)[1]:
                for file in files:
                    there = file["after"] and self._reader.has_text(file["after"]["digest"])
                    approved[root][file["path"]] = convert.version(self._reader, file["after"]) if there else None
                workspace.landed(now, edits)

    def _verdict(self, entry: records.Entry) -> bool | None:
        """Whether rules, checks or critics held the change in this entry. None if it has no verdict to compare."""
        if entry.get("event") not in (Event.PASS, Event.HOLD):
            return None
        record = entry["record"]
        holders = {found["source"] for found in record["findings"] if found["level"] == Level.BLOCK}
        if not convert.is_kept(self._reader, record["files"]):
            self.skipped["some of their text has been erased"] += 1
        elif not holders and not record["decided_by"].startswith("rules"):
            self.skipped["they passed unreviewed, as the gate's own hooks or as text approved before"] += 1
        elif holders == {"stage"}:
            self.skipped["they were held for a conflict, low trust or a repeat, and not for their text"] += 1
        else:
            return bool(holders)
        return None


def _fate(record: records.Record) -> str:
    by_operator = record["state"] == State.APPLIED and not record["decided_by"].startswith("rules")
    return "approved" if by_operator else record["state"]


class GitHistory:
    """Each commit of a range that touches a guarded file, against its first parent."""

    def __init__(self, repository: Repository, revisions: str, charter: Charter) -> None:
        self._charter = charter
        self._commits = repository.first_parents(revisions)
        self._commit = lru_cache(2)(lambda oid: Commit(repository, oid, charter.settings.limits.file_bytes))
        self.length = len(self._commits)
        self.skipped: Counter[str] = Counter()

    def __iter__(self) -> Iterator[Replay | None]:
        run, comparer = DryRun(), Comparer(self._charter)
        for oid, parent in self._commits:
            if parent is None:
                self.skipped["they have no parent here, so they are the baseline"] += 1
                yield None
                continue
            try:
                old = self._commit(parent)
                case = branch.between(comparer, old, self._commit(oid))
                paths = [edit.path for edit in case.change.edits]
                yield Replay(oid[:12], paths, False, "committed", branch.review(run, case, old)) if paths else None
            except Unavailable as error:
                yield Replay(oid[:12], [], False, "committed", Outcome.failed(error))
