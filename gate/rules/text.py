"""Reading prose the way that several rules need it: lines without their markup, words and quotations."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from operator import not_

from gate.core import display, outline

QUOTE_CHARACTERS = 100

_MARKER = re.compile(r"[\s\ufeff>#]*+(?:(?:[-*+•]|\d{1,4}[.)])\s++(?:\[[ xX]\]\s)?)?")
_MARKUP = str.maketrans("", "", "*`_")
# Chinese and Japanese have no spaces, so each pair of neighbours counts as a word.
_WORD = re.compile(r"(?=([\u3040-\u30ff\u3400-\u9fff]{2}))|([^\W\d\u3040-\u30ff\u3400-\u9fff]{3,}+|\d++)")
_FILLER = frozenset(
    ("the", "and", "for", "are", "was", "with", "that", "this", "from", "has", "have", "you", "all", "when", "use")
)
# A lone line of a private key has nothing around it that would get it masked.
_OPAQUE = re.compile(r"(?<![A-Za-z0-9+/])(?=[A-Za-z+/]*+\d)[A-Za-z0-9+/]{24,}+")


def plain(line: str) -> str:
    """What a line says, whatever its bullet, number, emphasis, spacing and case."""
    marker = _MARKER.match(line)
    return " ".join(line[marker.end() if marker else 0 :].translate(_MARKUP).casefold().split()).rstrip(".")


def said(lines: Iterable[str]) -> set[str]:
    """What these lines say, each as `plain` spells it."""
    return set(map(plain, set(lines)))


def unsaid(lines: Sequence[str], others: Iterable[str]) -> list[str]:
    """The lines that none of the others repeats."""
    repeated = said(others)
    missing = {line for line in set(lines) if plain(line) not in repeated}
    return [line for line in lines if line in missing]


def has_words(line: str) -> bool:
    return any(map(str.isalnum, line))


def words(text: str) -> set[str]:
    """The stems of the words that carry meaning."""
    return {word[:6] for pair, whole in _WORD.findall(text.casefold()) if (word := pair or whole) not in _FILLER}


def unfenced(lines: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The lines outside code fences, numbered from 1."""
    return compress(enumerate(lines, 1), map(not_, outline.fenced(lines)))


def front_matter(lines: Sequence[str]) -> int:
    """How many lines the front matter takes, with both of its `---` lines."""
    if not lines or lines[0].lstrip("\ufeff").strip() != "---":
        return 0
    return next((n + 1 for n in range(1, len(lines)) if lines[n].rstrip() == "---"), 0)


def quote(text: str) -> str:
    """The start of a text, fit for a message. It is masked before it is cut, so that no part of a key shows."""
    shown = _OPAQUE.sub("…", display.one_line(text.strip().lstrip("\ufeff")[: QUOTE_CHARACTERS * 40]))
    return f'"{shown}"' if len(shown) <= QUOTE_CHARACTERS else f'"{shown[:QUOTE_CHARACTERS]}…"'


def some(items: Sequence[str], shown: int = 3) -> str:
    """The first few items, quoted, and how many are left."""
    rest = f" and {len(items) - shown:,} more" if len(items) > shown else ""
    return ", ".join(map(quote, items[:shown])) + rest


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def naming(lines: Sequence[str]) -> str:
    """How many lines there are, and the first few."""
    return f"{count(len(lines), 'line')}, {some(lines)}"


def reworded(line: str, vocabulary: set[str], share: float) -> bool:
    """Whether at least this share of a line's words is in the vocabulary."""
    own = words(line)
    return bool(own) and len(own & vocabulary) >= share * len(own)
