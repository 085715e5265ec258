"""All that the queue and change pages know about where changes are kept."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from gate.charter import load
from gate.charter.model import Charter
from gate.console.sessions import Signer
from gate.core.change import Edit
from gate.daemon.desk import Desk
from gate.home import Home
from gate.ledger import convert, queries
from gate.ledger.reader import Reader
from gate.ledger.records import Record


@dataclass(frozen=True)
class Decision:
    """`action` is approve, append, reject or undo. An approval may be of some `hunks`, or of an `edited` file."""

    action: str
    reason: str = ""
    hunks: Mapping[str, Sequence[int]] | None = None
    edited: tuple[str, bytes] | None = None

    def carry_out(self, desk: Desk, record: Record) -> Record:
        if self.action == "reject":
            return desk.reject(record, self.reason)
        if self.edited:
            return desk.approve_edited(record, *self.edited)
        return desk.approve(record, append=self.action == "append", hunks=self.hunks)


class Changes:
    """This machine's changes, for one request by one operator."""

    def __init__(self, home: Home, reader: Reader, signer: Signer) -> None:
        self._reader, self._signer, self._desk = reader, signer, Desk(home, signer.order)

    def stamp(self) -> str:
        """Differs whenever anything below may answer differently."""
        return str(self._reader.db.execute("SELECT max(seq) FROM entries").fetchone()[0])

    def count(self, state: str) -> int:
        return self._reader.count(state)

    def queue(self) -> list[list[Record]]:
        """The held changes, oldest first, in groups of the same text."""
        return queries.queue(self._reader)

    def change(self, change_id: str) -> Record:
        return self._reader.change(change_id)

    def edits(self, record: Record) -> tuple[Edit, ...]:
        return convert.edits(self._reader, record)

    def charter(self) -> Charter:
        return load.parse(self._reader.sealed_files())

    def decide(self, record: Record, decision: Decision) -> Record:
        """Carry out a decision on exactly this record, and return the change that now stands for it."""
        if decision.action == "undo":
            undoing: Record = self._signer.order("undo", id=record["id"])
            return undoing
        return decision.carry_out(self._desk, record)

    def outstanding(self) -> str:
        """A sentence on this request's decisions that were sent and are not yet carried out."""
        return ""

    def teach(self, record: Record, *, holds: bool) -> None:
        self._desk.teach(record, holds=holds, edits=self.edits(record))
