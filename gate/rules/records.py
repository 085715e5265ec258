"""`records`: an agent may propose a decision. Only an operator settles one, and after that it only grows."""

import re
from collections.abc import Iterator

from gate.core.change import Edit, Version, Zone
from gate.core.outline import heading_level
from gate.rules.case import Case, Hit
from gate.rules.text import naming, plain, quote

_LABEL = r"(?:status|statut|estado|ステータス|状態|状态)"
_FIELD = re.compile(rf"\|? ?{_LABEL} ?[:：|] ?(.*)")
_OPEN = re.compile(
    r"(?:proposed|proposal|draft|open|pending|in review|under review|提案中?|提议|草案)\b(?!.*(?:→|->|=>|~~))"
)
_SETTLED = re.compile(r"\W*+(?:accepted|approved|adopted|rejected|superseded|deprecated)\b")


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.zone is not Zone.RECORDS or not edit.hunks or _is_moved(case, edit):
            continue
        was, now = _statuses(edit.old), _statuses(edit.new)
        settled = [status for status in was.values() if not _OPEN.match(status)]
        if settled and edit.after is None:
            yield Hit(edit.path, f"This deletes a record that is {quote(settled[0])}.")
        elif settled and (lost := _lost(edit)):
            message = (
                f"The record is {quote(settled[0])} and may only grow. This changes {naming(list(lost.values()))}."
            )
            yield Hit(edit.path, message, (), tuple(lost))
        else:
            known = set(was.values())
            for number, status in now.items():
                if status not in known and (settled or not _OPEN.match(status)):
                    yield Hit(edit.path, f"This sets the record's status to {quote(status)}.", (number,))


def _is_moved(case: Case, edit: Edit) -> bool:
    """Whether this is one half of a rename within the records."""
    return None in (edit.before, edit.after) and any(
        other.zone is Zone.RECORDS and (other.before, other.after) == (edit.after, edit.before)
        for other in case.change.edits
    )


def _lost(edit: Edit) -> dict[int, str]:
    """The removed lines, but for those that only change their ending or their spacing in place."""
    lost: dict[int, str] = {}
    for hunk in edit.hunks:
        rewritten = (line.strip() for line in hunk.added)
        numbered = enumerate(hunk.removed, hunk.old_start + 1)
        lost |= {n: line for n, line in numbered if line.strip() and line.strip() not in rewritten}
    return lost


def _statuses(version: Version) -> dict[int, str]:
    """Every status that a record states, by line: as a field, in a table, or under a heading."""
    found = {}
    section = first = False
    for number, line in enumerate(version.lines, 1):
        text = plain(line)
        field = _FIELD.fullmatch(text)
        if field and field[1]:
            found[number] = field[1]
        elif field or re.fullmatch(_LABEL, text):
            section = first = True
        elif heading_level(line):
            section = first = False
        elif section and any(map(str.isalpha, text)) and (first or _SETTLED.match(text)):
            found[number], first = text, False
    return {number: re.sub(r"^\W+", "", status).rstrip("\"'| ") for number, status in found.items()}
