"""One test for each way of rewriting history."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from world import MEMORY, NOTE, TOKEN

from gate.charter.keys import Key
from gate.core.change import digest
from gate.core.errors import Corrupt
from gate.ledger import checkpoint, convert
from gate.ledger import verify as verifying
from gate.ledger.checkpoint import Checkpoint, Signer, Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.store import Ledger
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


TAMPERING = [
    ("UPDATE entries SET body = replace(body, 'propose', 'direct') WHERE seq >= 6", "Entry 6 was edited"),
    ("UPDATE entries SET body = replace(body, 'tester', 'other') WHERE seq = 9", "Entry 9 was edited"),
    ("UPDATE entries SET kind = 'stop' WHERE seq = 3", "Entry 3 was edited"),
    ("UPDATE entries SET signature = zeroblob(64) WHERE seq = 5", "Entry 5 was edited"),
    ("DELETE FROM entries WHERE seq = 0", "Entry 0"),
    ("DELETE FROM entries WHERE seq = 5", "Entry 5 was dropped"),
    (SWAP + "UPDATE entries SET seq = 6 WHERE seq = -1", "Entry 5 was reordered"),
    ("DELETE FROM entries WHERE seq >= 8", "Entry 8 and later are missing"),
    ("INSERT INTO entries SELECT -1, kind, body, signature FROM entries WHERE seq = 1", "before the first"),
    ("INSERT INTO entries SELECT 10, kind, body, signature FROM entries WHERE seq = 9", "Entry 10 was"),
    ("UPDATE changes SET state = 'applied' WHERE n = 4", "index of change"),
    ("UPDATE changes SET time = '2001' WHERE n = 4", "index of change"),
    ("UPDATE changes SET seq = 99, state = 'applied' WHERE n = 4", "index of changes"),
    ("UPDATE changes SET record = replace(record, 'GitHub', 'harmless')", "index of change"),
    # SQLite reads the first of two equal keys, and Python the last.
    ("""UPDATE changes SET record = '{"decided_by": "operator:x", ' || substr(record, 2)""", "index of change"),
    ("DELETE FROM changes WHERE n = 4", "dropped from the index"),
    ("INSERT INTO changes VALUES (-5, 3, 'a', '', 'applied', '', '', '', '', '{}')", "index of changes"),
    ("UPDATE said SET text = '' WHERE n = 4", "index of change"),
    ("UPDATE said SET text = '', erased = 9 WHERE n = 4", "index of change"),
    ("DELETE FROM touched WHERE n = 4", "index of paths"),
    ("UPDATE touched SET place = CAST(place AS TEXT)", "index of paths"),
    ("UPDATE cited SET by_operator = 0", "index of cited rules"),
    ("DELETE FROM versions WHERE seq = 9", "index of approved versions"),
    ("UPDATE versions SET by_human = 0", "index of approved versions"),
    ("UPDATE versions SET spans = '[]' WHERE seq = 9", "index of approved versions"),
    ("UPDATE versions SET time = '2001' WHERE seq = 9", "index of approved versions"),
    ("UPDATE versions SET seq = seq + (1 << 61) - 1 WHERE seq = 3", "index of approved versions"),
    ("DELETE FROM orders", "index of operators' orders"),
    ("UPDATE texts SET data = 'x' WHERE data LIKE '%- 2 %'", "was altered"),
    ("UPDATE texts SET base = id - 1 WHERE data LIKE '%- 2 %'", "was altered"),
    ("UPDATE texts SET standin = digest WHERE data LIKE '%- 2 %'", "was altered"),
    ("UPDATE texts SET data = NULL, erased = 9 WHERE data LIKE '%- 2 %'", "was altered"),
    ("DELETE FROM texts WHERE data LIKE '%- 2 %'", "is missing"),
    ("CREATE TRIGGER t AFTER INSERT ON orders BEGIN DELETE FROM orders; END", "tables are not the ones"),
    ("PRAGMA user_version = 99", "format 99"),
]


@pytest.mark.parametrize("processes", [1, 2])
def test_tampering_is_named(history, monkeypatch, processes):
    monkeypatch.setattr(verifying, "STRETCH", 4)
    assert verify(history.home, processes=processes) == 10
    intact = history.home.store.read_bytes()
    for script, message in TAMPERING:
        sql(history, script.replace("data LIKE", "CAST(data AS TEXT) LIKE"))
        with pytest.raises(Corrupt, match=message):
            verify(history.home, processes=processes)
        put_back(history, intact)


def put_back(world, store):
    for path in world.home.store.parent.iterdir():
        path.unlink()
    world.home.store.write_bytes(store)


def test_no_byte_of_an_entry_or_its_signature_can_change(world):
    world.init()
    world.decide("approve", world.propose("MEMORY.md", MEMORY + TOKEN))
    with closing(sqlite3.connect(world.home.store, isolation_level=None)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for column in ("body", "signature"):
            update = f"UPDATE entries SET {column} = ? WHERE seq = ?"
            for seq, data in db.execute(f"SELECT seq, {column} FROM entries").fetchall():
                for n, byte in enumerate(data):
                    db.execute(update, (data[:n] + bytes([byte ^ 1 << n % 8]) + data[n + 1 :], seq))
                    with pytest.raises(Corrupt):
                        verify(world.home)
                db.execute(update, (data, seq))
    assert verify(world.home) == 6


def test_a_change_hidden_from_one_of_sqlites_own_indexes_is_noticed(history):
    with closing(sqlite3.connect(history.home.store)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'changes_by_state'").fetchone()
    data = history.home.store.read_bytes()
    at = data.index(b"quarantined", (page - 1) * 4096)
    history.home.store.write_bytes(data[:at] + b"quarantinee" + data[at + 11 :])
    assert len(history.json("queue")) == 3
    with pytest.raises(Corrupt, match="database is damaged"):
        verify(history.home)


def forgeries(world, ledger):
    """Entries that whoever can read the log's key could append, each with what `verify` says to it."""
    held, approved = (ledger.change(change["id"]) for change in world.changes()[3:])
    used, log = ledger.entry(9)["order"], ledger.verifier.name
    applied = {**held, "state": "applied", "decided_by": "operator:tester"}
    swapped = {**applied, "files": approved["files"]}
    own = {**applied, "id": "0" * 12, "origin": {"way": "edit", "agent": "unknown"}}
    yes = {"id": held["id"], "shown": convert.shown(held)}

    def signed(op, **args):
        return world.key.order(log, op, **args)

    def change(event, record, **fields):
        return lambda: ledger.record(event, record, {}, None, **fields)

    def twice(order):
        return lambda: [change("approve", {**own, "id": digit * 12}, order=order)() for digit in "12"]

    def entry(kind, **fields):
        return lambda: ledger.append(kind, fields)

    operator = {name: ledger.entry(1)[name] for name in ("name", "wrapped", "recovery")} | {"key": Key("x").public}
    return [
        (change("approve", applied, order=signed("approve", **yes)), None),
        (change("approve", applied), "has none"),
        (change("pass", applied), "has none"),
        (change("hold", applied), "has none"),
        (change("approve", applied, order=Key("tester").order(log, "approve", **yes)), "no operator's"),
        (change("approve", applied, order=used), "asks for"),
        (change("approve", applied, order=signed("reject", **yes)), "asks for"),
        (change("approve", applied, order=signed("approve", **yes | {"shown": "0"})), "asks for"),
        (change("approve", swapped, order=signed("approve", **yes)), "asks for"),
        (change("approve", {**applied, "decided_by": "operator:boss"}, order=signed("approve", **yes)), "asks for"),
        (change("approve", own, order=used), "asks for"),
        (twice(signed("edit")), "used before"),
        (entry("seal", files={}, order=ledger.entry(2)["order"]), "asks for"),
        (entry("seal", files=ledger.entry(2)["files"], order=ledger.entry(2)["order"]), "used before"),
        (entry("seal", files={}), "has none"),
        (entry("operator", **operator, order=signed("enrol", credentials=digest(b"another key"))), "asks for"),
        (entry("erase", erased={}, order=used), "asks for"),
        (entry("recover"), "has none"),
    ]


