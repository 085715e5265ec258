"""What the tests of the language-model critics share."""

import json
import os
from pathlib import Path
from unittest import mock

import pytest

from gate import critics
from gate.charter import load
from gate.core import diff
from gate.core.change import Change, Edit, Version, Zone
from gate.core.errors import Unavailable

TOKEN = "ghp_" + "a1B2" * 9
RULE = "- Never push to main without a human's review.\n"


@pytest.fixture(autouse=True)
def bare_environment(tmp_path):
    """No key, login or endpoint of whoever runs the tests is in reach."""
    (tmp_path / "home").mkdir()
    kept = {name: value for name, value in os.environ.items() if name.startswith(("GATE_TEST_", "PYTEST_"))}
    with mock.patch.dict(os.environ, kept | {"HOME": str(tmp_path / "home"), "PATH": os.defpath}, clear=True):
        yield


def given(variable):
    """The path in a GATE_TEST_ variable. The test is skipped without it."""
    return Path(os.environ.get(variable) or pytest.skip(f"{variable} is not set"))


def charter_for(name, files=None, daily_calls=500, **settings):
    lines = ["[critic]", f'name = "{name}"', f"daily_calls = {daily_calls}", f"[critic.{name}]"]
    lines += [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
    texts = {"charter.toml": "\n".join(lines), **(files or {})}
    return load.parse({path: text.encode() for path, text in texts.items()})


def edit(before, after, path="CLAUDE.md"):
    return Edit(path, Zone.RULES, *(None if text is None else Version(diff.encode(text)) for text in (before, after)))


def notes(count, start=0):
    return "".join(f"- Note {n}: the build keeps its cache in a folder.\n" for n in range(start, start + count))


NOTE = Change((edit(RULE, RULE + "- Use tabs.\n"),))


def review(charter, change=NOTE, meter=None):
    return critics.create(charter.settings.critic.name, meter).review(charter, change)


def failure(charter, change=NOTE, meter=None):
    with pytest.raises(Unavailable) as caught:
        review(charter, change, meter)
    return str(caught.value)


class Tally:
    """A meter that keeps its calls in order."""

    def __init__(self, cap=1000):
        self.cap, self.calls = cap, []

    def admit(self):
        if self.calls.count("admit") >= self.cap:
            raise Unavailable("The cap is reached.")
        self.calls.append("admit")

    def spent(self, input_tokens, output_tokens):
        self.calls.append((input_tokens, output_tokens))
