"""A held change as it travels: masked, and complete enough to draw its diff.

An order names the digest of the copy that the operator had, and the host makes the copy again before it obeys.
So a copy that was altered in the database decides nothing.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

from gate.core import diff, display
from gate.core.change import Change, Edit, Version, Zone, canonical, digest
from gate.core.errors import Corrupt
from gate.core.lifecycle import State
from gate.ledger import convert, records
from gate.ledger.reader import Reader
from gate.ledger.records import Record, Ref

# The console reads the whole queue for each page.
RECORDS_CACHED = 20_000
_FORGED = "In the place of a held change, the database has something that no host wrote."


def each_string(value: Any, change: Callable[[str], str]) -> Any:
    """A JSON value with every string in it changed, keys too."""
    if isinstance(value, dict):
        return {change(key): each_string(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [each_string(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


@dataclass(frozen=True)
class Held:
    record: Record
    # `shown`, as a local order names it, and `files`: each file's two masked texts, with its hunks' positions.
    texts: dict[str, Any]

    @classmethod
    def of(cls, reader: Reader, record: Record) -> "Held":
        edits = convert.edits(reader, record) if record["state"] == State.QUARANTINED else ()
        files = [
            [edit.old.text, edit.new.text, [[h.old_start, h.old_end, h.new_start, h.new_end] for h in edit.hunks]]
            for edit in map(display.masked, edits)
        ]
        return cls(each_string(record, display.safe), {"shown": convert.shown(record), "files": files})

    @classmethod
    def read(cls, record: str, texts: str) -> "Held":
        """From the database's columns."""
        try:
            held = cls(read_record(record), json.loads(texts))
            if isinstance(held.texts["shown"], str) and (held.essence or not held.waits):
                return held
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass
        raise Corrupt(_FORGED)

    @property
    def waits(self) -> bool:
        return self.record["state"] == State.QUARANTINED

    @property
    def seen(self) -> str:
        # The same text coming in again moves these two, and changes nothing that a decision rests on.
        return digest(canonical([{**self.record, "attempts": 0, "updated": ""}, self.texts]))

    @cached_property
    def edits(self) -> tuple[Edit, ...]:
        def version(ref: Ref | None, text: str) -> Version | None:
            return ref and Version(diff.encode(text), ref["mode"], ref.get("link"), ref.get("fault"))

        edits = []
        for file, (old, new, spans) in zip(self.record["files"], self.texts["files"], strict=True):
            sides = version(file["before"], old), version(file["after"], new)
            edit = Edit(file["path"], Zone(file["zone"]), *sides, "pulled" in file)
            # Comparing the masked texts would hide one credential swapped for another.
            edit.__dict__["hunks"] = [
                diff.Hunk(a, c, tuple(edit.old.lines[a:b]), tuple(edit.new.lines[c:d])) for a, b, c, d in spans
            ]
            edits.append(edit)
        return tuple(edits)

    @cached_property
    def essence(self) -> str | None:
        """The same for changes that one look decides. It rests on what is drawn, not only on what a host claims."""
        if not self.waits:
            return None
        facts = {repr((e.zone, e.pulled, e.new.link, e.new.mode & 0o7111)) for e in self.edits}
        return digest(canonical([self.record["wording"], Change(self.edits).wording, sorted(facts)]))


@lru_cache(RECORDS_CACHED)
def read_record(text: str) -> Record:
    """A record from the database, fit to be printed as one from the ledger is."""
    try:
        record: Record = json.loads(text)
        sound = (
            _fits(record, Record)
            and record["id"].isalnum()
            and State(record["state"])
            and records.seconds(record["time"])
            and record["files"]
            and all(len(span) == 3 for file in record["files"] for span in file["spans"])
        )
    except (ValueError, RecursionError):
        sound = False
    if not sound:
        raise Corrupt(_FORGED)
    if "\\" in text or not (text.isascii() and text.isprintable()):
        record = each_string(record, display.visible)
    return record


@cache
def _fields(shape: Any) -> tuple[dict[str, Any], frozenset[str]]:
    return get_type_hints(shape), shape.__required_keys__


def _fits(value: Any, shape: Any) -> bool:
    """pydantic cannot check the standard library's TypedDict before Python 3.12."""
    if type(value) is shape:
        return True
    if is_typeddict(shape):
        fields, required = _fields(shape)
        return (
            isinstance(value, dict)
            and required <= value.keys()
            and all(_fits(item, fields[key]) for key, item in value.items() if key in fields)
        )
    if get_origin(shape) is list:
        return isinstance(value, list) and all(_fits(item, shape.__args__[0]) for item in value)
    return get_origin(shape) in (Union, UnionType) and any(_fits(value, option) for option in get_args(shape))
