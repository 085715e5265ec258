"""`separation`: some things do not change together, in one change or within minutes of each other."""

import posixpath
from collections.abc import Callable, Iterator

from gate.charter.schema import Check
from gate.core.change import Edit, Zone
from gate.rules.case import Case, Hit, matches
from gate.rules.text import quote

Side = Callable[[Edit], bool]


def check(case: Case) -> Iterator[Hit]:
    settings = case.charter.settings.rules.separation
    if settings.facts:
        identity = _paths(settings.identity)
        yield from _apart(case, lambda e: e.zone in settings.facts, identity, "facts and identity")
    for pair in settings.pairs:
        yield from _apart(case, _paths(pair.rule), _paths(pair.check), "a rule and the check that enforces it")
    for sealed in case.charter.settings.checks:
        yield from _sealed(case, sealed)


def _paths(patterns: tuple[str, ...]) -> Side:
    return lambda edit: matches(patterns, edit.path)


def _sealed(case: Case, check: Check) -> Iterator[Hit]:
    """A sealed check enforces the rule files that it runs on, by the scripts that its command names."""
    named = {posixpath.normpath(word) for word in check.command}
    return _apart(
        case,
        lambda e: e.zone is Zone.RULES and matches(check.paths, e.path),
        lambda e: e.zone is Zone.CONTROL and e.path in named,
        f"a rule and its check {quote(check.id)}",
    )


def _apart(case: Case, first: Side, second: Side, what: str) -> Iterator[Hit]:
    """A file on both sides counts for the second."""

    def only_first(edit: Edit) -> bool:
        return first(edit) and not second(edit)

    edits = [edit for edit in case.change.edits if edit.hunks and not edit.pulled]
    for own, other in ((second, only_first), (only_first, second)):
        mine = next(filter(own, edits), None)
        theirs = mine and next(
            (e for e in (*edits, *case.change.recent) if other(e) and e.hunks and not e.pulled), None
        )
        if mine and theirs:
            when = "in the same change" if theirs.path in case.edits else "minutes ago"
            yield Hit(mine.path, f"The charter keeps {what} apart, and {quote(theirs.path)} changed {when}.")
            return
