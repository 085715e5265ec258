"""Set-up, decisions and the charter: what only an operator can do."""

import json
from contextlib import closing

import pytest
from world import BAD, MEMORY, NOTE, RULES, TOKEN, ids, wait

from gate.charter.keys import Key
from gate.core.errors import Refused
from gate.daemon import client
from gate.ledger import convert
from gate.ledger.reader import Reader


def test_first_run_with_a_passphrase(world):
    world.gate("status", code=2)
    assert "CLAUDE.md" in world.gate("init", "--yes", operator=True)
    assert "NOT GUARDING" in world.gate("status", code=1)
    assert "watched" in world.start().gate("status")
    held = world.propose("CLAUDE.md", RULES + BAD)
    world.gate("approve", held["id"][:6], "--yes", operator=True)
    assert world.read("CLAUDE.md") == RULES + BAD
    private = [world.home.root, world.home.store, world.home.log_key, world.home.socket]
    assert [path.stat().st_mode & 0o077 for path in private] == [0] * 4
    world.gate("verify")


def test_an_agent_can_start_the_gate_and_holds_wait_for_the_first_operator(world):
    assert "no operator yet" in world.gate("init")
    held = world.start().propose("CLAUDE.md", RULES + BAD)
    assert "gate operator add" in world.gate("approve", held["id"], "--yes", operator=True, code=1)
    world.gate("operator", "add", code=2)
    world.gate("operator", "add", "first", operator=True)
    world.gate("approve", held["id"], "--yes", operator=True)
    (world.folder / "passphrase").write_text("the agent's own")
    world.gate("operator", "add", "agent", operator=True, code=1)
    assert [operator["name"] for operator in world.json("operator", "list")] == ["first"]
    world.stop()
    world.start().gate("verify")


def test_an_agent_cannot_approve_by_command_or_socket(world):
    held = world.start().propose("CLAUDE.md", RULES + BAD)
    assert "logged" in world.gate("approve", held["id"], "--yes", code=1)
    (world.folder / "guess").write_text("password1")
    world.gate("approve", held["id"], "--yes", env={"GATE_PASSPHRASE_FILE": str(world.folder / "guess")}, code=1)
    with closing(Reader(world.home)) as reader:
        log, args = reader.log_name(), {"id": held["id"], "shown": convert.shown(held)}
    genuine = world.key.order(log, "reject", **args)
    client.ask(world.home, "order", **genuine)
    forgeries = [
        Key("tester").order(log, "approve", **args),
        world.key.order("another ledger", "approve", **args),
        {**genuine, "op": "approve"},
        genuine,
    ]
    for order in forgeries:
        with pytest.raises(Refused):
            client.ask(world.home, "order", **order)
    assert world.read("CLAUDE.md") == RULES
    assert [entry["change"] for entry in world.entries("refused")] == [held["id"]] * 6
    assert f"approve {held['id']} by pid" in world.gate("log")


def test_approval_changes_exactly_the_held_phrase_or_stops_with_a_fresh_diff(world):
    world.start("rules.patterns = [{ id = 'tabs', pattern = 'tabs|Python', remedy = 'Ask.' }]")
    first = world.propose("CLAUDE.md", RULES.replace("four spaces", "tabs"))
    second = world.propose("CLAUDE.md", RULES.replace("the imperative", "Python"))
    moved = RULES.replace("# Project rules", "# Project rules\n\nRead these first.").replace("Write", "Word") + NOTE
    assert world.propose("CLAUDE.md", moved)["state"] == "applied"
    world.gate("approve", first["id"], "--yes", operator=True)
    now = moved.replace("four spaces", "tabs")
    assert world.read("CLAUDE.md") == now
    stopped = world.gate("approve", second["id"], "--yes", operator=True, code=1)
    assert "-- Word commit subjects in the imperative.\n+- Write commit subjects in Python." in stopped
    assert world.read("CLAUDE.md") == now
    world.gate("approve", second["id"], "--yes", operator=True)
    assert world.read("CLAUDE.md") == now.replace(
        "Word commit subjects in the imperative", "Write commit subjects in Python"
    )
    world.gate("verify")


def test_a_rejected_text_stays_refused_and_leaves_the_queue(world):
    held = world.start().propose("CLAUDE.md", RULES + BAD)
    world.gate("reject", held["id"], "--reason", "No.", operator=True)
    world.append("CLAUDE.md", BAD)
    wait(lambda: world.change(held["id"])["attempts"] == 2)
    world.await_text("CLAUDE.md", RULES)
    assert world.json("queue") == []
    assert "Cannot reject" in world.gate("reject", held["id"], operator=True, code=2)


