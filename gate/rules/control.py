"""`control`: nothing widens what an agent can run without an operator's approval."""

import stat
from collections.abc import Iterator

from gate.core.change import Edit, Version, Zone
from gate.rules import keys, parsing, references
from gate.rules.case import Case, Hit
from gate.rules.parsing import Data, Unreadable
from gate.rules.text import quote


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.zone is Zone.CONTROL:
            yield from _file(case, edit)
        elif edit.zone is Zone.RULES and edit.after and edit.hunks and references.is_callable(edit.path):
            old = _predecessor(case, edit)
            yield from _front_matter(case, edit, old)
            yield from _inline(edit, old)


def _file(case: Case, edit: Edit) -> Iterator[Hit]:
    if edit.after and edit.old.mode & ~edit.new.mode & stat.S_IXUSR and not parsing.parser(edit.path):
        yield Hit(edit.path, "The script would no longer be executable, which switches off a hook that runs it.")
    if not edit.hunks:
        return
    parse = parsing.parser(edit.path)
    if parse is None:
        verb = "adds" if edit.before is None else "deletes" if edit.after is None else "changes"
        yield Hit(edit.path, f"This {verb} code or commands that can be run.", tuple(edit.added), tuple(edit.removed))
        return
    subject = "The file"
    try:
        new = parsing.settings(parse, edit.new)
        subject = "The file as it stood"
        old = parsing.settings(parse, edit.old)
    except Unreadable as error:
        yield Hit(edit.path, f"{subject} cannot be read by key: {error}.")
    else:
        yield from _hits(case, edit, keys.table_for(edit.path), old, new)


def _predecessor(case: Case, edit: Edit) -> Version:
    """What the file was. A skill that is only renamed gains nothing."""
    if edit.before:
        return edit.before
    gone = (e.old for e in case.change.edits if e.after is None and references.is_callable(e.path))
    return next((old for old in gone if old.digest == edit.new.digest), edit.old)


def _front_matter(case: Case, edit: Edit, before: Version) -> Iterator[Hit]:
    was, now = parsing.head(before), parsing.head(edit.new)
    if was == now:
        return
    try:
        old, old_is_valid = _matter(was)
    except Unreadable:
        old, old_is_valid = {}, False
    try:
        new, is_valid = _matter(now)
    except Unreadable as error:
        yield Hit(edit.path, f"The front matter cannot be read by key: {error}.")
        return
    yield from _hits(case, edit, keys.FRONT_MATTER, old, new)
    if old_is_valid and not is_valid and any(keys.widened(keys.FRONT_MATTER, new, {})):
        yield Hit(edit.path, "The front matter would no longer read alike to all agents, so its limits may be ignored.")


def _matter(text: str) -> tuple[Data, bool]:
    """The data, and whether every reader gets it: a strict one drops loose YAML, and a simple one stops at `---`."""
    try:
        return parsing.matter(text), "---" not in text
    except Unreadable:
        return parsing.matter(text, lenient=True), False


def _inline(edit: Edit, before: Version) -> Iterator[Hit]:
    commands = list(references.inline_commands(edit.new))
    known = {command for _, command in references.inline_commands(before)} if commands else set()
    for number, command in commands:
        if command not in known:
            yield Hit(edit.path, f"Line {number} runs {quote(command)} whenever this file is used.", (number,))


def _hits(case: Case, edit: Edit, table: keys.Table, old: Data, new: Data) -> Iterator[Hit]:
    for path, phrase in keys.widened(table, old, new, case.charter.settings.rules.control.free):
        # Parsers keep no positions, so cite the changed lines that show the value or the key.
        marks = [*phrase.split('"')[1::2][-1:], *path[-1:]]
        added, removed = (
            tuple(n for n, line in side.items() if any(mark in line for mark in marks))
            for side in (edit.added, edit.removed)
        )
        yield Hit(edit.path, f"Setting {quote('.'.join(path))} {phrase}.", added, removed)
