"""Saving an operator's decision as an example under its article, where every critic reads it."""

import re
from collections.abc import Iterable

from gate.charter import load
from gate.charter.model import Charter
from gate.core import display
from gate.core.errors import BadInput

EXAMPLE_CHARACTERS = 400


def taught(charter: Charter, lessons: Iterable[tuple[str, str]], *, holds: bool) -> Charter:
    """The charter with each (article id, text) added as an example of what to hold, or of what to pass."""
    text = charter.files[load.PROSE].decode("utf-8-sig")
    ending = "\r\n" if "\r\n" in text else "\n"
    lines = re.split(r"\r\n|\r|\n", text.rstrip())
    known = {article.id for article in charter.articles}
    lessons = [(article, example) for article, example in lessons if article in known and example.strip()]
    if not lessons:
        raise BadInput("There is no example to save: no critic cited an added line under one of today's articles.")
    for article, example in lessons:
        # One line behind a fixed start, so the agent's text can open no heading or fence of its own.
        example = display.safe(" ".join(example.split())).lstrip("-*+ ")[:EXAMPLE_CHARACTERS]
        line = f"- {'hold' if holds else 'pass'}: {example}"
        headings = load.headings(lines)
        end = min((number for number in headings.values() if number > headings[article]), default=len(lines) + 1) - 1
        while not lines[end - 1].strip():
            end -= 1
        if line not in lines[headings[article] : end]:
            lines[end:end] = [line] if lines[end - 1].startswith("- ") else ["", line]
    return load.parse({**charter.files, load.PROSE: (ending.join(lines) + ending).encode()})
