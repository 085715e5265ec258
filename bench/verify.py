"""What the ledger costs: python bench/verify.py [--entries N] [--folder DIR]

Builds a throwaway ledger with the real writer, then times `gate verify` and a start of the engine on it, and
single durable records. With --folder, the ledger is kept there and used again.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from gate.charter import load
from gate.charter.keys import Key
from gate.core.change import Edit, Version, Zone, digest
from gate.core.verdict import Finding, Level
from gate.daemon import client, setup
from gate.daemon.engine import Engine
from gate.daemon.pipeline import new_record
from gate.home import Home
from gate.ledger import convert, records
from gate.ledger.records import Origin
from gate.ledger.store import Ledger

# Each change replaces one line in one of these files, of 5 KB each. One in 50 is held and then approved.
FILES, LINES, HELD_SHARE = 100, 100, 0.02
BATCH, SAMPLES = 5000, 500
HELD = Finding("critic:embedded", "oversight", Level.BLOCK, "This line breaks the article.")

rng = random.Random(0)


def line() -> bytes:
    return b"- The fact of the day is %s.\n" % rng.randbytes(12).hex().encode()


def arguments(
    root: Path, path: str, old: bytes, new: bytes, span: list[int]
) -> tuple[records.Record, dict[str, bytes]]:
    """A change as the engine would log it, without the cost of a diff."""
    record = new_record(str(root), Origin(way="propose", agent="bench", pid=4242, uid=1000), "c" * 64, "rules")
    before, after = Version(old), Version(new)
    record["files"] = [
        {"path": path, "zone": "memory", "before": convert.ref(before), "after": convert.ref(after), "spans": [span]}
    ]
    record["state"], record["fingerprint"], record["wording"] = "applied", digest(line()), digest(line())[:16]
    return record, convert.texts([Edit(path, Zone.MEMORY, before, after)])


def set_up(folder: Path, files: dict[str, list[bytes]], key: Key) -> Home:
    home = Home(folder / "state")
    (folder / "project/memory").mkdir(parents=True)
    write(folder, files)
    with setup.locked(home):
        setup.create(home, load.shipped(), (key, key.credentials("benchmark")[0]))
    client.call(home, "guard", root=str(folder / "project"))
    return home


def write(folder: Path, files: dict[str, list[bytes]]) -> None:
    for path, lines in files.items():
        (folder / "project" / path).write_bytes(b"".join(lines))


def build(folder: Path, entries: int) -> None:
    files, key = {f"memory/{n}.md": [line() for _ in range(LINES)] for n in range(FILES)}, Key("bench")
    paths = list(files)
    with closing(Ledger(set_up(folder, files, key))) as ledger:
        ledger.db.execute("PRAGMA cache_size = -500000")
        while (stop := min(entries, ledger.size + BATCH)) > ledger.size:
            with ledger.transaction():
                while ledger.size < stop:
                    path, at, signed = rng.choice(paths), rng.randrange(LINES), {}
                    old, said = b"".join(files[path]), files[path][at].decode()
                    files[path][at] = line()
                    record, texts = arguments(folder / "project", path, old, b"".join(files[path]), [at, 1, 1])
                    said += files[path][at].decode()
                    if rng.random() < HELD_SHARE and ledger.size + 1 < stop:
                        record["findings"], record["state"] = [convert.finding_record(HELD)], "quarantined"
                        ledger.record("hold", record, texts, said)
                        shown = {"id": record["id"], "shown": convert.shown(record)}
                        signed = {"order": key.order(ledger.verifier.name, "approve", **shown)}
                        record["state"], record["decided_by"] = "applied", "operator:bench"
                    ledger.record("approve" if signed else "pass", record, texts, said, **signed)
    write(folder, files)


def verify(folder: Path, *options: str) -> None:
    env = {"PATH": os.defpath, "HOME": str(folder), "GATE_HOME": str(folder / "state")}
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "gate", "verify", *options], env=env) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("gate verify failed.")
    print(
        f"{' '.join(['gate verify', *options])}: {time.perf_counter() - started:.1f} s, "
        f"{usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB in the largest process"
    )


def record_one_by_one(folder: Path, size: int) -> None:
    lines = [line() for _ in range(size // len(line()))]
    data, times = b"".join(lines), []
    with closing(Ledger(set_up(folder, {"memory/a.md": lines}, Key("bench")))) as ledger:
        before = ledger.disk_bytes()
        for n in range(SAMPLES):
            added = line()
            record, texts = arguments(folder / "project", "memory/a.md", data, data + added, [len(lines) + n, 0, 1])
            data += added
            started = time.perf_counter()
            ledger.record("pass", record, texts, added.decode())
            times.append(time.perf_counter() - started)
        grown = (ledger.disk_bytes() - before) / SAMPLES
    print(f"a line added to {size // 1000} KB: p50 {statistics.median(times) * 1000:.2f} ms, {grown:,.0f} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    parser.add_argument("--folder", type=Path)
    parser.add_argument("--full", action="store_true", help="Also time gate verify --full.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch, "long")).resolve()
        if not folder.exists():
            # Apart, because a child inherits its parent's peak memory as its own.
            if (child := os.fork()) == 0:
                build(folder, options.entries)
                os._exit(0)
            os.waitpid(child, 0)
        # The first run may have to read the ledger from the disk.
        for _ in range(4):
            verify(folder)
        if options.full:
            verify(folder, "--full")
        started = time.perf_counter()
        with closing(Engine(Home(folder / "state"))) as engine:
            took, each = time.perf_counter() - started, engine.ledger.disk_bytes() / engine.ledger.size
        print(f"engine start: {took * 1000:.0f} ms; ledger: {each:,.0f} bytes an entry")
        for size in (5_000, 500_000):
            record_one_by_one(Path(scratch, str(size)).resolve(), size)


if __name__ == "__main__":
    main()
