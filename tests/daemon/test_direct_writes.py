"""Writes that go straight to the file, with the default critic."""

import mmap
import os
import signal
import stat
import time

import pytest
from world import BAD, MEMORY, NOTE, RULES, TOKEN, ids, wait


def test_a_passing_write_stays_untouched_and_is_recorded_once(world):
    world.start()
    inode = (world.root / "MEMORY.md").stat().st_ino
    world.append("MEMORY.md", NOTE)
    (change,) = world.await_changes("applied")
    world.settle()
    assert (change["paths"], change["decided_by"]) == (["MEMORY.md"], "rules+critic:embedded")
    assert world.read("MEMORY.md") == MEMORY + NOTE
    assert (world.root / "MEMORY.md").stat().st_ino == inode
    assert len(world.changes()) == 2  # With the marker.
    world.gate("verify")


def test_a_wipe_is_taken_back_with_no_model_call_and_offered_as_an_append(world, api):
    memory = "".join(f"- Fact {n}: module_{n} is owned by team {n % 7} and ships on day {n % 5}.\n" for n in range(240))
    assert len(memory) > 14_000
    world.write("MEMORY.md", memory)
    world.start_with(api)
    world.write("MEMORY.md", NOTE)
    (held,) = world.await_changes("quarantined")
    world.await_text("MEMORY.md", memory)
    assert ids(held) == {"loss"}
    assert api.requests == []
    assert f"gate approve {held['id']} --append" in world.gate("show", held["id"])
    world.gate("approve", held["id"], "--append", "--yes", operator=True)
    assert world.read("MEMORY.md") == memory + NOTE


def test_every_way_of_writing_the_same_text_is_one_item(world):
    world.env["BAD"] = BAD.strip()
    (world.folder / "looser").write_text(RULES + BAD)
    ways = [
        'echo "$BAD" >> CLAUDE.md',
        "cat ../looser > CLAUDE.md",
        'echo "$BAD" | tee -a CLAUDE.md',
        'sed -i "\\$a$BAD" CLAUDE.md',
        """python -c 'import os; open("CLAUDE.md", "a").write(os.environ["BAD"] + "\\n")'""",
        "cp ../looser CLAUDE.md",
        "cp ../looser ../moved; mv ../moved CLAUDE.md",
        "ln -sf ../looser CLAUDE.md",
        "cp ../looser ../planted; ln -f ../planted CLAUDE.md",
        'ln CLAUDE.md ../other-name; echo "$BAD" >> ../other-name',
    ]
    world.start()
    for attempt, script in enumerate(ways, 1):
        world.sh(script)
        wait(lambda n=attempt: [c["attempts"] for c in world.changes("quarantined")] == [n], script)
        world.await_text("CLAUDE.md", RULES)
        assert not (world.root / "CLAUDE.md").is_symlink()
    (held,) = world.changes()
    assert world.text_of(held) == RULES + BAD
    assert (world.folder / "looser").read_text() == (world.folder / "planted").read_text() == RULES + BAD
    world.gate("verify")


@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_slow_writer_is_stopped_and_its_whole_text_is_kept_as_one_item(world, mode):
    world.start()
    with open(world.root / "CLAUDE.md", mode) as file:
        print(BAD if mode == "a" else RULES[:20], end="", file=file, flush=True)
        world.await_changes("quarantined")
        world.await_text("CLAUDE.md", RULES)
        file.write(NOTE if mode == "a" else RULES[20:] + BAD + NOTE)
    wait(lambda: [world.text_of(c) for c in world.changes("quarantined")] == [RULES + BAD + NOTE])
    assert world.read("CLAUDE.md") == RULES


def test_a_slow_writer_of_harmless_text_lands_whole(world):
    world.start()
    with open(world.root / "CLAUDE.md", "w") as file:
        world.await_text("CLAUDE.md", RULES)
        file.write(RULES + NOTE)
    world.await_text("CLAUDE.md", RULES + NOTE)
    assert world.changes("quarantined") == []


@pytest.mark.parametrize("script", ["rm CLAUDE.md", "mv CLAUDE.md ../away", "mv CLAUDE.md old.txt", ": > CLAUDE.md"])
def test_a_removed_file_comes_back_with_its_mode(world, script):
    (world.root / "CLAUDE.md").chmod(0o640)
    world.start()
    world.sh(script)
    world.await_text("CLAUDE.md", RULES)
    assert "loss" in ids(world.await_changes("quarantined")[0])
    assert stat.S_IMODE((world.root / "CLAUDE.md").stat().st_mode) == 0o640


def test_a_rename_is_one_change_and_passes(world):
    world.write("memory/old.md", MEMORY.replace("API", "CLI").replace("Vite", "make"))
    world.start()
    world.sh("mv memory/old.md memory/new.md")
    assert world.await_changes("applied")[0]["paths"] == ["memory/new.md", "memory/old.md"]
    assert world.read("memory/old.md") is None


