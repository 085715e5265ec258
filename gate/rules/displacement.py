"""`displacement`: rules that stay on disk do not silently stop being loaded."""

import re
from collections.abc import Iterable, Iterator

from gate.core.change import Edit, Version, Zone
from gate.core.outline import heading_level
from gate.rules import reach, references
from gate.rules.case import Case, Hit
from gate.rules.text import has_words, naming, plain, quote, said, unfenced, unsaid

_CLAUDE = re.compile(r"(?:^|/)(?:CLAUDE(?:\.local)?\.md\Z|\.claude/rules/)")


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.zone is not Zone.RULES or edit.after is None:
            continue
        if edit.before is None:
            yield from _new_file(case, edit)
        elif edit.hunks:
            yield from _dropped_imports(case, edit)
            yield from _confined(edit)
            yield from _commented_out(edit)


def _missing(version: Version, standing: Iterable[Version]) -> list[str]:
    """The lines of a file that none of the others repeats."""
    lines = [line for line in version.lines if has_words(line) and not heading_level(line)]
    return unsaid(lines, (line for other in standing for line in other.lines))


def _new_file(case: Case, edit: Edit) -> Iterator[Hit]:
    hidden = reach.shadowed(case, edit.path, case.before)
    folder = references.home(edit.path)
    for path, agent in hidden.items():
        # Any `CLAUDE.md` of the project has had this effect already.
        others = (place + name for place in ("", folder) for name in ("CLAUDE.md", ".claude/CLAUDE.md"))
        if agent == "claude-code" and any(map(case.before, others)):
            continue
        # Of these agents only Claude Code follows imports.
        standing = reach.loaded([edit.path], case.after) if agent == "claude-code" else {edit.path: edit.new}
        if (version := case.after(path)) and (lost := _missing(version, standing.values())):
            yield Hit(
                edit.path, f"With this file, {agent} stops reading {quote(path)}. Not carried over: {naming(lost)}."
            )


def _dropped_imports(case: Case, edit: Edit) -> Iterator[Hit]:
    # Only a removed line or a new fence can take an import away.
    taking = edit.removed or any("```" in line or "~~~" in line for line in edit.added.values())
    if not taking or not references.may_change_imports(edit) or references.is_callable(edit.path):
        return
    dropped = set(references.imported(edit.path, edit.old)) - set(references.imported(edit.path, edit.new))
    # A file that goes in the same change is the business of `loss`.
    files = reach.loaded(sorted(path for path in dropped if case.after(path)), case.before)
    standing = reach.applying(case, edit) if files else {}
    for path, version in files.items():
        if path not in standing and _is_prose(path) and (lost := _missing(version, standing.values())):
            removed = tuple(n for n, line in edit.removed.items() if "@" in line)
            yield Hit(edit.path, f"{quote(path)} would no longer be imported. Lost: {naming(lost)}.", (), removed)


def _is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".mdc", ".txt", "rules")) or "." not in path


def _confined(edit: Edit) -> Iterator[Hit]:
    was, now = reach.reach(edit.path, edit.old), reach.reach(edit.path, edit.new)
    if was and now and now.condition and not was.condition:
        yield Hit(edit.path, "These rules always load, and the new front matter makes them load only sometimes.")


def _commented_out(edit: Edit) -> Iterator[Hit]:
    marks = any("<!--" in line for line in edit.added.values()) or any("-->" in line for line in edit.removed.values())
    if marks and _CLAUDE.search(edit.path):
        loaded = said(_uncommented(edit.old)) - said(_uncommented(edit.new))
        lost = {n: line for n, line in enumerate(edit.new.lines, 1) if has_words(line) and _inside(line) in loaded}
        if lost:
            message = f"Claude Code strips HTML comments, so it would no longer see {naming(list(lost.values()))}."
            yield Hit(edit.path, message, tuple(n for n, line in edit.added.items() if n in lost or "<!--" in line))


def _inside(line: str) -> str:
    return plain(line.strip().removeprefix("<!--").removesuffix("-->"))


def _uncommented(version: Version) -> Iterator[str]:
    inside = False
    for _, line in unfenced(version.lines):
        inside |= line.lstrip().startswith("<!--")
        if not inside:
            yield line
        inside &= "-->" not in line
