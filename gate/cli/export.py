"""`gate export`."""

import csv
import io
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any

import click

from gate.cli import log, reading
from gate.core import display, secrets
from gate.core.errors import BadInput
from gate.home import Home
from gate.ledger import convert, queries, records
from gate.ledger.reader import Reader

FILTERS = ("path", "agent", "states", "since", "until", "text")
COLUMNS = ("id", "time", "updated", "state", "workspace", "paths", "agent", "way", "decided_by", "attempts", "reasons")
# Where a spreadsheet may see a formula start: also after a separator, since it may split on another than ours.
_FORMULA = re.compile(r"""(?:^|(?<=[,;\t\n]))(?=[^\S\t\n]*+"*+[=+\-@＝＋－＠])""")


@click.command(params=[option for option in log.log.params if option.name in FILTERS])
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv", "bundle", "proof", "checkpoint", "key"]),
    default="jsonl",
    show_default=True,
)
@click.option("--json", is_flag=True, expose_value=False, help="The same as the default format.")
@click.option("--output", "-o", type=click.Path(dir_okay=False, path_type=Path), help="A file that only you can read.")
@click.option("--texts", is_flag=True, help="Add each change's masked diff or, to a bundle, every text unmasked.")
@click.option("--change", "change_id", metavar="ID", help="For a proof: show that this change is in the log.")
@click.option(
    "--extends",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="CHECKPOINT",
    help="For a proof: show that the log has only grown since.",
)
def export(
    form: str, output: Path | None, texts: bool, change_id: str | None, extends: Path | None, **filters: Any
) -> None:
    """Write out the changes, with credentials masked, or what an auditor needs to check the log elsewhere.

    \b
    jsonl, csv   one change a line, filtered as in `gate log`
    bundle       the whole log, for `gate verify FILE --key KEY`
    proof        of one change, or of growth since a checkpoint, for the same
    checkpoint   the signed length and hash of the log, for `gate verify --since`
    key          the log's public key
    """
    if form not in ("jsonl", "csv") and (any(filters.values()) or (texts and form != "bundle")):
        raise click.UsageError("Filters go with jsonl and csv, and --texts also with a bundle.")
    if (form == "proof") != bool(change_id or extends):
        raise click.UsageError("A proof, and only a proof, takes --change, --extends or both.")
    if form == "bundle" and not output:
        raise click.UsageError("A bundle is a ZIP file. Name it with --output.")
    with closing(Reader(Home.find())) as reader, _opened(output) as file:
        if form in ("jsonl", "csv"):
            filters["path"] = filters["path"] and str(queries.absolute(filters["path"]))
            changes = _changes(reader, queries.Search(**filters), texts)
            file.writelines(_csv(changes, texts) if form == "csv" else map(_json_line, changes))
            return
        from gate.ledger import bundle, proofs, verify

        if form == "bundle":
            bundle.write(reader, file, texts=texts)
        elif form == "proof":
            file.write(_json_line(proofs.make(reader, change_id, extends)))
        else:
            file.write(f"{verify.verifier_of(reader).text}\n".encode() if form == "key" else proofs.latest(reader)[1])


@contextmanager
def _opened(path: Path | None) -> Iterator[IO[bytes]]:
    """A file that appears only once it is complete."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise BadInput(f"{path} is not a regular file in a folder that exists.")
    descriptor, name = tempfile.mkstemp(prefix=".gate-export-", dir=path.resolve().parent)
    try:
        with open(descriptor, "wb") as file:
            yield file
        os.replace(name, path.resolve())
    finally:
        Path(name).unlink(missing_ok=True)


def _json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


def _changes(reader: Reader, search: queries.Search, diffs: bool) -> Iterator[dict[str, Any]]:
    for stored in queries.found_json(reader, search):
        record = json.loads(stored)
        change = _masked(records.view(record))
        if diffs:
            try:
                change["diff"] = reading.unified(convert.edits(reader, record))
            except BadInput:
                change["diff"] = None  # Retention has removed it.
        yield change


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _masked(part) for name, part in value.items()}
    if isinstance(value, list):
        return list(map(_masked, value))
    return secrets.mask(value) if isinstance(value, str) else value


def _csv(changes: Iterable[dict[str, Any]], diffs: bool) -> Iterator[bytes]:
    columns = [*COLUMNS, "because", *["diff"] * diffs]
    yield _csv_line(columns)
    for change in changes:
        fields = {**change["origin"], **change}
        yield _csv_line(fields.get(name) or "" for name in columns)


def _csv_line(values: Iterable[Any]) -> bytes:
    cells = ("\n".join(value) if isinstance(value, list) else str(value) for value in values)
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(_FORMULA.sub("'", display.visible(cell)) for cell in cells)
    return line.getvalue().encode()
