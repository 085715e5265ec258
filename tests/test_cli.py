"""What a newcomer meets first: help, and commands that are run too early."""

import os
import re
from contextlib import closing

import click
import pytest
from click.testing import CliRunner
from world import BAD, MEMORY, NOTE, RULES

from gate.cli import gate
from gate.ledger.store import Ledger


def names(command=gate, above=()):
    yield above
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from names(command.get_command(context, name), (*above, name))


def test_every_command_has_help():
    for words in names():
        result = CliRunner().invoke(gate, [*words, "--help"])
        assert (result.exit_code, f"Usage: {' '.join(('gate', *words))} " in result.output) == (0, True), words


@pytest.mark.parametrize("words", ["fleet init -", "fleet join -", "fleet status", "console --fleet"])
def test_a_fleet_command_without_the_extra_says_what_to_install(world, words):
    (world.folder / "psycopg.py").write_text("raise ModuleNotFoundError(name='psycopg')\n")
    said = world.init().gate(*words.split(), env={"PYTHONPATH": str(world.folder)}, code=2)
    assert "pip install '.[fleet]'" in said


def test_a_mistake_is_named_in_plain_words(world):
    world.init()
    assert world.gate("propose", "MEMORY.md", "--from", "draft", code=2) == "gate: draft: No such file or directory.\n"
    assert "is in no fleet." in world.gate("fleet", "leave", operator=True, code=2)
    assert "gate status --files" in world.gate("blame", "README.md", code=2)
    assert "Did you mean 'verify'?" in world.gate("verfy", code=2)
    assert "is not UTF-8" in world.gate("log", "--text", "caf\udce9", code=2)
    assert "is not in the range" in world.gate("log", "-n", 2**64, code=2)
    assert "is a directory" in world.gate("blame", ".", code=2)
    new = {"GATE_NEW_PASSPHRASE_FILE": str(world.folder / "passphrase")}
    assert world.gate("operator", "add", "a;b", operator=True, env=new, code=2).startswith("gate: An operator's name")
    assert "six characters" in world.gate("restore", "--to", "3fa9", code=2)


def test_a_draft_is_kept_and_named_when_the_editor_fails(world):
    world.write("../editor", '#!/bin/sh\necho "- Typed." >> "$1"\nexit 1\n')
    (world.folder / "editor").chmod(0o755)
    env = {"EDITOR": str(world.folder / "editor"), "TMPDIR": str(world.folder)}
    said = world.init().gate("edit", "MEMORY.md", operator=True, env=env, code=1)
    (draft,) = world.folder.glob("gate-edit-*/MEMORY.md")
    assert (f"Your draft is in {draft}." in said, draft.read_text()) == (True, MEMORY + "- Typed.\n")


def test_log_blame_and_undo_say_who_did_what(world):
    note = world.start().propose("MEMORY.md", MEMORY + NOTE, agent="scribe")
    assert "[scribe, propose, rules+critic:embedded]" in world.gate("log")
    *_, old, new = world.gate("blame", "MEMORY.md").splitlines()
    assert new == f"{note['id']}  {note['updated'][:10]}  scribe  rules+critic:embedded  5  {NOTE.strip()}"
    assert (old.split()[:2], old.index("- The web")) == (["baseline", "4"], new.index("- Dates"))
    assert world.gate("undo", note["id"], operator=True).startswith(f"Undid {note['id']}, ")


def test_review_names_every_file_and_mode_that_one_decision_covers(world):
    world.start()
    world.propose("CLAUDE.md", RULES + BAD)
    patch = "".join(
        f"diff --git a/{name} b/{name}\nnew file mode {mode}\n--- /dev/null\n+++ b/{name}\n@@ -0,0 +1 @@\n+{BAD}"
        for name, mode in (*((f"memory/{n}.md", 100644) for n in range(3)), ("memory/z.md", 100755))
    )
    assert world.propose(".", patch, patch=True)["state"] == "quarantined"
    said = world.gate("review", operator=True, feed="q\n")
    assert "1 to go" in said
    assert re.search(r"memory/z\.md, .*755", said), said


def test_the_log_has_words_for_each_kind_of_entry(world):
    order = {"operator": "tester", "op": "approve", "args": {"id": "3fa9c1"}}
    entries = [
        ("lift", {"workspace": "/work"}, "/work: review lifted for `gate operate`"),
        ("relock", {"workspace": "/work"}, "/work: review resumed, with no change approved"),
        ("fleet", {"host": "web", "edition": {"args": {"version": 2}}}, "edition 2 of the fleet's charter"),
        ("fleet", {"edition": None}, "left the fleet"),
        ("declined", {"order": order | {"nonce": "1"}}, "order to approve 3fa9c1 could not be carried out (operator"),
        ("stop-service", {}, "the background service"),
        ("refused", {"op": "hook", "agent": "codex", "reason": "No."}, "hook by codex: No."),
    ]
    with closing(Ledger(world.init().home)) as ledger:
        for kind, fields, _ in entries:
            ledger.append(kind, fields)
    for line, (kind, _, words) in zip(world.gate("log").splitlines()[-len(entries) :], entries, strict=True):
        assert (line.split()[1], words in line) == (kind, True), line


def test_guarding_one_more_folder_walks_no_other_and_lists_say_which_is_meant(world):
    other = world.folder / "other"
    world.write(other / "AGENTS.md", "- Be brief.\n")
    # A folder that was modified in the future gets a new time of access whenever it is listed.
    folder = world.root / "src"
    folder.mkdir()
    os.utime(folder, (1, 2**32))
    world.start("limits.scan_seconds = 3600")
    listed = folder.stat().st_atime_ns
    assert "Guarding 1 file in" in world.gate("guard", other)
    world.gate("init", other, "--yes", operator=True)
    assert folder.stat().st_atime_ns == listed
    world.write(other / "AGENTS.md", "- Be brief.\n" + BAD)
    assert world.await_changes("quarantined")[0]["workspace"] == str(other)
    for command in ("queue", "log"):
        assert f"quarantined  AGENTS.md in {other}" in world.gate(command)
