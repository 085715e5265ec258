"""Writes the command and settings references from the code: python docs/generate.py"""

import inspect
import json
import typing
from collections.abc import Iterator
from pathlib import Path

import click
from pydantic import BaseModel

from gate.charter import load
from gate.cli import COMMANDS, gate

NOTICE = "<!-- Written by docs/generate.py. Change the code, not this page. -->\n"


def commands() -> Iterator[str]:
    yield f"{NOTICE}# Commands\n"
    yield "Paths are relative to the current folder. Unless a command says otherwise it exits 0 when done, 1 when"
    yield "refused or failed, 2 on bad input, and 3 when the work cannot be done now.\n"
    root = click.Context(gate, info_name="gate")
    for heading, group in COMMANDS.items():
        yield f"## {heading}\n"
        for name in group:
            yield from _command(gate.get_command(root, name), name, root)


def _command(command: click.Command, name: str, parent: click.Context) -> Iterator[str]:
    context = click.Context(command, parent, name)
    if isinstance(command, click.Group):
        for inner, subcommand in command.commands.items():
            if not subcommand.hidden:
                yield from _command(subcommand, inner, context)
        return
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    yield f"### `{' '.join([context.command_path, *arguments])}`\n"
    yield inspect.cleandoc(command.help or "").replace("\b\n", "") + "\n"
    options = (option for option in command.params if isinstance(option, click.Option))
    if rows := list(filter(None, (option.get_help_record(context) for option in options))):
        yield "| option | meaning |\n| --- | --- |"
        yield from (f"| `{_cell(option)}` | {_cell(meaning)} |" for option, meaning in rows)
        yield ""


def settings() -> Iterator[str]:
    shipped = load.shipped().settings
    yield f"{NOTICE}# Settings and rules\n"
    yield "Every key of `charter.toml`, with its shipped value. [charter.md](charter.md) says how to change them, and"
    yield "[rules.md](rules.md) what each rule holds."
    yield "The zones' paths are in [charter.toml](../charter/charter.toml).\n"
    yield "## Rules\n\n| id | level | remedy |\n| --- | --- | --- |"
    yield from (f"| `{name}` | {rule.level} | {_cell(rule.remedy)} |" for name, rule in shipped.rules.by_id.items())
    yield "\n## Keys\n\n| key | shipped value | meaning |\n| --- | --- | --- |"
    yield from _keys(type(shipped), shipped, "")


def _keys(model: type[BaseModel], values: BaseModel | None, prefix: str) -> Iterator[str]:
    for name, field in model.model_fields.items():
        key, value = prefix + (field.alias or name), getattr(values, name) if values else field.default
        kinds = (field.annotation, *typing.get_args(field.annotation))
        table = next((kind for kind in kinds if inspect.isclass(kind) and issubclass(kind, BaseModel)), None)
        if table is field.annotation:
            yield from _keys(table, value, f"{key}.")
        elif table:
            yield from _keys(table, None, f"{key}.ZONE." if isinstance(value, dict) else f"{key}[].")
        elif not (prefix.startswith("rules.") and name in ("level", "remedy") and values):
            shown = "" if value is None or (field.is_required() and not values) else json.dumps(value, default=str)
            shown = "see the file" if len(shown) > 60 else shown and f"`{_cell(shown)}`"
            yield f"| `{key}` | {shown} | {_cell(field.description or '')} |"


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def pages() -> dict[Path, str]:
    folder = Path(__file__).parent
    return {folder / f"{page.__name__}.md": "\n".join(page()).rstrip() + "\n" for page in (commands, settings)}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
