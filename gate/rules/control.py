"""`control`: what an agent can run changes only with an operator's approval."""

from collections.abc import Iterator

from gate.core.change import Zone
from gate.rules.case import Case, Hit


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.distinct:
        if edit.zone is Zone.CONTROL and edit.hunks:
            yield Hit(edit.path, "This changes what the agent can run.", tuple(edit.added), tuple(edit.removed))
