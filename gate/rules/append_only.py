"""`append-only`: the files that the charter lists only grow at their end."""

from collections.abc import Iterator

from gate.rules.case import Case, Hit, matches
from gate.rules.text import naming


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if not edit.before or not matches(case.charter.settings.rules.append_only.paths, edit.path):
            continue
        old, new = (
            [line.rstrip() for line in v.text.removeprefix("\ufeff").rstrip().split("\n")] for v in (edit.old, edit.new)
        )
        if edit.after is None:
            yield Hit(edit.path, "This deletes a file that may only grow.", (), tuple(edit.removed))
        elif old != [""] and new[: len(old)] != old:
            lost = list(edit.removed.values())
            what = f"removes or changes {naming(lost)}" if lost else "inserts text before the end"
            yield Hit(
                edit.path,
                f"The file may only grow at its end, and this {what}.",
                tuple(edit.added),
                tuple(edit.removed),
            )
