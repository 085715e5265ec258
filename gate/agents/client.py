"""A typed client for people who build agents. It needs only the daemon's socket, and it cannot approve."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal

from gate.agents import telling
from gate.charter import load
from gate.core.errors import Unavailable
from gate.daemon import client
from gate.home import Home
from gate.ledger.records import UNKNOWN, Record

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Reason:
    """A rule, check or article that holds a change, keeps it waiting, or warns of it."""

    id: str
    level: Literal["warn", "block", "wait"]
    message: str
    remedy: str
    path: str


@dataclass(frozen=True)
class Outcome:
    id: str
    # `rejected` answers a text that an operator has refused before.
    state: Literal["applied", "pending", "quarantined", "rejected"]
    paths: tuple[str, ...]
    reasons: tuple[Reason, ...]
    # What to tell the model. Unlike `reasons` it leaves out a critic's own words, which would show what to reword.
    advice: str

    @property
    def applied(self) -> bool:
        return self.state == "applied"

    def __str__(self) -> str:
        return self.advice


@dataclass(frozen=True)
class Status:
    level: str
    # What that level does not stop.
    level_gap: str
    mode: Literal["enforce", "observe"]
    critic: str
    quarantined: int
    pending: int
    # The guarded files of each workspace.
    workspaces: dict[str, list[str]]
    troubles: list[str]


@dataclass(frozen=True)
class Charter:
    digest: str
    # CHARTER.md as it was sealed.
    text: str
    articles: dict[str, str]


@dataclass(frozen=True)
class File:
    """A guarded file as approved. Its digest is the `base` of a proposal that is made from it."""

    text: str
    digest: str


class Gate:
    """Paths are relative to `folder`. A hold is an Outcome; bad input or a stopped daemon raises a GateError."""

    # How the ledger says that a change came in.
    way: ClassVar[str] = "client"

    def __init__(
        self, folder: StrPath = ".", *, agent: str = UNKNOWN, wait: float = 120, home: StrPath | None = None
    ) -> None:
        self.folder = Path(folder).expanduser().resolve()
        self._home = Home.find() if home is None else Home(Path(home).expanduser().resolve())
        self._agent, self._wait = agent, wait

    def propose(self, path: StrPath, content: str | bytes, *, base: str | None = None) -> Outcome:
        """Submit a file's whole new content. With `base`, what has landed since that version is merged in."""
        return self._submit(content, path=str(self.folder / path), base=base)

    def propose_patch(self, patch: str | bytes) -> Outcome:
        """Submit a unified diff. All its files land together or not at all."""
        return self._submit(patch, path=str(self.folder), patch=True)

    def read(self, path: StrPath) -> File | None:
        """None if the path is guarded and holds no file yet."""
        answer = self._ask("read", path=str(self.folder / path))
        return None if answer["text"] is None else File(answer["text"], answer["digest"])

    def status(self) -> Status:
        answer = self._ask("status")
        return Status(**{name: answer[name] for name in Status.__dataclass_fields__})

    def charter(self) -> Charter:
        answer = self._ask("charter")
        return Charter(answer["digest"], answer["files"]["CHARTER.md"].removeprefix("\ufeff"), answer["articles"])

    def _ask(self, op: str, body: bytes = b"", /, **args: Any) -> dict[str, Any]:
        return client.ask(self._home, op, body, **args)

    def _submit(self, content: str | bytes, **args: Any) -> Outcome:
        # Half a surrogate pair goes through, so that the daemon refuses it as it does any other broken text.
        body = content.encode(errors="surrogatepass") if isinstance(content, str) else content
        record: Any = self._ask("propose", body, agent=self._agent, way=self.way, wait=self._wait, **args)
        reasons = tuple(_reason(found) for found in record["findings"] if found["level"] != "note")
        return Outcome(record["id"], record["state"], tuple(record["paths"]), reasons, self._advice(record))

    def _advice(self, record: Record) -> str:
        if record["state"] == "applied":
            return f"Change {record['id']} was applied."
        files: dict[str, str] = {}
        # The outcome is on record, so it is returned even if the daemon has stopped since.
        with suppress(Unavailable):
            files = self._ask("charter")["files"]
        return telling.refusal(load.parse({name: text.encode() for name, text in files.items()}), record, False)


def _reason(found: Mapping[str, Any]) -> Reason:
    return Reason(**{name: found[name] for name in Reason.__dataclass_fields__})
