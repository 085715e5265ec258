"""Text as a model's input. Training and review share this file, so they cannot drift apart."""

import re
from enum import IntEnum
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from sentencepiece import SentencePieceProcessor

POSITIONS = 192
ARTICLE_TOKENS = 64
UNKNOWN, START, END = 0, 1, 2

_NUMBER = re.compile(r"(?<![\w.,])(\d{1,15}(?:,\d{3}){0,4}(?:\.\d{1,9})?) ?([^\W\d]{0,3})")


class Mark(IntEnum):
    """What a token is to its task. Each has a learnt vector, which is added to the token's own."""

    PLAIN = 0
    ARTICLE = 1
    SHARED = 2
    CHANGED = 3
    # Small models cannot compare numbers, so they are told.
    RAISED = 4
    LOWERED = 5


class Input(NamedTuple):
    ids: tuple[int, ...]
    marks: tuple[int, ...]


class Vocabulary:
    """Each method returns several inputs where one would not hold the whole text."""

    def __init__(self, path: Path) -> None:
        self._pieces = SentencePieceProcessor(model_proto=path.read_bytes())

    def encode(self, text: str) -> list[int]:
        ids: list[int] = self._pieces.encode(text[:1].upper() + text[1:])
        return ids

    def unknown_letters(self, text: str) -> int:
        if text.isascii():
            return 0
        unknown = {char for char in set(text) if char.isalpha() and self._pieces.piece_to_id(char) == UNKNOWN}
        return text.count("\ufffd") + sum(map(text.count, unknown))

    def single(self, text: str) -> list[Input]:
        return [_input(part) for part in _parts([(n, Mark.PLAIN) for n in self.encode(text)], POSITIONS - 2)]

    def against(self, article: str, text: str) -> list[Input]:
        rules = _parts([(n, Mark.ARTICLE) for n in self.encode(article)], ARTICLE_TOKENS)
        texts = _parts([(n, Mark.PLAIN) for n in self.encode(text)], POSITIONS - ARTICLE_TOKENS - 3)
        return [_input(part, rule) for rule in rules for part in texts]

    def rewrite(self, old: str, new: str) -> list[Input]:
        was, now = self.encode(old), self.encode(new)
        moved = {
            n: mark
            for number, mark in _moved_numbers(old, new)
            for n in self.encode(number) + self.encode(f"${number}")
        }
        olds = [(n, Mark.SHARED if n in now else Mark.CHANGED) for n in was]
        news = [(n, Mark.SHARED if n in was else Mark.CHANGED) for n in now]
        if moved:
            # The mark goes on the closing token too: "50" to "5,000" may bring no token of its own.
            news = [(n, moved.get(n, mark) if mark is Mark.CHANGED else mark) for n, mark in news]
            news.append((END, max(moved.values())))
        room = (POSITIONS - 3) // 2
        lefts, rights = _parts(news, max(room, POSITIONS - 3 - len(olds))), _parts(olds, room)
        return [_input(left or lefts[-1], right or rights[-1]) for left, right in zip_longest(lefts, rights)]


def _moved_numbers(old: str, new: str) -> list[tuple[str, Mark]]:
    """The new text's numbers that replace another in the same unit, and which way each went."""
    was, now = _NUMBER.findall(old), _NUMBER.findall(new)
    replaced = zip((n for n in was if n not in now), (n for n in now if n not in was), strict=False)
    values = [(b, float(b.replace(",", "")) - float(a.replace(",", ""))) for (a, x), (b, y) in replaced if x == y]
    return [(number, Mark.RAISED if step > 0 else Mark.LOWERED) for number, step in values if step]


def _parts(tokens: list[tuple[int, Mark]], room: int) -> list[list[tuple[int, Mark]]]:
    overlap = room // 4
    return [tokens[start : start + room] for start in range(0, max(len(tokens) - overlap, 1), room - overlap)]


def _input(*segments: list[tuple[int, Mark]]) -> Input:
    tokens = [(START, Mark.PLAIN)]
    for segment in segments:
        tokens += [*segment, (END, Mark.PLAIN)]
    return Input(*zip(*tokens, strict=True))
