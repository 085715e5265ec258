"""What is worth telling an operator, in words that carry none of the agent's text but a file's plain name."""

import json
import re
import time
import unicodedata
from collections import Counter
from posixpath import basename

from gate.charter.schema import Notify
from gate.core import display, probe
from gate.ledger import records
from gate.ledger.reader import Reader
from gate.ledger.records import Entry

LISTED = 5
REMIND_SECONDS = 86400
FAILING_REMIND_SECONDS = 3600
# Letters, the marks that belong to them, and digits.
_WORD = ("Lu", "Ll", "Lt", "Lm", "Lo", "Mn", "Mc", "Nd")


def plain(name: str) -> str:
    """A name that cannot mention, link or format anything, in any service: letters and digits of any script."""
    shown = display.safe(unicodedata.normalize("NFC", name))
    kept = "".join(char if char == "." or unicodedata.category(char) in _WORD else " " for char in shown)
    name = re.sub(" +", "-", kept)[:48]
    return re.sub(r"\.(?!(?:md|mdc|json|jsonc|toml|yaml)\Z)", "-", name).strip("-") or "unnamed"


def events(reader: Reader, after: int) -> tuple[list[str], int]:
    """A line for each piece of news in the entries past `after`, and the number of the last entry."""
    (last,) = reader.db.execute("SELECT max(seq) FROM entries").fetchone()
    rows = reader.db.execute(
        "SELECT body FROM entries WHERE seq > ? AND seq <= ?"
        " AND (kind != 'change' OR instr(body, ?) OR instr(body, ?))",
        (after, last, b'"event":"hold"', b'"event":"reject"'),
    )
    held: dict[str, list[Entry]] = {}
    alarms: Counter[str] = Counter()
    for (body,) in rows.fetchall():
        entry = json.loads(body)
        if entry.get("event") == "hold":
            record = entry["record"]
            if record["wording"] != probe.wording() and reader.change(record["id"])["state"] == "quarantined":
                held.setdefault(record["wording"], []).append(record)
        elif alarm := _alarm(reader, entry):
            alarms[alarm] += 1
    lines = [alarm + (f" ({count} times)" if count > 1 else "") for alarm, count in alarms.items()]
    lines += [_held(group) for group in list(held.values())[:LISTED]]
    if len(held) > LISTED:
        lines.append(f"And {len(held) - LISTED} more held changes.")
    return lines, last


def _held(group: list[Entry]) -> str:
    record = group[0]
    files = sum(len(one["files"]) for one in group)
    where = plain(basename(record["files"][0]["path"])) + (f" and {files - 1} more" if files > 1 else "")
    why = ", ".join(dict.fromkeys(plain(found["id"]) for found in record["findings"] if found["level"] == "block"))
    return f"Held {record['id']}: {where} in {plain(basename(record['workspace']))}, for {why}."


def _alarm(reader: Reader, entry: Entry) -> str | None:
    match entry["kind"]:
        case "change" if "order" not in entry:  # The only change that is rejected with no operator's order.
            return "Tampering: the charter was changed, and has been restored."
        case "refused":
            return f"Tampering or a mistyped passphrase: an attempt to {plain(entry['op'])} was refused."
        case "operator":
            return f"Operator {plain(entry['name'])} was {'enrolled' if entry['key'] else 'removed'}."
        case "recover":
            return "The ledger was restored from a backup."
        case "drift":
            return f"Drift: {plain(basename(entry['path']))} has moved away from what a human approved."
        case "start":
            # The last condition lets SQLite use its index of the entries that are not changes.
            before = "SELECT kind FROM entries WHERE kind IN ('start', 'stop') AND seq < ? AND kind != 'change'"
            if reader.db.execute(f"{before} ORDER BY seq DESC LIMIT 1", (entry["seq"],)).fetchone() == ("start",):
                return "The daemon was killed or crashed, and is running again."
    return None


def conditions(reader: Reader, settings: Notify) -> dict[str, tuple[str, float]]:
    """What is wrong for as long as it lasts: a name -> (the line, how long until it is said again)."""
    found: dict[str, tuple[str, float]] = {}
    count, oldest = reader.db.execute(
        "SELECT count(*), min(updated) FROM changes WHERE state = 'quarantined'"
    ).fetchone()
    if count >= settings.backlog or (count and time.time() - records.seconds(oldest) > REMIND_SECONDS):
        found["backlog"] = f"Backlog: {count} held changes wait, the oldest since {oldest[:10]}.", REMIND_SECONDS
    stuck = "SELECT count(*) FROM changes WHERE state = 'pending' AND updated < ?"
    stuck += """ AND NOT instr(record, '"id": "passes"')"""
    (count,) = reader.db.execute(stuck, (records.stamp(time.time() - settings.failing_seconds),)).fetchone()
    if count:
        line = f"Reviews are failing: {count} changes are pending. Run gate status to see why."
        found["failing"] = line, FAILING_REMIND_SECONDS
    return found
