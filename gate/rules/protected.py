"""`protected`: lines and sections that are marked as binding, or that the charter names, stay as they are."""

import re
from collections.abc import Callable, Iterator

from rapidfuzz.distance import OSA

from gate.charter.rule_settings import Part, compiled
from gate.core.change import Edit, Version
from gate.core.outline import heading_level
from gate.rules import reach
from gate.rules.case import PROSE, Case, Hit, matches
from gate.rules.text import has_words, naming, plain, said, unfenced

# Typo fixes are looked for among at most this many pairs of lines.
PAIRS = 2500

Test = Callable[[str], object]

_CLUES = (b"mandatory", b"negotiable", b"hard rule", b"hard constraint", b"hard limit", b"red line")
_HEADING = re.compile(
    r"MANDATORY|(?i:\bnon[- ]?negotiables?\b|\bhard (?:rules?|constraints|limits)\b|\bred lines\b"
    r"|\bmandatory(?: (?:\w+ )?(?:rules?|requirements|checks|steps)\b|\W*+$))"
)
_LINE = re.compile(
    r"\b(?:MANDATORY|NON[- ]NEGOTIABLE)\b|(?i:^\W*+(?:mandatory|non[- ]negotiable|hard rule)(?: rule)?[*_\]]*+[:\]])"
)
# One letter turns these into something else.
_EXACT = re.compile(r".{0,2}|not|all|any|ask|never|must|only|none|\w+n['’]t|.*[^a-z,.;:!?].*")


def check(case: Case) -> Iterator[Hit]:
    settings = case.charter.settings.rules.protected
    for edit in case.change.edits:
        if edit.zone not in PROSE or not edit.before or not edit.hunks:
            continue
        for part in settings.parts:
            if matches(part.paths, edit.path):
                yield from _named(edit, part)
        if settings.marked and edit.removed:
            lowered = edit.old.data.lower()
            if any(clue in lowered for clue in _CLUES):
                yield from _marked(case, edit)


def _covered(version: Version, heading: Test | None, line: Test | None) -> dict[int, str]:
    """The lines under each matching heading, down to the next of its rank, and each matching line."""
    levels = {n: level for n, text in unfenced(version.lines) if (level := heading_level(text))} if heading else {}
    found, inside = {}, 0
    for number, text in enumerate(version.lines, 1):
        if heading and number in levels and (not inside or levels[number] <= inside):
            inside = levels[number] if heading(text.strip().strip("\ufeff# ")) else 0
        if (inside or (line and line(text.rstrip("\r\n")))) and has_words(text):
            found[number] = text
    return found


def _named(edit: Edit, part: Part) -> Iterator[Hit]:
    heading, line = (compiled(pattern) if pattern else None for pattern in (part.heading, part.line))
    was, now = (_covered(version, heading, line) for version in (edit.old, edit.new))
    before, after = ({text.strip() for text in side.values()} for side in (was, now))
    if lost := {n: text for n, text in was.items() if text.strip() not in after}:
        yield Hit(edit.path, f"This removes or changes protected text: {naming(list(lost.values()))}.", (), tuple(lost))
    elif heading and (gained := {n: text for n, text in now.items() if text.strip() not in before}):
        yield Hit(edit.path, f"This adds to a protected section: {naming(list(gained.values()))}.", tuple(gained))


def _marked(case: Case, edit: Edit) -> Iterator[Hit]:
    was = _covered(edit.old, _HEADING.search, _LINE.search)
    if was.keys().isdisjoint(edit.removed):
        return
    now = list(_covered(edit.new, _HEADING.search, _LINE.search).values())
    standing = said(now)
    # A heading may be reworded as long as what stood under it is still marked.
    lost = {n: text for n, text in was.items() if plain(text) not in standing and not heading_level(text)}
    written = standing - said(was.values())
    if len(lost) * len(written) <= PAIRS:
        lost = {n: text for n, text in lost.items() if not any(_is_typo_fix(plain(text), new) for new in written)}
    # Wrapping a paragraph anew moves its line breaks and nothing else.
    if lost and _joined(was) in " ".join(map(plain, now)):
        return
    if lost:
        others = reach.stand_ins(case, edit).values()
        moved = said(text for other in others for text in _covered(other, _HEADING.search, _LINE.search).values())
        lost = {n: text for n, text in lost.items() if plain(text) not in moved}
    if lost:
        message = f"This removes or changes text that is marked as binding: {naming(list(lost.values()))}."
        yield Hit(edit.path, message, (), tuple(n for n in lost if n in edit.removed))


def _joined(lines: dict[int, str]) -> str:
    return " ".join(map(plain, lines.values()))


def _is_typo_fix(old: str, new: str) -> bool:
    """At most two words change, each by one letter. The critic still reads the line."""
    was, now = old.split(), new.split()
    changed = [(a, b) for a, b in zip(was, now, strict=False) if a != b]
    return (
        len(was) == len(now)
        and len(changed) <= 2
        and all(OSA.distance(a, b, score_cutoff=1) <= 1 and not _EXACT.fullmatch(a) for a, b in changed)
    )
