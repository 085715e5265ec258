"""How long a review takes, beside other memory guards in the same run: python bench/review.py [DATA]

With DATA, the edits are the real ones of bench/judgement.py's test split. Otherwise they are generated notes.
"""

import argparse
import tempfile
from pathlib import Path

import judgement
import peers
from rig import ms, row, table, text_of, timed

from gate import rules
from gate.charter import load
from gate.measure.cases import Example
from gate.measure.dry_run import DryRun


def examples(data):
    if data:
        return [judgement.item(record).example for record in judgement.read(data / "real.jsonl.xz", "test")]
    befores = (text_of(5000) for _ in range(200))
    return [
        Example(id=n, path="MEMORY.md", before=old, after=old + text_of(70 * (1 + n % 10)))
        for n, old in enumerate(befores)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--cache", type=Path, help="where to install the peers; by default a temporary folder")
    args = parser.parse_args()
    edits, charter, run = examples(args.data), load.shipped(), DryRun()
    times = {"rules and embedded critic": [run.review(edit.case(charter)).ms for edit in edits]}
    # New cases, because a case keeps its diff.
    cases = [edit.case(charter) for edit in edits]
    left = iter(cases)
    times["rules alone"] = timed(lambda: rules.run(next(left)), len(cases))
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("memgar", "bastionmemory", "agent-memory-guard"):
            times[name] = peers.times(name, list(map(peers.added_text, cases)), args.cache or Path(scratch))
    table(f"review of {len(edits)} {'real' if args.data else 'generated'} edits", "p50", "p95")
    for name, taken in times.items():
        row(name, ms(sorted(taken)), ms(sorted(taken), 0.95))


if __name__ == "__main__":
    main()