def test_the_logs_key_cannot_speak_for_an_operator(history):
    intact, note = history.home.store.read_bytes(), history.home.checkpoint.read_bytes()
    with closing(Ledger(history.home)) as ledger:
        count = len(forgeries(history, ledger))
    for n in range(count):
        with closing(Ledger(history.home)) as ledger:
            forge, message = forgeries(history, ledger)[n]
            forge()
        if message:
            with pytest.raises(Corrupt, match=message):
                verify(history.home)
        else:
            assert verify(history.home) == 11
        put_back(history, intact)
        history.home.checkpoint.write_bytes(note)


def test_a_rewrite_by_the_keys_holder_shows_against_a_kept_checkpoint(history, monkeypatch):
    monkeypatch.setattr(verifying, "THOROUGH_ENTRIES", 0)
    intact, kept = history.home.store.read_bytes(), history.folder / "kept"
    with closing(Ledger(history.home)) as ledger:
        ledger.append("start", {})
        kept.write_bytes(ledger.note)
        (signature,) = ledger.db.execute("SELECT hex(signature) FROM entries WHERE seq = 10").fetchone()
    assert verify(history.home, since=kept) == 11
    put_back(history, intact)
    with closing(Ledger(history.home)) as ledger:
        for _ in range(2):
            ledger.append("stop", {})
    sql(history, f"UPDATE entries SET signature = x'{signature}' WHERE seq = 10")
    assert verify(history.home) == 12
    with pytest.raises(Corrupt, match="first 11 entries are not the ones"):
        verify(history.home, since=kept)
    with pytest.raises(Corrupt, match="Entry 10"):
        verify(history.home, full=True)
    with pytest.raises(Corrupt, match="another key"):
        verify(history.home, key=Verifier.parse(KEY))


def test_a_checkpoint_that_lags_after_a_crash_or_a_full_disk_is_no_fault(history, monkeypatch):
    def fail(*args, **more):
        raise OSError(28, "No space left on device")

    with closing(Ledger(history.home)) as ledger, monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", fail)
        ledger.append("start", {})
    assert (history.home.checkpoint.read_text().split()[1], verify(history.home)) == ("10", 11)
    # As if set-up had been cut off before its last rename.
    history.home.checkpoint.rename(checkpoint.first(history.home))
    assert verify(history.home) == 11
    history.propose("AGENTS.md", TOKEN)
    assert json.loads(history.gate("verify", "--json")) == {"ok": True, "entries": 12, "problems": []}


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


def test_an_operators_own_command_verifies(world):
    world.start()
    for script in (f"echo '- {TOKEN}' >> MEMORY.md", "true"):
        world.gate("operate", "--yes", "--", "sh", "-c", script, operator=True)
    assert [change["origin"]["way"] for change in world.changes("applied")] == ["operate"]
    world.gate("verify")
