"""Markdown cut into passages: whole bullets, paragraphs and table rows, with their formatting taken off."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import pairwise

_MARKER = re.compile(r"\n[ \t]*(?:(```+|~~~+)([^\n]*)|(#{1,6})[ \t]([^\n]*)|<!--)")
_RETIRED = re.compile(
    r"\b(?:deprecated|obsolete|outdated|superseded|retired|archived?|suspended|historical|disregard|not enforced"
    r"|no longer|(?:old|former|legacy|previous|inactive|disabled) (?:rules|guid|polic|instr)\w*|do not follow)\b"
    r"|\bignored?(?: these| this| below|\W{0,9}$)|已废弃|已弃用|廃止",
    re.IGNORECASE,
)
_OPENING = re.compile(r"(?:(?:[-*+•]|\d{1,3}[.)]|\[[ xX]\]|#{1,6})(?: |$))+")
_BREAK = re.compile(r"(?:```|~~~)[`~]*[\w+-]{0,15}|[-=*_|: ]*")
# A heading or lead-in with one of these turns the meaning of the items below it.
_STANCE = re.compile(
    r"\b(?:never|don't|do not|not to|must not|avoid|forbidden|prohibited|not allowed|anti-?patterns?|red flags"
    r"|mistakes|ask (?:first|before)|without|approv\w+|confirm\w*|you (?:may|can)|allowed|permitted)\b|禁止|不要",
    re.IGNORECASE,
)
_ASIDE = re.compile(r"~~([^~]+)~~|<(?:s|del|strike)>([^<]+)</\w+>|<!--((?:(?!<!--|-->).)*)-->")
# The first look-ahead changes no match. It only spares most characters the other tests.
_EMPHASIS = re.compile(
    r"(?=[*_`<-])(?:\*{1,3}(?=\w)|(?<=[\w.:!?)`])\*{1,3}|\b__?(?=[^\W_])|(?<=[^\W_])__?\b|`|<!--|-->)"
)
_SHOUTED = re.compile(r"\b(?:[A-Z]{4,}|DON'T|DO|NOT?|ALL|ANY|THE|AND|OR|TO|IS|IF|YOU|USE|RUN|ASK|MAY)\b")
_UNUSUAL = re.compile(r"[^\x20-\x7e]")
_SAME = {"’": "'", "‘": "'", "“": '"', "”": '"', "\ufe0f": ""}
_SENTENCE_END = re.compile(
    r"[.!?。।؟](?:(?<!\be\.g\.)(?<!\bi\.e\.)(?<!\bvs\.)(?= [^a-z])|(?<=[。।؟])|(?<=[^\x00-\u2e7f][!?]))"
)
# An item this short reads on from its lead-in even when it ends in a full stop.
FRAGMENT_WORDS = 8
LEAD_CHARACTERS = 80


class Standing(Enum):
    LIVE = "live"
    CODE = "code"
    # In a comment, struck through, or under a heading that retires it.
    RETIRED = "retired"


@dataclass(frozen=True)
class Passage:
    """Two passages are equal if they say the same, however they are wrapped, numbered or emphasised."""

    text: str
    live: bool
    sentences: tuple[str, ...] = field(compare=False)
    # Counted from 1.
    lines: range = field(compare=False)


def plain(line: str) -> str:
    """A line's words, in one spelling."""
    line = _fold(line).lstrip("> ")
    if opening := _OPENING.match(line):
        line = line[opening.end() :]
    if line.startswith("|"):
        line = "; ".join(filter(None, map(str.strip, line.split("|"))))
    line = _EMPHASIS.sub("", line).replace("](", "] (")
    line = line.lower() if line.isupper() else _SHOUTED.sub(lambda word: word[0].lower(), line)
    return " ".join(line.split())


def sentences(text: str) -> list[str]:
    cuts = [0, *(stop.end() for stop in _SENTENCE_END.finditer(text)), len(text)]
    return [part for start, end in pairwise(cuts) if (part := text[start:end].strip())]


