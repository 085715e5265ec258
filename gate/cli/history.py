"""`gate blame`, `gate undo` and `gate restore`."""

import json
import re
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from gate.cli import output, times
from gate.core import display
from gate.core.change import Edit, Zone
from gate.core.errors import BadInput
from gate.home import Home
from gate.ledger import convert, queries
from gate.ledger.reader import Reader

_yes = click.option("--yes", is_flag=True, help="Do not show the diff and ask first.")
_BASELINE = {"change": None, "time": None, "agent": None, "way": "baseline", "decided_by": None}


@click.command()
@click.argument("path", type=click.Path(path_type=Path))
@output.as_json
def blame(path: Path, as_json: bool) -> None:
    """Give each line of a guarded file with the change that wrote it, its writer and its approver."""
    with closing(Reader(Home.find())) as reader:
        lines = queries.blame(reader, *queries.locate(reader, path))
        sources = queries.sources(reader, {change for _, change in lines if change})
    printed = []
    for number, (text, change) in enumerate(lines, 1):
        source: dict[str, Any] = sources[change] if change else _BASELINE
        if as_json:
            printed.append(json.dumps({"line": number, "text": text, "id": change, **source}))
        else:
            who = (
                f"{change}  {source['time'][:10]}  {source['agent']:<12} {source['decided_by']}"
                if change
                else "baseline"
            )
            printed.append(display.visible(f"{who:<62}{number:>5}  {text}"))
    click.echo("\n".join(printed), nl=bool(printed))


@click.command()
@click.argument("change_id", metavar="ID")
@_yes
@output.as_json
def undo(change_id: str, yes: bool, as_json: bool) -> None:
    """Reverse one applied change and keep the later ones. Needs the operator's passphrase."""
    from gate.cli import signing
    from gate.cli.reading import print_change

    home = Home.find()
    with closing(Reader(home)) as reader:
        record = reader.change(change_id)
        if not yes and signing.at_terminal():
            print_change(reader, record)
            click.confirm("Undo this?", abort=True)
    output.outcome(signing.Operator(home).order("undo", id=record["id"]), as_json)


@click.command()
@click.argument("path", default=".", type=click.Path(path_type=Path))
@click.option("--to", "point", required=True, metavar="TIME|ID", help=f"{times.HELP} Or just after a change.")
@_yes
@output.as_json
def restore(path: Path, point: str, yes: bool, as_json: bool) -> None:
    """Bring a file, a folder or a workspace back to a point in time. Needs the operator's passphrase.

    Files made since are removed. This is one change, so `gate undo` reverses it.
    """
    from gate.cli import signing

    home = Home.find()
    with closing(Reader(home)) as reader:
        workspace, below = queries.locate(reader, path)
        today, edits = reader.approved(workspace), []
        for name, (zone, then) in queries.as_of(reader, workspace, below, _entry_at(reader, workspace, point)).items():
            now = today[name][1] if name in today else None
            if now != then:
                edits.append(Edit(name, Zone(zone), convert.version(reader, now), convert.version(reader, then)))
    if not edits:
        raise BadInput("Nothing differs from that point in time.")
    if not yes and signing.at_terminal():
        click.echo("\n".join(line for edit in edits for line in output.diff(edit)))
        click.confirm("Restore this?", abort=True)
    output.outcome(signing.Operator(home).order("restore", workspace=workspace, files=convert.files(edits)), as_json)


def _entry_at(reader: Reader, workspace: str, point: str) -> int:
    if re.fullmatch("[0-9a-f]{6,12}", point) and not (point.isdigit() and len(point) == 8):
        query, value = "change = ?", reader.change(point)["id"]
    else:
        try:
            query, value = "time <= ?", times.stamp(point)
        except ValueError as error:
            raise BadInput(str(error)) from None
    (seq,) = reader.db.execute(
        f"SELECT max(seq) FROM versions WHERE workspace = ? AND {query}", (workspace, value)
    ).fetchone()
    if seq is None:
        raise BadInput(
            f"{point} is neither a change that was applied here, nor a time since the gate began to guard it."
        )
    return int(seq)
