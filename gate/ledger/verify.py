"""Checking the ledger against its signatures, its checkpoints, its index and its texts."""

import json
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from gate.core.errors import Corrupt, Unavailable
from gate.home import Home
from gate.ledger import checkpoint, records
from gate.ledger.authority import Authority
from gate.ledger.checker import MALFORMED, SUMMED, Stretch
from gate.ledger.checkpoint import Checkpoint, Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.reader import Reader

# Signatures are slow to check, and each vouches for every entry before it. So one is checked for each stretch
# of this many entries, a power of two.
STRETCH = 4096
# Up to this length the other signatures are checked too, and SQLite's own structures. Beyond, only on request.
THOROUGH_ENTRIES = 20_000
TEXTS_AT_ONCE = 1 << 15
# How many stretches may be worked on or wait, which bounds the memory.
AHEAD = 8
# Each workspace holds a copy of a recent checkpoint here, which shows a rollback of the whole home.
WITNESS = ".gate/checkpoint"

Kept = Mapping[Path, Checkpoint]


def verify(
    home: Home,
    progress: Callable[[int, int], None] = lambda done, total: None,
    *,
    key: Verifier | None = None,
    since: Path | None = None,
    witnesses: bool = True,
    full: bool = False,
    processes: int = 1,
) -> int:
    """The number of entries, if all is as it was written. Otherwise raises Corrupt, naming the first fault.

    `key` is the key that the ledger must have, and `since` a checkpoint that it must extend.
    """
    from concurrent.futures import BrokenExecutor

    from gate.ledger.crew import crew

    try:
        # Checkpoints first, then one snapshot: whatever the daemon appends meanwhile only makes the log longer.
        with closing(Reader(home)) as reader:
            verifier = verifier_of(reader)
            if key and key.text != verifier.text:
                raise Corrupt("The ledger has another key than the one given, so it is not the same ledger.")
            kept = {home.checkpoint: _latest(home, verifier), **(_witnesses(reader, verifier) if witnesses else {})}
            if since:
                kept[since] = verifier.open(checkpoint.load(since))
        with crew(home, processes if kept[home.checkpoint].size > STRETCH else 1) as start:
            return _Run(start, verifier, kept).check(progress, full)
    except MALFORMED as error:
        raise Corrupt(f"The ledger cannot be read: {error!r}.") from None
    except BrokenExecutor:
        raise Unavailable("A process that was checking the ledger has died. Run this again.") from None


def head(home: Home, reader: Reader, note: bytes) -> None:
    """The quick check before anything is appended: the log ends at `note`, and has signed every kept checkpoint."""
    verifier = verifier_of(reader)
    (size,) = reader.db.execute("SELECT max(seq) + 1 FROM entries").fetchone()
    for place, seen in {home.checkpoint: _latest(home, verifier), **_witnesses(reader, verifier)}.items():
        row = reader.db.execute("SELECT signature FROM entries WHERE seq = ?", (seen.size - 1,)).fetchone()
        if not row or not verifier.accepts(seen, row[0]):
            raise departure(place, seen, size)
    if verifier.open(note).size != size:
        raise Corrupt("The ledger's tree head does not match its entries. Run `gate verify`.")


def verifier_of(reader: Reader) -> Verifier:
    try:
        (body,) = reader.db.execute("SELECT body FROM entries WHERE seq = 0").fetchone()
        return Verifier.parse(json.loads(body)["key"])
    except MALFORMED:
        raise Corrupt("Entry 0, which names the ledger's key, was edited, dropped or moved.") from None


def departure(place: Path, seen: Checkpoint, size: int) -> Corrupt:
    """The fault of a log of this size that does not extend a checkpoint."""
    if seen.size > size:
        return Corrupt(
            f"Entry {size} and later are missing: {place} vouches for {seen.size} entries. The ledger was cut, "
            "or an older copy was put back. To go back to a backup on purpose, use `gate backup --restore`."
        )
    return Corrupt(f"The first {seen.size} entries are not the ones that {place} vouches for.")


def _latest(home: Home, verifier: Verifier) -> Checkpoint:
    # Set-up may have been cut off between putting the store and its first checkpoint in place.
    unfinished = not home.checkpoint.exists() and checkpoint.first(home).exists()
    try:
        return verifier.open(checkpoint.load(checkpoint.first(home) if unfinished else home.checkpoint))
    except OSError as error:
        raise Corrupt(f"The checkpoint {home.checkpoint} cannot be read: {error.strerror}.") from None


