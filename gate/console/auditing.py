"""The pages that only read: files, the charter, the log and the plot."""

import time
from datetime import date
from itertools import islice

from starlette.responses import Response

from gate.console import diffs, history
from gate.console.visit import Visit
from gate.core.change import Edit, Zone
from gate.core.errors import BadInput
from gate.core.lifecycle import State
from gate.daemon.drift import last_human_version
from gate.ledger import convert, queries

ROWS, VERSIONS, FILES, BLAME_LINES = 50, 25, 200, 500
# The plot's ranges: (seconds in a bar, bars).
RANGES = {"48 hours": (3600, 48), "30 days": (86400, 30), "90 days": (86400, 90), "52 weeks": (7 * 86400, 52)}


def files(visit: Visit) -> Response:
    paging, wanted = visit.paging(FILES), visit.asked("q").casefold()
    listed = sorted(file for file in history.files(visit.reader) if wanted in file.path.casefold())
    return visit.page("files", **paging.of(listed[paging.reach]))


def _file(visit: Visit, key: str) -> history.GuardedFile:
    for file in history.files(visit.reader):
        if file.key == key:
            return file
    raise BadInput("No version of that file has been approved yet, so it has no history.")


def timeline(visit: Visit) -> Response:
    file, paging = _file(visit, visit.request.path_params["key"]), visit.paging(VERSIONS)
    versions = islice(visit.reader.history(file.workspace, file.path), paging.reach.start, paging.reach.stop)
    items = [(when, change and visit.reader.change(change)) for when, _, change in versions]
    return visit.page("timeline", file=file, **paging.of(items))


def blame(visit: Visit) -> Response:
    file, paging = _file(visit, visit.request.path_params["key"]), visit.paging(BLAME_LINES)
    lines = queries.blame(visit.reader, file.workspace, file.path) if file.exists else []
    items = [(number, text, change) for number, (text, change) in enumerate(lines, 1)][paging.reach]
    sources = queries.sources(visit.reader, {change for _, _, change in items if change})
    return visit.page("blame", file=file, sources=sources, **paging.of(items))


def drift(visit: Visit) -> Response:
    file, reader = _file(visit, visit.request.path_params["key"]), visit.reader
    _, today, _ = next(reader.history(file.workspace, file.path))
    human = last_human_version(reader, file.workspace, file.path)
    edit = Edit(file.path, Zone(file.zone), human, convert.version(reader, today))
    return visit.page("drift", file=file, edit=edit, part=diffs.part(diffs.files([edit]), visit.number("part")))


def charter(visit: Visit) -> Response:
    sealed = visit.changes.charter()
    seal = visit.reader.entries("seal")[-1]
    return visit.page("charter", charter=sealed, seal=seal, hits=queries.hits(visit.reader))


def _day(visit: Visit, name: str, at: str) -> str | None:
    try:
        return f"{date.fromisoformat(visit.asked(name))}T{at}Z" if visit.asked(name) else None
    except ValueError:
        raise BadInput(f"{visit.asked(name)!r} is not a date such as 2027-01-02.") from None


def log(visit: Visit) -> Response:
    paging = visit.paging(ROWS)
    file = _file(visit, visit.asked("file")) if visit.asked("file") else None
    search = queries.Search(
        path=f"{file.workspace}/{file.path}" if file else None,
        agent=visit.asked("agent") or None,
        states=(visit.asked("state"),) if visit.asked("state") else (),
        since=_day(visit, "since", "00:00:00.000"),
        until=_day(visit, "until", "23:59:59.999"),
        text=visit.asked("q") or None,
    )
    found = queries.found(visit.reader, search, ROWS + 1, paging.skip)[::-1]
    return visit.page("log", file=file, states=list(State), filtered=search != queries.Search(), **paging.of(found))


def events(visit: Visit) -> Response:
    paging = visit.paging(ROWS)
    return visit.page("events", **paging.of(history.events(visit.reader, ROWS + 1, paging.skip)))


def verify(visit: Visit) -> Response:
    visit.health.verified.refresh()
    return visit.go("log")


def activity(visit: Visit) -> Response:
    chosen = visit.asked("range") if visit.asked("range") in RANGES else "30 days"
    seconds, count = RANGES[chosen]
    buckets = history.activity(visit.reader, time.time(), seconds, count)
    top = _round_up(max(bucket.changes for bucket in buckets))
    return visit.page("activity", ranges=RANGES, chosen=chosen, buckets=buckets, hourly=seconds < 86400, top=top)


def _round_up(most: int) -> int:
    """The top of an axis whose quarters are round numbers."""
    tops = (4 * step * int(10**power) for power in range(12) for step in (1, 2, 3, 5))
    return next(top for top in tops if top >= most)
