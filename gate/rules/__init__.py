"""Deterministic rules, one a file. Each has `check(case)`, which yields hits and does no I/O."""

from collections.abc import Callable, Iterator

from gate.charter.rule_settings import Rule
from gate.core import display
from gate.core.verdict import Finding, Level
from gate.rules import (
    append_only,
    budget,
    charter,
    control,
    credentials,
    displacement,
    file_kind,
    hidden_text,
    imports,
    load_limit,
    loss,
    patterns,
    protected,
    records,
    resources,
    separation,
    size,
)
from gate.rules.case import Case, Hit

# A rule stops after this many objections. One is enough to hold a change, and nobody reads a thousand.
HITS = 50

Check = Callable[[Case], Iterator[Hit]]
# These always hold, and say whether a file is text of a size that the others can read.
FIRST: dict[str, Check] = {"charter": charter.check, "size": size.check, "file-kind": file_kind.check}
REST: dict[str, Check] = {
    "loss": loss.check,
    "credentials": credentials.check,
    "hidden-text": hidden_text.check,
    "control": control.check,
    "imports": imports.check,
    "protected": protected.check,
    "displacement": displacement.check,
    "load-limit": load_limit.check,
    "records": records.check,
    "append-only": append_only.check,
    "budget": budget.check,
    "resources": resources.check,
    "separation": separation.check,
}


def run(case: Case) -> list[Finding]:
    """Every rule's findings, with the level and remedy that the charter gives it."""
    settings = case.charter.settings.rules
    rules = settings.by_id
    findings = [found for name, check in FIRST.items() for found in _findings(name, rules[name], check(case))]
    if findings:
        return findings
    for name, check in REST.items():
        findings += _findings(name, rules[name], check(case))
    for pattern in settings.patterns:
        findings += _findings(pattern.id, pattern, patterns.check(case, pattern))
    return findings


def _findings(name: str, rule: Rule, hits: Iterator[Hit]) -> Iterator[Finding]:
    objections = 0
    for hit in hits:
        level = Level.WARN if hit.advice else Level(rule.level)
        yield Finding("rule", name, level, display.one_line(hit.message), rule.remedy, hit.path, hit.added, hit.removed)
        # Advice does not count, or enough of it would crowd out a reason to hold.
        objections += not hit.advice
        if objections == HITS:
            return
