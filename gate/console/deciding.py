"""The queue, a change, and the decision on it. Changes come only from `Visit.changes`."""

from collections.abc import Sequence

from starlette.responses import Response

from gate.console import diffs
from gate.console.changes import Decision
from gate.console.sessions import Note
from gate.console.visit import Visit
from gate.core.display import counted
from gate.core.errors import BadInput, Conflict, GateError
from gate.core.lifecycle import State
from gate.ledger import convert, presenting, records
from gate.ledger.records import Record

GROUPS = 25
# More changes with the same text than this come up again as the next item.
TWINS = 50

_DONE = {"approve": "Approved", "append": "Appended to", "reject": "Rejected", "undo": "Undid"}


def queue(visit: Visit) -> Response:
    paging, groups = visit.paging(GROUPS), visit.changes.queue()
    if paging.skip >= len(groups) and paging.number > 1:
        return visit.go(visit.link(page=0, live=visit.asked("live")))
    items = [(group, visit.excerpt(group[0])) for group in groups[paging.reach]]
    return visit.page("queue", decisions=len(groups), pending=visit.changes.count("pending"), **paging.of(items))


def pulse(visit: Visit) -> Response:
    """The parts of any page that follow the ledger. A diff is never among them: it must not move under a key."""
    record = visit.changes.change(visit.asked("change")) if visit.asked("change") else None
    return visit.page("pulse", moved=record if record and convert.shown(record) != visit.asked("shown") else None)


def change(visit: Visit) -> Response:
    record = visit.changes.change(visit.request.path_params["id"])
    try:
        files, unreadable = diffs.files(visit.changes.edits(record), record["findings"]), ""
    except GateError as error:
        # Retention has removed the text, or it is damaged. The record is still worth reading.
        files, unreadable = [], str(error)
    part, groups = diffs.part(files, visit.number("part")), visit.changes.queue()
    ids = [[one["id"] for one in group] for group in groups]
    at = next((n for n, group in enumerate(ids) if record["id"] in group), None)
    offers = presenting.offers(record) - ({"approve", "append", "teach", "undo"} if unreadable else set())
    # Nothing can be approved from a page that has not come to the diff's end.
    texts = {
        file.index: text
        for file in files
        if "approve" in offers and part.of == 1 and file.choices and (text := diffs.editable(file.edit)) is not None
    }
    editing = visit.number("edit") - 1 if visit.asked("edit") else None
    editing = editing if editing in texts else None
    choices = sum(len(file.choices) for file in files)
    cites_article = any(found["source"].startswith("critic:") for found in record["findings"])
    return visit.page(
        "change",
        record=record,
        part=part,
        unreadable=unreadable,
        offers=offers,
        texts=texts,
        editing=editing,
        picking="approve" in offers and part.of == 1 and choices > 1 and editing is None,
        articles={article.id: article.text for article in visit.changes.charter().articles} if cites_article else {},
        twins=[] if at is None else [one for one in groups[at] if one["id"] != record["id"]][:TWINS],
        place=None if at is None else (at + 1, len(groups)),
        previous=ids[at - 1][0] if at else None,
        following=ids[at + 1][0] if at is not None and at + 1 < len(ids) else None,
    )


def decide(visit: Visit) -> Response:
    change_id, notes = visit.changes.change(visit.request.path_params["id"])["id"], visit.session.notes
    action, _, teach = visit.form.get("action", "").partition("+")
    try:
        record = _as_shown(visit, change_id, visit.form.get("shown", ""))
        decision = _decision(visit, record, action, bool(teach))
        decided = visit.changes.decide(record, decision)
    except GateError as error:
        notes.append(Note(str(error), False))
        return _again(visit, change_id)
    # Hunks and edits belong to one file's text, so the rest of the group comes up again by itself.
    twins = [] if decision.hunks or decision.edited or action == "undo" else visit.form.getlist("twin")[:TWINS]
    others = sum(_decide_twin(visit, twin, decision) for twin in twins)
    text = f"{_DONE[action]}{' part of' * bool(decision.hunks)} {_names(record)}"
    text += " as you edited it" * bool(decision.edited)
    text += f", and the same text in {counted(others, 'other change')}." if others else "."
    text += visit.changes.outstanding()
    if teach:
        try:
            visit.changes.teach(record, holds=action == "reject")
            text += " It is now an example in the charter."
        except GateError as error:
            notes.append(Note(f"No example was saved. {error}", False))
    notes.insert(0, Note(text, True, decided["id"]))
    if record["state"] != State.QUARANTINED:
        return visit.go(f"change/{decided['id']}")
    waiting = [group[0] for group in visit.changes.queue()]
    following = next((one for one in waiting if one["time"] >= record["time"]), waiting[0] if waiting else None)
    return visit.go(f"change/{following['id']}" if following else "")


def _again(visit: Visit, change_id: str) -> Response:
    """Back to the change as it now is. What the operator typed is handed back, not lost."""
    if "text" in visit.form:
        return visit.page("unsaved", 409, change_id=change_id, text=visit.form["text"])
    return visit.go(f"change/{change_id}")


def _as_shown(visit: Visit, change_id: str, shown: str) -> Record:
    """The record that the page was drawn from. The daemon checks this again, under its lock."""
    record = visit.changes.change(change_id)
    if convert.shown(record) == shown:
        return record
    if record["state"] in (State.PENDING, State.QUARANTINED):
        raise Conflict(f"Change {change_id} is no longer as it was shown, so nothing was decided. Read it again.")
    by = record["decided_by"].removeprefix("operator:")
    raise Conflict(f"Change {change_id} was {record['state']} meanwhile, by {by}. Your decision was not carried out.")


def _decision(visit: Visit, record: Record, action: str, teach: bool) -> Decision:
    if action not in _DONE or action not in presenting.offers(record):
        raise BadInput(f"That cannot be done to a change that is {record['state']}.")
    if action in ("reject", "undo"):
        return Decision(action, reason=visit.form.get("reason", "").strip()[:1000])
    files = diffs.files(visit.changes.edits(record))
    if "text" in visit.form:
        edit = next((file.edit for file in files if str(file.index) == visit.form.get("edited")), None)
        if edit is None or diffs.editable(edit) is None:
            raise BadInput("That file cannot be edited here. `gate review` opens it in your editor.")
        return Decision("approve", edited=(edit.path, diffs.from_text_box(edit, visit.form["text"])))
    ticked = set(visit.form.getlist("hunk"))
    hunks = {file.edit.path: [n for n in file.choices if f"{file.index}.{n}" in ticked] for file in files}
    if "picking" not in visit.form or all(len(hunks[file.edit.path]) == len(file.choices) for file in files):
        return Decision(action)
    if action == "append" or teach:
        raise BadInput("That takes the whole change, and you left hunks out. Nothing was applied.")
    return Decision(action, hunks={file.edit.path: hunks[file.edit.path] for file in files if file.choices})


def _decide_twin(visit: Visit, twin: str, decision: Decision) -> bool:
    change_id, _, shown = twin.partition(".")
    try:
        visit.changes.decide(_as_shown(visit, change_id, shown), decision)
    except GateError as error:
        visit.session.notes.append(Note(str(error), False, change_id if change_id.isalnum() else ""))
        return False
    return True


def _names(record: Record) -> str:
    names: Sequence[str] = records.paths(record)
    return names[0] if len(names) == 1 else counted(len(names), "file")
