"""Templates. Every value is masked, made visible and escaped on its way out, unless it is our own markup."""

import re
import time

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gate.console import history
from gate.core import display
from gate.ledger import convert, presenting, records

_STAND_IN = re.compile(r"&lt;U\+[0-9A-F]{4,6}&gt;|\[masked [A-Za-z ]{1,30}\]")
_AGES = ((86400, "day"), (3600, "hour"), (60, "minute"))


def _inert(value: object) -> object:
    return value if isinstance(value, Markup | int | float) else display.one_line(str(value))


def code(masked: str) -> Markup:
    """Part of a line from a file that was masked as a whole, with what stands in for other text set apart."""
    return Markup(_STAND_IN.sub(r'<span class="stand-in">\g<0></span>', str(escape(display.visible(masked)))))


def lines(text: str) -> Markup:
    """A text that keeps its line breaks."""
    return escape(display.safe(text))


def ago(when: str | float) -> str:
    age = time.time() - (records.seconds(when) if isinstance(when, str) else when)
    return next((f"{display.counted(int(age // size), unit)} ago" for size, unit in _AGES if age >= size), "just now")


TEMPLATES = Environment(
    loader=PackageLoader("gate.console"),
    autoescape=True,
    finalize=_inert,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters.update(
    ago=ago,
    code=code,
    counted=display.counted,
    facts=presenting.facts,
    file_key=history.file_key,
    lines=lines,
    shown=convert.shown,
    thousands="{:,}".format,
)


def preload() -> None:
    """Read every template now: the first page is as quick as the rest, and a later edit on disk has no effect."""
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)
