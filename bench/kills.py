"""Kill the daemon at random moments under load, and check after each restart that nothing was lost or let through.

    python bench/kills.py --kills 1000 --seed 1

The load is proposals, two-file patches, forbidden direct writes and an operator's approvals, all at once. The critic
is scripted. A failing round stops the run and leaves its folder.
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent / "tests"
sys.path[:0] = [str(TESTS), str(TESTS / "faults")]


def main() -> None:
    import random_kills

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    folder, start = Path(tempfile.mkdtemp(prefix="gate-kills-")).resolve(), time.monotonic()
    print(f"Working in {folder}", file=sys.stderr)
    promised = held = 0
    for done, one in enumerate(random_kills.run(folder, args.kills, args.seed), 1):
        promised, held = promised + len(one.promised), held + len(one.held)
        if done % 100 == 0 or done == args.kills:
            seconds = time.monotonic() - start
            print(f"{done} kills passed: {promised} acknowledged writes and {held} held texts intact, {seconds:.0f} s")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
