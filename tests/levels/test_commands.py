"""The commands that need more than the socket, under the system service."""

import json
import re
import shlex

import console_kit
import jail as jails
import pytest
import rigs
from rigs import SERVICE, STRANGER, flags
from world import BAD, MEMORY, NOTE, RULES, wait


@pytest.fixture(scope="module")
def world():
    with rigs.rig(rigs.Locked) as world:
        yield world


def test_review_and_the_console_decide_from_the_operators_account(world):
    world.propose("CLAUDE.md", RULES + BAD)
    assert "Nothing is held" in world.operator("review", feed="a\n")
    assert (world.read("CLAUDE.md"), flags(world.root / "CLAUDE.md")) == (RULES + BAD, "i")

    held = world.propose("MEMORY.md", MEMORY + BAD.upper())
    program = rigs.as_user(jails.NOBODY, world.program, groups=[SERVICE])
    with console_kit.console(world, program=program) as served:
        visitor = console_kit.Visitor(served.url).log_in()
        pages = [visitor.get(link) for link in set(visitor.page.links(visitor.base))]
        assert len(pages) > 3
        assert {page.response.status_code for page in pages} == {200}
        visitor.submit(visitor.open(held), "approve")
    assert world.read("MEMORY.md") == MEMORY + BAD.upper()


def test_root_makes_a_backup_and_goes_back_to_it(world):
    backup, later = world.user / "backup", world.user / "later"
    assert "Run it with sudo" in world.operator("backup", backup, code=1)
    assert "Backed up" in world.sudo("backup", backup)
    world.run_as(jails.NOBODY, "sh", "-ec", f"mkdir {later}; cp CLAUDE.md {later}; gate guard {later}")
    assert flags(later / "CLAUDE.md") == "i"
    assert "Stop it" in world.sudo("backup", "--restore", backup, code=3)
    world.stop()
    assert "sudo systemctl start" in world.sudo("backup", "--restore", backup)
    world.start()
    assert (flags(world.root / "CLAUDE.md"), flags(later / "CLAUDE.md")) == ("i", "")
    assert world.propose("CLAUDE.md", world.read("CLAUDE.md") + NOTE)["state"] == "applied"
    assert "restored from a backup" in world.operator("verify")
    assert "Permission denied" in world.run_as(jails.NOBODY, "cat", world.home.log_key, groups=[SERVICE], code=1)


def test_gate_run_names_the_agent_and_hides_the_ledger_from_an_operators_account(world):
    jails.require_bubblewrap()
    script = f"""! ls $GATE_HOME/ledger; ! cat {world.folder}/passphrase; ! echo more >> CLAUDE.md
        printf %s {shlex.quote(NOTE)} | gate propose AGENTS.md --from -; gate status --json"""
    said = world.operator("run", "--agent", "inmate", "--", "bash", "-ec", script)
    assert len(re.findall("No such file|Permission denied|not permitted", said)) == 3
    assert json.loads(re.search(r"(?m)^{.*", said)[0])["level"] == "locked"
    assert (world.changes()[-1]["origin"]["agent"], world.read("AGENTS.md")) == ("inmate", NOTE)

    propose = f"echo | {world.program} propose {world.root}/MEMORY.md --from -"
    said = world.run_as(STRANGER, world.program, "run", "sh", "-c", propose, cwd="/tmp", code=2)
    assert "another user's workspace" in said
    assert "a name other than" in world.operator("run", "--agent", "a\nb", "true", code=125)
    wait(lambda: not list(world.home.agents.iterdir()), "the agents' folders to go")


def test_a_backup_of_a_users_own_gate_is_refused(world):
    own = world.folder / "own"
    world.run_as(jails.NOBODY, "env", f"GATE_HOME={own}", world.program, "init", "--yes", world.user)
    world.stop()
    assert "a user's own gate" in world.sudo("backup", "--restore", own, code=2)
    world.start()