def _witnesses(reader: Reader, verifier: Verifier) -> Kept:
    """The workspaces' checkpoints, but for those from before an operator last went back to a backup."""
    recovered = max((records.seconds(entry["time"]) for entry in reader.entries("recover")), default=0)
    kept = {}
    for root in reader.workspaces():
        place = Path(root) / WITNESS
        try:
            if place.stat().st_mtime > recovered:
                kept[place] = verifier.open(checkpoint.load(place))
        except (OSError, Corrupt):
            # The agent can write there. Only a copy that carries our signature is evidence of anything.
            continue
    return kept


class _Run:
    def __init__(self, start: Callable[..., Callable[[], Any]], verifier: Verifier, kept: Kept) -> None:
        self._start, self._verifier, self._kept = start, verifier, kept
        self._tree = Frontier()
        self._sums: Counter[str] = Counter()
        self._authority = Authority(verifier.name, lambda name: start("stored", name)())
        # An edited entry makes its index look wrong too, so other faults wait until every entry has been checked.
        self._fault = ""
        self._later: list[Callable[[], None]] = []

    def check(self, progress: Callable[[int, int], None], full: bool) -> int:
        start = self._start
        outline = start("outline")()
        size, (first_text, text_stop) = outline["size"], outline["texts"]
        thorough = full or size <= THOROUGH_ENTRIES
        sums = {table: start("sum_of", table) for table in SUMMED}
        if thorough:
            self._later.append(start("database"))
        texts = iter(range(first_text, text_stop, TEXTS_AT_ONCE))
        for stop, stretch in self._stretches(size, texts):
            self._take(stretch, stop, thorough)
            progress(stop, size)
        for place, seen in self._kept.items():
            if seen.size > size:
                raise departure(place, seen, size)
        if outline["head"] != [size, self._tree.pack().hex()]:
            raise Corrupt(f"The ledger's tree head does not match its {size} entries.")
        if self._fault:
            raise Corrupt(self._fault)
        self._later += [start("texts", at, at + TEXTS_AT_ONCE) for at in texts]
        self._check_totals(sums)
        for job in self._later:
            job()
        return int(size)

    def _stretches(self, size: int, texts: Iterator[int]) -> Iterator[tuple[int, Stretch]]:
        waiting: deque[tuple[int, Callable[[], Stretch]]] = deque()
        for at in range(0, size, STRETCH):
            stop = min(at + STRETCH, size)
            waiting.append((stop, self._start("stretch", at, stop)))
            # The texts are checked alongside, so that the progress is that of the whole.
            if at % TEXTS_AT_ONCE == 0 and (first := next(texts, None)) is not None:
                self._later.append(self._start("texts", first, first + TEXTS_AT_ONCE))
            while len(waiting) > (AHEAD if stop < size else 0):
                done, result = waiting.popleft()
                yield done, result()

    def _take(self, stretch: Stretch, stop: int, thorough: bool) -> None:
        before = self._tree.copy()
        self._tree.extend(stretch.tree)
        signed = self._verifier.accepts(Checkpoint(stop, self._tree.root()), stretch.signature)
        if thorough or not signed:
            self._later.append(self._start("signatures", self._verifier.text, before, stop))
        if not signed:
            self._later[-1]()
            raise Corrupt(f"Entries {before.size} to {stop - 1} are not the ones that were signed.")
        for place, seen in self._kept.items():
            if before.size < seen.size <= stop:
                part = before.copy()
                part.extend(self._start("tree", before.size, seen.size)())
                if part.root() != seen.root:
                    raise departure(place, seen, stop)
        self._sums.update(stretch.sums)
        try:
            for entry, previous in () if self._fault else stretch.signed:
                self._authority.take(entry, previous)
        except Corrupt as error:
            self._fault = str(error)
        self._fault = self._fault or stretch.fault

    def _check_totals(self, sums: Mapping[str, Callable[[], int]]) -> None:
        changes, said, nonces = self._start("counts")()
        if not changes == said == self._sums["begun"] == self._sums["ended"]:
            raise Corrupt("The index of changes is not what the entries say.")
        for table, total in sums.items():
            if total() != self._sums[table]:
                raise Corrupt(f"The index of {SUMMED[table]} is not what the entries say.")
        if nonces != self._authority.nonces:
            raise Corrupt("The index of operators' orders is not what the entries say.")
