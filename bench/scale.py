"""Whether time and memory grow faster than the work, at ten and a hundred times the usual files and queue."""

import subprocess
import time
from concurrent.futures import ProcessPoolExecutor

from rig import GATE, NUMBERS, TOKEN, cpu_seconds, ms, note, rate, resident, row, spin, table, text_of, timed, world

SIZES = (100, 1000, 10_000)


def command(w, *arguments):
    return ms(timed(lambda: subprocess.check_output([GATE, *arguments], cwd=w.root, env=w.env), 5))


def everyday(w):
    """What a user waits for, whatever else the gate has to keep."""
    file = w.root / "CLAUDE.md"
    size = file.stat().st_size

    def write():
        time.sleep(0.02)
        w.append("CLAUDE.md", f"- {TOKEN}{next(NUMBERS)}\n")

    yield "a note, proposed and applied", ms(timed(lambda: w.propose("MEMORY.md", w.read("MEMORY.md") + note()), 40))
    yield "a held write, until it is gone", ms(timed(lambda: spin(lambda: file.stat().st_size == size), 40, write))
    for name in ("status", "queue", "log", "verify"):
        yield f"`gate {name}`", command(w, name)
    yield "a start", ms(timed(w.start, 1, w.stop))
    time.sleep(3)
    before = cpu_seconds(w)
    time.sleep(30)
    yield "CPU when idle, over 30 s", f"{(cpu_seconds(w) - before) / 30:.2%}"
    yield "resident", resident(w)


def files(count):
    with world({f"memory/{n // 100}/{n}.md": text_of(3000) for n in range(count)}, start=False) as w:
        yield "the first start", ms(timed(w.start, 1))
        yield from everyday(w)


def queue(count):
    with world() as w:
        with ProcessPoolExecutor(20) as pool:
            yield "held a second, while it fills", f"{rate(w, pool, count, True):.0f}"
        yield from everyday(w)


if __name__ == "__main__":
    for title, measure in (("guarded files of 3 KB", files), ("changes in the queue", queue)):
        columns = [dict(measure(size)) for size in SIZES]
        table(title, *(f"{size:,}" for size in SIZES))
        for name in columns[0]:
            row(name, *(column[name] for column in columns))
