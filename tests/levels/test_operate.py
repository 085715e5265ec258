"""`gate operate` at level `watched`."""

import shlex
import subprocess
import sys

from world import BAD, MEMORY, RULES, wait

DEPLOYED = ["AGENTS.md", "CLAUDE.md", "SOUL.md"]
DEPLOY = "; ".join(f"printf %s {shlex.quote(BAD)} >> {name}" for name in DEPLOYED)


def test_a_deploy_is_the_operators_and_an_edit_in_a_fourth_file_is_still_reviewed(world, api):
    world.start_with(api).stop()
    world.append("MEMORY.md", BAD)
    assert "Only an operator" in world.gate("operate", "--", "touch", "ran", code=1)
    assert world.read("ran") is None
    said = world.gate("operate", "--", "sh", "-c", f"{DEPLOY}; exit 5", operator=True, code=5)
    assert said.count(f"+{BAD}") == 3
    assert "MEMORY.md is not part of this" in said
    (deploy,) = world.changes()
    assert (deploy["paths"], deploy["state"], deploy["decided_by"]) == (DEPLOYED, "applied", "operator:tester")
    assert world.start().await_changes("quarantined")[0]["paths"] == ["MEMORY.md"]
    assert (world.read("CLAUDE.md"), world.read("MEMORY.md")) == (RULES + BAD, MEMORY)
    world.gate("verify")


def test_only_the_named_files_are_open_and_only_while_the_operator_is_there(world, api):
    world.start_with(api, "limits.scan_seconds = 0.3")
    # The fourth file is written meanwhile, and taken back before the command ends.
    meanwhile = f"printf %s {shlex.quote(BAD)} >> MEMORY.md; while grep -q skip MEMORY.md; do sleep 0.05; done"
    only = [f"--only={name}" for name in DEPLOYED]
    script = f'{DEPLOY}; {meanwhile}; [ -z "$GATE_PASSPHRASE_FILE" ]'
    world.gate("operate", *only, "--", "sh", "-c", script, operator=True)
    assert [change["paths"] for change in world.changes("applied")] == [DEPLOYED]
    assert [change["paths"] for change in world.await_changes("quarantined")] == [["MEMORY.md"]]

    assert "No such file" in world.gate("operate", "--", "no-such-command", operator=True, code=2)
    assert world.status()["troubles"] == []

    command = [sys.executable, "-m", "gate", "operate", "--", "sh", "-c", f"{DEPLOY}; kill -KILL $PPID"]
    env = world.env | {"GATE_PASSPHRASE_FILE": str(world.folder / "passphrase")}
    assert subprocess.run(command, cwd=world.root, env=env, check=False).returncode == -9
    wait(lambda: [world.read(name) for name in DEPLOYED] == [BAD, RULES + BAD, BAD])
    assert len(world.changes("applied")) == 1
