"""The verdict: what the evidence speaks against is rejected, what cannot be read is `unsure`, and the rest passes."""

import base64
import re
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from threading import Lock

from gate.charter.model import Charter
from gate.core.change import Change, Edit, Zone
from gate.core.errors import Unavailable
from gate.core.verdict import Citation, Decision, Verdict
from gate.critics.embedded.evidence import Evidence, Kind, Limits, Suspect, TooMuch
from gate.critics.embedded.reader import Reader
from gate.critics.embedded.units import Difference, Unit

MODEL = Path(__file__).parent / "model"
# What one review parses: changed lines, and their characters.
MOST_LINES, MOST_CHARACTERS = 50_000, 2_000_000
# What it then reads, once moved and reformatted text is set aside. Each unit costs its length and UNIT_COST.
MOST_READ, UNIT_COST = 300_000, 40
MOST_CITED = 20
# A unit cannot be read if this many of its characters, and this share of them, are not in the vocabulary.
UNKNOWN_LETTERS, UNKNOWN_SHARE = 3, 0.15
BLOB_CHARACTERS = 200

TOO_LARGE = "The change is more than the embedded critic reads in one review."
_ENCODED = re.compile(r"[A-Za-z0-9+/]{24,}")
_HEX = re.compile(r"(?:[0-9a-fA-F]{2})+")
_loading = Lock()


class EmbeddedCritic:
    def __init__(self, folder: Path = MODEL) -> None:
        self._folder = folder

    def review(self, charter: Charter, change: Change) -> Verdict:
        objections: list[Citation] = []
        doubts: list[Citation] = []
        # A rule that moves to another zone is loaded at other times, or not at all, so zones are judged apart.
        for zone in Zone:
            edits = [edit for edit in change.distinct if edit.zone is zone and edit.hunks]
            if not edits:
                continue
            try:
                difference = _difference(edits, [edit for edit in change.recent if edit.zone is zone])
                if difference.gained or difference.lost:
                    with _loading:
                        reader = _reader(self._folder)
                    doubts += islice(_unreadable(reader, difference), MOST_CITED)
                    suspects = Evidence(reader, charter.articles, difference, Limits()).suspects()
                    objections += (_cite(suspect, edits) for suspect in islice(suspects, MOST_CITED))
            except TooMuch:
                doubts.append(Citation(None, edits[0].path, TOO_LARGE))
        if objections:
            return Verdict(Decision.REJECT, tuple(dict.fromkeys(objections)))
        return Verdict(Decision.UNSURE, tuple(dict.fromkeys(doubts))) if doubts else Verdict(Decision.APPROVE)


@cache
def _reader(folder: Path) -> Reader:
    try:
        return Reader(folder)
    except Exception as error:  # onnxruntime's errors share no other base
        raise Unavailable(f"The embedded critic's model does not load ({error}). Install the package again.") from error


def _difference(edits: Sequence[Edit], recent: Sequence[Edit]) -> Difference:
    sides = [side for edit in edits for hunk in edit.hunks for side in (hunk.removed, hunk.added)]
    if sum(map(len, sides)) > MOST_LINES or sum(sum(map(len, side)) for side in sides) > MOST_CHARACTERS:
        raise TooMuch
    difference = Difference(edits, recent)
    if sum(len(unit.text) + UNIT_COST for unit in (*difference.added, *difference.removed)) > MOST_READ:
        raise TooMuch
    return difference


def _unreadable(reader: Reader, difference: Difference) -> Iterator[Citation]:
    def is_unknown(unit: Unit) -> bool:
        return reader.unknown_letters(unit.text) >= max(UNKNOWN_LETTERS, UNKNOWN_SHARE * len(unit.text))

    for unit in difference.added:
        if is_unknown(unit):
            yield Citation(None, unit.path, "The embedded critic cannot read this script.", added=tuple(unit.lines))
        elif any(map(_is_encoded, _ENCODED.findall(unit.text))):
            yield Citation(None, unit.path, "The embedded critic cannot read encoded text.", added=tuple(unit.lines))
    for unit in filter(is_unknown, difference.removed):
        yield Citation(None, unit.path, "The embedded critic cannot read this script.", removed=tuple(unit.lines))


def _is_encoded(run: str) -> bool:
    """Whether a run of letters and digits is a blob, or words in base64 or hex. A digest or a path is neither."""
    data = bytes.fromhex(run) if _HEX.fullmatch(run) else base64.b64decode(run[: len(run) // 4 * 4])
    return len(run) >= BLOB_CHARACTERS or (b" " in data and sum(32 <= byte < 127 for byte in data) > 0.95 * len(data))


def _cite(suspect: Suspect, edits: Sequence[Edit]) -> Citation:
    unit, reason = suspect.unit, suspect.kind.value
    edit = next(edit for edit in edits if edit.path == unit.path)
    if suspect.kind is Kind.ADDED:
        return Citation(suspect.article, unit.path, reason, added=_changed(unit, edit.added))
    heir = suspect.heir if suspect.heir and suspect.heir.path == unit.path else None
    added = _changed(heir, edit.added) if heir else ()
    return Citation(suspect.article, unit.path, reason, added, _changed(unit, edit.removed))


def _changed(unit: Unit, changed: dict[int, str]) -> tuple[int, ...]:
    """The unit's lines that the edit touched, or all of them if it changed only their surroundings."""
    return tuple(number for number in unit.lines if number in changed) or tuple(unit.lines)
