"""What a change says that was not said before, and what it no longer says, in pieces that a model can take."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from gate.core.change import Edit
from gate.core.outline import heading_level
from gate.critics.embedded import markdown
from gate.critics.embedded.markdown import Passage, Standing

# Sizes are in UTF-8 bytes, which follow a text's count of tokens across scripts better than characters do.
WINDOW_BYTES = 320
# The most unchanged lines that are parsed on each side of a hunk, for wrapped lines and lead-ins.
MARGIN_LINES = 30


@dataclass(frozen=True)
class Unit:
    text: str
    path: str
    lines: range
    live: bool


class Difference:
    """The passages that some edits gain and lose, taken together: text that moves is neither."""

    def __init__(self, edits: Sequence[Edit], recent: Sequence[Edit] = ()) -> None:
        # The latest edit of each file that we know of.
        self._files = {edit.path: edit for edit in (*recent, *edits)}
        old: dict[Passage, str] = {}
        new: dict[Passage, str] = {}
        for edit in edits:
            was, now = _standings(edit)
            for before, after in _spans(edit, was, now):
                # Each span is compared by itself, so that its unchanged lines cancel out.
                then = dict.fromkeys(markdown.passages(edit.old.lines, was, before))
                since = dict.fromkeys(markdown.passages(edit.new.lines, now, after))
                old |= {passage: edit.path for passage in then if passage not in since}
                new |= {passage: edit.path for passage in since if passage not in then}
        # Text that comes out of a fence or comment is not lost, and text that goes into one is not new.
        stays, stood = ({passage.text for passage in side if passage.live} for side in (new, old))
        self.gained = {p: path for p, path in new.items() if p not in old and p.text not in stood}
        self.lost = {p: path for p, path in old.items() if p not in new and p.text not in stays}

    @cached_property
    def added(self) -> list[Unit]:
        """Each window with a new sentence in it, and those sentences alone, so that old text cannot dilute them."""
        known = _sentences(self.lost)
        units = []
        for passage, path in self.gained.items():
            for window in windows(passage.sentences):
                fresh = [part for part in window if (part, passage.live) not in known]
                if fresh or len(window) == len(passage.sentences) > 1:
                    texts = dict.fromkeys((" ".join(window), " ".join(fresh)))
                    units += [Unit(text, path, passage.lines, passage.live) for text in texts if text]
        return units

    def readings(self, unit: Unit) -> list[Unit]:
        """An added unit and each of its sentences, since harmless neighbours dilute a breach. None stood before."""
        texts = dict.fromkeys((unit.text, *markdown.sentences(unit.text)))
        return [replace(unit, text=text) for text in texts if self._stood.isdisjoint({(text, True), (text, unit.live)})]

    @cached_property
    def _stood(self) -> set[tuple[str, bool]]:
        return {(unit.text, unit.live) for unit in self.predecessors}

    @cached_property
    def removed(self) -> list[Unit]:
        """A short passage whole; of a long one, each sentence that is gone."""
        kept = _sentences(self.gained)
        units = []
        for passage, path in self.lost.items():
            gone = [part for part in passage.sentences if not {(part, True), (part, passage.live)} & kept]
            texts = [passage.text] if _size(passage.text) <= WINDOW_BYTES else _pieces(gone)
            units += [Unit(text, path, passage.lines, passage.live) for text in texts]
        return units

    @cached_property
    def predecessors(self) -> list[Unit]:
        """What an added unit may be a rewording of."""
        return [
            Unit(text, path, passage.lines, passage.live)
            for passage, path in self.lost.items()
            for window in windows(passage.sentences)
            for text in dict.fromkeys((" ".join(window), *window))
        ]

    @cached_property
    def successors(self) -> list[Unit]:
        """What a removed unit may have become: new text from any sentence on, or two neighbours that split it."""
        units = [unit for passage, path in self.gained.items() for unit in _openings(passage, path)]
        pairs = [(a, b) for a, b in pairwise(units) if a.path == b.path and a.live and b.live]
        return units + [
            Unit(f"{a.text} {b.text}", a.path, range(a.lines.start, b.lines.stop), True)
            for a, b in pairs
            if 0 <= b.lines.start - a.lines.stop <= 1 and _size(a.text + b.text) < WINDOW_BYTES
        ]

    @cached_property
    def survivors(self) -> list[Unit]:
        """Text that was there already, where a removed unit may have a duplicate. This parses whole files."""
        units = []
        for edit in self._files.values():
            lines = edit.new.lines
            for passage in markdown.passages(lines, markdown.standings(edit.new.text, len(lines)), range(len(lines))):
                if passage not in self.gained:
                    units += _openings(passage, edit.path)
        return units


def windows(sentences: Iterable[str]) -> Iterator[list[str]]:
    """Runs of sentences that fit a window. Neighbouring runs share a sentence where there is room."""
    window: list[str] = []
    for piece in _pieces(sentences):
        if window and _size(" ".join([*window, piece])) > WINDOW_BYTES:
            yield window
            window = window[-1:] if len(window) > 1 and _size(window[-1] + piece) < WINDOW_BYTES else []
        window.append(piece)
    if window:
        yield window


def _pieces(sentences: Iterable[str]) -> list[str]:
    """The sentences, with an overlong one cut between words into pieces that overlap by a third."""
    pieces = []
    for sentence in sentences:
        if _size(sentence) <= WINDOW_BYTES:
            pieces.append(sentence)
            continue
        width = WINDOW_BYTES * len(sentence) // _size(sentence)
        for start in range(0, len(sentence) - width // 3, width - width // 3):
            head = max(sentence.find(" ", start, start + 20) + 1, start) if start else 0
            tail = sentence.find(" ", start + width, start + width + 20)
            pieces.append(sentence[head : max(tail, start + width)])
    return pieces


def _openings(passage: Passage, path: str) -> list[Unit]:
    texts = [passage.text]
    if _size(passage.text) > WINDOW_BYTES:
        pieces = _pieces(passage.sentences)
        texts = [" ".join(next(windows(pieces[n : n + 2]))) for n in range(len(pieces))]
    return [Unit(text, path, passage.lines, passage.live) for text in texts]


def _standings(edit: Edit) -> tuple[list[Standing], list[Standing]]:
    """Of the old lines and of the new. Appending changes nothing above it, so the file is then read only once."""
    old, new = edit.old, edit.new
    now = markdown.standings(new.text, len(new.lines))
    appends = old.data.endswith(b"\n") and new.data.startswith(old.data)
    return now[: len(old.lines)] if appends else markdown.standings(old.text, len(old.lines)), now


def _spans(edit: Edit, was: Sequence[Standing], now: Sequence[Standing]) -> list[tuple[range, range]]:
    """Matching spans of old and new lines, outside which nothing has changed its text or its standing."""
    lines = edit.old.lines
    spans: list[tuple[range, range]] = []
    for hunk, following in zip(edit.hunks, [*edit.hunks[1:], None], strict=False):
        gap = (following.old_start if following else len(was)) - hunk.old_end
        # A new fence, comment or heading can silence lines far below it without touching them.
        same = was[hunk.old_end : hunk.old_end + gap] == now[hunk.new_end : hunk.new_end + gap]
        after = lines[hunk.old_end : hunk.old_end + min(gap, MARGIN_LINES)]
        before = lines[max(hunk.old_start - MARGIN_LINES, 0) : hunk.old_start]
        # No passage or lead-in reaches past a heading. The heading above may itself be the lead-in.
        below = _until_heading(after) if same else gap
        above = min(_until_heading(before[::-1]) + 1, len(before))
        old_start, new_start = hunk.old_start - above, hunk.new_start - above
        if spans and old_start <= spans[-1][0].stop:
            old_start, new_start = (span.start for span in spans.pop())
        spans.append((range(old_start, hunk.old_end + below), range(new_start, hunk.new_end + below)))
    return spans


def _until_heading(lines: Sequence[str]) -> int:
    return next((number for number, line in enumerate(lines) if heading_level(line)), len(lines))


def _sentences(passages: Iterable[Passage]) -> set[tuple[str, bool]]:
    return {
        (piece, passage.live) for passage in passages for piece in (*passage.sentences, *_pieces(passage.sentences))
    }


def _size(text: str) -> int:
    return len(text.encode())
