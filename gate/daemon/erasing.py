"""Erasing a secret from every stored text. Entries name texts only by digest, so the log still verifies."""

import json
import re
from collections.abc import Sequence
from typing import Any

from gate.charter.keys import Order
from gate.core import diff, display, secrets
from gate.core.change import digest
from gate.core.errors import BadInput
from gate.daemon.engine import Engine
from gate.ledger import convert, records
from gate.ledger.records import Record
from gate.workspace.tree import KEPT

MARK = b"[erased]"
# Anything shorter would match, and spoil, texts that have nothing to do with it.
SHORTEST = 6


def secrets_of(engine: Engine, record: Record) -> list[bytes]:
    """The credentials that a change adds or, if it adds none, its lines."""
    added = "".join(line for edit in convert.edits(engine.ledger, record) for line in edit.added.values())
    found = [added[start:end] for _, start, end in secrets.find(added)] or [added]
    return [diff.encode(line.strip()) for text in found for line in text.split("\n") if len(line.strip()) >= SHORTEST]


def erase(engine: Engine, needles: Sequence[bytes], order: Order) -> dict[str, Any]:
    """Replace each stored text that holds a needle by a stand-in that lacks it."""
    if not needles or min(map(len, needles)) < SHORTEST:
        raise BadInput(f"There is no text of at least {SHORTEST} bytes to erase.")
    # Messages are stored as JSON, where a quote or an accent is spelt differently.
    spellings = {*needles, *(json.dumps(diff.decode(needle))[1:-1].encode() for needle in needles)}
    pattern = re.compile(b"|".join(map(re.escape, sorted(spellings, key=len, reverse=True))))
    _refuse_if_in_use(engine, pattern)
    ledger = engine.ledger
    keys = {entry.get(field) for entry in ledger.entries("operator") for field in ("wrapped", "recovery")}
    stored = ledger.db.execute("SELECT digest, data FROM texts WHERE standin ISNULL")
    standins = {name: pattern.sub(MARK, data) for name, data in stored if name not in keys and pattern.search(data)}
    erased = {name: digest(data) for name, data in standins.items()}
    with ledger.transaction():
        ledger.append("erase", {"erased": erased, "order": order}, {digest(data): data for data in standins.values()})
        ledger.db.executemany("UPDATE texts SET data = NULL, standin = ?2 WHERE digest = ?1", erased.items())
        for needle in needles:
            spelt = display.visible(diff.decode(needle)).casefold()
            ledger.db.execute("UPDATE said SET text = replace(text, ?1, '') WHERE instr(text, ?1)", (spelt,))
        for record in list(ledger.changes()):
            messages = [diff.encode(found["message"]) for found in record["findings"]]
            if any(map(pattern.search, messages)):
                for found, message in zip(record["findings"], messages, strict=True):
                    found["message"] = diff.decode(pattern.sub(MARK, message))
                ledger.db.execute(
                    "UPDATE changes SET record = ? WHERE id = ?", (json.dumps(records.view(record)), record["id"])
                )
    # The write-ahead log still has the old pages. A reader in mid-query keeps it from being emptied.
    (busy, *_) = ledger.db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    _scrub_workspaces(engine, pattern)
    return {"texts": len(erased), "flushed": not busy}


def _refuse_if_in_use(engine: Engine, pattern: re.Pattern[bytes]) -> None:
    live = {str(w.root / path): file.data for w in engine.workspaces.values() for path, file in w.files.items()}
    for name, data in {**live, **engine.charter.files}.items():
        if pattern.search(data):
            raise BadInput(f"{name} still holds this text. Remove it there first, then erase it.")


def _scrub_workspaces(engine: Engine, pattern: re.Pattern[bytes]) -> None:
    for workspace in engine.workspaces.values():
        workspace.recent.clear()
        for folder in (KEPT, ".gate/results"):
            for path, is_link in workspace.tree.walk(folder, lambda _: True):
                file = None if is_link else workspace.read(path).version
                if file and pattern.search(file.data):
                    workspace.tree.put(path, pattern.sub(MARK, file.data), file.mode)
