"""`charter`: only an operator changes the charter, the critics' prompts and the gate's settings."""

from collections.abc import Iterator

from gate.core.change import Zone
from gate.rules.case import Case, Hit


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.zone is Zone.CHARTER:
            verb = "deletes" if edit.after is None else "creates" if edit.before is None else "edits"
            yield Hit(edit.path, f"This {verb} a file of the charter, which only an operator may change.")
