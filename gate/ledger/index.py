"""The rows that an entry puts in the index. The writer inserts them, and `verify` derives them again."""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import Any

from msgspec import DecodeError
from msgspec import json as fast

from gate.ledger import records
from gate.ledger.reader import path_key
from gate.ledger.records import Entry

Row = tuple[Any, ...]

NO_MESSAGES = sha256(b"[]").hexdigest()
_HUMAN = ("operator:", "precedent:", "branch:")
_decode, _encode = fast.Decoder().decode, fast.Encoder().encode
_spell = json.JSONEncoder(separators=(",", ":")).encode


def loads(data: bytes) -> Any:
    try:
        return _decode(data)
    except DecodeError:
        # A file name that is not UTF-8 is spelt with lone surrogates, which only the standard parser takes.
        return json.loads(data)


def dumps(value: object) -> str:
    """Compact JSON in printable ASCII, as `json.dumps` spells it, but several times faster for the usual value."""
    try:
        text = _encode(value).decode("ascii")
    except UnicodeError:
        return _spell(value)
    return _spell(value) if "\x7f" in text else text


def said_digest(said: bytes) -> str:
    return sha256(said).hexdigest()[:32]


def change(entry: Entry, messages: Sequence[str]) -> Row:
    """The row of `changes`."""
    record = entry["record"]
    paths, reasons, findings = [file["path"] for file in record["files"]], [], []
    if messages or record["findings"]:
        findings = [{**found, "message": said} for found, said in zip(record["findings"], messages, strict=True)]
        reasons = records.reasons({"findings": findings})  # type: ignore[typeddict-item]
    view = {"id": None, "state": None, "paths": paths, "reasons": reasons, **record, "findings": findings}
    return (
        entry.get("first", entry["seq"]),
        entry["seq"],
        record["id"],
        record["workspace"],
        record["state"],
        record["origin"]["agent"],
        record["fingerprint"],
        record["updated"],
        record["time"],
        dumps(view),
    )


def touched(record: Any, n: int) -> list[Row]:
    return [(path_key(f"{record['workspace']}/{file['path']}"), n) for file in record["files"]]


def cited(record: Any, n: int) -> set[Row]:
    by_operator = int(record["decided_by"].startswith("operator:"))
    return {
        (n, "article" if found["source"].startswith("critic:") else found["source"], found["id"], by_operator)
        for found in record["findings"]
        if found["level"] in ("warn", "block")
    }


def versions(entry: Entry) -> list[Row]:
    workspace, files = records.approved_by(entry)
    change_id, by_human, rows = None, False, []
    if record := entry.get("record"):
        change_id, by_human = record["id"], record["decided_by"].startswith(_HUMAN)
    for file in files:
        place, after = path_key(file["path"]), file["after"] and dumps(file["after"])
        spans = dumps(file["spans"])
        rows.append((workspace, place, entry["seq"], entry["time"], file["zone"], after, change_id, spans, +by_human))
    return rows
