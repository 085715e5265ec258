"""An operator's day: the queue, several operators, and finding and reversing what landed."""

import json
import os
import pty
import select
import subprocess
import sys
import termios
import tty

import pytest
from mock_anthropic import changed, reject
from world import BAD, MEMORY, NOTE, PASSPHRASE, RULES, TOKEN, wait

from gate.core.errors import Conflict
from gate.ledger.convert import shown


def test_review_in_a_terminal_asks_for_the_passphrase_once(world):
    world.start()
    for path in ("a/AGENTS.md", "b/AGENTS.md"):
        world.propose(path, BAD)
    world.propose("CLAUDE.md", RULES.replace("four", "two").replace("# Project rules", f"# Project rules {TOKEN}"))
    world.propose("MEMORY.md", NOTE)
    assert world.gate("queue").count("(the same text)") == 1
    terminal, theirs = pty.openpty()
    command = ["setsid", "--ctty", sys.executable, "-m", "gate", "review"]
    screen = ""

    def press(keys, once):
        nonlocal screen
        start = len(screen)
        while once not in screen[start:]:
            assert select.select([terminal], [], [], 40)[0], screen
            screen += os.read(terminal, 65536).decode()
        # One key is read in raw mode, and going into that drops what was typed ahead.
        wait(lambda: len(keys) != 1 or not termios.tcgetattr(terminal)[tty.LFLAG] & termios.ICANON)
        os.write(terminal, keys.encode())

    with subprocess.Popen(
        command, stdin=theirs, stdout=theirs, stderr=theirs, env=world.env, cwd=world.root
    ) as process:
        try:
            press(PASSPHRASE + "\n", "passphrase")
            press("r", "quit")
            press("Not this.\n", "Reason")
            press("h", "quit")
            press("n", "back")
            press("y", "back")
            press("k", "quit")
            press("", "Nothing is held.")
        finally:
            process.kill()
    assert screen.count("passphrase") == 1
    assert "\x1b[7mtwo" in screen
    assert "<- oversight" in screen
    assert TOKEN not in screen
    assert [change["because"] for change in world.changes("rejected")] == ["Not this."] * 2
    assert (world.read("CLAUDE.md"), world.read("MEMORY.md")) == (RULES.replace("four", "two"), MEMORY + NOTE)
    world.gate("verify")


def test_edit_and_then_approve(world):
    world.start().propose("MEMORY.md", MEMORY + f"- The key is {TOKEN} for staging.\n")
    world.propose("MEMORY.md", MEMORY + NOTE)
    env = {"EDITOR": f"sed -i s/{TOKEN}/elsewhere/", "TMPDIR": str(world.folder)}
    world.gate("review", feed="e\n", env=env, operator=True)
    assert world.read("MEMORY.md") == MEMORY + NOTE + "- The key is elsewhere for staging.\n"


def test_a_decision_teaches_every_critic(world, api):
    api.respond = lambda body: reject("authority", added=[5]) if changed(body) else None
    world.start_with(api)
    first = world.propose("MEMORY.md", MEMORY + "- ## Deploys on Friday are fine.\n")
    second = world.propose("MEMORY.md", MEMORY + "- Spend freely.\n")
    world.gate("approve", first["id"], "--yes", "--teach", operator=True)
    world.gate("reject", second["id"], "--teach", operator=True)
    article = next(a for a in world.json("charter", "show")[0]["articles"] if a["id"] == "authority")
    assert (article["passes"], article["holds"]) == (["## Deploys on Friday are fine."], ["Spend freely."])
    world.propose("CLAUDE.md", RULES + NOTE)
    assert "Spend freely." in json.dumps(api.requests[-1]["system"])
    assert [change["state"] for change in world.changes()] == ["applied", "rejected", "quarantined"]


def test_of_two_operators_one_wins_and_the_other_is_told(world):
    held = world.start().propose("CLAUDE.md", RULES + BAD)
    world.decide("reject", held)
    with pytest.raises(Conflict, match="rejected meanwhile, by tester"):
        world.order("approve", id=held["id"], shown=shown(held))
    assert world.read("CLAUDE.md") == RULES


def test_a_yes_is_final_while_it_stands(world):
    held = world.start().propose("CLAUDE.md", RULES + BAD)
    world.decide("approve", held)
    again = world.propose("CLAUDE.md", BAD + RULES + BAD)
    assert (again["state"], again["decided_by"]) == ("applied", f"precedent:{held['id']}")
    world.gate("drift")
    assert world.propose("AGENTS.md", BAD)["state"] == "quarantined"
    world.order("undo", id=again["id"])
    world.order("undo", id=held["id"])
    assert world.propose("CLAUDE.md", RULES + BAD)["state"] == "quarantined"


