"""One request by a logged-in operator."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from gate.console import diffs
from gate.console.changes import Changes
from gate.console.health import Health
from gate.console.render import TEMPLATES
from gate.console.sessions import Session
from gate.core.errors import GateError
from gate.ledger.reader import Reader
from gate.ledger.records import Record

# A list quotes no line from a change with more files, changed lines or bytes than this. Its own page shows them all.
EXCERPT_FILES, EXCERPT_LINES, EXCERPT_BYTES = 50, 2000, 100_000


class Paging(NamedTuple):
    number: int
    size: int

    @property
    def skip(self) -> int:
        return (self.number - 1) * self.size

    @property
    def reach(self) -> slice:
        """This page and one item more, which tells whether there is a next."""
        return slice(self.skip, self.skip + self.size + 1)

    def of(self, reached: Sequence[Any]) -> dict[str, Any]:
        return {"items": reached[: self.size], "page": self.number, "more": len(reached) > self.size}


@dataclass(frozen=True)
class Visit:
    request: Request
    form: QueryParams
    session: Session
    reader: Reader
    changes: Changes
    health: Health

    @property
    def is_poll(self) -> bool:
        """The page is refreshing itself. That shows no note, and does not keep the session alive."""
        return "live" in self.request.query_params

    def asked(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    def number(self, name: str) -> int:
        """A position from 1, and 1 for anything else."""
        text = self.asked(name)
        return max(1, int(text)) if text.isdecimal() and len(text) < 9 else 1

    def paging(self, size: int) -> Paging:
        return Paging(self.number("page"), size)

    def link(self, **changed: object) -> str:
        """This page's query with some values changed."""
        values = {**self.request.query_params, "live": "", **changed}
        return "?" + urlencode({name: value for name, value in values.items() if value})

    def excerpt(self, record: Record, path: str | None = None) -> tuple[str, str] | None:
        """A line to quote in a list, from any of the change's files or from one."""
        changed = sum(removed + added for file in record["files"] for _, removed, added in file["spans"])
        if len(record["files"]) > EXCERPT_FILES or changed > EXCERPT_LINES:
            return None
        # One text that is gone or damaged must not take the list with it. The change's own page reports it.
        with suppress(GateError):
            wanted = [edit for edit in self.changes.edits(record) if path in (None, edit.path)]
            if wanted and sum(len(edit.old.data) + len(edit.new.data) for edit in wanted) <= EXCERPT_BYTES:
                return diffs.excerpt(wanted, record["findings"])
        return None

    def go(self, place: str) -> Response:
        return RedirectResponse(self.session.base + place, 303)

    def page(self, template: str, status_code: int = 200, /, **values: Any) -> Response:
        status, verified = self.health.status.read(), self.health.verified.read()
        notes: list[Any] = []
        if not self.is_poll:
            notes, self.session.notes = self.session.notes, notes
        html = TEMPLATES.get_template(f"{template}.html").render(
            visit=self,
            base=self.session.base,
            notes=notes,
            held=self.changes.count("quarantined"),
            status=status and status.value,
            verified=verified,
            verifying=self.health.verified.busy,
            **values,
        )
        return HTMLResponse(html, status_code)
