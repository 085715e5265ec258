"""What the terminal and the console both say about a change."""

from collections.abc import Iterable

from gate.core.lifecycle import NEXT, Event, State
from gate.ledger.records import FileRecord, FindingRecord, Record


def facts(file: FileRecord) -> list[str]:
    """What an edit does beside changing lines."""
    before, after = file["before"], file["after"]
    if file.get("pulled"):
        return ["an existing file, which this change imports or runs"]
    if after is None:
        return ["deleted"]
    found = [] if before else ["new file"]
    if "fault" in after:
        found.append(f"{after['fault']}; it was moved to .gate/kept/")
    if after.get("link") != (before.get("link") if before else None):
        found.append(f"now a link to {after['link']}" if "link" in after else "no longer a link")
    if after["mode"] != (before["mode"] if before else 0o644):
        found.append(f"mode {before['mode']:o} -> {after['mode']:o}" if before else f"mode {after['mode']:o}")
    return found


def cited(findings: Iterable[FindingRecord], path: str) -> dict[tuple[str, int], str]:
    """The rule or article that each line of a file is cited for, by ("+" or "-", line number)."""
    return {
        (mark, number): found["id"]
        for found in findings
        if found["path"] == path and found["source"] != "stage"
        for mark, numbers in (("+", found["added"]), ("-", found["removed"]))
        for number in numbers
    }


def offers(record: Record) -> set[str]:
    """What an operator can do with a change."""
    events = (Event.APPROVE, Event.REJECT, Event.UNDO)
    found = {event.value for event in events if (State(record["state"]), event) in NEXT}
    spans = [span for file in record["files"] for span in file["spans"]]
    if "approve" in found and any(removed for _, removed, _ in spans) and any(added for _, _, added in spans):
        found.add("append")
    if "reject" in found and any(f["source"].startswith("critic:") and f["added"] for f in record["findings"]):
        found.add("teach")
    return found
