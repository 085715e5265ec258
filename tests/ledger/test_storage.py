"""What the texts cost, and the ways in which they leave: redaction, retention and the cap on held ones."""

import json
import sqlite3
import time
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from world import MEMORY, NOTE, RULES, TOKEN, wait

from gate.core.change import Edit, Version, Zone, digest
from gate.core.errors import BadInput, Unavailable
from gate.core.lifecycle import Event
from gate.daemon import drift, retention
from gate.daemon.engine import Engine
from gate.daemon.pipeline import new_record
from gate.ledger import deltas, index, records
from gate.ledger.reader import SCHEMA, Reader
from gate.ledger.texts import Texts
from gate.ledger.verify import verify

texts = st.lists(st.sampled_from([b"a\n", b"b", b"\xff\r\n", b"x" * 200 + b"\n", b"y" * 300]), max_size=30).map(
    b"".join
)


@given(texts, texts)
def test_a_delta_gives_the_new_text(old, new):
    assert deltas.apply(bytearray(old), deltas.make(old, new)) == new


@given(st.lists(st.tuples(texts, st.integers(0, 9), st.booleans()), max_size=10))
def test_erasing_any_texts_leaves_the_others_whole(steps):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(SCHEMA)
        store, made, gone = Texts(db), [b"z" * 3000], {}
        store.put(0, digest(made[0]), made[0])
        for text, base, erase in steps:
            like = made[base % len(made)]
            made.append(like + text)
            store.put(0, digest(made[-1]), made[-1], (digest(like), like))
            gone |= {digest(like): None} if erase else {}
        store.erase(gone, 1)
        left = {digest(data): data for data in made if digest(data) not in gone}
        assert {name: data for name, data, _ in store.walk()} == {name: store.read(name) for name in left} == left


@given(st.recursive(st.text(st.characters()) | st.integers(0, 2**40) | st.booleans() | st.none(), st.lists))
def test_the_index_is_spelt_as_the_standard_library_spells_it(value):
    assert index.dumps({"a": value, "b": {}}) == json.dumps({"a": value, "b": {}}, separators=(",", ":"))


def land(engine, path, data, event=Event.PASS):
    """A change with no review."""
    (workspace,) = engine.workspaces.values()
    record = new_record(str(workspace.root), {"way": "direct", "agent": "unknown"}, engine.charter.digest, "rules")
    after = None if data is None else Version(data)
    return engine.transition(record, event, [Edit(path, Zone.MEMORY, workspace.files.get(path), after)])


def lines(count):
    return "".join(f"- Fact {n:06} is {digest(b'%d' % n)[:32]}\n" for n in range(count)).encode()


def test_a_line_costs_no_more_in_a_large_file_than_in_a_small_one(world):
    written = {}
    with closing(Engine(world.init().home)) as engine:
        for name, data in (("memory/small.md", lines(100)), ("memory/large.md", lines(10_000))):
            land(engine, name, data)
            engine.ledger.flush()
            for n in range(20):
                # At both ends at once, too.
                data = b"- Top %d\n" % n * (n % 2) + data + b"- Note %d\n" % n
                last = land(engine, name, data)
            written[name] = world.home.store.with_suffix(".db-wal").stat().st_size
            assert engine.ledger.text(last["files"][0]["after"]["digest"]) == data
    assert written["memory/large.md"] < 1.2 * written["memory/small.md"]
    assert verify(world.home)


def on_disk(world, *needles):
    files = [path for path in world.folder.rglob("*") if path.is_file()]
    return [(path, needle) for path in files for needle in needles if needle in path.read_bytes()]


def test_a_secret_that_deltas_have_cut_is_erased_whole(world):
    secret, start = b"correct-Horse-Qx7-battery-Zk9-staple", lines(300)
    with closing(Engine(world.init().home)) as engine:
        # The secret arrives as a change to a line that begins and ends like it, so no row holds all of it.
        steps = [b"", b"correct-Ho-ple\n", secret + b"\n", secret + b"\n- More.\n", b"- More.\n", b"- Still more.\n"]
        changes = [land(engine, "memory/a.md", start + step) for step in steps]
        assert not engine.ledger.db.execute("SELECT 1 FROM texts WHERE instr(data, ?)", (secret,)).fetchone()
    assert on_disk(world, b"Qx7-battery-Zk9")
    assert "from 2 stored texts" in world.gate("redact", "--text", feed=secret, operator=True)
    assert on_disk(world, b"Qx7", b"qx7-battery", b"Zk9-sta") == []
    steps = [step.replace(secret, b"[erased]") for step in steps]
    assert [world.text_of(change).encode() for change in changes] == [start + step for step in steps]
    assert world.home.store.stat().st_size < 200_000
    # The same text may come again, and a redacted change may still be approved.
    with closing(Engine(world.home)) as engine:
        held = land(engine, "memory/b.md", start + secret + b"\n", Event.HOLD)
    assert secret.decode() in world.text_of(held)
    assert verify(world.home)
    world.gate("redact", "--text", feed=secret, operator=True)
    world.decide("approve", held)
    world.gate("verify")


