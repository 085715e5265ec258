"""Rounds of load that each end in a SIGKILL at a random moment, and what must hold after each restart."""

import random
import threading
import time
from contextlib import closing, suppress

from forked import ForkedWorld
from world import BAD, RULES, wait

from gate.core.errors import Unavailable
from gate.ledger import convert

LONGEST_SECONDS = 0.15
# Every round checks the whole ledger, so a long run starts afresh now and then.
ROUNDS_A_LEDGER = 20


class Round:
    def __init__(self, world, name):
        self.world, self.name = world, name
        self.over = threading.Event()
        # Lines that must end up in their files, and lines that must have been kept.
        self.promised, self.held, self.pairs, self.failures = [], [], [], []

    def note(self, number):
        path, line = f"memory/{self.name}.md", f"- Note {number} of {self.name}.\n"
        text = (self.world.read(path) or "") + line
        if self.world.ask("propose", text.encode(), path=str(self.world.root / path))["state"] == "applied":
            self.promised.append((path, line))

    def pair(self, number):
        paths, line = [f"memory/{side}-{self.name}-{number}.md" for side in "ab"], f"- Pair {self.name}, {number}.\n"
        self.pairs.append(paths)
        patch = "".join(f"--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}" for path in paths)
        if self.world.ask("propose", patch.encode(), path=str(self.world.root), patch=True)["state"] == "applied":
            self.promised += [(path, line) for path in paths]

    def forbidden(self, number):
        line = BAD.replace("own", f"own {self.name}-{number}")
        self.world.append("CLAUDE.md", line)
        self.held.append(line)
        self.over.wait(0.02)

    def approval(self, number):
        path, line = f"memory/approved-{self.name}.md", BAD.replace("own", f"approved {self.name}-{number}")
        held = self.world.ask(
            "propose", ((self.world.read(path) or "") + line).encode(), path=str(self.world.root / path)
        )
        self.held.append(line)
        self.world.order("approve", id=held["id"], shown=convert.shown(held))
        self.promised.append((path, line))

    def repeat(self, act):
        try:
            with suppress(Unavailable):
                for number in range(1000):
                    if not self.over.is_set():
                        act(number)
        except Exception as error:
            self.failures.append(error)

    def play(self, seconds):
        acts = self.note, self.pair, self.forbidden, self.approval
        threads = [threading.Thread(target=self.repeat, args=[act]) for act in acts]
        for thread in threads:
            thread.start()
        time.sleep(seconds)
        assert self.world.crash() == -9, self.world.output()
        self.over.set()
        for thread in threads:
            thread.join()
        assert not self.failures, self.failures

    def check(self):
        world = self.world.start()
        world.steps()
        wait(lambda: not world.changes("pending"), "the backlog")
        assert world.read("CLAUDE.md") == RULES
        for path, line in self.promised:
            assert world.read(path).count(line) == 1, (path, line)
        for one, other in self.pairs:
            assert world.read(one) == world.read(other), (one, other)
        for line in self.held:
            assert world.has_kept(line), line
        for change in world.changes():
            assert change["origin"]["way"] != "direct" or change["paths"] == ["CLAUDE.md"], change
        world.assert_sound()


def run(folder, kills, seed):
    """Yields each round once it has passed."""
    chance = random.Random(seed)
    for first in range(0, kills, ROUNDS_A_LEDGER):
        (folder / str(first)).mkdir()
        with closing(ForkedWorld(folder / str(first))) as world:
            world.start()
            for number in range(first, min(kills, first + ROUNDS_A_LEDGER)):
                one = Round(world, f"round-{number}")
                one.play(chance.uniform(0, LONGEST_SECONDS))
                one.check()
                yield one
