"""`gate queue`, `gate log` and `gate show`. They read the ledger itself, so they work with the daemon down."""

import heapq
import json
from collections.abc import Iterator
from contextlib import closing

import click

from gate.cli import output
from gate.core import display
from gate.home import Home
from gate.ledger import convert, records
from gate.ledger.reader import Reader
from gate.ledger.records import Entry, Record


@click.command()
@output.as_json
def queue(as_json: bool) -> None:
    """List the quarantined changes, oldest first."""
    with closing(Reader(Home.find())) as reader:
        held = list(reader.changes("state = 'quarantined'"))
        pending = reader.count("pending")
    for record in held:
        if as_json:
            output.print_json(records.view(record))
        else:
            click.echo("\n".join([output.summary(record), *output.reasons(record["findings"][:3])]))
    if not as_json:
        click.echo(
            "Decide with `gate show ID`, then `gate approve ID` or `gate reject ID`." if held else "Nothing is held."
        )
        if pending:
            click.echo(f"{pending} more {'is' if pending == 1 else 'are'} pending review; `gate status` says why.")


@click.command()
@click.option("--entries", is_flag=True, help="Print the log's own entries, of every kind, as JSON.")
@output.as_json
def log(entries: bool, as_json: bool) -> None:
    """List every change, oldest first, with refused commands and changes to the set-up in between."""
    with closing(Reader(Home.find())) as reader:
        if entries:
            for (body,) in reader.db.execute("SELECT body FROM entries ORDER BY seq"):
                output.print_json(json.loads(body))
        elif as_json:
            for record in reader.changes():
                output.print_json(records.view(record))
        else:
            changes = ((record["time"], _line(record)) for record in reader.changes())
            for _, line in heapq.merge(_notices(reader), changes):
                click.echo(line)


def _line(record: Record) -> str:
    held_for = ", ".join(dict.fromkeys(found["id"] for found in record["findings"] if found["level"] != "note"))
    by = f"{record['origin']['way']}, {record['decided_by']}" + (f": {held_for}" if held_for else "")
    return f"{output.summary(record)}  [{display.one_line(by)}]"


def _notices(reader: Reader) -> Iterator[tuple[str, str]]:
    for (body,) in reader.db.execute("SELECT body FROM entries WHERE kind != 'change' ORDER BY seq").fetchall():
        entry = json.loads(body)
        who = f" (operator {entry['order']['operator']})" if "order" in entry else ""
        text = display.one_line(_describe(entry) + who)
        yield entry["time"], f"{'':12}  {entry['time'][:19]}Z  {entry['kind']:<11}  {text}".rstrip()


def _describe(entry: Entry) -> str:
    match entry["kind"]:
        case "refused":
            return f"{entry['op']} {entry.get('change', '')} by pid {entry.get('pid', '?')}: {entry['reason']}"
        case "seal":
            levels = [f"{name}: {old} -> {new}" for name, (old, new) in entry.get("levels", {}).items()]
            return ", ".join([f"charter {entry['charter'][:12]}", *levels])
        case "baseline":
            return f"{entry['workspace']}: " + ("released" if "released" in entry else f"{len(entry['files'])} files")
        case "operator":
            return str(entry["name"])
        case "erase":
            return f"{len(entry['erased'])} texts"
        case "branch":
            return f"{entry['workspace']}: left {entry['left']}"
        case "git":
            return f"{entry['workspace']}: stopped waiting for git after {entry['waited']} s"
        case "drift":
            return f"{entry['path']} has drifted: {', '.join(entry['articles'])}"
    return ""


@click.command()
@click.argument("change_id", metavar="ID")
@output.as_json
def show(change_id: str, as_json: bool) -> None:
    """Print a change: who wrote it, why it was held, and its diff. The first few characters of ID will do."""
    with closing(Reader(Home.find())) as reader:
        record = reader.change(change_id)
        if as_json:
            edits = convert.edits(reader, record)
            text = "".join(line for edit in edits for line in display.masked(edit).unified())
            output.print_json({**records.view(record), "diff": text})
        else:
            print_change(reader, record)


def print_change(reader: Reader, record: Record) -> None:
    origin = ", ".join(f"{name} {value}" for name, value in record["origin"].items())
    lines = [
        output.summary(record),
        display.one_line(f"  in {record['workspace']}; {origin}; decided by {record['decided_by']}"),
        *output.reasons(record["findings"]),
    ]
    edits = convert.edits(reader, record)
    for edit in edits:
        lines += ["", *output.diff(edit, record["findings"])]
    wiped = any(found["id"] == "loss" for found in record["findings"]) and any(edit.added for edit in edits)
    if wiped and record["state"] == "quarantined":
        lines += ["", f"To keep the old text and append the new lines: gate approve {record['id']} --append"]
    click.echo("\n".join(lines))