def test_retention_removes_only_what_nothing_needs(world, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 7)
    start = lines(100)
    world.init().decide("approve", world.propose("MEMORY.md", MEMORY + TOKEN + "\n"))
    rejected = world.propose("CLAUDE.md", RULES + f"- Refused-Kq3 {TOKEN}\n")
    world.decide("reject", rejected)
    with closing(Engine(world.home)) as engine:
        land(engine, "MEMORY.md", MEMORY.encode())
        old = [land(engine, "memory/a.md", start + b"- Passing-Wv%d.\n" % n) for n in range(10)]
        held = land(engine, "memory/a.md", start + b"- Passing-Wv9.\n- Held.\n", Event.HOLD)
        for n in range(80):
            land(engine, "memory/b.md", start + b"- Note %d.\n" % n)
        time.sleep(0.002)
        cut = records.stamp(time.time())
        new = land(engine, "memory/b.md", start)
        human = drift.last_human_version(engine.ledger, str(world.root), "MEMORY.md")
        assert retention.prune(engine, cut) > 20
        size = engine.ledger.size
        assert (retention.prune(engine, cut), engine.ledger.size) == (0, size)
        assert drift.last_human_version(engine.ledger, str(world.root), "MEMORY.md") == human
    assert on_disk(world, b"Refused-Kq3", b"refused-kq3", b"passing-wv3") == []
    assert {entry["before"] for entry in world.entries("prune")} == {cut}
    world.gate("verify")
    for command in (["show", old[3]["id"]], ["restore", "memory/a.md", "--to", old[3]["id"]], ["undo", old[3]["id"]]):
        assert "no longer stored" in world.gate(*command, operator=True, code=2)
    assert world.json("blame", "memory/a.md")[-1]["id"] == old[-1]["id"]
    assert {change["diff"] is None for change in world.json("export", "--texts")} == {True, False}
    world.decide("approve", held)
    world.order("undo", id=new["id"])
    # A text that was removed may come again.
    with closing(Engine(world.home)) as engine:
        land(engine, "memory/a.md", start + b"- Passing-Wv3.\n")
        with pytest.raises(BadInput, match="no longer stored"):
            engine.ledger.text(old[4]["files"][0]["after"]["digest"])
    assert verify(world.home)


def test_a_deleted_file_and_a_released_folder_can_come_back_after_retention(world):
    future = records.stamp(time.time() + 60)
    with closing(Engine(world.init().home)) as engine:
        land(engine, "MEMORY.md", None)
        for n in range(70):
            land(engine, "memory/a.md", b"- Note %d.\n" % n)
        assert retention.prune(engine, future)
        land(engine, "MEMORY.md", NOTE.encode())
        assert drift.last_human_version(engine.ledger, str(world.root), "MEMORY.md").text == MEMORY
    world.order("release", root=str(world.root))
    with closing(Engine(world.home)) as engine:
        assert retention.prune(engine, future)
    world.order("adopt", root=str(world.root))
    world.gate("verify")


def test_retention_is_off_by_default_and_runs_on_the_daemons_schedule(world, monkeypatch):
    now = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: now() - 3 * 86400)
        world.init()
        refused = world.propose("MEMORY.md", MEMORY + TOKEN)
        world.decide("reject", refused)
    with closing(Engine(world.home)) as engine:
        retention.prune_if_due(engine)
        files = {name: data.decode() for name, data in engine.charter.files.items()}
    assert TOKEN in world.text_of(refused)
    (world.folder / "draft").mkdir()
    (world.folder / "draft/CHARTER.md").write_text(files["CHARTER.md"])
    (world.folder / "draft/charter.toml").write_text("limits.retention_days = 2\nlimits.scan_seconds = 0.1\n")
    world.gate("charter", "seal", world.folder / "draft", operator=True)
    world.start()
    wait(lambda: world.entries("prune"))
    assert "old texts are kept for 2 days" in world.gate("status")
    wait(lambda: not on_disk(world, TOKEN.encode()))
    world.gate("verify")


def test_past_the_cap_a_proposal_is_refused_and_a_direct_write_moves_out(world):
    world.start("limits.held_bytes = 20000\nlimits.scan_seconds = 0.2")
    bulk = lines(120).decode() + TOKEN
    first = world.propose("memory/a.md", bulk)
    size = world.status()["entries"]
    with pytest.raises(Unavailable, match="Nothing was recorded or changed"):
        world.propose("memory/b.md", "Other.\n" + bulk)
    assert world.status()["entries"] == size
    assert world.propose("MEMORY.md", MEMORY + NOTE)["state"] == "applied"
    world.write("memory/c.md", "Direct.\n" + bulk)
    (moved,) = world.await_changes("expired")
    (kept,) = (world.root / ".gate/kept").glob(f"{moved['id']}-*")
    assert (kept.read_text(), world.read("memory/c.md")) == ("Direct.\n" + bulk, None)
    with closing(Reader(world.home)) as reader:
        assert not reader.has_text(moved["files"][0]["after"]["digest"])
    assert 10_000 < world.status()["disk"]["held_bytes"] <= 20_000
    world.decide("reject", first)
    assert world.status()["disk"]["held_bytes"] == 0
    assert world.propose("memory/b.md", "Other.\n" + bulk)["state"] == "quarantined"
    world.gate("verify")