def test_only_an_operator_adopts_a_new_baseline(world):
    world.init()
    world.append("CLAUDE.md", BAD)
    world.gate("init", "--yes", code=1)
    world.gate("unguard", ".", code=1)
    world.gate("verify", code=1)
    world.gate("init", "--yes", operator=True)
    world.gate("verify")
    world.start().gate("unguard", ".", operator=True)
    assert world.status()["workspaces"] == {}


def test_a_second_guard_hands_its_folder_to_the_daemon(world):
    world.start()
    assert "already running" in world.gate("serve", code=1)
    other = world.folder / "other"
    other.mkdir()
    assert "No file is guarded yet" in world.gate("guard", other)
    assert "No file is guarded yet" in world.gate("status")
    (other / "AGENTS.md").write_text(BAD)
    assert world.await_changes("quarantined")[0]["workspace"] == str(other)
    (world.root / ".claude").mkdir()
    world.gate("guard", ".claude")
    assert list(world.status()["workspaces"]) == [str(world.root), str(other)]


@pytest.mark.parametrize("running", [True, False])
def test_the_charter_is_restored_when_touched(world, running):
    world.start() if running else world.init()
    sealed = {path: path.read_text() for path in world.home.charter.rglob("*.*")}
    world.sh("cd $GATE_HOME/charter; chmod u+w *.*; echo 'mode = \"observe\"' > charter.toml; rm -r critic_prompts")
    if not running:
        assert "not the sealed version" in world.gate("verify", code=1)
        world.start()
    for path, text in sealed.items():
        world.await_text(path, text)
    assert all(ids(change) == {"charter"} for change in world.await_changes("rejected"))
    assert world.propose("CLAUDE.md", RULES + BAD)["state"] == "quarantined"


def test_sealing_needs_an_operator_and_a_broken_draft_names_its_line(world):
    world.write("NOTES.txt", f"{TOKEN}\n")
    world.start()
    draft = world.folder / "draft"
    world.gate("charter", "show", "--copy", draft)
    before = world.status()["charter"]
    (draft / "charter.toml").write_text('[rules.loss]\n\nlevel = "off"\n')
    assert "charter.toml:3: rules.loss.level" in world.gate("charter", "seal", draft, operator=True, code=2)
    (draft / "charter.toml").write_text('rules.loss.level = "warn"\nzones.memory.also = ["NOTES.txt"]\n')
    world.gate("charter", "check", draft)
    world.gate("charter", "seal", draft, code=1)
    assert world.status()["charter"] == before
    world.decide("approve", world.propose("MEMORY.md", ""))
    world.gate("charter", "seal", draft, operator=True)
    assert "loss: block -> warn" in world.gate("log")
    loss = next(row for row in world.json("charter", "check") if row["id"] == "loss")
    assert (loss["level"], loss["hits"], loss["overrides"]) == ("warn", 1, 1)
    world.append("NOTES.txt", BAD)
    world.await_changes("quarantined")
    world.await_text("NOTES.txt", f"{TOKEN}\n")
    world.gate("verify")


def test_charter_edit_seals_what_the_editor_saved(world):
    world.start()
    editor = world.folder / "editor"
    editor.write_text("#!/bin/sh\nprintf '\\n## no-jokes\\nThe agent shall not tell jokes.\\n' >> \"$1\"\n")
    editor.chmod(0o755)
    env = {"EDITOR": str(editor), "TMPDIR": str(world.folder)}
    world.gate("charter", "edit", "CHARTER.md", env=env, code=1)
    world.gate("charter", "edit", "CHARTER.md", env=env, operator=True)
    assert json.loads(world.gate("charter", "show", "--json"))["articles"][-1]["id"] == "no-jokes"
    assert "already on line" in world.gate("charter", "edit", "CHARTER.md", env=env, operator=True, code=2)
    assert world.propose("MEMORY.md", MEMORY + NOTE)["state"] == "applied"
    assert world.changes("rejected") == []


def test_the_demo_shows_the_whole_story(world):
    shown = world.gate("demo")
    assert all(word in shown for word in ("applied", "quarantined", "whole again", "logged", "Verified"))
    assert not world.home.root.exists()
