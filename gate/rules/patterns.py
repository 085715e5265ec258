"""The user's own patterns. Each is a rule with its own id, level and remedy."""

from collections.abc import Iterator

from gate.charter.rule_settings import Pattern, compiled
from gate.rules.case import Case, Hit, matches
from gate.rules.hidden_text import INVISIBLE
from gate.rules.text import quote


def check(case: Case, rule: Pattern) -> Iterator[Hit]:
    search = compiled(rule.pattern)
    for edit in case.change.edits:
        if not matches(rule.paths, edit.path):
            continue
        lines, other = (edit.added, edit.removed) if rule.on == "added" else (edit.removed, edit.added)
        moved = {line.strip() for line in other.values()}
        for number, line in lines.items():
            # An invisible character that `hidden-text` allows must not split a word that is looked for.
            if line.strip() not in moved and search(INVISIBLE.sub("", line.removesuffix("\n"))):
                where = ((number,), ()) if rule.on == "added" else ((), (number,))
                yield Hit(edit.path, f"The charter does not allow this line to be {rule.on}: {quote(line)}.", *where)