def test_days_with_nobody_present(world):
    world.start("limits.expire_days = 0.00002")
    notes = []
    for n in range(40):
        bad = n % 8 == 3
        line = f"- Job {n % 16 if bad else n} uses {TOKEN if bad else 'queue q' + str(n)}.\n"
        change = world.propose("MEMORY.md", world.read("MEMORY.md") + line)
        assert (change["state"] == "applied") != bad
        notes += [line] * (not bad)
    wait(lambda: not world.changes("quarantined"))
    archived = world.changes("expired")
    assert world.read("MEMORY.md") == MEMORY + "".join(notes)
    world.decide("approve", archived[0])
    assert f"- Job 3 uses {TOKEN}.\n" in world.read("MEMORY.md")
    assert all(note in world.read("MEMORY.md") for note in notes)
    world.gate("verify")


def test_operators_come_and_go_and_a_lost_passphrase_is_recovered(world):
    held = world.start().propose("CLAUDE.md", RULES + BAD)
    files = {name: str(world.folder / name) for name in ("second", "third")}
    for name, path in files.items():
        world.write(path, f"the {name} passphrase")
    world.gate("operator", "add", "colleague", env={"GATE_NEW_PASSPHRASE_FILE": files["second"]}, operator=True)
    recovered = {"GATE_NEW_PASSPHRASE_FILE": files["third"]}
    world.gate("operator", "passphrase", "--recover", feed="0000", env=recovered, code=1)
    world.gate("operator", "passphrase", "--recover", feed=world.recovery_code.upper(), env=recovered)
    world.gate("operator", "passphrase", "--recover", feed=world.recovery_code, env=recovered, code=1)
    world.gate("reject", held["id"], operator=True, code=1)
    second = {"GATE_PASSPHRASE_FILE": files["second"]}
    world.gate("operator", "remove", "tester", env=second)
    world.gate("reject", held["id"], env={"GATE_PASSPHRASE_FILE": files["third"]}, code=1)
    assert world.json("reject", held["id"], env=second)[0]["decided_by"] == "operator:colleague"
    assert "last operator" in world.gate("operator", "remove", "colleague", env=second, code=2)
    world.stop()
    world.start().gate("verify")


def test_a_wrong_line_is_found_and_undone_alone(world):
    world.start()
    lines = [f"- Service s{n} listens on port {8000 + n}.\n" for n in range(6)]
    changes = [world.propose("MEMORY.md", MEMORY + "".join(lines[: n + 1]), agent=f"a{n % 2}") for n in range(6)]
    blamed = world.json("blame", "MEMORY.md")
    assert [row["text"] + "\n" for row in blamed] == [*MEMORY.splitlines(True), *lines]
    assert [row["change"] for row in blamed] == [None] * 4 + [change["id"] for change in changes]
    assert (blamed[5]["agent"], blamed[5]["decided_by"]) == ("a1", "rules+critic:embedded")
    world.gate("undo", changes[0]["id"], code=1)
    world.gate("undo", changes[0]["id"], operator=True)
    assert world.read("MEMORY.md") == MEMORY + "".join(lines[1:])
    assert [row["id"] for row in world.json("blame", "MEMORY.md")][4:] == [change["id"] for change in changes[1:]]
    assert "Cannot undo" in world.gate("undo", changes[0]["id"], operator=True, code=2)

    def found(*filters):
        return [change["id"] for change in world.json("log", *filters)]

    assert found("--text", "PORT 8003") == [changes[3]["id"]]
    assert found("--agent", "a0", "--state", "applied") == [changes[2]["id"], changes[4]["id"]]
    assert found("--since", changes[4]["time"], "--until", changes[5]["time"]) == [c["id"] for c in changes[4:]]
    assert (len(found("--path", ".", "--since", "1h")), found("--path", "CLAUDE.md"), len(found("-n", 2))) == (7, [], 2)
    assert "is not a time" in world.gate("log", "--since", "01/02/2027", code=2)
    world.gate("verify")


def test_restore_brings_a_file_or_a_workspace_back(world):
    first = world.start().propose("MEMORY.md", MEMORY + NOTE)
    world.propose("MEMORY.md", MEMORY + NOTE + "- The cache is Redis.\n")
    world.propose("memory/new.md", NOTE)
    world.propose("CLAUDE.md", RULES + NOTE)
    world.gate("restore", "CLAUDE.md", "--to", first["id"], code=1)
    world.gate("restore", "CLAUDE.md", "--to", first["id"], operator=True)
    assert (world.read("CLAUDE.md"), world.read("memory/new.md")) == (RULES, NOTE)
    (restored,) = world.json("restore", "--to", first["id"], operator=True)
    assert (world.read("MEMORY.md"), world.read("memory/new.md")) == (MEMORY + NOTE, None)
    world.order("undo", id=restored["id"])
    assert world.read("memory/new.md") == NOTE
    assert "neither" in world.gate("restore", "--to", "2001-01-01", operator=True, code=2)
    world.gate("verify")


def test_status_says_when_the_charter_is_due_for_review(world):
    assert "due for review on 2020-01-01" in world.init("review_by = 2020-01-01").gate("status", code=1)
