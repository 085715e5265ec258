"""The JSON that the ledger holds. Texts appear only as digests, so that one can be erased later."""

from datetime import UTC, datetime
from typing import Any, NotRequired, TypedDict

UNKNOWN = "unknown"
AGENT_NAME = r"[\w.@/ -]{1,64}"
# The states of a change that still waits for a decision.
OPEN = ("pending", "quarantined")

# One entry of the log: `seq`, `time`, `kind`, and the fields of its kind.
Entry = dict[str, Any]


class Ref(TypedDict):
    """A stored version of a file."""

    digest: str
    mode: int
    link: NotRequired[str]
    fault: NotRequired[str]


class FileRecord(TypedDict):
    path: str
    zone: str
    before: Ref | None
    after: Ref | None
    pulled: NotRequired[bool]
    # Each hunk as [its first line in `before`, from 0; lines removed; lines added].
    spans: list[list[int]]


class Origin(TypedDict):
    """How a change came in, and from whom where that is known."""

    way: str
    agent: str
    conversation: NotRequired[str]
    tool: NotRequired[str]
    pid: NotRequired[int]
    uid: NotRequired[int]
    # The name in the staging folder.
    staged: NotRequired[str]


class FindingRecord(TypedDict):
    source: str
    id: str
    level: str
    message: str
    remedy: str
    path: str
    added: list[int]
    removed: list[int]


class Record(TypedDict):
    """A change as it stands."""

    id: str
    state: str
    workspace: str
    time: str
    updated: str
    origin: Origin
    files: list[FileRecord]
    # The same for the same text in the same files, and for the same text in any.
    fingerprint: str
    wording: str
    charter: str
    findings: list[FindingRecord]
    # The rules' and critics' names, or an operator's.
    decided_by: str
    # How often the same text came in.
    attempts: int
    # Scheduled reviews passed in a row, where the zone asks for several.
    passes: NotRequired[int]
    # What an operator gave as the reason for a rejection.
    because: NotRequired[str]
    # Applied only because the charter's mode is `observe`.
    observed: NotRequired[bool]


def stamp(seconds: float) -> str:
    """A time as the ledger writes it. These sort as text."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def seconds(stamped: str) -> float:
    return datetime.fromisoformat(stamped).timestamp()


def paths(record: Record) -> list[str]:
    return [file["path"] for file in record["files"]]


def reasons(record: Record) -> list[str]:
    return [f"{found['id']}: {found['message']}" for found in record["findings"] if found["level"] != "note"]


def view(record: Record) -> dict[str, Any]:
    """What `--json` prints, and what the index keeps so that it can be printed as it is."""
    first = {"id": record["id"], "state": record["state"], "paths": paths(record), "reasons": reasons(record)}
    return first | dict(record) | first


def without_messages(record: Record) -> dict[str, Any]:
    """The record as it is hashed. Messages can quote the agent's text, so they are stored as an erasable text."""
    findings = [{key: value for key, value in found.items() if key != "message"} for found in record["findings"]]
    return {key: value for key, value in record.items() if key not in ("paths", "reasons")} | {"findings": findings}


def files_named(entry: Entry) -> list[FileRecord]:
    """Every file of which this entry has a version."""
    files: list[FileRecord] = []
    if entry["kind"] == "change":
        files = entry["record"]["files"]
    elif entry["kind"] == "baseline":
        files = entry["files"]
    return files + entry["attempt"]["files"] if "attempt" in entry else files


def versions_named(files: list[FileRecord]) -> list[str]:
    names = []
    for file in files:
        if file["before"]:
            names.append(file["before"]["digest"])
        if file["after"]:
            names.append(file["after"]["digest"])
    return names


def texts_named(entry: Entry) -> list[str]:
    """The digests of the texts that an entry needs."""
    match entry["kind"]:
        case "change":
            return [*versions_named(files_named(entry)), entry["messages"]]
        case "baseline":
            return versions_named(entry["files"])
        case "seal":
            return list(entry["files"].values())
        case "operator":
            return [entry[field] for field in ("wrapped", "recovery") if field in entry]
        case "erase":
            return list(entry["erased"].values())
    return []


def approved_by(entry: Entry) -> tuple[str, list[FileRecord]]:
    """The workspace and the files whose approved version this entry sets."""
    if entry["kind"] == "baseline":
        return entry["workspace"], entry["files"]
    if entry["kind"] == "change" and entry["record"]["state"] == "applied":
        return entry["record"]["workspace"], entry["record"]["files"]
    return "", []
