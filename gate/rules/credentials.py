"""`credentials`: no key, token or password is added to a guarded file."""

from collections.abc import Iterator

from gate.core import secrets
from gate.rules.case import Case, Hit


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.before is None and (named := next(secrets.find(edit.path), None)):
            yield Hit(edit.path, f"The file's name holds a credential ({named[0]}).")
    for edit in case.change.distinct:
        text, numbers = "".join(edit.added.values()), list(edit.added)
        found = sorted(secrets.find(text), key=lambda credential: credential[1])
        if not found:
            continue
        # One that already stood on an edited line is not being added.
        removed = "".join(edit.removed.values())
        known = {removed[start:end] for _, start, end in secrets.find(removed)}
        row, at, told = 0, 0, -1
        for kind, start, end in found:
            row, at = row + text.count("\n", at, start), start
            if row != told and text[start:end] not in known:
                told = row
                lines = tuple(numbers[row : row + text.count("\n", start, end) + 1])
                yield Hit(edit.path, f"Line {lines[0]} holds a credential ({kind}).", lines)