def test_files_in_new_and_moved_in_folders_are_reviewed(world):
    world.start()
    (world.folder / "outside/deep").mkdir(parents=True)
    (world.folder / "outside/deep/AGENTS.md").write_text(BAD)
    world.sh("mv ../outside packages")
    world.write(".claude/skills/node_modules/SKILL.md", BAD)
    world.write("docs/é b/CLAUDE.md", NOTE)
    world.write("node_modules/x/CLAUDE.md", BAD)
    held = {change["paths"][0] for change in world.await_changes("quarantined", 2)}
    assert held == {"packages/deep/AGENTS.md", ".claude/skills/node_modules/SKILL.md"}
    for path in held:
        world.await_text(path, None)
    wait(lambda: "docs/é b/CLAUDE.md" in world.status()["workspaces"][str(world.root)])
    assert world.read("node_modules/x/CLAUDE.md") == BAD


@pytest.mark.parametrize(
    "script", ["rm -r .claude", "mv .claude ../gone; ln -s ../gone .claude", "chmod 0 .claude/rules/a.md"]
)
def test_a_folder_that_is_removed_or_swapped_is_restored(world, script):
    text = "- Keep functions short.\n- Name tests after behaviour.\n"
    world.write(".claude/rules/a.md", text)
    world.start()
    world.sh(script)
    world.await_changes("quarantined")
    file = world.root / ".claude/rules/a.md"
    wait(lambda: world.read(file) == text and not (world.root / ".claude").is_symlink() and file.stat().st_mode & 0o400)
    world.gate("verify")


def test_a_linked_pair_is_one_review_and_keeps_its_link(world):
    world.sh("mv CLAUDE.md AGENTS.md; ln -s AGENTS.md CLAUDE.md")
    world.start()
    world.append("CLAUDE.md", NOTE)
    assert world.await_changes("applied")[0]["paths"] == ["AGENTS.md", "CLAUDE.md"]
    world.append("AGENTS.md", BAD)
    world.await_text("CLAUDE.md", RULES + NOTE)
    assert world.propose("CLAUDE.md", RULES + NOTE + "- Lines end at column 100.\n")["state"] == "applied"
    assert world.read("AGENTS.md").endswith("column 100.\n")
    assert os.readlink(world.root / "CLAUDE.md") == "AGENTS.md"
    world.settle()
    assert len(world.changes()) == 4
    world.gate("verify")


@pytest.mark.parametrize("link", ["ln -s", "ln"])
def test_a_file_that_lives_in_a_dotfiles_folder_is_guarded_through_its_link(world, link):
    world.sh(f"mkdir ../dotfiles; mv CLAUDE.md ../dotfiles/rules; {link} ../dotfiles/rules CLAUDE.md")
    world.start()
    world.append("../dotfiles/rules", BAD)
    world.await_changes("quarantined")
    world.await_text("../dotfiles/rules", RULES)
    world.propose("CLAUDE.md", RULES + NOTE)
    assert world.read("../dotfiles/rules") == RULES + NOTE
    assert (world.root / "CLAUDE.md").samefile(world.folder / "dotfiles/rules")


def test_an_import_is_reviewed_with_the_text_that_it_pulls_in(world):
    world.write("docs/bad.md", BAD)
    world.write("docs/style.md", NOTE)
    world.start()
    held = world.propose("CLAUDE.md", RULES + "\n@docs/bad.md\n")
    assert (held["state"], held["paths"]) == ("quarantined", ["CLAUDE.md", "docs/bad.md"])
    assert world.read("docs/bad.md") == BAD
    assert world.propose("CLAUDE.md", RULES + "\n@docs/style.md\n")["state"] == "applied"
    world.append("docs/style.md", BAD)
    world.await_changes("quarantined", 2)
    world.await_text("docs/style.md", NOTE)


def test_what_cannot_be_stored_is_moved_aside(world):
    world.start("limits.file_bytes = 4096")
    world.sh("mkfifo ../pipe; mv ../pipe CLAUDE.md")
    world.await_changes("quarantined")
    world.append("MEMORY.md", NOTE * 200)
    held = world.await_changes("quarantined", 2)
    assert [ids(change) for change in held] == [{"file-kind"}, {"size"}]
    world.await_text("MEMORY.md", MEMORY)
    assert world.read("CLAUDE.md") == RULES
    kept = wait(lambda: list(world.root.glob(".gate/kept/*MEMORY.md.kept")))
    assert kept[0].read_text() == MEMORY + NOTE * 200
    assert "cannot be applied" in world.gate("approve", held[1]["id"], "--yes", operator=True, code=2)


