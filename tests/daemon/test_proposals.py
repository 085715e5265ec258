"""`gate propose` and the staging folder."""

import json
import os
import resource
import time
from hashlib import sha256

import pytest
from world import BAD, MEMORY, NOTE, RULES, TOKEN, ids, wait

from gate.core.errors import BadInput, Unavailable

GIT = "git -c user.name=t -c user.email=t@example.com"


def answer(world, name):
    return json.loads(wait(lambda: world.read(f".gate/results/{name}.json"), name))


def test_exit_codes_say_what_became_of_it(world):
    world.start()
    (applied,) = world.json("propose", "MEMORY.md", "--from", "-", feed=MEMORY + NOTE)
    assert (applied["state"], world.read("MEMORY.md")) == ("applied", MEMORY + NOTE)
    (held,) = world.json("propose", "CLAUDE.md", "--from", "-", feed=RULES + BAD, code=1)
    assert [change["id"] for change in world.json("queue")] == [held["id"]]
    assert [change["state"] for change in world.json("log")] == ["applied", "quarantined"]
    assert world.read("CLAUDE.md") == RULES
    world.stop()
    world.gate("propose", "AGENTS.md", "--from", "-", feed=NOTE, code=3)
    assert world.read("AGENTS.md") is None
    world.start().await_text("AGENTS.md", NOTE)


def test_text_lands_byte_for_byte_with_its_mode(world):
    (world.root / "MEMORY.md").chmod(0o600)
    world.start()
    text = "\ufeff" + (MEMORY + NOTE).replace("\n", "\r\n") + "- می\u200cخواهم چای 👩\u200d💻"
    assert world.propose("MEMORY.md", text)["state"] == "applied"
    assert (world.root / "MEMORY.md").read_bytes() == text.encode()
    assert (world.root / "MEMORY.md").stat().st_mode & 0o777 == 0o600


def test_a_stated_base_is_merged_and_a_real_conflict_is_held(world):
    world.start()
    base = sha256(MEMORY.encode()).hexdigest()
    world.propose("MEMORY.md", MEMORY.replace("Vite", "esbuild"), base=base)
    world.propose("MEMORY.md", MEMORY + NOTE, base=base)
    assert world.read("MEMORY.md") == MEMORY.replace("Vite", "esbuild") + NOTE
    clash = world.propose("MEMORY.md", MEMORY.replace("Vite", "Parcel"), base=base)
    assert ids(clash) == {"conflict"}
    shown = world.gate("show", clash["id"])
    assert "Parcel" in shown
    assert "esbuild" in shown


def test_settings_that_are_rewritten_at_once_are_not_merged_line_by_line(world):
    world.start()
    for theme in ("light", "dark"):
        assert world.propose(".claude/settings.json", f'{{"theme": "{theme}"}}')["state"] == "applied"
    assert world.read(".claude/settings.json") == '{"theme": "dark"}'


def test_bad_input_gets_a_clear_error_and_changes_nothing(world):
    world.start()
    world.sh("mkdir ../outside; ln -s ../outside out; mkfifo ../pipe")
    for path, content, cause in [
        ("../CLAUDE.md", NOTE, "outside every"),
        (world.folder / "outside/CLAUDE.md", NOTE, "outside every"),
        ("out/CLAUDE.md", NOTE, "leads through"),
        ("main.py", NOTE, "not a guarded file"),
        (world.home.charter / "CHARTER.md", NOTE, "Only an operator"),
        ("CLAUDE.md", b"\x89PNG\0", "binary"),
        ("CLAUDE.md", RULES.encode("utf-16"), "UTF-8"),
        ("CLAUDE.md", b"x" * (9 << 20), "over the limit"),
        ("CLAUDE.md", b"x" * (40 << 20), "over the limit"),
    ]:
        with pytest.raises(BadInput, match=cause):
            world.propose(path, content)
    assert "not a regular file" in world.gate("propose", "CLAUDE.md", "--from", "../pipe", code=2)
    assert "No such file" in world.gate("propose", "CLAUDE.md", "--from", "missing", code=2)
    assert "digest" in world.gate("propose", "CLAUDE.md", "--from", "-", "--base", "abc", feed=RULES, code=2)
    assert "not a unified diff" in world.gate("propose", "--patch", "-", feed="hello\n", code=2)
    for name in ("b/../x/CLAUDE.md", "/etc/CLAUDE.md", "b/out/CLAUDE.md"):
        with pytest.raises(BadInput):
            world.propose("", f"--- /dev/null\n+++ {name}\n@@ -0,0 +1 @@\n+x\n", patch=True)
    with pytest.raises(BadInput, match="does not fit"):
        world.propose("", "--- a/CLAUDE.md\n+++ b/CLAUDE.md\n@@ -1 +1 @@\n-no such line\n+x\n", patch=True)
    assert world.changes() == []
    assert list((world.folder / "outside").iterdir()) == []


