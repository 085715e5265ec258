"""Between the values that are judged and the JSON that is stored."""

from collections.abc import Iterable

from gate.core import display
from gate.core.change import Edit, Version, Zone, canonical, digest
from gate.core.verdict import Finding, Level
from gate.ledger.reader import Reader
from gate.ledger.records import OPEN, FileRecord, FindingRecord, Record, Ref

# A finding cites at most this many lines on record; a wipe of a large file would otherwise list them all.
CITED_LINES = 200
SEARCHED_CHARACTERS = 1 << 16


def ref(version: Version | None) -> Ref | None:
    if version is None:
        return None
    stored = Ref(digest=version.digest, mode=version.mode)
    if version.link is not None:
        stored["link"] = version.link
    if version.fault is not None:
        stored["fault"] = version.fault
    return stored


def version(reader: Reader, stored: Ref | None) -> Version | None:
    return stored and Version(reader.text(stored["digest"]), stored["mode"], stored.get("link"), stored.get("fault"))


def files(edits: Iterable[Edit]) -> list[FileRecord]:
    stored = []
    for edit in edits:
        spans = [[hunk.old_start, len(hunk.removed), len(hunk.added)] for hunk in edit.hunks]
        before, after = ref(edit.before), ref(edit.after)
        stored.append(FileRecord(path=edit.path, zone=edit.zone, before=before, after=after, spans=spans))
        if edit.pulled:
            stored[-1]["pulled"] = True
    return stored


def is_kept(reader: Reader, stored: Iterable[FileRecord]) -> bool:
    """Whether all these texts are still there as they were: none erased, and none removed by retention."""
    return all(reader.has_text(side["digest"]) for file in stored for side in (file["before"], file["after"]) if side)


def edits(reader: Reader, record: Record) -> tuple[Edit, ...]:
    return tuple(
        Edit(f["path"], Zone(f["zone"]), version(reader, f["before"]), version(reader, f["after"]), "pulled" in f)
        for f in record["files"]
    )


def texts(edits: Iterable[Edit]) -> dict[str, bytes]:
    """What must be stored for these edits to be read back."""
    return {side.digest: side.data for edit in edits for side in (edit.before, edit.after) if side}


def finding_record(finding: Finding) -> FindingRecord:
    return FindingRecord(
        source=finding.source,
        id=finding.id,
        level=finding.level,
        message=display.safe(finding.message),
        remedy=finding.remedy,
        path=finding.path,
        added=list(finding.added[:CITED_LINES]),
        removed=list(finding.removed[:CITED_LINES]),
    )


def finding(found: FindingRecord) -> Finding:
    lines = tuple(found["added"]), tuple(found["removed"])
    level = Level(found["level"])
    return Finding(found["source"], found["id"], level, found["message"], found["remedy"], found["path"], *lines)


def shown(record: Record) -> str:
    """Names exactly the diff that an operator saw, so that an approval fits no other, nor one decided since."""
    decided = record["state"] not in OPEN and record["state"]
    return digest(canonical([record["id"], record["workspace"], record["files"], decided]))


def searchable(edits: Iterable[Edit]) -> str:
    """The changed lines as `gate log --text` searches them: masked, and in one letter case."""
    lines = "".join(line for edit in edits for line in (*edit.added.values(), *edit.removed.values()))
    return display.safe(lines[:SEARCHED_CHARACTERS]).casefold()
