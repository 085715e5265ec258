"""What a newcomer meets first: help, and commands that are run too early."""

import click
import pytest
from click.testing import CliRunner

from gate.cli import gate


def names(command=gate, above=()):
    yield above
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from names(command.get_command(context, name), (*above, name))


def test_every_command_has_help():
    for words in names():
        result = CliRunner().invoke(gate, [*words, "--help"])
        assert (result.exit_code, f"Usage: {' '.join(('gate', *words))} " in result.output) == (0, True), words


@pytest.mark.parametrize("words", ["fleet init -", "fleet join -", "fleet status", "console --fleet"])
def test_a_fleet_command_without_the_extra_says_what_to_install(world, words):
    (world.folder / "psycopg.py").write_text("raise ModuleNotFoundError(name='psycopg')\n")
    said = world.init().gate(*words.split(), env={"PYTHONPATH": str(world.folder)}, code=2)
    assert "pip install '.[fleet]'" in said


def test_a_mistake_is_named_in_plain_words(world):
    world.init()
    assert world.gate("propose", "MEMORY.md", "--from", "draft", code=2) == "gate: draft: No such file or directory.\n"
    assert "is in no fleet." in world.gate("fleet", "leave", operator=True, code=2)
    assert "gate status --files" in world.gate("blame", "README.md", code=2)
