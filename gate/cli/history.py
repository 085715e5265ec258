"""`gate blame`, `gate undo` and `gate restore`."""

import json
import re
from contextlib import closing
from pathlib import Path

import click

from gate.cli import options, output, times
from gate.core import display
from gate.core.change import Edit, Zone
from gate.core.errors import BadInput
from gate.home import Home
from gate.ledger import convert, queries
from gate.ledger.reader import Reader

_BASELINE = {"change": None, "time": None, "agent": None, "way": "baseline", "decided_by": None}


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@output.as_json
def blame(path: Path, as_json: bool) -> None:
    """Give each line of a guarded file with the change that wrote it, its writer and its approver."""
    with closing(Reader(Home.find())) as reader:
        lines = queries.blame(reader, *queries.locate(reader, path))
        sources = queries.sources(reader, {change for _, change in lines if change})
    if as_json:
        output.print_json_lines(
            json.dumps({"line": number, "text": text, "id": change, **sources.get(change or "", _BASELINE)}).encode()
            for number, (text, change) in enumerate(lines, 1)
        )
        return
    agents = max((len(source["agent"]) for source in sources.values()), default=0)
    labels: dict[str | None, str] = {
        change: f"{change}  {source['time'][:10]}  {source['agent']:<{agents}}  {source['decided_by']}"
        for change, source in sources.items()
    }
    labels[None] = "baseline"
    width, digits = max(map(len, labels.values())), len(str(len(lines)))
    printed = (f"{labels[change]:<{width}}  {n:>{digits}}  {text}\n" for n, (text, change) in enumerate(lines, 1))
    click.echo(display.visible("".join(printed)), nl=False)


@click.command()
@click.argument("change_id", metavar="ID")
@options.yes
@output.as_json
def undo(change_id: str, yes: bool, as_json: bool) -> None:
    """Reverse one applied change and keep the later ones. Needs the operator's passphrase."""
    from gate.cli import signing
    from gate.cli.reading import print_change

    home = Home.find()
    with closing(Reader(home)) as reader:
        record = reader.change(change_id)
        if signing.may_confirm(yes):
            print_change(reader, record)
            click.confirm("Undo this?", abort=True)
    undoing = signing.Operator(home).order("undo", id=record["id"])
    if not as_json:
        click.echo(f"Undid {record['id']}, by a new change:")
    output.outcome(undoing, as_json)


@click.command()
@click.argument("path", default=".", type=click.Path(path_type=Path))
@click.option("--to", "point", required=True, metavar="TIME|ID", help=f"{times.HELP} Or just after a change.")
@options.yes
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
    if signing.may_confirm(yes):
        click.echo("\n".join(line for edit in edits for line in output.diff(edit)))
        click.confirm("Restore this?", abort=True)
    output.outcome(signing.Operator(home).order("restore", workspace=workspace, files=convert.files(edits)), as_json)


def _entry_at(reader: Reader, workspace: str, point: str) -> int:
    # Fewer characters could be an age, such as 30d, and eight digits are a date.
    if re.fullmatch("[0-9a-f]{6,12}", point) and not (point.isdigit() and len(point) == 8):
        query, value = "change = ?", reader.change(point)["id"]
    else:
        try:
            query, value = "time <= ?", times.stamp(point)
        except ValueError as error:
            raise BadInput(f"{error} Or give at least six characters of a change's id.") from None
    (seq,) = reader.db.execute(
        f"SELECT max(seq) FROM versions WHERE workspace = ? AND {query}", (workspace, value)
    ).fetchone()
    if seq is None:
        raise BadInput(
            f"{point} is neither a change that was applied here, nor a time since the gate began to guard it."
        )
    return int(seq)
