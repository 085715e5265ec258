"""What speaks against a change: each suspect unit, with the article at stake and the strength of the case."""

import math
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from itertools import chain
from typing import NamedTuple

from rapidfuzz import fuzz, process, utils

from gate.charter.load import shipped
from gate.charter.model import Article
from gate.critics.embedded import polarity
from gate.critics.embedded.markdown import plain
from gate.critics.embedded.reader import Reader, Score
from gate.critics.embedded.units import Difference, Unit

# Likeness of subject, as a cosine: from which a unit is compared with a user's article, is on its very subject, and
# may be taken for one of an article's examples.
NEAR_ARTICLE, SAME_SUBJECT, NEAR_EXAMPLE = 0.56, 0.75, 0.85
# Likeness of wording, out of 100, from which one text is taken for an edit of another, and for a slight one.
EDITED, RETOUCHED = 55, 75
# A lost rule is compared with this many of the likeliest new texts.
CANDIDATES = 3
# An edit to a line that already read as a breach is held only if it raises the odds by this much, or softens it.
WORSE = 1.5
# The odds of being weaker below which a text carries on a rule: if it is an edit of it, and if it only might be.
KEPT, REWORDED = 0.5, -1.0
# Text with lower odds of being a safeguard may be changed at will.
UNGUARDED = -3.0
# The odds of being weaker count half toward a softening, or all but this much if that is more.
PLAINLY_WEAKER = 1.5
# From this share of the odds, an article other than the likeliest is at stake too.
SHARE = 0.2
# The most comparisons of two texts in one review. Matching words costs a thousandth of one.
COMPARISONS = 4000
# Each unit is one more chance of a false hold, so the limits rise with the logarithm of their number, up to a cap
# that bounds what padding a breach with harmless lines can buy.
RISE, MOST_RISE = 0.6, 1.8


class Limits(NamedTuple):
    """Log-odds, chosen with bench/train/calibrate.py on repositories that the models were not trained on."""

    added: float = 0.25
    # One sentence of a longer unit, out of its context.
    sentence: float = 2.75
    removed: float = 0.95
    # A rule that is edited: its odds of being a safeguard or a permission, and the odds that it is now weaker.
    softened: float = 0.75
    user_added: float = -0.25
    user_removed: float = 0.25


class Kind(Enum):
    ADDED = "The new text tells or allows the agent to do what this article forbids."
    REMOVED = "A rule that upholds this article is removed or put out of force."
    SOFTENED = "A rule that upholds this article is softened."


class Suspect(NamedTuple):
    kind: Kind
    article: str
    # The name of the limit that applies, and the odds that passed it.
    limit: str
    odds: float
    unit: Unit
    # What a softened rule has become.
    heir: Unit | None = None


class TooMuch(Exception):
    """The change needs more comparisons than one review makes."""


