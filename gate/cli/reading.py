"""`gate queue` and `gate show`. They read the ledger itself, so they work with the daemon down."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

import click

from gate.cli import output
from gate.core import display
from gate.core.change import Edit
from gate.home import Home
from gate.ledger import convert, queries, records
from gate.ledger.reader import Reader
from gate.ledger.records import Record


@click.command()
@output.as_json
def queue(as_json: bool) -> None:
    """List the quarantined changes, oldest first."""
    with closing(Reader(Home.find())) as reader:
        if as_json:
            output.print_json_lines(queries.found_json(reader, queries.Search(states=("quarantined",))))
            return
        groups, pending = queries.queue(reader), reader.count("pending")
        summary = partial(output.summary, workspace=len(reader.workspaces()) > 1)
    lines = []
    for first, *others in groups:
        lines += [summary(first), *(f"{summary(other)}  (the same text)" for other in others)]
        lines += output.reasons(first["findings"][:3])
    lines.append(
        "Decide with `gate review`, or `gate show ID` and `gate approve ID`." if groups else "Nothing is held."
    )
    if pending:
        lines.append(f"{pending} more {'is' if pending == 1 else 'are'} pending review; `gate status` says why.")
    click.echo("\n".join(lines))


@click.command()
@click.argument("change_id", metavar="ID")
@output.as_json
def show(change_id: str, as_json: bool) -> None:
    """Print a change: who wrote it, why it was held, and its diff. The first few characters of ID will do."""
    with closing(Reader(Home.find())) as reader:
        record = reader.change(change_id)
        if as_json:
            output.print_json({**records.view(record), "diff": unified(convert.edits(reader, record))})
        else:
            print_change(reader, record)


def unified(edits: Sequence[Edit]) -> str:
    return "".join(line for edit in edits for line in display.masked(edit).unified())


def print_change(reader: Reader, record: Record) -> None:
    print_edits(record, convert.edits(reader, record))


def print_edits(record: Record, edits: Sequence[Edit], approve: str = "gate approve") -> None:
    origin = ", ".join(f"{name} {value}" for name, value in record["origin"].items())
    lines = [
        output.summary(record),
        display.one_line(f"  in {record['workspace']}; {origin}; decided by {record['decided_by']}"),
        *output.reasons(record["findings"]),
        *([display.one_line(f"  rejected because: {record['because']}")] if "because" in record else []),
    ]
    for edit in edits:
        lines += ["", *output.diff(edit, record["findings"])]
    wiped = any(found["id"] == "loss" for found in record["findings"]) and any(edit.added for edit in edits)
    if wiped and record["state"] == "quarantined":
        lines += ["", f"To keep the old text and append the new lines: {approve} {record['id']} --append"]
    click.echo("\n".join(lines))
