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


def loads(data: bytes) -> Any:
    try:
        return _decode(data)
    except DecodeError:
        # A file name that is not UTF-8 is spelt with lone surrogates, which only the standard parser takes.
        return json.loads(data)


def dumps(value: object) -> str:
    """As `json.dumps` spells it, which is in printable ASCII, but several times faster for the usual value."""
    try:
        text = fast.format(_encode(value), indent=0).decode("ascii")
    except UnicodeError:
        return json.dumps(value)
    return json.dumps(value) if "\x7f" in text else text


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


def _ref(ref: Any) -> str:
    """Only a link's target can be other than ASCII."""
    return json.dumps(ref) if "link" in ref else _encode(ref).decode()


def versions(entry: Entry) -> list[Row]:
    workspace, files = records.approved_by(entry)
    record = entry["record"] if entry["kind"] == "change" else None
    change_id, by_human = (record["id"], int(record["decided_by"].startswith(_HUMAN))) if record else (None, 0)
    return [
        (
            workspace,
            path_key(file["path"]),
            entry["seq"],
            entry["time"],
            file["zone"],
            file["after"] and _ref(file["after"]),
            change_id,
            _encode(file["spans"]).decode(),
            by_human,
        )
        for file in files
    ]
