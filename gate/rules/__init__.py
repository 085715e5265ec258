"""Deterministic rules, one a file. Each has `check(case)`, which yields hits and does no I/O."""

from collections.abc import Callable, Iterator
from itertools import islice

from gate.core import display
from gate.core.verdict import Finding, Level
from gate.rules import charter, control, credentials, file_kind, hidden_text, loss, size
from gate.rules.case import Case, Hit

# A rule stops after this many objections. One is enough to hold a change, and nobody reads a thousand.
HITS = 50

Check = Callable[[Case], Iterator[Hit]]
# These say whether a file is text of a size that the others can read.
READABLE: dict[str, Check] = {"charter": charter.check, "size": size.check, "file-kind": file_kind.check}
CONTENT: dict[str, Check] = {
    "loss": loss.check,
    "credentials": credentials.check,
    "hidden-text": hidden_text.check,
    "control": control.check,
}


def run(case: Case) -> list[Finding]:
    """Every rule's findings, with the level and remedy that the charter gives it."""
    findings: list[Finding] = []
    for name, check in (READABLE | CONTENT).items():
        if any(finding.level is Level.BLOCK and finding.id in READABLE for finding in findings):
            break
        findings += _findings(case, name, check(case))
    return findings


def _findings(case: Case, name: str, hits: Iterator[Hit]) -> Iterator[Finding]:
    rule = getattr(case.charter.settings.rules, name.replace("-", "_"))
    for hit in islice(hits, HITS):
        level = Level.WARN if hit.advice else Level(rule.level)
        yield Finding("rule", name, level, display.one_line(hit.message), rule.remedy, hit.path, hit.added, hit.removed)
