"""`gate fleet status`, `log` and `verify`."""

import click

from gate.cli import output
from gate.cli.fleet_deciding import host_option
from gate.core import display
from gate.home import Home


@click.command()
@click.option("--quiet-after", type=float, default=60, metavar="SECONDS", help="A host unheard for longer is quiet.")
@output.as_json
def status(quiet_after: float, as_json: bool) -> None:
    """List the hosts, and say which have gone quiet or run an old charter. A host that is no desk sees only itself."""
    from gate.fleet import audit, database, publishing

    home = Home.find()
    with database.session(home) as connection:
        edition = publishing.catch_up(home, connection)["args"]["version"]
        hosts = list(audit.status(connection, edition, quiet_after))
    if not as_json:
        click.echo(f"Edition {edition} of the charter and operators is the latest.")
    for host in hosts:
        if as_json:
            output.print_json(host)
            continue
        notes = {
            "desk": host["desk"],
            f"last heard {host['seen'] or 'never'}": host["state"] == "quiet",
            f"old charter (edition {host['edition']})": host["old_charter"],
            f"{host['orders_waiting']} decisions wait for it": host["orders_waiting"],
        }
        line = f"{host['host']:<20} {host['state']:<8}{host['entries']:>10,} entries {host['held']:>4} held  "
        line += ", ".join(note for note, applies in notes.items() if applies)
        worrying = host["state"] == "quiet" or host["old_charter"]
        click.secho(display.one_line(line.rstrip()), fg="yellow" if worrying else None)


@click.command()
@host_option
@output.as_json
def log(host: str | None, as_json: bool) -> None:
    """Print every ledger entry that the hosts have pushed, host by host."""
    from gate.fleet import audit, database

    with database.session(Home.find()) as connection:
        for entry in audit.log(connection, host):
            if as_json:
                output.print_json(entry)
            else:
                record = entry["record"] if isinstance(entry.get("record"), dict) else {}
                words = [entry.get(key) for key in ("host", "seq", "time", "kind", "reason")]
                words += [record.get(key) for key in ("id", "state", "decided_by")]
                click.echo(display.one_line("  ".join(str(word) for word in words if word is not None)))


@click.command()
@output.as_json
def verify(as_json: bool) -> None:
    """Check every host's pushed history. Exits 1 if one was rewritten, rolled back, forged or deleted."""
    from gate.fleet import audit, database

    home = Home.find()
    with database.session(home) as connection:
        hosts, entries, problems = audit.verify(home, connection)
    if as_json:
        output.print_json({"ok": not problems, "hosts": hosts, "entries": entries, "problems": problems})
    elif problems:
        click.secho("\n".join(f"FAILED: {problem}" for problem in problems), fg="red")
    else:
        click.secho(f"Verified: {entries:,} entries of {hosts} host{'s' * (hosts != 1)}.", fg="green")
    raise SystemExit(1 if problems else 0)
