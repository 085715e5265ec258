"""`gate propose`."""

import os
import stat
import sys
from pathlib import Path

import click

from gate.cli import options, output
from gate.core.errors import BadInput
from gate.daemon import client
from gate.home import Home

EXIT_CODES = {"applied": 0, "pending": 3}
# Far above any charter's limit on a file. The daemon applies the real one.
READ_BYTES = 256 << 20


@click.command()
@click.argument("path", required=False)
@click.option("--from", "source", metavar="FILE", help="The whole new content of PATH. `-` is standard input.")
@click.option("--patch", metavar="FILE", help="A unified diff from git or `diff -u`. `-` is standard input.")
@click.option("--base", metavar="DIGEST", help="The SHA-256 of PATH as you read it. Later changes are then merged.")
@options.agent
@click.option("--wait", default=120.0, metavar="SECONDS", help="How long to wait for a slow critic.", show_default=True)
@output.as_json
def propose(
    path: str | None, source: str | None, patch: str | None, base: str | None, agent: str, wait: float, as_json: bool
) -> None:
    """Submit a change for review. Exits 0 if applied, 1 if quarantined, 3 if pending, 2 on bad input."""
    if bool(path and source) == bool(patch) or (patch and (path or source or base)):
        raise click.UsageError("Give either PATH --from FILE [--base DIGEST], or --patch FILE.")
    body = _read(patch or source or "-")
    target = str(Path.cwd() / (path or ""))
    record = client.call(
        Home.find(), "propose", body, path=target, patch=bool(patch), base=base, agent=agent, wait=wait
    )
    output.outcome(record, as_json)
    raise SystemExit(EXIT_CODES.get(record["state"], 1))


def _read(name: str) -> bytes:
    if name == "-":
        return sys.stdin.buffer.read(READ_BYTES)
    status = os.stat(name)
    # A FIFO with no writer would block for ever. The pipes behind `<(...)` and /dev/stdin have one.
    if not stat.S_ISREG(status.st_mode) and not name.startswith(("/dev/fd/", "/dev/stdin", "/proc/self/fd/")):
        raise BadInput(f"{name} is not a regular file. To read from a pipe, pass `-` and use standard input.")
    if status.st_size > READ_BYTES:
        raise BadInput(f"{name} is far over the limit on a guarded file (limits.file_bytes in the charter).")
    with open(name, "rb") as file:
        return file.read(READ_BYTES)