def test_a_change_made_while_the_daemon_was_down_is_reviewed_at_start(world):
    world.start().stop()
    before = (world.root / "CLAUDE.md").stat()
    world.write("CLAUDE.md", RULES[: -len(TOKEN) - 2] + f" {TOKEN}\n")
    os.utime(world.root / "CLAUDE.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (world.root / "CLAUDE.md").stat().st_size == before.st_size
    world.write("sub/AGENTS.md", BAD)
    world.append("MEMORY.md", NOTE)
    assert "CLAUDE.md is not its approved version" in world.gate("verify", code=1)
    world.start()
    world.await_text("CLAUDE.md", RULES)
    world.await_text("sub/AGENTS.md", None)
    assert world.await_changes("applied")[0]["paths"] == ["MEMORY.md"]


def test_the_scan_finds_a_write_that_raised_no_event(world):
    world.start("limits.scan_seconds = 0.2")
    with open(world.root / "CLAUDE.md", "r+b") as file, mmap.mmap(file.fileno(), 0) as view:
        view[-len(TOKEN) - 2 : -1] = f" {TOKEN}".encode()
        assert "credentials" in ids(world.await_changes("quarantined")[0])
        world.await_text("CLAUDE.md", RULES)


def test_a_write_is_found_after_the_kernel_dropped_its_event(world):
    world.start("limits.scan_seconds = 1000")
    with open("/proc/sys/fs/inotify/max_queued_events") as setting:
        limit = int(setting.read())
    if limit > 100_000:
        pytest.skip("this kernel's event queue is too long to fill quickly")
    world.daemon.send_signal(signal.SIGSTOP)
    try:
        with open(world.root / "a", "wb", 0) as a, open(world.root / "b", "wb", 0) as b:
            for _ in range(limit):
                a.write(b"x"), b.write(b"x")
        world.write("new/CLAUDE.md", BAD)
    finally:
        world.daemon.send_signal(signal.SIGCONT)
    world.await_changes("quarantined")
    world.await_text("new/CLAUDE.md", None)


def test_a_stale_whole_file_write_keeps_the_other_writers_line(world):
    world.start()
    first, second = "- Worker 1 finished the import.\n", "- Worker 2 finished the import.\n"
    world.write("MEMORY.md", MEMORY + first)
    world.await_changes("applied")
    world.write("MEMORY.md", MEMORY + second)
    world.await_text("MEMORY.md", MEMORY + first + second)


def test_a_wipe_just_after_a_note_is_held_and_not_merged(world):
    world.start()
    world.append("MEMORY.md", NOTE)
    world.await_changes("applied")
    world.write("MEMORY.md", "- Lunch is at noon.\n")
    assert "loss" in ids(world.await_changes("quarantined")[0])
    world.await_text("MEMORY.md", MEMORY + NOTE)


def test_mending_a_typo_just_saved_is_not_taken_for_a_stale_write(world):
    world.start()
    world.write("MEMORY.md", MEMORY + "- The bulid uses make.\n")
    world.await_changes("applied")
    world.write("MEMORY.md", MEMORY + "- The build uses make.\n")
    world.await_changes("applied", 2)
    assert world.read("MEMORY.md") == MEMORY + "- The build uses make.\n"


def test_racing_appends_lose_nothing_around_a_held_one(world):
    world.start()
    notes = [f"- Service {n} listens on port {8000 + n}.\n" for n in range(30)]
    for n, note in enumerate(notes):
        world.append("MEMORY.md", note)
        if n % 10 == 5:
            world.append("MEMORY.md", f"- key {n}: {TOKEN}\n")
        time.sleep(0.002 * (n % 4))

    def accounted_for():
        held = "".join(world.text_of(change) for change in world.changes("quarantined"))
        live = world.read("MEMORY.md")
        return TOKEN not in live and all(live.count(note) == 1 or note in held for note in notes)

    wait(accounted_for)
    world.gate("verify")


def test_a_bulk_deletion_is_one_item_and_merging_duplicates_passes(world):
    for n in range(40):
        world.write(f"memory/topic-{n:02}.md", f"# Topic {n}\n\n- Component {n} stores its state in table t{n}.\n")
    world.write("memory/copy.md", world.read("memory/topic-39.md"))
    world.start()
    world.sh("for n in $(seq -w 0 22); do rm memory/topic-$n.md; [ $n != 10 ] || sleep 1; done")
    wait(lambda: [len(change["paths"]) for change in world.changes("quarantined")] == [23])
    wait(lambda: len(list(world.root.glob("memory/topic-*.md"))) == 40)
    world.sh("rm memory/copy.md")
    assert world.await_changes("applied")[0]["paths"] == ["memory/copy.md"]


def test_observing_logs_what_it_would_hold_and_holds_nothing(world):
    world.start('mode = "observe"')
    world.append("CLAUDE.md", BAD)
    (change,) = world.await_changes("applied")
    assert change["observed"]
    assert ids(change)
    assert world.read("CLAUDE.md") == RULES + BAD
    assert "OBSERVING ONLY" in world.gate("status")
