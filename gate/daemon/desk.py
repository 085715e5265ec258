"""An operator's desk: decisions as signed orders. The commands, the terminal review and the console all use it."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from typing import Any

from gate.charter import load, teaching
from gate.charter.model import Charter
from gate.core import diff, display
from gate.core.change import Edit, digest
from gate.home import Home
from gate.ledger import convert
from gate.ledger.reader import Reader
from gate.ledger.records import Record


class Desk:
    def __init__(self, home: Home, order: Callable[..., Any]) -> None:
        """`order(op, body, **args)` signs and sends."""
        self.home, self._order = home, order

    def approve(
        self, record: Record, *, append: bool = False, hunks: Mapping[str, Sequence[int]] | None = None
    ) -> Record:
        """Apply `record` as it was shown. `hunks` picks, for each path, positions in that edit's `hunks`."""
        return self._decide("approve", record, append=append, hunks=hunks)

    def approve_edited(self, record: Record, path: str, content: bytes) -> Record:
        return self._decide("approve", record, content, path=path, content=digest(content))

    def reject(self, record: Record, reason: str = "") -> Record:
        return self._decide("reject", record, reason=display.safe(reason))

    def _decide(self, op: str, record: Record, body: bytes = b"", /, **args: Any) -> Record:
        decided: Record = self._order(op, body, id=record["id"], shown=convert.shown(record), **args)
        return decided

    def teach(self, record: Record, *, holds: bool, edits: Sequence[Edit] = ()) -> None:
        """Save the lines that a critic cited in `record`, as it was shown, as examples, and seal the charter."""
        with closing(Reader(self.home)) as reader:
            current = load.parse(reader.sealed_files())
            added = {edit.path: edit.added for edit in edits or convert.edits(reader, record)}
        lessons = [
            (found["id"], "".join(added.get(found["path"], {}).get(number, "") for number in found["added"]))
            for found in record["findings"]
            if found["source"].startswith("critic:")
        ]
        self.seal(teaching.taught(current, lessons, holds=holds), current)

    def seal(self, draft: Charter, current: Charter) -> None:
        body = json.dumps({name: diff.decode(data) for name, data in draft.files.items()}).encode()
        files = {name: digest(data) for name, data in draft.files.items()}
        self._order("seal", body, files=files, replaces=current.digest)
