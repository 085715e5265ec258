"""While the system service's daemon is down, the kernel holds the folders that it was only watching."""

import json
import os

import jail as jails
import pytest
import rigs
from rigs import flags
from world import NOTE, RULES, wait

SWAPS = (
    "mv src other",
    "mv packages/x packages/y",
    "mv packages other",
    "ln -sf /dev/null GEMINI.md",
    "mv texts other",
    "mv shared/rules shared/other",
    "mv ../project ../other",
)
WORK = "for f in . src packages packages/x texts; do echo 1 > $f/a; sed -i s/1/2/ $f/a; rm $f/a; done"


def lay_out(world):
    for name in ("src/AGENTS.md", "packages/x/AGENTS.md", "texts/gemini.txt", "shared/rules/a.md", ".claude/CLAUDE.md"):
        world.write(name, RULES)
    (world.root / "GEMINI.md").symlink_to("texts/gemini.txt")
    (world.root / ".claude/rules").symlink_to("../shared/rules")


@pytest.fixture(scope="module")
def world():
    with rigs.rig(rigs.Locked, prepare=lay_out) as world:
        yield world


def shell(world, script, **more):
    return world.run_as(jails.NOBODY, "bash", "-ec", script, **more)


def assert_held(world, *scripts):
    for script in (*SWAPS, *scripts):
        assert "not permitted" in shell(world, script, code=1)


def test_after_a_clean_stop_and_until_the_next_start(world):
    shell(world, WORK)
    for name in ("GEMINI.md", ".claude/rules/a.md"):
        assert world.propose(name, RULES + NOTE)["state"] == "applied"
        assert (world.read(name), flags((world.root / name).resolve())) == (RULES + NOTE, "i")
    world.stop()
    assert_held(world)
    world.start()
    shell(world, WORK)
    assert (flags(world.root / "src/AGENTS.md"), flags(world.root / ".claude")) == ("i", "a")


def test_after_a_kill_with_a_new_file_a_lift_and_a_ledger_that_is_gone(world):
    assert world.propose("new/AGENTS.md", NOTE)["state"] == "applied"
    world.order("lift", workspace=str(world.root), pid=os.getpid(), paths=["*"], seconds=600)
    assert flags(world.root / "CLAUDE.md") == ""
    ledger, aside = world.home.store.parent, world.home.root / "aside"
    world.daemon.kill()
    world.daemon.wait()
    ledger.rename(aside)
    world.stop(kill=True)
    assert_held(world, "mv new other", "echo more >> CLAUDE.md")
    assert world.as_service("serve").wait() != 0
    assert_held(world)
    aside.rename(ledger)
    world.home.pins.write_text("[{")
    world.start()
    shell(world, WORK)
    assert "new/AGENTS.md" in json.loads(world.home.pins.read_text())[0]["names"]


def test_a_link_put_in_the_way_leads_no_flag_elsewhere(world):
    shell(world, "mkdir -p ~/elsewhere/x; touch ~/elsewhere/x/AGENTS.md")
    world.daemon.kill()
    world.daemon.wait()
    shell(world, "mv packages old; ln -s ~/elsewhere packages")
    world.stop(kill=True)
    assert {flags(world.user / name) for name in ("elsewhere", "elsewhere/x", "elsewhere/x/AGENTS.md")} == {""}
    world.start()
    wait(lambda: not (world.root / "packages").is_symlink(), "the link to be taken back")
    assert "its own user" in shell(world, "gate pin", code=1)
