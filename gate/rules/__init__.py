"""Deterministic rules, one a file. Each has `check(case)`, which yields hits and does no I/O."""

from gate.core.verdict import Finding
from gate.rules.case import Case


def run(case: Case) -> list[Finding]:
    """Every rule's findings, with the level and remedy that the charter gives it."""
    return []
