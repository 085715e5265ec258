"""`gate status`."""

from collections.abc import Iterator
from typing import Any

import click

from gate.cli import output
from gate.core import display
from gate.daemon import client
from gate.home import Home


@click.command()
@click.option("--files", is_flag=True, help="List every guarded file.")
@output.as_json
def status(files: bool, as_json: bool) -> None:
    """Say what is guarded, at which level, and what waits. Exits 0 only while the daemon is guarding."""
    state = client.call(Home.find(), "status")
    if as_json:
        output.print_json(state)
    else:
        if not state["running"]:
            click.secho("NOT GUARDING: the daemon is not running. Start it with `gate guard`.", fg="red", bold=True)
        elif state["mode"] == "observe":
            click.secho("OBSERVING ONLY: changes are logged, and nothing is held.", fg="yellow", bold=True)
        else:
            click.secho(f"Guarding (pid {state['pid']}).", fg="green", bold=True)
        for label, text in _rows(state, files):
            click.echo(f"{label:<10} {display.one_line(text)}")
        for trouble in state["troubles"]:
            click.secho(f"! {display.one_line(trouble)}", fg="yellow", bold=True)
    raise SystemExit(0 if state["running"] else 1)


def failing_reviews(state: dict[str, Any]) -> list[str]:
    """Why changes are pending, leaving out those that only wait for their turn."""
    return [reason for reason in state["pending_reasons"] if not reason.startswith(("queued:", "passes:"))]


def _rows(state: dict[str, Any], files: bool) -> Iterator[tuple[str, str]]:
    yield "level", f"{state['level']}. {state['level_gap']}"
    if loose := state.get("renamable"):
        yield (
            "",
            f"These can be renamed, which the daemon takes back: {', '.join(loose)}. See locked.working_folders.",
        )
    usage = state["usage"]
    spent = "{calls} of {daily_calls} calls today, {input_tokens:,} tokens in and {output_tokens:,} out".format(**usage)
    yield "critic", state["critic"] + (f" ({spent})" if usage["calls"] or state["critic"] != "embedded" else "")
    yield "charter", state["charter"][:12]
    yield "operators", ", ".join(state["operators"]) or "none: held changes wait until you run `gate operator add`"
    for root, paths in state["workspaces"].items():
        yield "workspace", f"{root} ({display.counted(len(paths), 'file')})"
        yield from (("", f"  {path}") for path in paths if files)
    yield "queue", f"{state['quarantined']} quarantined, {state['pending']} pending"
    yield from (("", reason) for reason in state["pending_reasons"])
    disk = state["disk"]
    used, held, limit = (f"{disk[name] / 2**20:,.1f} MiB" for name in ("ledger_bytes", "held_bytes", "held_limit"))
    kept = f"for {disk['retention_days']} days" if disk["retention_days"] else "for good"
    yield "disk", f"{used}; held changes take {held} of {limit}; old texts are kept {kept}"
    yield from (("trust", f"{agent} {score:.2f}") for agent, score in state["trust"].items())
