"""Erasing a secret from every stored text. Entries name texts only by digest, so the log still verifies."""

import json
import re
import sqlite3
from collections.abc import Sequence
from typing import Any

from gate.charter.keys import Order
from gate.core import diff, display, secrets
from gate.core.change import digest
from gate.core.errors import BadInput, Unavailable
from gate.daemon.engine import Engine
from gate.ledger import convert, records
from gate.ledger.records import Record
from gate.ledger.store import Ledger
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
    if pattern.search(MARK):
        raise BadInput("That is the mark that erasing leaves.")
    _refuse_if_in_use(engine, pattern)
    ledger = engine.ledger
    with ledger.transaction():
        erased = _store_standins(ledger, pattern)
        ledger.erase("erase", erased, _rewritten(ledger, needles, pattern), order=order)
    # Moving rows between pages can leave stray copies in a page's unused part. Only a rebuild is sure to drop them.
    try:
        ledger.db.execute("VACUUM")
    except sqlite3.OperationalError as error:
        raise Unavailable(f"It is erased, but old pages may remain on disk ({error}). Run this again.") from None
    finally:
        _scrub_workspaces(engine, pattern)
    return {"texts": len(erased), "flushed": ledger.flush()}


def _store_standins(ledger: Ledger, pattern: re.Pattern[bytes]) -> dict[str, str]:
    """For the digest of each text that matches, that of its stand-in."""
    keys = {name for entry in ledger.entries("operator") for name in records.texts_named(entry)}
    erased = {}
    for name, data, base in ledger.texts.walk():
        if name not in keys and pattern.search(data):
            standin, like = _without(pattern, data), _without(pattern, base or b"")
            erased[name] = digest(standin)
            ledger.texts.put(ledger.size, erased[name], standin, (digest(like), like))
    return erased


def _without(pattern: re.Pattern[bytes], data: bytes | bytearray) -> bytes:
    """If the mark and its neighbours would spell a needle again, nothing is kept."""
    rest = pattern.sub(MARK, bytes(data))
    return b"" if pattern.search(rest) else rest


def _rewritten(
    ledger: Ledger, needles: Sequence[bytes], pattern: re.Pattern[bytes]
) -> dict[int, tuple[str, list[str]]]:
    """The changes whose text for searching or whose messages hold a needle, with both as they are to be."""
    lines = {line.strip() for needle in needles for line in diff.decode(needle).split("\n")}
    spelt = [display.visible(line).casefold() for line in lines if len(line) >= SHORTEST]
    rewritten = {}
    for n, record, said in ledger.db.execute("SELECT n, record, text FROM changes JOIN said USING (n)"):
        messages = [found["message"] for found in json.loads(record)["findings"]]
        kept = "\n".join(line for line in said.split("\n") if not any(part in line for part in spelt))
        cleaned = [diff.decode(_without(pattern, diff.encode(message))) for message in messages]
        if (kept, cleaned) != (said, messages):
            rewritten[n] = kept, cleaned
    return rewritten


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
