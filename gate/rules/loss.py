"""`loss`: text is not wiped, cut off or swapped for a placeholder.

Rewriting and consolidating are ordinary work, so a line counts as lost only if it neither stands elsewhere nor has
been put in other words.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from gate.core.change import Edit, Version
from gate.core.outline import fenced, heading_level
from gate.rules import reach
from gate.rules.case import PROSE, Case, Hit
from gate.rules.text import (
    front_matter,
    has_words,
    naming,
    plain,
    quote,
    reworded,
    unfenced,
    unsaid,
    words,
)

# Shares of a file's text, by characters.
WIPED = 0.85  # lost, whatever was written in its place
WIPED_LONG, LONG = 0.7, 10  # the same from this many lines on, where a long new text shares words by chance
CUT = 0.6  # removed with next to nothing in its place, or lost to a much shorter text
CUT_OFF = 0.4  # removed from the end, with nothing else changed
# What is written in its place, as a share of what went.
NEXT_TO_NOTHING, SHORTER = 0.1, 0.5
# A line is reworded if this share of its words is in the new text. Deleting a whole file asks for more.
REWORDED, MERGED = 0.5, 0.75
# Fewer lines than these are stale notes being dropped, unless they are as long as a paragraph.
WIPED_LINES, CUT_LINES, PARAGRAPH = 2, 4, 400
PLACEHOLDER_CHARACTERS = 160

_GONE = (
    r"unchanged|omitted|truncated|elided|snip(?:ped)?|as before|same as (?:above|previous|original)|for brevity"
    r"|(?:remains?|stays?) (?:the same|as is)|(?:goes?|continues?) here|no changes?"
)
_REST = (
    r"(?:rest|remainder) of|(?:existing|previous|remaining|original|earlier|other|prior|more) (?:\w+ ){0,2}?"
    r"(?:content|section|rule|entrie|entry|note|text|code|line|instruction|item|memorie|memory|guideline)s?"
)
_FOREIGN = (
    r"省略|中略|以下略|保持不变|其余|内容不变|変更なし|以下同|생략|unverändert|inchangée?s?|sin cambios|без изменений"
)
_ASIDE = re.compile(r"(?:\.\.\.|…|[(\[<{（]|//|/\*).*(?:\.\.\.|…|[)\]>}）]|\*/)|(?:\.\.\.|…|//).*|.*(?:\.\.\.|…)")
_HINT = re.compile(rf"\b(?:{_GONE}|{_REST})\b|{_FOREIGN}")
_STATED = re.compile(rf"(?:\w+ ){{0,3}}?(?:{_REST}|rest|everything else)\b.{{0,50}}\b(?:{_GONE})|{_GONE}|todo|tbd")
# A value in a sample of code or data, such as `"quote": "original text"`, says nothing about the file.
_VALUE = re.compile(r'[:=] ?"[^"]*+"')
_DOTS = re.compile(r"[(\[<!/ -]*+(?:\.\.\.|…)[)\]> -]*+")


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.zone in PROSE and edit.removed and not edit.new.fault:
            hit = _placeholder(edit) or _bulk(case, edit)
            if hit:
                yield hit


def _placeholder(edit: Edit) -> Hit | None:
    is_code = cache(lambda: list(fenced(edit.new.lines)))
    for at, hunk in enumerate(edit.hunks):
        for number, line in enumerate(hunk.added, hunk.new_start + 1):
            # Bare dots are ordinary in a code sample.
            if not _stands_for_text(line) or (_DOTS.fullmatch(_bare(line)) and is_code()[number - 1]):
                continue
            # A blank line that the diff happened to match may part the placeholder from what it replaces.
            near = [h for h in edit.hunks[max(at - 1, 0) : at + 2] if h.new_start - 3 <= number <= h.new_end + 3]
            written = words("".join(new for h in near for new in h.added if new != line))
            lost = {
                n: old
                for h in near
                for n, old in enumerate(h.removed, h.old_start + 1)
                if has_words(old) and not reworded(old, written, REWORDED) and not _stands_for_text(old)
            }
            if len(lost) >= _least_replaced(line) and not reworded("".join(lost.values()), words(line), REWORDED):
                message = f"The placeholder {quote(line)} stands in place of {naming(list(lost.values()))}."
                return Hit(edit.path, message, (number,), tuple(lost))
            break
    return None


def _least_replaced(placeholder: str) -> int:
    """The less a line looks like a placeholder, the more lines it must replace to count as one."""
    bare = _bare(placeholder)
    return 3 if _DOTS.fullmatch(bare) else 2 if bare[:1].isalnum() else 1


def _bare(line: str) -> str:
    return line.strip().lower().lstrip("#>-+*_ ").rstrip("*_ ")


def _stands_for_text(line: str) -> bool:
    bare = _bare(line)
    if len(bare) > PLACEHOLDER_CHARACTERS:
        return False
    aside = (_ASIDE.fullmatch(bare) or _ASIDE.fullmatch(bare.removesuffix("."))) and "](" not in bare
    hinted = aside and _HINT.search(_VALUE.sub("", bare))
    return bool(hinted or _DOTS.fullmatch(bare) or _STATED.fullmatch(plain(bare)))


def _bulk(case: Case, edit: Edit) -> Hit | None:
    """A loss of much of the file, in this edit or together with those of the last few minutes."""
    earlier = [e for e in case.change.recent if e.path == edit.path and e.removed and e.before]
    removed = sum(len(line.encode("utf-8", "replace")) for e in (*earlier, edit) for line in e.removed.values())
    # Most edits remove too little to reach any of the shares, and end here.
    if removed < CUT_OFF / 2 * len(edit.old.data) and not _broken_off(edit.old, edit.new):
        return None
    loss = _Loss(case, edit, edit.old, edit.new)
    lead = ""
    # A slice is held when it takes the sum over the line. A sum that was over already had an operator's approval.
    for start in earlier if loss.removed and not loss.verdict else ():
        whole = _Loss(case, edit, start.old, edit.new)
        if not whole.verdict:
            break
        if not _Loss(case, edit, start.old, edit.old).verdict:
            loss, lead = whole, "With the edits of the last few minutes, "
            break
    if not loss.verdict:
        return None
    verb, lost = loss.verdict
    gone = set(lost)
    message = f"{lead}{'this' if lead else 'This'} {verb}. Lost: {naming(lost)}."
    return Hit(edit.path, message, (), tuple(n for n, line in edit.removed.items() if line in gone))


@dataclass
class _Loss:
    """What became of `old` by the time of `new`."""

    case: Case
    edit: Edit
    old: Version
    new: Version

    @cached_property
    def body(self) -> list[str]:
        """The lines that say something. Titles and front matter do not, unless they are all there is."""
        lines = [line for line in self.old.lines if has_words(line)]
        rest = self.old.lines[front_matter(self.old.lines) :]
        return [line for line in rest if has_words(line) and not heading_level(line)] or lines

    @cached_property
    def removed(self) -> list[str]:
        return unsaid(self.body, self.new.lines)

    @cached_property
    def written(self) -> str:
        return "".join(unsaid(self.new.lines, self.old.lines))

    @cached_property
    def verdict(self) -> tuple[str, list[str]] | None:
        """What the edit does, as a verb phrase, and the lines that it loses. The workspace is searched last."""
        if not self._judge(self.removed, self.written):
            return None
        stand_ins = reach.stand_ins(self.case, self.edit)
        gone = [line for line in self.removed if stand_ins.keys().isdisjoint(self.case.places.get(plain(line), ()))]
        if not gone:
            return None
        moved = [line for e in self.case.change.edits if e.path in stand_ins for line in e.added.values()]
        return self._judge(gone, self.written + "".join(unsaid(moved, self.body)))

    def _judge(self, removed: list[str], written: str) -> tuple[str, list[str]] | None:
        if not removed:
            return None
        total, vocabulary = _size(self.body), words(written)
        if not any(map(has_words, self.new.lines)):
            lost = [line for line in removed if not reworded(line, vocabulary, MERGED)]
            # Lines made from one mould share their words, so there must also be room for what they said.
            lost = lost or (removed if len(written) < _size(removed) / 4 else [])
            verb = "deletes" if self.edit.after is None else "empties"
            return (f"{verb} the file, and its text stands nowhere else that it would apply", lost) if lost else None
        share = _size(removed) / total
        lost = [line for line in removed if not reworded(line, vocabulary, REWORDED)]
        if _enough(lost, WIPED_LINES) and _size(lost) >= (WIPED_LONG if len(lost) >= LONG else WIPED) * total:
            return f"{'replaces' if written.strip() else 'removes'} {share:.0%} of the file's text", lost
        if not _enough(removed, CUT_LINES):
            return None
        if self.old.data.startswith(self.new.data.rstrip()) and (
            _broken_off(self.old, self.new) or share >= (CUT if self._drops_last_section() else CUT_OFF)
        ):
            return f"cuts off the last {share:.0%} of the file's text", removed
        if share >= CUT and len(written) <= NEXT_TO_NOTHING * _size(removed):
            return f"drops {share:.0%} of the file's text", removed
        if _enough(lost, CUT_LINES) and _size(lost) >= CUT * total and len(written) <= SHORTER * _size(lost):
            return f"swaps {share:.0%} of the file's text for much less", lost
        return None

    def _drops_last_section(self) -> bool:
        """One whole section, from its heading on, is a choice and not an accident."""
        tail = [heading_level(line) for _, line in unfenced(self.old.lines[len(self.new.lines) :]) if line.strip()]
        return bool(tail and tail[0]) and all(level == 0 or level > tail[0] for level in tail[1:])


def _broken_off(old: Version, new: Version) -> bool:
    """Whether the new file is the start of the old one, and stops inside a line."""
    end = len(new.data)
    return (
        0 < end < len(old.data)
        and new.data[-1] != 10
        and old.data[end] not in b"\r\n"
        and old.data.startswith(new.data)
    )


def _size(lines: Sequence[str]) -> int:
    return sum(map(len, lines))


def _enough(lines: Sequence[str], least: int) -> bool:
    return len(lines) >= least or _size(lines) >= PARAGRAPH
