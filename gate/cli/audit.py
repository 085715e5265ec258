"""`gate verify`, `gate backup`, `gate redact` and `gate drift`."""

import os
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from gate.cli import output, signing
from gate.core import display
from gate.core.change import digest
from gate.core.errors import BadInput, Corrupt, Unavailable
from gate.daemon import client
from gate.home import Home
from gate.ledger.reader import Reader

if TYPE_CHECKING:
    from gate.ledger.checkpoint import Verifier

MOST_PROCESSES = 4
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("file", required=False, type=_FILE)
@click.option("--key", metavar="KEY", help="The log's public key, or a file with it, from `gate export --format key`.")
@click.option("--since", type=_FILE, metavar="CHECKPOINT", help="Also check that the log has only grown since.")
@click.option("--full", is_flag=True, help="In a long log too, check each entry's own signature and SQLite's pages.")
@output.as_json
def verify(file: Path | None, key: str | None, since: Path | None, full: bool, as_json: bool) -> None:
    """Check the log, its checkpoints, its index, the stored texts and the live files. Exits 0 only if all agree.

    With FILE, check a bundle or a proof from `gate export` instead. That needs --key and nothing else.
    """
    verifier = _verifier(key) if key else None
    if file and not verifier:
        raise click.UsageError("Give --key. On the gate's machine, `gate export --format key` prints it.")
    try:
        found, lines = _exported(file, verifier, since) if file and verifier else _local(verifier, since, full)
    except Corrupt as error:
        found, lines = {"entries": None, "problems": [str(error)]}, []
    if sys.stderr.isatty():
        click.echo("\r\x1b[K", err=True, nl=False, color=True)
    problems = found.setdefault("problems", [])
    if as_json:
        output.print_json({"ok": not problems, **found})
    elif problems:
        click.secho("\n".join(f"FAILED: {display.one_line(problem)}" for problem in problems), fg="red")
    else:
        lines += [f"The log extends {since}."] * bool(since)
        click.secho("\n".join(map(display.one_line, lines)), fg="green")
    raise SystemExit(1 if problems else 0)


def _verifier(key: str) -> "Verifier":
    from gate.ledger import checkpoint

    try:
        return checkpoint.Verifier.parse(checkpoint.load(Path(key)).decode("utf-8-sig") if os.path.isfile(key) else key)
    except ValueError:
        raise BadInput("--key is neither a key that `gate export --format key` prints, nor a file with one.") from None


def _progress(done: int, total: int) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r{done:,} of {total:,} entries checked", err=True, nl=False)


def _local(key: "Verifier | None", since: Path | None, full: bool) -> tuple[dict[str, Any], list[str]]:
    from gate.ledger.verify import verify as verify_ledger

    home, processes = Home.find(), min(os.cpu_count() or 1, MOST_PROCESSES)
    entries = verify_ledger(home, _progress, key=key, since=since, full=full, processes=processes)
    from gate.daemon import live

    try:
        problems = live.differences(home)
    except BadInput as error:
        problems = [str(error)]
    lines = [f"Verified: {entries:,} entries, their texts and the live files agree."]
    with closing(Reader(home)) as reader:
        recovered = [{"seq": entry["seq"], "time": entry["time"]} for entry in reader.entries("recover")]
    lines += [f"Entry {one['seq']}: the ledger was restored from a backup at {one['time']}." for one in recovered]
    return {"entries": entries, "problems": problems} | ({"recovered": recovered} if recovered else {}), lines


def _exported(file: Path, key: "Verifier", since: Path | None) -> tuple[dict[str, Any], list[str]]:
    from zipfile import is_zipfile

    from gate.ledger import bundle, proofs, records

    if is_zipfile(file):
        size, texts = bundle.check(file, key, since, _progress)
        line = f"Verified: {size:,} entries signed by {key.name}, their operators' orders, and {texts:,} texts."
        return {"entries": size, "texts": texts}, [line]
    size, entries = proofs.check(file, key, since)
    lines = [f"Verified against a log of {size:,} entries, signed by {key.name}."]
    for entry in entries:
        what = entry["kind"]
        if record := entry.get("record"):
            what = f"{record['id']} {record['state']} by {record['decided_by']}: {', '.join(records.paths(record))}"
        lines.append(f"  entry {entry['seq']}  {entry['time']}  {what}")
    return {"entries": size, "proved": entries}, lines


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--restore", is_flag=True, help="Go back to the backup in FOLDER. Needs the operator's passphrase.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def backup(folder: Path, restore: bool, yes: bool) -> None:
    """Copy the ledger to a new private FOLDER, and verify the copy. The daemon may be running.

    With --restore, and the daemon stopped, that copy becomes the ledger and logs so. The replaced ledger is set
    aside. No guarded file is touched: what differs from the backup is reviewed when the daemon starts.
    """
    from gate.daemon import backups

    home = Home.find()
    if not restore:
        entries = backups.make(home, folder)
        click.echo(f"Backed up {entries:,} entries to {folder}. Keep it private: it has the texts and the key.")
        return
    if signing.may_confirm(yes):
        click.confirm("What was logged since this backup will leave the ledger. Go on?", abort=True)
    # Not `unlock`, which would log a wrong passphrase in a ledger that is not in force.
    entries, replaced = backups.restore(home, folder, lambda copy: signing.Operator(copy).ask_for_key())
    click.echo(f"Restored {entries:,} entries. Run `{home.start_command}`, which reviews what has changed since.")
    if replaced:
        click.echo(f"The replaced ledger is in {replaced}. Delete it once you no longer need it.")


@click.command()
@click.argument("change_id", metavar="[ID]", required=False)
@click.option("--text", is_flag=True, help="Erase a text that you type, or that comes on standard input.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def redact(change_id: str | None, text: bool, yes: bool) -> None:
    """Erase the credentials that change ID adds, or else all its new lines, from every stored text.

    The ledger logs this and still verifies. It cannot be undone. Needs the operator's passphrase.
    """
    if bool(change_id) == text:
        raise click.UsageError("Give either ID or --text.")
    home = Home.find()
    if signing.may_confirm(yes):
        click.confirm("Erasing cannot be undone. Go on?", abort=True)
    if change_id:
        with closing(Reader(home)) as reader:
            change_id = reader.change(change_id)["id"]
        answer = signing.Operator(home).order("erase", id=change_id)
    else:
        typed = click.prompt("Text", hide_input=True).encode() if signing.at_terminal() else sys.stdin.buffer.read()
        needle, salt = typed.strip(), os.urandom(16)
        answer = signing.Operator(home).order("erase", needle, salt=salt.hex(), text=digest(salt + needle))
    click.echo(f"Erased it from {display.counted(answer['texts'], 'stored text')}.")
    if not answer["flushed"]:
        raise Unavailable("Another command is reading the ledger, so old pages remain on disk. Run this again.")


@click.command()
@output.as_json
def drift(as_json: bool) -> None:
    """Review each file against the last version that a human approved. The daemon also does this on a schedule.

    Lines that break the charter are taken back and queued. Exits 1 if there were any, 3 if a file could not be read.
    """
    answer = client.ask(Home.find(), "drift")
    for record in answer["held"]:
        output.outcome(record, as_json)
    if answer["failed"]:
        raise Unavailable(f"{answer['failed']} files could not be reviewed now.")
    if not answer["held"] and not as_json:
        click.echo("No drift found.")
    raise SystemExit(1 if answer["held"] else 0)
