"""`gate charter`: the only way in which the charter changes."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import click

from gate.charter import load
from gate.charter.model import Charter
from gate.cli import output, signing
from gate.core import display
from gate.core.change import Edit, Version, Zone
from gate.core.errors import CharterError
from gate.daemon.desk import Desk
from gate.home import Home
from gate.ledger import queries
from gate.ledger.reader import Reader

_folder = click.Path(path_type=Path)


@click.group()
def charter() -> None:
    """Show, check, edit and seal the charter."""


def _sealed(home: Home) -> Charter:
    if home.is_contained:
        return load.load(home.charter)
    with closing(Reader(home)) as reader:
        return load.parse(reader.sealed_files())


def _write(source: Charter, folder: Path) -> None:
    for name, data in source.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(folder / name, "xb") as file:
            file.write(data)


@charter.command()
@click.option("--settings", is_flag=True, help="Print charter.toml instead.")
@click.option("--copy", "folder", metavar="DIR", type=_folder, help="Write all its files to DIR, as a draft to edit.")
@output.as_json
def show(settings: bool, folder: Path | None, as_json: bool) -> None:
    """Print the charter that is in force, or the shipped one before set-up."""
    home = Home.find()
    current = _sealed(home) if home.is_set_up else load.shipped()
    if folder:
        _write(current, folder)
        click.echo(f"Copied the charter to {folder}. Put it in force with `gate charter seal`.")
    elif as_json:
        articles = [vars(article) for article in current.articles]
        values = current.settings.model_dump(mode="json", by_alias=True)
        output.print_json({"digest": current.digest, "articles": articles, "settings": values})
    else:
        click.echo(
            display.visible(current.files[load.SETTINGS if settings else load.PROSE].decode("utf-8-sig")), nl=False
        )


@charter.command()
@click.argument("folder", metavar="[DIR]", required=False, type=_folder)
@output.as_json
def check(folder: Path | None, as_json: bool) -> None:
    """Check the charter in DIR, or the one in force, and count each rule's hits and overrides."""
    home = Home.find()
    draft = load.load(folder) if folder else _sealed(home) if home.is_set_up else load.shipped()
    levels = {name: rule.level for name, rule in draft.settings.rules.by_id.items()}
    kinds: dict[str, Mapping[str, str]] = {
        "rule": levels,
        "check": {check.id: check.level for check in draft.settings.checks},
        "article": {article.id: "block" for article in draft.articles},
    }
    counts: Counter[tuple[str, str, str]] = Counter()
    if home.is_set_up:
        with closing(Reader(home)) as reader:
            counts = queries.hits(reader)
    columns = ("hits", "overrides", "rejected")
    if not as_json:
        click.echo(f"The charter is valid ({draft.digest[:12]}).\n\n{'':8}{'id':<24}{'level':<7}{'  '.join(columns)}")
    for kind, names in kinds.items():
        for name, level in names.items():
            numbers = {column: counts[kind, name, column] for column in columns}
            if as_json:
                output.print_json({"kind": kind, "id": name, "level": level, **numbers})
            else:
                cells = "  ".join(f"{number:>{len(column)}}" for column, number in numbers.items())
                click.echo(f"{kind:<8}{display.one_line(name):<24}{level:<7}{cells}")


@charter.command()
@click.argument("folder", metavar="DIR", type=_folder)
@click.option("--yes", is_flag=True, help="Do not show the changes and ask first.")
def seal(folder: Path, yes: bool) -> None:
    """Put the charter in DIR in force. A file that DIR lacks stays as it is. Needs the operator's passphrase."""
    home = Home.find()
    current = _sealed(home)
    _confirm_and_seal(signing.Operator(home), load.load(folder, current.files), current, yes)


@charter.command()
@click.argument("name", metavar="[FILE]", required=False)
def edit(name: str | None) -> None:
    """Open a copy of CHARTER.md and charter.toml, or of FILE, in $EDITOR, and seal the result.

    FILE may be a new `local/all.md` or `local/AGENT.md`, with stricter articles for this machine or for one agent.
    """
    home = Home.find()
    current, operator = _sealed(home), signing.Operator(home)
    names = [name] if name else [load.PROSE, load.SETTINGS]
    if name and name not in current.files and not re.fullmatch(r"local/[\w.@ -]+\.md", name):
        raise CharterError(f"The charter has no file {name}. It has {', '.join(current.files)}.")
    operator.unlock("seal")
    # Kept if anything goes wrong, so that no typing is lost.
    folder = Path(tempfile.mkdtemp(prefix="charter-"))
    _write(current, folder)
    while True:
        for file in names:
            (folder / file).parent.mkdir(exist_ok=True)
            (folder / file).touch()
            click.edit(filename=str(folder / file))
        try:
            draft = load.load(folder, current.files)
            break
        except CharterError as error:
            problem = f"{error}\nThe sealed charter stays in force. Your draft is in {folder}."
            if not signing.at_terminal():
                raise CharterError(problem) from None
            click.echo(display.safe(problem), err=True)
            click.confirm("Edit it again?", default=True, abort=True)
    _confirm_and_seal(operator, draft, current, yes=False)
    shutil.rmtree(folder)


def _confirm_and_seal(operator: signing.Operator, draft: Charter, current: Charter, yes: bool) -> None:
    # The draft lay where an agent could write, so the operator is shown the bytes that will be signed.
    if draft.digest != current.digest and not yes and signing.at_terminal():
        for name, data in draft.files.items():
            change = Edit(name, Zone.CHARTER, Version(current.files.get(name, b"")), Version(data))
            if change.hunks:
                click.echo("\n".join(output.diff(change)))
        click.confirm("Seal this?", abort=True)
    seal_charter(operator, draft, current)


def seal_charter(operator: signing.Operator, draft: Charter, current: Charter) -> None:
    Desk(operator.home, operator.order).seal(draft, current)
    click.echo(f"Sealed charter {draft.digest[:12]}.")
