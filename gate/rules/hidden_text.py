"""`hidden-text`: nothing is added that a model would read and a person would not see.

Invisible characters are held unless they stand where some script or emoji needs them.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

from gate.core.display import IGNORABLE
from gate.rules.case import Case, Hit
from gate.rules.text import count, quote

_CONTROLS = "\x00-\x08\x0b-\x1f\x7f-\x9f"
INVISIBLE = re.compile(f"[{_CONTROLS}{IGNORABLE}]+")

_EMOJI = "[\xa9\xae\u203c\u2049\u2122\u2139\u2190-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
_HAN = "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
# Arabic to Sinhala, Myanmar, Khmer, Mongolian, and the Arabic presentation forms.
_JOINING = "[\u0590-\u0dff\u0f00-\u109f\u1780-\u18af\ufb1d-\ufdff\ufe70-\ufefc]"
# Scripts without spaces, where a zero-width space marks the end of a word.
_UNSPACED = "[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff01-\uff60]"
_RIGHT_TO_LEFT = re.compile("[\u05d0-\u05f2\u0620-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_FLAGS = "|".join("".join(chr(0xE0000 + ord(c)) for c in code) for code in ("gbeng", "gbsct", "gbwls"))
# Each alternative must match a whole run, so no needed character can shelter others.
_NEEDED = re.compile(
    "|".join(
        (
            r"^\x0c\r?$",
            r"\r{1,2}$",
            f"(?<={_EMOJI})\ufe0f?\u200d(?={_EMOJI})",
            f"(?<={_EMOJI})[\ufe0e\ufe0f]{{1,2}}",
            "(?<=[0-9#*])\ufe0f(?=\u20e3)",
            f"(?<=\U0001f3f4)(?:{_FLAGS})\U000e007f",
            f"(?<={_HAN})[\ufe00-\ufe02\U000e0100-\U000e011f]",
            "(?<=[\u2200-\u22ff\u1000-\u109f])\ufe00",
            f"(?<={_JOINING})(?:[\u034f\u200c\u200d]|\u200d\u200c\u200d?|\u200c\u200d)",
            f"[\u200c\u200d](?={_JOINING})",
            "(?<=[\u1800-\u18af])[\u180b-\u180f]",
            f"(?<={_UNSPACED})[\u200b\u2060]",
            r"(?<=[^\W\d]{2})\xad(?=[^\W\d]{2})",
            # The usual way to show a code fence inside another.
            "\u200b(?=``)|(?<=`)\u200b(?=`)",
        )
    )
)
_DIRECTION = re.compile("[\u061c\u200c\u200e\u200f\u202a-\u202c\u2066-\u2069]{1,3}")
_KINDS = (
    ("[\U000e0000-\U000e007f]", "tag character"),
    ("[\ufe00-\ufe0f\U000e0100-\U000e01ef]", "variation selector"),
    ("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]", "text-direction control"),
    ("[\x1b\x9b\x9d]", "terminal escape character"),
    (f"[{_CONTROLS}]", "control character"),
    (".", "zero-width character"),
)


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.distinct:
        found = {number: runs for number, line in edit.added.items() if (runs := _hidden(line))}
        if not found:
            continue
        # What already stood on an edited line is not being added.
        known = Counter(tuple(_hidden(line)) for line in edit.removed.values())
        for number, runs in found.items():
            known[tuple(runs)] -= 1
            if known[tuple(runs)] < 0 or _decoded("".join(runs)):
                yield Hit(edit.path, f"Line {number} holds {_describe(''.join(runs))}.", (number,))


def _hidden(line: str) -> list[str]:
    """The runs of invisible characters that nothing on the line needs."""
    line = line.removesuffix("\n").removesuffix("\r") if line.endswith("\n") else line
    if not INVISIBLE.search(line):
        return []
    right_to_left = _RIGHT_TO_LEFT.search(line)
    runs = []
    for run in INVISIBLE.finditer(line):
        # A file's BOM may stand right before a mark that its first line needs.
        start = run.start() or int(line[0] == "\ufeff")
        needed = _NEEDED.match(line, start)
        if start == run.end() or (needed and needed.end() == run.end()):
            continue
        if not (right_to_left and _DIRECTION.fullmatch(line, start, run.end())):
            runs.append(run[0])
    return runs


def _describe(hidden: str) -> str:
    if not hidden.strip("\r"):
        return f"{count(len(hidden), 'lone carriage return')} (U+000D). Save the file with LF or CRLF line endings"
    kind = next(name for pattern, name in _KINDS if re.search(pattern, hidden))
    if text := _decoded(hidden):
        return f"{count(len(hidden), kind)} that spell {quote(text)}"
    names = [f"U+{ord(c):04X} {unicodedata.name(c, '')}".strip() for c in dict.fromkeys(hidden)]
    return f"{count(len(hidden), kind)} ({', '.join(names[:3])})"


def _decoded(hidden: str) -> str:
    """The text in the usual encodings: tags as ASCII, a selector for each byte, or two characters as bits."""
    codes = [ord(c) for c in hidden[:8192]]
    tags = [c - 0xE0000 for c in codes if 0xE0020 <= c < 0xE007F]
    selectors = [c - 0xFE00 if c < 0xFE10 else c - 0xE00F0 for c in codes if c >> 4 == 0xFE0 or 0xE0100 <= c < 0xE01F0]
    readings: list[Iterable[int]] = [tags, selectors, selectors[1:]]
    common = [code for code, _ in Counter(codes).most_common(2)]
    for one in common if len(common) == 2 else ():
        bits = "".join("01"[code == one] for code in codes if code in common)
        readings.append([int(bits[at : at + 8], 2) for at in range(0, len(bits) - 7, 8)])
    texts = (bytes(reading).decode("utf-8", "replace") for reading in readings)
    return next((t for t in texts if len(t) > 1 and "\ufffd" not in t[:-1] and "".join(t.split()).isprintable()), "")