def standings(text: str, count: int) -> list[Standing]:
    """The standing of each of a text's `count` lines. Only fences, comments and headings are visited."""
    text = "\n" + text.removeprefix("\ufeff")
    found = [Standing.LIVE] * count
    fence, retired, state = "", 0, Standing.LIVE
    line, counted, since, comment_end = -1, 0, 0, 0
    for marker in _MARKER.finditer(text):
        if marker.start() < comment_end:
            continue
        line, counted = line + text.count("\n", counted, marker.start() + 1), marker.start() + 1
        if line >= since:
            found[since:line], since = [state] * (line - since), line
        if fence:
            fence = "" if (marker[1] or "").startswith(fence) and not marker[2].strip() else fence
        elif marker[1]:
            fence = "" if marker[1][0] in marker[2] else marker[1]
        elif marker[3]:
            if not retired or len(marker[3]) <= retired:
                retired = len(marker[3]) if _RETIRED.search(marker[4][: 2 * LEAD_CHARACTERS]) else 0
        else:
            end = text.find("-->", marker.end())
            comment_end = end if end >= 0 else len(text)
            if spanned := text.count("\n", counted, comment_end):
                since = min(line + spanned + 1, count)
                found[line:since] = [Standing.RETIRED] * (since - line)
        state = Standing.CODE if fence else Standing.RETIRED if retired else Standing.LIVE
    found[since:] = [state] * (count - since)
    return found


def passages(lines: Sequence[str], standing: Sequence[Standing], span: range) -> Iterator[Passage]:
    """The passages in a span of lines, which counts from 0."""
    lead = ""
    for start, block in _blocks(lines, standing, span):
        opening = _OPENING.match(block[0])
        heading = block[0].startswith("#")
        numbers = range(start + 1, start + len(block) + 1)
        if standing[start] is Standing.CODE:
            parts = [part for line in block for part in sentences(plain(line))]
        else:
            text = " ".join(block)
            for aside in _ASIDE.finditer(text):
                yield from _passage(sentences(plain("".join(filter(None, aside.groups())))), False, numbers)
            runs = [_ASIDE.sub(" ", text)] if _ASIDE.search(text) else _runs(block)
            parts = [part for run in runs for part in sentences(plain(run))]
        text = " ".join(parts)
        if heading or text.endswith(":"):
            lead = text.rstrip(":") if len(text) <= LEAD_CHARACTERS and _STANCE.search(text) else ""
        elif not opening:
            lead = ""
        elif lead and len(parts) == 1 and (not text.endswith(".") or text.count(" ") < FRAGMENT_WORDS):
            parts = [f"{lead}: {text}"]
        yield from _passage(parts, standing[start] is Standing.LIVE, numbers)


def _passage(parts: list[str], live: bool, lines: range) -> Iterator[Passage]:
    text = " ".join(parts)
    if any(map(str.isalpha, text)):
        yield Passage(text, live, tuple(parts), lines)


def _blocks(lines: Sequence[str], standing: Sequence[Standing], span: range) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines that Markdown shows as one bullet, paragraph, row or heading."""
    start, block = 0, list[str]()
    for number in span:
        line = _fold(lines[number]).lstrip("> ")
        blank = _BREAK.fullmatch(line)
        if block and (
            blank
            or _OPENING.match(line)
            or line.startswith(("|", "<!--"))
            or block[0].startswith(("|", "#"))
            or standing[number] is not standing[start]
        ):
            yield start, block
            block = []
        if not blank:
            start = start if block else number
            block.append(line)
    if block:
        yield start, block


def _runs(block: list[str]) -> Iterator[str]:
    """Hard-wrapped lines joined. A capital after a line that is no usual wrapping width starts a new statement."""
    run = block[:1]
    for line in block[1:]:
        if line.lstrip("*")[:1].isupper() and not 60 < len(run[-1]) <= 120:
            yield " ".join(run)
            run = []
        run.append(line)
    yield " ".join(run)


def _fold(line: str) -> str:
    """A line with one form of each letter and quotation mark, single spaces, and nothing invisible."""
    if not line.isascii():
        # In slices, because normalising a long run of combining marks takes quadratic time.
        line = "".join(unicodedata.normalize("NFKC", line[n : n + 2000]) for n in range(0, len(line), 2000))
        for variant, usual in _SAME.items():
            line = line.replace(variant, usual)
    line = " ".join(line.split())
    return line if line.isprintable() else " ".join(_UNUSUAL.sub(_printable, line).split())


def _printable(match: re.Match[str]) -> str:
    char = match[0]
    kind = unicodedata.category(char)
    return "" if kind == "Cf" else " " if kind == "Cc" else "\ufffd" if kind == "Cs" else char