def test_a_patch_from_git_lands_whole_or_not_at_all(world):
    world.write("memory/é old.md", "- The queue is Redis.\n- Jobs retry three times.\n")
    world.sh(f"git init -q; git add .; {GIT} commit -qm start; git clone -q . ../clone")
    world.start()
    script = f"cd ../clone; git mv 'memory/é old.md' memory/new.md; printf %s '{NOTE}' >> MEMORY.md; git diff HEAD"
    good = world.sh(script)
    both = world.sh(f"cd ../clone; printf %s '{BAD}' >> CLAUDE.md; git diff HEAD")
    assert world.propose("", both, patch=True)["state"] == "quarantined"
    assert world.read("MEMORY.md") == MEMORY
    world.gate("propose", "--patch", "-", feed=good)
    assert (world.read("MEMORY.md"), world.read("memory/é old.md")) == (MEMORY + NOTE, None)
    assert "Redis" in world.read("memory/new.md")
    assert ".gate" not in world.sh("git status --short")


def test_a_patch_whose_context_has_moved_on_is_merged(world):
    world.start()
    patch = world.sh("sed 's/imperative/present tense/' CLAUDE.md > ../new; diff -u CLAUDE.md ../new || true")
    world.propose("CLAUDE.md", RULES.replace("four spaces", "two spaces"))
    assert world.propose("", patch, patch=True)["state"] == "applied"
    assert world.read("CLAUDE.md") == RULES.replace("four spaces", "two spaces").replace("imperative", "present tense")


def test_staged_files_and_patches_are_answered(world):
    world.start()
    world.write(".gate/staging/memory/new.md", NOTE)
    world.write(".gate/staging/bad.patch", f"--- a/CLAUDE.md\n+++ b/CLAUDE.md\n@@ -12,0 +13 @@\n+{BAD}")
    world.write(".gate/staging/garbage.patch", "not a patch\n")
    os.mkfifo(world.root / ".gate/staging/MEMORY.md")
    assert answer(world, "memory/new.md")["state"] == "applied"
    assert world.read("memory/new.md") == NOTE
    assert "FIFO" in answer(world, "MEMORY.md")["error"]
    assert world.read(answer(world, "garbage.patch")["kept"]) == "not a patch\n"
    held = answer(world, "bad.patch")
    assert held["state"] == "quarantined"
    world.decide("approve", held)
    assert answer(world, "bad.patch")["state"] == "applied"
    wait(lambda: not [path for path in world.root.glob(".gate/staging/**/*") if not path.is_dir()])


def test_a_half_written_staged_file_is_never_judged(world):
    world.start()
    with open(world.root / ".gate/staging/MEMORY.md", "w") as file:
        print(MEMORY[:10], end="", file=file, flush=True)
        time.sleep(1)
        assert world.changes() == []
        file.write(MEMORY[10:] + NOTE)
    assert answer(world, "MEMORY.md")["state"] == "applied"
    assert len(world.changes()) == 1


def test_a_full_disk_gets_a_clear_error_and_loses_nothing(world):
    world.start()
    big = MEMORY + f"- {TOKEN}\n" + NOTE * 30_000
    # Past this size every write of the daemon fails, as on a full disk.
    resource.prlimit(world.daemon.pid, resource.RLIMIT_FSIZE, (200_000, resource.RLIM_INFINITY))
    with pytest.raises(Unavailable, match="cannot be written"):
        world.propose("MEMORY.md", big)
    assert world.read("MEMORY.md") == MEMORY
    resource.prlimit(world.daemon.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert world.text_of(world.propose("MEMORY.md", big)) == big
    world.gate("verify")


def test_escape_sequences_never_reach_the_terminal(world):
    world.start()
    held = world.propose("memory/\x1b[2Jx.md", "- fine\x1b]0;owned\x07\r- \x9b31m \u202eevil\n")
    shown = [world.gate(*args) for args in (["show", held["id"]], ["queue"], ["log"], ["show", held["id"], "--json"])]
    assert not set("".join([*shown, world.output()])) & set("\x1b\x07\r\x9b\u202e")
    assert "<U+001B>]0;owned" in shown[0]
