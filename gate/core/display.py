"""An agent's text made safe to look at: no credential, no escape sequence, nothing hidden."""

import re
import unicodedata
from dataclasses import replace

from gate.core import diff, secrets
from gate.core.change import Edit, Version

_UNUSUAL = re.compile(r"[^\x20-\x7e\n\t]")
# Unicode's default-ignorable code points, and the marks of interlinear annotation, as the inside of a character class.
IGNORABLE = (
    "\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f"
    "\ufeff\uffa0\ufff0-\ufffb\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
# The two selectors that belong to many an emoji are left as they are.
_BLANK = re.compile(f"(?![\ufe0e\ufe0f])[{IGNORABLE}]")


def visible(text: str) -> str:
    """`text` with control and invisible characters spelt out as `<U+001B>`. Line breaks and tabs stay."""
    return _UNUSUAL.sub(_spell, text.replace("\r\n", "\n"))


def _spell(match: re.Match[str]) -> str:
    char = match[0]
    if unicodedata.category(char) in ("Cc", "Cf", "Cs", "Co", "Zl", "Zp") or _BLANK.match(char):
        return f"<U+{ord(char):04X}>"
    return char


def safe(text: str) -> str:
    """Masked and visible."""
    return visible(secrets.mask(text))


def one_line(text: str) -> str:
    """Masked, visible, and unable to forge a second line of output."""
    return safe(text).replace("\n", "<U+000A>")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def masked(edit: Edit) -> Edit:
    """The edit with credentials masked in both whole files, so that none shows as a fragment or as context."""

    def hide(version: Version | None) -> Version | None:
        return version and version.holding(diff.encode(secrets.mask(version.text)))

    hidden = replace(edit, path=secrets.mask(edit.path), before=hide(edit.before), after=hide(edit.after))
    # Keep the true hunks: one key swapped for another must still show as a changed line.
    old, new = hidden.old.lines, hidden.new.lines
    hidden.__dict__["hunks"] = [
        replace(h, removed=tuple(old[h.old_start : h.old_end]), added=tuple(new[h.new_start : h.new_end]))
        for h in edit.hunks
    ]
    return hidden
