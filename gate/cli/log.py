"""`gate log`."""

import heapq
import json
from collections.abc import Iterator
from contextlib import closing
from operator import itemgetter
from pathlib import Path

import click

from gate.cli import output, times
from gate.core import display
from gate.core.lifecycle import State
from gate.home import Home
from gate.ledger import queries
from gate.ledger.reader import Reader
from gate.ledger.records import UNKNOWN, Entry, Record

SHOWN = 100


@click.command()
@click.option("--path", type=click.Path(path_type=Path), help="Only changes to this file, or below this folder.")
@click.option("--agent", metavar="NAME", help="Only this writer's changes.")
@click.option(
    "--state", "states", multiple=True, type=click.Choice([state.value for state in State]), help="Only these."
)
@click.option("--since", type=times.TIME, help=times.HELP)
@click.option("--until", type=times.TIME, help="Likewise.")
@click.option("--text", help="Only changes that add or remove a line with this text, in any letter case.")
@click.option(
    "--last", "-n", type=click.IntRange(0, 10**9), help=f"Only the newest N; 0 is all. Without --json, {SHOWN}."
)
@click.option("--entries", is_flag=True, help="Print the log's own entries, of every kind, as JSON.")
@output.as_json
def log(
    path: Path | None,
    agent: str | None,
    states: tuple[str, ...],
    since: str | None,
    until: str | None,
    text: str | None,
    last: int | None,
    entries: bool,
    as_json: bool,
) -> None:
    """List changes, oldest first. Unfiltered, refused commands and changes to the set-up stand in between."""
    place = str(queries.absolute(path)) if path else None
    search = queries.Search(place, agent, states, since, until, text)
    with closing(Reader(Home.find())) as reader:
        if entries:
            output.print_json_lines(body for (body,) in reader.db.execute("SELECT body FROM entries ORDER BY seq"))
        elif as_json:
            output.print_json_lines(queries.found_json(reader, search, last or None))
        else:
            last = SHOWN if last is None else last
            found = queries.found(reader, search, last or None)
            cut = found[0]["time"] if last and len(found) == last else ""
            notices = _notices(reader, cut) if search == queries.Search() else iter(())
            several = len(reader.workspaces()) > 1
            changes = ((record["time"], _line(record, several)) for record in found)
            lines = [line for _, line in heapq.merge(notices, changes, key=itemgetter(0))]
            more = [f"These are the newest {last}. `--last 0` lists all."] if cut else []
            click.echo("\n".join([*lines, *more]) or "No change matches.")


def _line(record: Record, workspace: bool) -> str:
    held_for = ", ".join(dict.fromkeys(found["id"] for found in record["findings"] if found["level"] != "note"))
    origin = record["origin"]
    names = dict.fromkeys(name for name in (origin["agent"], origin["way"], record["decided_by"]) if name != UNKNOWN)
    by = ", ".join(names) + (f": {held_for}" if held_for else "")
    return f"{output.summary(record, workspace=workspace)}  [{display.one_line(by)}]"


def _notices(reader: Reader, since: str) -> Iterator[tuple[str, str]]:
    for (body,) in reader.db.execute("SELECT body FROM entries WHERE kind != 'change' ORDER BY seq").fetchall():
        entry = json.loads(body)
        if entry["time"] < since:
            continue
        who = f" (operator {entry['order']['operator']})" if "order" in entry else ""
        text = display.one_line(_describe(entry) + who)
        yield entry["time"], f"{'':12}  {entry['time'][:19]}Z  {entry['kind']:<11}  {text}".rstrip()


def _describe(entry: Entry) -> str:
    match entry["kind"]:
        case "refused":
            attempt = f"{entry['op']} {entry.get('change', '')}".rstrip()
            who = f"pid {entry['pid']}" if "pid" in entry else entry.get("agent") or entry.get("way")
            return f"{attempt}{f' by {who}' if who else ''}: {entry['reason']}"
        case "seal":
            levels = [f"{name}: {old} -> {new}" for name, (old, new) in entry.get("levels", {}).items()]
            return ", ".join([f"charter {entry['charter'][:12]}", *levels])
        case "baseline":
            files = display.counted(len(entry["files"]), "file")
            return f"{entry['workspace']}: {'released' if 'released' in entry else files}"
        case "operator":
            return str(entry["name"]) + ("" if entry["key"] else " removed")
        case "recover":
            return f"restored from the backup {entry['backup']}"
        case "erase" | "prune":
            return display.counted(len(entry["erased"]), "text")
        case "branch":
            return f"{entry['workspace']}: left {entry['left']}"
        case "git":
            return f"{entry['workspace']}: stopped waiting for git after {entry['waited']} s"
        case "drift":
            return f"{entry['path']} has drifted: {', '.join(entry['articles'])}"
        case "lift":
            return f"{entry['workspace']}: review lifted for `gate operate`"
        case "relock":
            return f"{entry['workspace']}: review resumed, with no change approved"
        case "fleet" if entry["edition"]:
            version = entry["edition"]["args"]["version"]
            return f"edition {version} of the fleet's charter and operators is in force on {entry['host']}"
        case "fleet":
            return "left the fleet"
        case "declined":
            order = entry["order"]
            return f"the fleet's order to {order['op']} {order['args'].get('id', '')} could not be carried out"
        case "stop-service":
            return "the background service is being changed or removed"
    return ""
