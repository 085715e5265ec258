"""`gate review`: the queue in the terminal, one key a decision."""

import sys
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace

import click

from gate.charter import load
from gate.cli import output, signing
from gate.cli.deciding import drafting
from gate.cli.reading import print_change
from gate.core import diff, display
from gate.core.change import Change, Edit
from gate.core.errors import BadInput, Conflict
from gate.daemon.desk import Desk
from gate.home import Home
from gate.ledger import convert, presenting, queries
from gate.ledger.reader import Reader
from gate.ledger.records import Record

KEYS = {
    "a": "approve",
    "r": "reject",
    "h": "pick hunks",
    "e": "edit, then approve",
    "k": "keep the old text and append the new",
    "A": "approve and teach",
    "R": "reject and teach",
    "s": "skip",
    "q": "quit",
}


@click.command()
def review() -> None:
    """Walk through the held changes. The same text in several files is one decision. The passphrase is asked once.

    To teach is to save the cited lines as an example under their article, for every critic to use.
    """
    home = Home.find()
    operator, passed = signing.Operator(home), set()
    desk = Desk(home, operator.order)
    with closing(Reader(home)) as reader:
        # The queue is read again after each decision: changes arrive, and other operators decide.
        while groups := [group for group in queries.queue(reader) if group[0]["id"] not in passed]:
            operator.unlock("approve")
            group = groups[0]
            _present(reader, group, len(groups))
            key = _ask({key: label for key, label in KEYS.items() if _fits(key, group[0])})
            if key == "q":
                break
            try:
                if key == "s":
                    passed.add(group[0]["id"])
                else:
                    _carry_out(key, desk, reader, group)
            except (BadInput, Conflict) as error:
                click.secho(display.safe(str(error)), fg="yellow")
            except click.Abort:
                click.echo("Nothing was decided.")
        left = reader.count("quarantined")
    click.echo(f"{left} still held." if left else "Nothing is held.")


def _present(reader: Reader, group: list[Record], left: int) -> None:
    click.secho(f"\n{'-' * 30} {left} to go {'-' * 30}", dim=True)
    print_change(reader, group[0])
    for other in group[1:]:
        click.echo(f"The same text: {output.summary(other, workspace=True)}")
        # The decision covers these too, and the diff above has neither their modes nor their links.
        for file in other["files"]:
            if (facts := presenting.facts(file)) or len(other["files"]) > 1:
                click.echo(display.one_line(f"  {', '.join([file['path'], *facts])}"))
    cited = {found["id"] for found in group[0]["findings"] if found["source"].startswith("critic:")}
    for article in load.parse(reader.sealed_files()).articles if cited else ():
        if article.id in cited:
            click.echo(f"\n{click.style(display.one_line(article.id), bold=True)}: {display.one_line(article.text)}")


def _fits(key: str, record: Record) -> bool:
    if key == "h":
        return sum(len(file["spans"]) for file in record["files"]) > 1
    return {"A": "teach", "R": "teach", "k": "append"}.get(key, "approve") in presenting.offers(record)


def _ask(choices: dict[str, str]) -> str:
    click.echo("\n" + "  ".join(f"{click.style(key, bold=True)} {label}" for key, label in choices.items()))
    while True:
        key = click.getchar() if signing.at_terminal() else sys.stdin.readline().strip() or "q"
        if key in choices:
            return key


def _carry_out(key: str, desk: Desk, reader: Reader, group: list[Record]) -> None:
    first = group[0]
    edits = [edit for edit in Change(convert.edits(reader, first)).distinct if not edit.pulled]
    decided: Iterable[Record]
    if key == "h":
        # Hunks and edits belong to one file's text, so the rest of the group comes up again by itself.
        decided = [desk.approve(first, hunks={edit.path: _pick(edit) for edit in edits})]
    elif key == "e":
        names = [display.one_line(edit.path) for edit in edits]
        name = click.prompt("Which file", type=click.Choice(names)) if len(edits) > 1 else names[0]
        with drafting(edits[names.index(name)]) as edited:
            decided = [desk.approve_edited(first, edited.path, edited.new.data)]
    elif key in "rR":
        reason = click.prompt("Reason (optional)", default="", show_default=False)
        decided = (desk.reject(record, reason) for record in group)
    else:
        decided = (desk.approve(record, append=key == "k") for record in group)
    # Each is reported as it is decided, because a later one may fail.
    for record in decided:
        click.echo(output.summary(record))
    if key in "AR":
        desk.teach(first, holds=key == "R")
        click.echo("Saved as an example in the charter.")


def _pick(edit: Edit) -> list[int]:
    chosen = []
    for number, hunk in enumerate(edit.hunks):
        alone = edit.old.holding(diff.encode(diff.join(diff.apply(edit.old.lines, [hunk]))))
        click.echo("\n".join(["", *output.diff(replace(edit, after=alone))]))
        key = _ask({"y": "apply this hunk", "n": "leave it out", "q": "back"})
        if key == "q":
            raise click.Abort
        chosen += [number] * (key == "y")
    return chosen
