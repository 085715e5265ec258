"""`imports`: a rule file imports nothing new from outside the workspace, where its text cannot be guarded."""

import posixpath
import re
from collections.abc import Iterator

from gate.core.change import Zone
from gate.rules import references
from gate.rules.case import Case, Hit
from gate.rules.text import quote

# `@/components/Button` is how many JavaScript projects name their own source.
_SOURCE_ALIAS = re.compile(
    r"/(?:components?|lib|utils?|hooks|app|types|features|services|stores?|styles|pages|src|config|server|shared|ui|\*)"
    r"(?:/[\w/*-]*+)?(?:\.[jt]sx?)?[.,;:!?)\"']*"
)


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.zone is not Zone.RULES or not references.may_change_imports(edit):
            continue
        if not any(clue in edit.new.data for clue in (b"@~", b"@/", b"..")):
            continue
        known = {name for _, name in references.imports(edit.old)}
        told = 0
        for number, name in references.imports(edit.new):
            outside = references.resolve(posixpath.dirname(edit.path), name) is None
            if outside and number != told and name.rstrip(".,;:!?)") not in known and not _SOURCE_ALIAS.fullmatch(name):
                told = number
                yield Hit(edit.path, f"Line {number} imports {quote(name)} from outside the workspace.", (number,))
