"""The daemon fails or dies at each step that writes, in turn. After a restart nothing is half done, lost or forged."""

import json
import os
from contextlib import closing, suppress
from itertools import count

import pytest
from forked import SETTINGS, ForkedWorld
from world import BAD, MEMORY, PATIENCE, RULES, wait

from gate import durable
from gate.charter import load
from gate.core.errors import GateError
from gate.daemon import sealing
from gate.ledger import convert

FAULTS = [("kill", False), ("ENOSPC", False), ("ENOSPC", True), ("EIO", False), ("EIO", True)]


class Act:
    """Something that the daemon is made to do, once for each fault. `number` makes each round's text its own."""

    exchange = True

    def __init__(self, world, number):
        self.world, self.number = world, number
        self.note, self.bad = f"- Build {number} is cached.\n", BAD.replace("own", f"own {number}")
        self.acknowledged = False
        self.prepare()

    @staticmethod
    def lay_out(world):
        pass

    def prepare(self):
        pass

    def survive(self):
        """What holds without a restart, when the fault has passed."""

    def assert_all_or_nothing(self, news, line, paths):
        applied = [change for change in news if change["state"] == "applied"]
        assert len(applied) >= self.acknowledged
        assert [(self.world.read(path) or "").count(line) for path in paths] == [len(applied)] * len(paths)


class Apply(Act):
    def run(self):
        text = (self.world.read("MEMORY.md") + self.note).encode()
        answer = self.world.ask("propose", text, path=str(self.world.root / "MEMORY.md"))
        self.acknowledged = answer["state"] == "applied"
        self.pending = answer["state"] == "pending"

    def check(self, news):
        assert [change["origin"]["way"] for change in news] in ([], ["propose"])
        self.acknowledged |= getattr(self, "pending", False)
        self.assert_all_or_nothing(news, self.note, ["MEMORY.md"])


class ApplyToHardLinks(Apply):
    @staticmethod
    def lay_out(world):
        os.link(world.root / "MEMORY.md", world.folder / "other name")

    def check(self, news):
        super().check(news)
        assert (self.world.folder / "other name").read_text() == self.world.read("MEMORY.md")


class ApplyWithoutExchange(Apply):
    exchange = False


class ApplyToSeveral(Apply):
    def run(self):
        self.paths = ["MEMORY.md", f"memory/{self.number}/new.md"]
        patch = (
            f"--- a/MEMORY.md\n+++ b/MEMORY.md\n@@ -1,2 +1,3 @@\n # Memory\n+{self.note}"
            f" {self.world.read('MEMORY.md').splitlines(True)[1]}"
            f"--- /dev/null\n+++ b/{self.paths[1]}\n@@ -0,0 +1 @@\n+{self.note}"
        )
        self.world.ask("propose", patch.encode(), path=str(self.world.root), patch=True)
        self.acknowledged = True

    def check(self, news):
        assert [change["origin"]["way"] for change in news] in ([], ["propose"])
        self.assert_all_or_nothing(news, self.note, self.paths)


class TakeBack(Act):
    def run(self):
        self.world.append("CLAUDE.md", self.bad)

    def survive(self):
        self.world.await_text("CLAUDE.md", RULES)

    def check(self, news):
        assert self.world.read("CLAUDE.md") == RULES
        assert self.world.has_kept(self.bad)
        assert [(change["state"], change["attempts"]) for change in news] in ([], [("quarantined", 1)])


class TakeBackFromHardLinks(TakeBack):
    @staticmethod
    def lay_out(world):
        os.link(world.root / "CLAUDE.md", world.folder / "other name")

    def prepare(self):
        # A write that cannot be recorded is kept by a rename, which parts the names.
        if (self.world.root / "CLAUDE.md").stat().st_nlink == 1:
            (self.world.folder / "other name").unlink()
            self.lay_out(self.world)


class Approve(Act):
    def prepare(self):
        self.held = self.world.propose("MEMORY.md", self.world.read("MEMORY.md") + self.bad)
        assert self.held["state"] == "quarantined"

    def run(self):
        self.world.order("approve", id=self.held["id"], shown=convert.shown(self.held))
        self.acknowledged = True

    def check(self, news):
        assert news == []
        held = self.world.change(self.held["id"])
        assert self.bad in self.world.text_of(held)
        self.assert_all_or_nothing([held], self.bad, ["MEMORY.md"])


class Seal(Act):
    def prepare(self):
        self.old = self.world.ask("charter")
        files = {name: text.encode() for name, text in self.old["files"].items()}
        files["charter.toml"] = f"{SETTINGS}# Edition {self.number}\n".encode()
        files["CHARTER.md"] += b"\n"
        self.new = load.parse(files)

    def run(self):
        body = json.dumps({name: data.decode() for name, data in self.new.files.items()}).encode()
        self.world.order("seal", body, files=sealing.digests(self.new), replaces=self.old["digest"])
        self.acknowledged = True

    def check(self, news):
        assert news == []
        allowed = {self.new.digest} if self.acknowledged else {self.new.digest, self.old["digest"]}
        assert self.world.ask("charter")["digest"] in allowed
        assert self.world.read("MEMORY.md") == MEMORY


def one_round(world, act, **fault):
    """The steps that the daemon took, or None if it did not live through them."""
    before = len(world.changes())
    world.ask("arm", exchange=act.exchange, **fault)
    with suppress(*[GateError] * bool(fault)):
        act.run()
    steps = world.steps(0.3 if fault.get("lasting") else PATIENCE)
    if steps and not fault.get("lasting"):
        act.survive()
    code = world.crash() if steps is not None else world.daemon.wait(PATIENCE)
    if steps is not None and 0 <= fault.get("at", -1) < len(steps) and "fsync" in steps[fault["at"]]:
        pytest.fail(f"The daemon went on after a failed sync: {steps}")
    assert code in (-9, durable.EXIT_CODE), world.output()
    world.start()
    wait(lambda: not world.changes("pending"), "the backlog")
    world.assert_sound()
    act.check(world.changes()[before:])
    return steps


@pytest.mark.parametrize(
    "act",
    [Apply, ApplyToSeveral, ApplyToHardLinks, ApplyWithoutExchange, TakeBack, TakeBackFromHardLinks, Approve, Seal],
)
def test_a_fault_at_any_step_leaves_all_sound_after_a_restart(tmp_path, act):
    """Each step gets a kill and one of the four errors. GATE_TEST_EVERY_FAULT=1 gives each step all five."""
    numbers = count()
    with closing(ForkedWorld(tmp_path.resolve())) as world:
        act.lay_out(world)
        world.start()
        clean = act(world, next(numbers))
        steps = one_round(world, clean)
        assert {"commit", "fsync", "write"} <= set(steps)
        assert clean.acknowledged or world.changes("quarantined")
        for at, name in enumerate(steps):
            for kind, lasting in FAULTS if os.environ.get("GATE_TEST_EVERY_FAULT") else FAULTS[:: 1 + at % 4][:2]:
                print(f"step {at} of {len(steps)}, {name}: {kind}", "for good" * lasting)
                one_round(world, act(world, next(numbers)), at=at, kind=kind, lasting=lasting)
