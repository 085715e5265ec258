"""One test for each way of rewriting history."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from world import MEMORY, NOTE, TOKEN

from gate.core.errors import Corrupt
from gate.ledger.checkpoint import Checkpoint, Signer, Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.verify import verify

KEY = "gate.example/log+e3ea2cd1+AQOhB7/zzhC+HXDdGOdLwJln5NYwm6UNXx3chmQSVTG4"
NOTE_FROM_GO = (
    "gate.example/log\n3\nlPvQ3YNvUDAWkubQ6t5yjuGexSv/8WBu2AfIV11aqhk=\n\n— gate.example/log "
    "4+os0dCpGOSH55qdN3zSuhpIjyLR1LQgIfPaZs2XEslUovDeNpo8wkknhC0OAOLsj1R9OH92ZiCiZRzANmPB/azNfAE=\n"
).encode()


def test_checkpoints_match_a_note_that_go_accepts():
    tree, signer = Frontier(), Signer(bytes(range(32)), "gate.example/log")
    for n in range(3):
        tree.append(b"entry %d" % n)
    head = Checkpoint(3, tree.root())
    assert (signer.verifier.text, signer.verifier.note(head, signer.sign(head))) == (KEY, NOTE_FROM_GO)
    assert Verifier.parse(KEY).open(NOTE_FROM_GO) == head


def test_no_byte_of_a_checkpoint_can_change():
    for n, byte in enumerate(NOTE_FROM_GO):
        with pytest.raises(Corrupt):
            Verifier.parse(KEY).open(NOTE_FROM_GO[:n] + bytes([byte ^ 1]) + NOTE_FROM_GO[n + 1 :])


@pytest.fixture
def history(world):
    """Ten entries: set-up, then held changes, of which the last is approved."""
    world.init()
    for n in range(5):
        held = world.propose("MEMORY.md", MEMORY + f"- {n} {TOKEN}\n")
    world.decide("approve", held)
    assert verify(world.home) == 10
    return world


def sql(world, script):
    with closing(sqlite3.connect(world.home.store)) as db:
        db.executescript(script)


SWAP = "UPDATE entries SET seq = -1 WHERE seq = 5; UPDATE entries SET seq = 5 WHERE seq = 6;"


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("UPDATE entries SET body = replace(body, 'propose', 'direct') WHERE seq >= 6", "Entry 6 was edited"),
        ("UPDATE entries SET body = replace(body, 'tester', 'other') WHERE seq = 9", "Entry 9 was edited"),
        ("UPDATE entries SET kind = 'stop' WHERE seq = 3", "Entry 3 was edited"),
        ("DELETE FROM entries WHERE seq = 0", "Entry 0"),
        ("DELETE FROM entries WHERE seq = 5", "Entry 5 was dropped"),
        (SWAP + "UPDATE entries SET seq = 6 WHERE seq = -1", "Entry 5 was reordered"),
        ("DELETE FROM entries WHERE seq >= 8", "Entry 8 and later are missing"),
        ("UPDATE changes SET state = 'applied' WHERE n = 4", "index of change"),
        ("UPDATE changes SET record = replace(record, 'GitHub', 'harmless')", "index of change"),
        ("DELETE FROM changes WHERE n = 4", "dropped from the index"),
        ("DELETE FROM versions WHERE seq = 9", "index of approved versions"),
        ("DELETE FROM orders", "index of operators' orders"),
        ("UPDATE texts SET data = 'x' WHERE data LIKE '%- 2 %'", "was altered"),
        ("UPDATE texts SET data = NULL, standin = digest WHERE data LIKE '%- 2 %'", "was altered"),
        ("DELETE FROM texts WHERE data LIKE '%- 2 %'", "is missing"),
        ("PRAGMA user_version = 99", "format 99"),
    ],
)
def test_tampering_is_named(history, script, message):
    sql(history, script.replace("data LIKE", "CAST(data AS TEXT) LIKE"))
    with pytest.raises(Corrupt, match=message):
        verify(history.home)


def test_an_older_copy_and_a_deleted_ledger_are_noticed_and_never_built_on(history):
    shutil.copy(history.home.store, history.folder / "older.db")
    history.propose("AGENTS.md", NOTE)
    shutil.copy(history.folder / "older.db", history.home.store)
    for command in ("verify", "guard"):
        assert "older copy" in history.gate(command, code=1)
    shutil.rmtree(history.home.store.parent)
    for command in ("verify", "guard", "init"):
        assert "has been deleted" in history.gate(command, code=1)


def test_a_rollback_of_the_whole_home_shows_against_the_workspace(history):
    shutil.copytree(history.home.root, history.folder / "older")
    history.start().stop()
    shutil.rmtree(history.home.root)
    shutil.copytree(history.folder / "older", history.home.root)
    assert ".gate/checkpoint vouches for" in history.gate("verify", code=1)


def test_a_ledger_that_is_not_a_database_gets_a_clear_error(history):
    history.home.store.write_bytes(b"garbage" * 1000)
    for command in ("verify", "log", "status"):
        assert "cannot be read" in history.gate(command, code=1)
