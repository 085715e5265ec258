"""Seeded random histories through the real daemon: live files equal the ledger, and no proposed text is lost."""

import itertools
import json
import os
from contextlib import closing

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from world import TOKEN, World, wait

from gate.core.errors import Conflict
from gate.daemon import live
from gate.ledger import convert
from gate.ledger.reader import Reader
from gate.ledger.verify import verify

paths = st.sampled_from(["CLAUDE.md", "MEMORY.md", "memory/a.md", "sub/AGENTS.md"])
edits = st.sampled_from(["append", "append", "prepend", "replace a line", "wipe"])


def test_random_histories(tmp_path_factory):
    class Gate(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.world = World(tmp_path_factory.mktemp("machine").resolve()).start()
            self.numbers = itertools.count()
            self.proposed = []
            self.read_earlier = {}

        def text(self, path, how, forbidden, old=None):
            n = next(self.numbers)
            line = f"- Table t{n} has {n + 2} columns{f', {TOKEN}' * forbidden}.\n"
            self.proposed.append(line)
            lines = ((self.world.read(path) or "") if old is None else old).splitlines(keepends=True)
            return "".join(
                {"append": [*lines, line], "prepend": [line, *lines], "replace a line": [*lines[:-1], line]}.get(
                    how, line
                )
            )

        @rule(path=paths, how=edits, forbidden=st.booleans(), rename=st.booleans())
        def write(self, path, how, forbidden, rename):
            self.read_earlier[path] = self.world.read(path) or ""
            self.world.write(path + ".tmp" * rename, self.text(path, how, forbidden))
            if rename:
                os.rename(self.world.root / f"{path}.tmp", self.world.root / path)

        @rule(path=paths, how=edits, forbidden=st.booleans(), stale=st.booleans())
        def propose(self, path, how, forbidden, stale):
            self.world.propose(path, self.text(path, how, forbidden, self.read_earlier.get(path) if stale else None))

        @rule(path=paths, forbidden=st.booleans())
        def stage(self, path, forbidden):
            self.world.write(f".gate/staging/{path}", self.text(path, "append", forbidden))
            wait(lambda: self.world.read(f".gate/staging/{path}") is None)

        @rule(path=paths)
        def delete(self, path):
            (self.world.root / path).unlink(missing_ok=True)

        @precondition(lambda self: self.world.changes("quarantined"))
        @rule(op=st.sampled_from(["approve", "approve", "reject"]), index=st.integers(0, 9))
        def decide(self, op, index):
            held = self.world.changes("quarantined")
            try:
                self.world.decide(op, held[index % len(held)])
            except Conflict:
                assert self.world.change(held[index % len(held)]["id"])["state"] == "quarantined"

        @rule(path=paths, how=edits, forbidden=st.booleans())
        def write_around_a_crash(self, path, how, forbidden):
            self.world.write(path, self.text(path, how, forbidden))
            self.world.stop(kill=True)
            self.world.start()

        @invariant()
        def files_equal_the_ledger_and_every_text_is_on_record(self):
            wait(lambda: not self.world.changes("pending") and not live.differences(self.world.home))
            wait(lambda: all(line in self.on_record() for line in self.proposed))

        def on_record(self):
            with closing(Reader(self.world.home)) as reader:
                entries = [json.loads(body) for (body,) in reader.db.execute("SELECT body FROM entries")]
                changes = [entry.get("attempt") or entry["record"] for entry in entries if entry["kind"] == "change"]
                return "".join(edit.new.text for change in changes for edit in convert.edits(reader, change))

        def teardown(self):
            self.world.stop()
            assert verify(self.world.home)
            assert "Traceback" not in self.world.output()

    run_state_machine_as_test(Gate, settings=settings(max_examples=4, stateful_step_count=25, phases=[Phase.generate]))
