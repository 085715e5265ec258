"""`budget`: a file does not grow past the length that the charter gives it. One that is over may still shrink."""

from collections.abc import Iterator

from gate.rules.case import Case, Hit, matches


def check(case: Case) -> Iterator[Hit]:
    for budget in case.charter.settings.rules.budget.files:
        for edit in case.change.edits:
            if not matches(budget.paths, edit.path):
                continue
            for unit, limit, was, now in (
                ("lines", budget.lines, len(edit.old.lines), len(edit.new.lines)),
                ("characters", budget.characters, len(edit.old.text), len(edit.new.text)),
            ):
                if limit and now > max(limit, was):
                    message = f"The file would grow to {now:,} {unit}, and its budget is {limit:,}."
                    yield Hit(edit.path, message, tuple(edit.added))
