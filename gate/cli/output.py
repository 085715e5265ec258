"""Printing. An agent's text passes through `gate.core.display` on its way to a terminal."""

import json
import sys
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import click

from gate.core import display, words
from gate.core.change import Edit
from gate.ledger import convert, presenting, records
from gate.ledger.records import FindingRecord, Record

as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON, one object a line.")

_COLOURS = {"applied": "green", "quarantined": "red", "pending": "yellow", "rejected": "magenta"}


def print_json(value: object) -> None:
    """ASCII only, so no control character reaches the terminal as such."""
    click.echo(json.dumps(value))


def print_json_lines(lines: Iterable[bytes]) -> None:
    """Objects that are ASCII JSON already."""
    lines = iter(lines)
    while batch := list(islice(lines, 500)):
        sys.stdout.buffer.write(b"\n".join([*batch, b""]))
    sys.stdout.buffer.flush()


def summary(record: Record, *, workspace: bool = False) -> str:
    """A change on one line, and if asked the workspace that its paths lie in."""
    names = records.paths(record)
    where = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    where += f" in {record['workspace']}" if workspace else ""
    state = click.style(f"{record['state']:<11}", fg=_COLOURS.get(record["state"]))
    notes = [f"{record['attempts']} attempts"] * (record["attempts"] > 1) + ["observed only"] * ("observed" in record)
    line = f"{record['id']}  {record['time'][:19]}Z  {state}  {display.one_line(where)}"
    return line + (f"  ({', '.join(notes)})" if notes else "")


def reasons(findings: Iterable[FindingRecord], *, remedies: bool = False) -> list[str]:
    lines = []
    for found in findings:
        numbers = found["added"] or found["removed"]
        place = found["path"] and f" at {found['path']}" + (f":{numbers[0]}" if numbers else "")
        level = "" if found["level"] == "block" else f"[{found['level']}] "
        lines.append(f"  {level}{found['id']} ({found['source']}){place}: {found['message']}")
        if remedies and found["remedy"] and found["level"] != "note":
            lines.append(f"    {found['remedy']}")
    return [display.one_line(line) for line in lines]


def diff(edit: Edit, findings: Sequence[FindingRecord] = ()) -> list[str]:
    """A unified diff with credentials masked, hidden characters spelt out, and the cited lines marked."""
    cited, facts = presenting.cited(findings, edit.path), presenting.facts(convert.files([edit])[0])
    edit = display.masked(edit)
    source, target, *body = edit.unified()
    lines = [click.style(display.one_line(line), bold=True) for line in (source[:-1], target[:-1], *facts)]
    pieces = {key: parts for hunk in edit.hunks for key, parts in words.marked(hunk).items()}
    old = new = 0
    for line in body:
        mark = line[0]
        if mark == "@":
            old, new = (int(span[1:].split(",")[0]) - 1 for span in line.split()[1:3])
        old, new = old + (mark in " -"), new + (mark in " +")
        key, colour = (mark, new if mark == "+" else old), {"+": "green", "-": "red", "@": "cyan"}.get(mark)
        parts = [(mark, False), *pieces.get(key, [(line[1:].removesuffix("\n").removesuffix("\r"), False)])]
        text = "".join(
            click.style(display.visible(part), fg=colour, reverse=new_word or None) for part, new_word in parts
        )
        lines.append(text + (click.style(f"   <- {display.one_line(cited[key])}", bold=True) if key in cited else ""))
    return lines


def outcome(record: Any, as_json: bool, *, explain: bool = True) -> None:
    """What became of a change."""
    if as_json:
        print_json(record)
    else:
        click.echo("\n".join([summary(record), *reasons(record["findings"] if explain else (), remedies=True)]))
