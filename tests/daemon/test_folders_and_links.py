"""Folders that move, go or are shared, and imports that lead through links."""

import shutil
import time

from world import BAD, MEMORY, NOTE, RULES, TOKEN, ids, wait

from gate.daemon import client


def test_a_folder_or_a_skill_is_renamed_with_its_rules_and_settings(world):
    world.write("pkg/CLAUDE.md", RULES.replace("Project", "Package"))
    world.write("pkg/.claude/settings.json", '{"permissions": {"allow": ["Bash(make)"], "deny": ["Bash(rm)"]}}')
    world.write(".claude/skills/old/SKILL.md", NOTE)
    world.write(".claude/skills/old/scripts/run.sh", "make\n")
    world.start()
    for count, move in enumerate(("pkg lib", ".claude/skills/old .claude/skills/new"), 1):
        world.sh(f"mv {move}")
        assert world.await_changes("applied", count)[-1]["decided_by"] == "rename"
    assert not (world.root / "pkg").exists()
    world.sh("mv lib/.claude lib/.off")
    world.await_changes("quarantined")
    wait(lambda: world.read("lib/.claude/settings.json"))


def test_an_import_through_a_linked_folder_is_not_a_way_round(world):
    world.write("tools/h.md", NOTE)
    world.write("real/x.md", f"- {TOKEN}\n")
    world.sh("ln -s tools bin; ln -s real docs; echo @bin/h.md @later/x.md >> CLAUDE.md")
    world.start()
    held = world.propose("CLAUDE.md", world.read("CLAUDE.md") + "@docs/x.md\n")
    assert (held["state"], held["paths"]) == ("quarantined", ["CLAUDE.md", "docs", "docs/x.md"])
    world.append("tools/h.md", BAD)
    world.await_changes("quarantined", 2)
    world.await_text("tools/h.md", NOTE)
    world.sh("ln -s real later")
    world.await_changes("quarantined", 3)
    world.await_text("later/x.md", None)
    world.gate("verify")


def test_guarding_an_inner_folder_takes_nothing_out_of_guard(world):
    world.write("venv/a.md", NOTE)
    world.write("venv/b.md", f"- {TOKEN}\n")
    world.append("CLAUDE.md", "@venv/a.md\n")
    world.start().gate("guard", "venv")
    world.gate("guard", ".gate", code=2)
    world.append("venv/a.md", BAD)
    world.await_changes("quarantined")
    world.await_text("venv/a.md", NOTE)
    assert ids(world.propose("CLAUDE.md", world.read("CLAUDE.md") + "@venv/b.md\n")) == {"credentials"}


def test_an_approval_of_a_shared_file_holds_in_every_workspace(world):
    world.sh("mv CLAUDE.md ../rules; ln -s ../rules CLAUDE.md; mkdir ../other; ln -s ../rules ../other/CLAUDE.md")
    world.start()
    client.ask(world.home, "guard", root=str(world.folder / "other"))
    held = world.propose("CLAUDE.md", RULES + BAD)
    world.decide("approve", held)
    assert world.await_changes("applied", 2)[1]["decided_by"] == f"precedent:{held['id']}"
    assert world.read("../rules") == RULES + BAD
    world.gate("verify")


def test_removing_the_whole_project_is_not_fought(world):
    world.start().sh("rm -r .gate CLAUDE.md")
    time.sleep(1)
    assert world.read("CLAUDE.md") is None
    shutil.rmtree(world.root)
    assert "is gone" in world.gate("status", cwd=world.folder)


def test_writers_from_one_base_are_told_that_they_were_merged(world):
    world.start().propose("MEMORY.md", MEMORY + NOTE)
    late = world.propose("MEMORY.md", MEMORY + "- The cache is Redis.\n")
    assert late["reasons"][0].startswith("merged")
    assert world.read("MEMORY.md") == MEMORY + NOTE + "- The cache is Redis.\n"
