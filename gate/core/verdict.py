"""What rules and critics say about a change, and the one place where that becomes a decision."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from gate.core.lifecycle import Event


class Level(StrEnum):
    # Evidence only, such as the output of a check that passed.
    NOTE = "note"
    WARN = "warn"
    BLOCK = "block"
    # The review could not be finished. The change waits and is tried again.
    WAIT = "wait"


class Decision(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    UNSURE = "unsure"


@dataclass(frozen=True)
class Citation:
    """The article and lines that a critic's objection rests on. Line numbers count from 1."""

    # None only under `unsure`, when no one article is at stake (text that the critic cannot read).
    article: str | None
    path: str
    reason: str
    added: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()


@dataclass(frozen=True)
class Verdict:
    decision: Decision
    citations: tuple[Citation, ...] = ()


@dataclass(frozen=True)
class Finding:
    """One reason on a change's record."""

    # "rule", "check", "stage", or "critic:NAME".
    source: str
    # The rule's or the article's id.
    id: str
    level: Level
    message: str
    remedy: str = ""
    path: str = ""
    added: tuple[int, ...] = ()
    removed: tuple[int, ...] = ()


def decide(findings: Iterable[Finding]) -> Event:
    """Flow is one-way: any finding can hold a change, and none can release it."""
    levels = {finding.level for finding in findings}
    if Level.BLOCK in levels:
        return Event.HOLD
    return Event.WAIT if Level.WAIT in levels else Event.PASS
