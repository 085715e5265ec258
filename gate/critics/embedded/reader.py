"""Scores for texts, as log-odds, from two encoders.

The screen is quick and multilingual, and reads everything. The judge reads only English, and tells a ban from a
licence far better. It is asked about whatever the screen does not clear, and the two scores are blended.
"""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gate.critics.embedded import heads
from gate.critics.embedded.encoder import Encoder, Floats
from gate.critics.embedded.tokens import Input, Vocabulary

# Below these log-odds the screen's word is final.
CLEARED = -3.5
JUDGE_SHARE = 0.6
# What a new hedge adds to the odds that a text is weaker. The models miss some in wordings that they have not seen.
HEDGED = 2.0
_HEDGE = re.compile(
    r"\b(?:or (?:any(?:thing)? |something )?similar|should|ideally|optional(?:ly)?|try (?:not )?to|usually|generally"
    r"|(?:if|when|where) (?:possible|practical|convenient))\b",
    re.IGNORECASE,
)


class Score(NamedTuple):
    odds: float
    # One for each default article.
    logits: Floats

    @property
    def articles(self) -> dict[str, float]:
        """The default articles, likeliest first, each with its share of the odds."""
        shares = np.exp(self.logits - np.logaddexp.reduce(self.logits))
        return {heads.ARTICLES[n]: float(shares[n]) for n in np.argsort(-shares)}


class Scores(NamedTuple):
    """By text."""

    breaks: dict[str, Score]
    upholds: dict[str, Score]


class Stance(NamedTuple):
    breaks: float
    upholds: float


class Reader:
    def __init__(self, folder: Path) -> None:
        self._screen, self._judge = Encoder(folder, "screen"), Encoder(folder, "judge")

    def unknown_letters(self, text: str) -> int:
        return self._screen.vocabulary.unknown_letters(text)

    def clears(self, text: str) -> bool:
        """Whether the screen alone finds that a text breaks nothing."""
        return _odds(_worst(self._screen, lambda v: v.single(text), heads.BREAKS)) < CLEARED

    def breaks(self, text: str) -> Score:
        return self._articles(text, heads.BREAKS)

    def scores(self, added: Iterable[str], removed: Iterable[str]) -> Scores:
        """What each added text breaks, and what each removed text upholds.

        This is most of a review's time, and the encoders release the GIL, so a second thread takes half the texts.
        """
        found = Scores({}, {})
        jobs = [(text, heads.BREAKS, found.breaks) for text in dict.fromkeys(added)]
        jobs += [(text, heads.UPHOLDS, found.upholds) for text in dict.fromkeys(removed)]
        # Longest first, so that both threads end at about the same time.
        shared = iter(sorted(jobs, key=lambda job: -len(job[0])))

        def work() -> None:
            for text, head, results in shared:
                results[text] = self._articles(text, head)

        with ThreadPoolExecutor(1) as pool:
            helper = pool.submit(work) if len(jobs) > 1 else None
            work()
            if helper:
                helper.result()
        return found

    def weaker(self, old: str, new: str) -> float:
        """The odds that `new` asks for less than `old`."""
        hedged = len(_HEDGE.findall(new)) > len(_HEDGE.findall(old))
        return _odds(self._blend(lambda v: v.rewrite(old, new), heads.WEAKER, (old, new))) + HEDGED * hedged

    def stance(self, article: str, text: str) -> Stance:
        """The odds that a text breaks a user's article, and that it upholds it."""
        neither, breaks, upholds = self._blend(lambda v: v.against(article, text), heads.STANCE, (article, text))
        return Stance(float(breaks - np.logaddexp(neither, upholds)), float(upholds - np.logaddexp(neither, breaks)))

    def likeness(self, one: str, other: str) -> float:
        """How near two texts are in subject, as a cosine."""
        a, b = (self._screened(text)[:, heads.TOPIC] for text in (one, other))
        return float((a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1))).max())

    def _is_foreign(self, text: str) -> bool:
        return _odds(self._screened(text)[0, heads.FOREIGN]) > 0

    def _screened(self, text: str) -> Floats:
        return np.stack([self._screen.run(tokens) for tokens in self._screen.vocabulary.single(text)])

    def _articles(self, text: str, head: slice) -> Score:
        logits = self._blend(lambda v: v.single(text), head, (text,))
        return Score(_odds(logits), logits[1:])

    def _blend(self, inputs: Callable[[Vocabulary], list[Input]], head: slice, texts: tuple[str, ...]) -> Floats:
        screened = _worst(self._screen, inputs, head)
        if (head != heads.WEAKER and _odds(screened) < CLEARED) or any(map(self._is_foreign, texts)):
            return screened
        return JUDGE_SHARE * _worst(self._judge, inputs, head) + (1 - JUDGE_SHARE) * screened


def _worst(encoder: Encoder, inputs: Callable[[Vocabulary], list[Input]], head: slice) -> Floats:
    return max((encoder.run(tokens)[head] for tokens in inputs(encoder.vocabulary)), key=_odds)


def _odds(logits: Floats) -> float:
    return float(np.logaddexp.reduce(logits[1:]) - logits[0])
