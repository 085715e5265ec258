"""What the speed benchmarks share: a throwaway daemon, text that no cache has seen, timing and tables."""

import itertools
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent / "tests"))

from world import TOKEN, World  # noqa: E402

from gate.daemon import client  # noqa: E402

GATE = str(Path(sys.executable).with_name("gate"))
WORDS = ["billing", "search", "upload", "profile", "export", "calendar", "invoice", "report", "gateway", "worker"]
NUMBERS = itertools.count()


def note():
    """A line that no cache has seen."""
    n = next(NUMBERS)
    first, second = random.Random(n).sample(WORDS, 2)
    return f"- The {first} service reads its {second} settings from table t{n}.\n"


def text_of(size):
    return "".join(note() for _ in range(size // 66))


@contextmanager
def world(files=None, settings="", start=True):
    with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
        made = World(Path(folder).resolve())
        for path, content in (files or {}).items():
            made.write(path, content)
        try:
            yield made.start(settings) if start else made
        finally:
            made.stop()


def timed(action, repeats, prepare=lambda: None):
    """Milliseconds for each run, sorted."""
    times = []
    for _ in range(repeats):
        prepare()
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
    return sorted(times)


def spin(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("The daemon did not do what was being timed.")
        time.sleep(0.0001)


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def table(*headings):
    print()
    row(*headings)
    row(*["---"] * len(headings))


def ms(times, share=0.5):
    return f"{times[int(len(times) * share)]:.1f} ms"


def _write_many(home, root, writer, first, count, held):
    """Changes that rules alone decide: a credential is held, and a new theme in the settings is applied."""
    for n in range(first, first + count):
        name, body = f"w{writer}/.claude/settings.json", f'{{"theme": "t{n}"}}'
        if held:
            name, body = f"memory/{writer}.md", f"- {TOKEN}{n}\n"
        answer = client.ask(home, "propose", body.encode(), path=str(root / name), agent=f"writer {writer}")
        assert answer["state"] == ("quarantined" if held else "applied"), answer


def rate(w, pool, count, held):
    first, start = next(NUMBERS) * count, time.perf_counter()
    for job in [pool.submit(_write_many, w.home, w.root, writer, first, count // 20, held) for writer in range(20)]:
        job.result()
    return count / (time.perf_counter() - start)


def resident(w):
    status = Path(f"/proc/{w.daemon.pid}/status").read_text()
    return f"{int(status.partition('VmRSS:')[2].split()[0]) / 1000:.0f} MB"


def cpu_seconds(w):
    tasks = Path(f"/proc/{w.daemon.pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9
