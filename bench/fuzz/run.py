"""Fuzz one of the gate's parsers with atheris (`pip install atheris`).

    python bench/fuzz/run.py patches|socket|hooks [-max_total_time=60] [other libFuzzer options]

An input that raises anything but a refusal, takes over 2 seconds or needs over 1 GB is saved as `crash-*`,
`timeout-*` or `oom-*` in the current folder.
"""

import sys
import tempfile
from pathlib import Path

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests" / "faults"))


def main() -> None:
    with atheris.instrument_imports(include=["gate", "unidiff"]):
        import parsers

    targets = {target.__name__: target for target in parsers.SEEDS}
    if len(sys.argv) < 2 or sys.argv[1] not in targets:
        sys.exit(__doc__)
    target = targets[sys.argv[1]]
    corpus = tempfile.mkdtemp(prefix="gate-fuzz-")
    for number, seed in enumerate(parsers.SEEDS[target]):
        Path(corpus, str(number)).write_bytes(seed)
    limits = ["-max_total_time=60", "-timeout=2", "-rss_limit_mb=1024", "-max_len=4096"]
    atheris.Setup([sys.argv[0], corpus, *limits, *sys.argv[2:]], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