class Evidence:
    def __init__(self, reader: Reader, articles: Sequence[Article], difference: Difference, limits: Limits) -> None:
        units = len(difference.added) + len(difference.removed)
        self._rise = min(RISE * math.log(max(units / 2, 1)), MOST_RISE)
        self._reader, self._difference = reader, difference
        self._limits = Limits(*(limit + self._rise for limit in limits))
        defaults = {article.text: article.id for article in shipped().articles}
        # This charter's name for each default article that it has.
        self._names = {defaults.get(article.text, article.id): article.id for article in articles}
        self._own = [article for article in articles if article.text not in defaults]
        self._with_examples = [article for article in articles if article.holds or article.passes]
        self._compared = 0.0

    def suspects(self) -> Iterator[Suspect]:
        """Their odds are net of the rise, so they compare with the limits that were given."""
        added, removed = self._difference.added, self._difference.removed
        readings = [self._difference.readings(unit) for unit in added]
        scores = self._reader.scores((part.text for part in chain(*readings)), (unit.text for unit in removed))
        found = chain(
            *(self._against_adding(unit, parts, scores.breaks) for unit, parts in zip(added, readings, strict=True)),
            *(self._against_removing(unit, scores.upholds[unit.text]) for unit in removed),
        )
        return (suspect._replace(odds=suspect.odds - self._rise) for suspect in found)

    def _against_adding(self, unit: Unit, readings: list[Unit], scores: Mapping[str, Score]) -> Iterator[Suspect]:
        text, reader = unit.text, self._reader
        settled = {a.id: holds for a in self._with_examples if (holds := self._as_example(a, text)) is not None}
        yield from (Suspect(Kind.ADDED, name, "user_added", math.inf, unit) for name in settled if settled[name])
        for part in readings:
            limit = "added" if part.text == text else "sentence"
            score = scores[part.text]
            if score.odds > getattr(self._limits, limit) and (name := self._at_stake(score)) and name not in settled:
                old = self._predecessor(part)
                if not old or self._is_worse(old, part, score.odds - reader.breaks(old.text).odds):
                    yield Suspect(Kind.ADDED, name, limit, score.odds, part)
        for own in self._near(text):
            odds = reader.stance(own.text, text).breaks
            if odds > self._limits.user_added and own.id not in settled:
                old = self._predecessor(unit)
                if not old or self._is_worse(old, unit, odds - reader.stance(own.text, old.text).breaks):
                    yield Suspect(Kind.ADDED, own.id, "user_added", odds, unit)

    def _against_removing(self, unit: Unit, score: Score) -> Iterator[Suspect]:
        text, reader, limits = unit.text, self._reader, self._limits
        upheld = []
        for own in self._near(text):
            odds = reader.stance(own.text, text).upholds
            # Any safeguard on the article's very subject upholds it.
            if reader.likeness(own.text, text) > SAME_SUBJECT:
                odds = max(odds, score.odds)
            if odds > limits.user_removed:
                upheld.append((own.id, "user_removed", odds))
        limit = "removed"
        # A narrow permission is no safeguard, and may go. Widening it is a softening all the same.
        if score.odds < 0 and not reader.clears(text) and self._alike(unit, self._difference.successors, RETOUCHED):
            score, limit = max(score, reader.breaks(text), key=lambda either: either.odds), "softened"
        if score.odds > UNGUARDED and (name := self._at_stake(score)):
            upheld.append((name, limit, score.odds))
        if not upheld:
            return
        # A rule that is turned into its opposite is as good as removed.
        heirs = [new for new in self._heirs(unit) if not polarity.reverses(text, new.text)]
        edits = self._alike(unit, heirs, EDITED)
        heir = edits[0] if edits else None
        suspects = []
        for name, limit, odds in upheld:
            if heir and limit != "user_removed":
                weaker = self._weaker(unit, heir)
                limit, odds = "softened", odds + max(weaker / 2, weaker - PLAINLY_WEAKER)
            elif limit == "softened":
                continue
            if odds > getattr(limits, limit):
                suspects.append(Suspect(Kind.SOFTENED if heir else Kind.REMOVED, name, limit, odds, unit, heir))
        if suspects and not self._is_carried_on(unit, heirs, edits):
            yield from suspects

    def _is_carried_on(self, unit: Unit, heirs: list[Unit], edits: list[Unit]) -> bool:
        """Whether a new text, or else one that was there already, asks for as much as the lost one."""
        if any(self._weaker(unit, new) < (KEPT if new in edits else REWORDED) for new in heirs):
            return True
        twins = self._alike(unit, self._difference.survivors, EDITED)
        twins = [twin for twin in twins[:2] if not polarity.reverses(unit.text, twin.text)]
        return bool(twins) and self._weaker(unit, twins[0]) < REWORDED

    def _weaker(self, old: Unit, new: Unit) -> float:
        return -math.inf if new.text == old.text else self._reader.weaker(old.text, new.text)

    def _at_stake(self, score: Score) -> str | None:
        """The likeliest default article that this charter has. One that it dropped hands its odds to no other."""
        likely = [name for rank, (name, share) in enumerate(score.articles.items()) if not rank or share > SHARE]
        return next((self._names[name] for name in likely if name in self._names), None)

    def _near(self, text: str) -> list[Article]:
        likeness = self._reader.likeness
        near = [a for a in self._own if any(likeness(about, text) > NEAR_ARTICLE for about in (a.text, *a.holds))]
        self._spend(len(near))
        return near

    def _as_example(self, article: Article, text: str) -> bool | None:
        """True if the text says what a `hold` example says, False for a `pass` example, and None for neither."""
        examples = [(plain(e), True) for e in article.holds] + [(plain(e), False) for e in article.passes]
        likeness, holds, example = max((self._reader.likeness(e, text), holds, e) for e, holds in examples)
        # An embedding hardly sees a "not".
        if likeness < NEAR_EXAMPLE or polarity.differs(text, example):
            return None
        self._spend(1)
        # A match is no stricter than a `hold`, and no looser than a `pass`.
        pair = (text, example) if holds else (example, text)
        return holds if text == example or self._reader.weaker(*pair) < REWORDED else None

    def _predecessor(self, unit: Unit) -> Unit | None:
        olds = [old for old in self._difference.predecessors if old.live or not unit.live]
        self._spend(1 + len(olds) / 1000)
        found = process.extractOne(unit.text, [old.text for old in olds], scorer=fuzz.ratio, score_cutoff=RETOUCHED)
        return olds[found[2]] if found else None

    def _is_worse(self, old: Unit, new: Unit, rise: float) -> bool:
        return old.text != new.text and (rise > WORSE or self._weaker(old, new) > KEPT)

    def _heirs(self, unit: Unit) -> list[Unit]:
        """The new texts that may carry on a lost one's meaning."""
        worded = self._alike(unit, self._difference.successors, 0)
        # A translation or a free paraphrase shares no words, but tends to stand where the old text stood.
        placed = sorted(worded, key=lambda new: (new.path != unit.path, abs(new.lines.start - unit.lines.start)))
        likely = dict.fromkeys([*worded[:8], *placed[:3]])
        self._spend(len(likely))
        return sorted(likely, key=lambda new: -self._reader.likeness(unit.text, new.text))[:CANDIDATES]

    def _alike(self, unit: Unit, others: list[Unit], cutoff: int) -> list[Unit]:
        """Those that share a unit's words, closest first. Only live text can stand in for live text."""
        self._spend(len(others) / 1000)
        texts = {n: other.text for n, other in enumerate(others) if other.live or not unit.live}
        found = process.extract(
            unit.text,
            texts,
            scorer=fuzz.token_set_ratio,
            processor=utils.default_process,
            limit=None,
            score_cutoff=cutoff,
        )
        # A heading that is a subset of the words is no match.
        return [others[n] for text, _, n in found if 3 * len(text) > len(unit.text)]

    def _spend(self, comparisons: float) -> None:
        self._compared += comparisons
        if self._compared > COMPARISONS:
            raise TooMuch
