"""Console pages and reading commands on a large ledger: python bench/console.py [--changes N] [--queued N]

Builds the ledger through the real Ledger class, in a throwaway home. Pages are timed over HTTP on the real server,
and commands as whole processes. Linux only.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import httpx2

from gate.charter import keys, load
from gate.console.history import file_key
from gate.core.change import Change, Edit, Version, Zone
from gate.core.lifecycle import Event, State, advance
from gate.core.verdict import Finding, Level
from gate.daemon import client, setup
from gate.daemon.pipeline import new_record
from gate.home import Home
from gate.ledger import convert, records
from gate.ledger.reader import Reader
from gate.ledger.records import Origin, Record
from gate.ledger.store import Ledger

PASSPHRASE = "a passphrase for the benchmark"
FILES, LINES, DAYS, BATCH = 200, 60, 80, 5000
# The share of changes that go to the busiest file, and of those that an operator has decided.
BUSY, BUSY_SHARE, DECIDED_SHARE = "MEMORY.md", 0.1, 0.02
# The newest held change replaces its file with this many lines.
HUGE_LINES = 10_000
PAGE_MS, COMMAND_MS = 100, 300
WORDS = "build cache deploy schema worker queue retry token index module release branch review fixture".split()  # noqa: SIM905


def build(folder: Path, changes: int = 100_000, queued: int = 1000) -> Home:
    """A home in `folder / "state"` that guards `folder / "project"`, and passes `gate verify`."""
    home, root, rng = Home(folder / "state"), folder / "project", random.Random(0)
    key, charter = keys.Key("operator"), load.shipped()

    def line() -> bytes:
        return f"- The {' '.join(rng.choices(WORDS, k=7))} is number {rng.randrange(10**6)}.\n".encode()

    paths = [BUSY, *(f"memory/topic-{n}.md" for n in range(FILES - 1))]
    texts = {path: [line() for _ in range(LINES)] for path in paths}

    def write_files() -> None:
        for path, lines in texts.items():
            (root / path).write_bytes(b"".join(lines))

    (root / "memory").mkdir(parents=True)
    write_files()
    with setup.locked(home):
        setup.create(home, charter, (key, key.credentials(PASSPHRASE)[0]))
    client.call(home, "guard", root=str(root))
    waiting, start = set(rng.sample(range(changes), queued)), time.time() - DAYS * 86400
    last_waiting = max(waiting)

    def log(ledger: Ledger, record: Record, event: Event, edit: Edit, **fields: object) -> None:
        record["state"] = advance(State(record["state"]) if record["state"] else None, event)
        ledger.record(event, record, convert.texts([edit]), convert.searchable([edit]), **fields)

    def add(ledger: Ledger, n: int) -> None:
        path, at = BUSY if rng.random() < BUSY_SHARE else rng.choice(paths), rng.randrange(LINES)
        lines = [*texts[path][:at], line(), *texts[path][at + 1 :]]
        if n == last_waiting:
            lines = [line() for _ in range(HUGE_LINES)]
        edit = Edit(path, Zone.MEMORY, Version(b"".join(texts[path])), Version(b"".join(lines)))
        origin, change = Origin(way="propose", agent=f"agent-{n % 5}"), Change((edit,))
        record = new_record(str(root), origin, charter.digest, "rules+critic:embedded")
        record["time"] = record["updated"] = records.stamp(start + DAYS * 86400 * n / changes)
        record["files"], record["fingerprint"], record["wording"] = (
            convert.files([edit]),
            change.fingerprint,
            change.wording,
        )
        if n in waiting or rng.random() < DECIDED_SHARE:
            article = rng.choice(charter.articles).id
            found = Finding(
                "critic:embedded", article, Level.BLOCK, "This line breaks the article.", "", path, (at + 1,)
            )
            record["findings"] = [convert.finding_record(found)]
            log(ledger, record, Event.HOLD, edit)
            if n not in waiting:
                event = rng.choice((Event.APPROVE, Event.REJECT))
                order = key.order(ledger.verifier.name, event, id=record["id"], shown=convert.shown(record))
                record["decided_by"] = f"operator:{key.name}"
                log(ledger, record, event, edit, order=order)
        else:
            log(ledger, record, Event.PASS, edit)
        if record["state"] == State.APPLIED:
            texts[path] = lines

    with setup.locked(home), closing(Ledger(home)) as ledger:
        for first in range(0, changes, BATCH):
            with ledger.transaction():
                for n in range(first, min(first + BATCH, changes)):
                    add(ledger, n)
    write_files()
    return home


def cpu_seconds(pid: int | None) -> float:
    """Used so far by a running process or, with no pid, by the children that have ended."""
    if pid is None:
        return os.times().children_user + os.times().children_system
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def report(name: str, run: Callable[[], object], runs: int, target: int, pid: int | None = None) -> None:
    times, used = [], cpu_seconds(pid)
    for _ in range(runs):
        began = time.perf_counter()
        run()
        times.append(1000 * (time.perf_counter() - began))
    median, cpu = statistics.median(times), 1000 * (cpu_seconds(pid) - used) / runs
    verdict = "" if median <= target else f"  over {target} ms"
    print(f"{name:<34}{median:>8.0f}{max(times):>8.0f}{cpu:>8.0f}{verdict}", flush=True)


def measure(folder: Path, runs: int) -> None:
    home, root = Home(folder / "state"), folder / "project"
    gate = [sys.executable, "-m", "gate"]
    where = {"cwd": root, "env": {"PATH": os.defpath, "HOME": str(folder), "GATE_HOME": str(home.root)}}
    with closing(Reader(home)) as reader:
        held, *_, huge = (record["id"] for record in reader.changes("state = 'quarantined'"))
    busy = f"file/{file_key(BUSY, str(root))}"
    pages = {
        "queue": "",
        "change": f"change/{held}",
        f"change, {HUGE_LINES:,} new lines": f"change/{huge}?part=2",
        "files": "files",
        "timeline, busiest file": busy,
        "blame, busiest file": f"{busy}/blame",
        "drift, busiest file": f"{busy}/drift",
        "charter": "charter",
        "log": "log",
        "log, text in most changes": "log?q=review",
        "log, text in none": "log?q=nowhere",
        "log, by state and agent": "log?state=applied&agent=agent-1",
        "refusals and set-up": "events",
        "activity, 90 days": "activity?range=90+days",
    }
    print(f"{'ms':<34}{'median':>8}{'worst':>8}{'CPU':>8}   load average {os.getloadavg()[0]:.1f}")
    for command in ("queue", "log", f"blame {BUSY}"):
        run = partial(subprocess.run, [*gate, *command.split()], **where, stdout=subprocess.DEVNULL, check=True)
        report(f"gate {command}", run, runs, COMMAND_MS)
    with subprocess.Popen([*gate, "console"], **where, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.findall(r"http://[^/]+", server.stdout.readline())[0]
            http = httpx2.Client(base_url=url, headers={"origin": url}, trust_env=False, timeout=60)
            base = http.post("/", data={"passphrase": PASSPHRASE}).headers["location"]
            # The first page starts the background verification, so these times include living with it.
            for name, place in pages.items():
                report(name, lambda place=place: http.get(base + place).raise_for_status(), runs, PAGE_MS, server.pid)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=100_000)
    parser.add_argument("--queued", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=15)
    parser.add_argument("--keep", type=Path, help="build in this folder, or use what an earlier run built there")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.keep or Path(scratch)).resolve()
        if not Home(folder / "state").is_set_up:
            build(folder, args.changes, args.queued)
        measure(folder, args.runs)


if __name__ == "__main__":
    main()
