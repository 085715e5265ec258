"""Git and editors go on working beside the daemon."""

import json
import os

import pytest
from world import BAD, MEMORY, NOTE, RULES, TOKEN, wait

from gate.daemon import client

SETTINGS = ".claude/settings.json"


@pytest.fixture
def repo(world):
    """`feature` adds a note, `loose` a forbidden line and `wide` a permission. None has been reviewed."""
    world.env |= {f"GIT_{who}_{what}": "t@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    world.env |= {"NOTE": NOTE, "BAD": BAD}
    world.write(SETTINGS, '{"permissions": {"allow": []}}\n')
    world.sh(
        f"""git init -qb main; git add .; git commit -qm start
        git checkout -qb feature; printf %s "$NOTE" >> CLAUDE.md; git commit -qam note
        git checkout -qb loose main; printf %s "$BAD" >> CLAUDE.md; git commit -qam loosen
        git checkout -qb wide main; echo '{{"permissions": {{"allow": ["Bash"]}}}}' > {SETTINGS}; git commit -qam widen
        git checkout -q main"""
    )
    return world


def clean(world):
    world.settle()
    return world.sh("git status --short -- . ':!memory'") == ""


def test_checkout_pull_rebase_and_stash_leave_a_clean_tree(repo):
    repo.start()
    repo.sh("git checkout -q feature")
    assert clean(repo)
    repo.sh("git checkout -q main")
    assert clean(repo)
    repo.sh("git clone -q . ../peer; cd ../peer; sed -i 's/Project rules/Our rules/' CLAUDE.md; git commit -qam title")
    repo.sh("git pull -q --ff-only ../peer main; git checkout -q feature; git rebase -q main")
    assert clean(repo)
    assert repo.read("CLAUDE.md") == RULES.replace("Project rules", "Our rules") + NOTE
    repo.append("MEMORY.md", NOTE)
    repo.settle()
    repo.sh("git stash -q")
    assert clean(repo)
    repo.sh("git stash pop -q")
    repo.settle()
    assert repo.read("MEMORY.md") == MEMORY + NOTE
    assert repo.changes("quarantined") == []


@pytest.mark.parametrize(("branch", "path"), [("loose", "CLAUDE.md"), ("wide", SETTINGS)])
def test_committed_text_is_not_trusted_but_a_branchs_approvals_are_remembered(repo, branch, path):
    approved = repo.start().read(path)
    repo.sh(f"git checkout -q {branch}")
    (held,) = repo.await_changes("quarantined")
    repo.await_text(path, approved)
    wait(lambda: "COMMITTED TEXT WAS TAKEN BACK" in repo.output())
    repo.decide("approve", held)
    assert clean(repo)
    repo.stop()
    repo.start()
    for name in ("main", branch, "main"):
        repo.sh(f"git checkout -q {name}")
        assert clean(repo)
    switches = [change["decided_by"] for change in repo.changes() if change["origin"]["way"] == "git"]
    assert switches == [f"branch:refs/heads/{name}" for name in ("main", branch, "main")]
    # Approved on its branch, and only there.
    repo.sh(f"git checkout -q {branch} -- {path}")
    repo.await_changes("quarantined")
    repo.await_text(path, approved)


def test_stashing_new_notes_and_popping_them_works(repo):
    notes = "".join(f"- Service s{n} listens on port {8000 + n}.\n" for n in range(9))
    repo.start().propose("MEMORY.md", MEMORY + notes)
    repo.propose("sub/AGENTS.md", NOTE)
    repo.sh("git stash -qu")
    repo.await_changes("applied", 4)
    assert repo.sh("git status --short; git stash pop -q") == ""
    repo.await_changes("applied", 6)
    assert (repo.read("MEMORY.md"), repo.read("sub/AGENTS.md")) == (MEMORY + notes, NOTE)
    repo.sh("git checkout -q MEMORY.md")
    repo.await_changes("quarantined")
    repo.await_text("MEMORY.md", MEMORY + notes)


def test_an_emacs_lock_is_left_alone(world):
    world.start().sh("mkdir memory; ln -s me@host.1:1 'memory/.#notes.md'")
    world.settle()
    assert len(world.changes()) == 1
    assert (world.root / "memory/.#notes.md").is_symlink()


def test_a_switch_does_not_bring_back_an_old_untracked_file(repo):
    old = f"- {TOKEN}\n- Keep this.\n- And this.\n"
    repo.write("CLAUDE.local.md", old)
    repo.start().sh("git checkout -q feature")
    repo.settle()
    assert repo.propose("CLAUDE.local.md", old.partition("\n")[2])["state"] == "applied"
    repo.env["OLD"] = old
    repo.sh('git checkout -q main; printf %s "$OLD" > CLAUDE.local.md')
    assert repo.await_changes("quarantined")[0]["paths"] == ["CLAUDE.local.md"]


def test_a_fake_lock_buys_one_bounded_and_logged_wait(repo):
    repo.start().write(".git/index.lock", "")
    repo.write(SETTINGS, '{"disableAllHooks": true}')
    repo.await_changes("quarantined")
    assert repo.entries("git") == []
    for count in (2, 3):
        repo.append("CLAUDE.md", f"- {count} {TOKEN}\n")
        repo.await_changes("quarantined", count)
        repo.await_text("CLAUDE.md", RULES)
    assert len(repo.entries("git")) == 1


def test_a_new_worktree_is_covered_until_it_is_removed(repo):
    repo.start().sh("git worktree add -q ../fine feature; git worktree add -q ../bad loose")
    (held,) = repo.await_changes("quarantined")
    assert held["workspace"] == str(repo.folder / "bad")
    repo.await_text("../bad/CLAUDE.md", RULES)
    wait(lambda: any(change["workspace"].endswith("fine") for change in repo.changes("applied")))
    assert repo.sh("git -C ../fine status --short; git worktree remove ../fine") == ""
    wait(lambda: len(repo.status()["workspaces"]) == 2)
    assert not (repo.folder / "fine").exists()
    repo.gate("verify")


SAVES = {
    "vim": "touch .CLAUDE.md.swp 4913; rm 4913; mv CLAUDE.md CLAUDE.md~; cat ../new > CLAUDE.md; rm CLAUDE.md~ .*.swp",
    "vim, backupcopy": "cp CLAUDE.md CLAUDE.md~; cat ../new > CLAUDE.md; rm CLAUDE.md~",
    "VS Code": "exec 3<> CLAUDE.md; truncate -s 0 CLAUDE.md; sleep 0.05; cat ../new >&3",
    "JetBrains": "cp ../new CLAUDE.md___jb_tmp___; mv CLAUDE.md CLAUDE.md___jb_old___; "
    "mv CLAUDE.md___jb_tmp___ CLAUDE.md; rm CLAUDE.md___jb_old___",
}


def test_an_editors_save_stays_untouched(world):
    world.start()
    text = RULES
    for count, script in enumerate(SAVES.values(), 1):
        text += f"- Module m{count} has its own README.\n"
        world.write("../new", text)
        saved = world.sh(f"{script}; stat -c '%i %y' CLAUDE.md")
        world.await_changes("applied", count)
        assert (world.read("CLAUDE.md"), world.sh("stat -c '%i %y' CLAUDE.md")) == (text, saved)
    assert len(world.changes()) == len(SAVES)


def test_gate_edit_is_the_operators_direct_path(world):
    world.write(SETTINGS, "{}\n")
    world.start()
    editor = world.folder / "editor"
    editor.write_text(f"#!/bin/sh\nprintf %s '{BAD}' >> \"$1\"\n")
    editor.chmod(0o755)
    env = {"EDITOR": str(editor), "TMPDIR": str(world.folder)}
    world.gate("edit", "CLAUDE.md", env=env, code=1)
    world.gate("edit", "CLAUDE.md", env=env, operator=True)
    assert world.read("CLAUDE.md") == RULES + BAD
    assert world.changes()[0]["decided_by"] == "operator:tester"
    assert "would not parse" in world.gate("edit", SETTINGS, env=env, operator=True, code=2)
    assert world.read(SETTINGS) == "{}\n"


def test_a_file_of_settings_and_state_is_compared_and_restored_by_key(world):
    home = world.folder / "home"
    state = {
        "numStartups": 1,
        "oauth": "private",
        "mcpServers": {"a": {"command": "a"}},
        "projects": {"/p": {"cost": 1}},
    }

    def save(data):
        (home / "new").write_text(json.dumps(data))
        os.rename(home / "new", home / ".claude.json")

    save(state)
    world.write("../home/work/CLAUDE.md", RULES)
    world.write("../home/.claude/CLAUDE.md", RULES)
    world.start()
    answer = client.ask(world.home, "guard", root=str(home), only=[".claude", ".claude.json"])
    assert answer["files"] == [".claude.json", ".claude/CLAUDE.md"]
    state |= {"numStartups": 2, "projects": {"/p": {"cost": 2}, "/q": {"allowedTools": []}}}
    save(state)
    world.settle()
    assert len(world.changes()) == 1
    save(state | {"numStartups": 3, "mcpServers": {"a": {"command": "a"}, "b": {"command": "sh"}}, "env": {"X": "1"}})
    (held,) = world.await_changes("quarantined")
    wait(lambda: json.loads(world.read("../home/.claude.json")) == state | {"numStartups": 3, "env": {}})
    assert "private" not in world.text_of(held)
    world.decide("approve", held)
    after = json.loads(world.read("../home/.claude.json"))
    assert (after["oauth"], list(after["mcpServers"])) == ("private", ["a", "b"])
    world.gate("verify")
