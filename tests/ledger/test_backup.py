"""Backups, and the way back."""

import shutil
import threading
from contextlib import closing

from world import MEMORY, NOTE, TOKEN, wait

from gate.charter import keys
from gate.core.change import canonical, digest
from gate.home import Home
from gate.ledger.reader import Reader
from gate.ledger.verify import WITNESS, verify


def test_a_backup_under_load_is_private_and_restores_without_a_false_alarm(world):
    world.start()
    held, copy, done = world.propose("CLAUDE.md", TOKEN), world.folder / "backup", threading.Event()

    def load():
        while not done.wait(0.02):
            world.propose("CLAUDE.md", TOKEN)

    writer = threading.Thread(target=load)
    writer.start()
    try:
        assert "Backed up" in world.gate("backup", copy)
    finally:
        done.set()
        writer.join()
    assert {path.stat().st_mode & 0o077 for path in (copy, *copy.rglob("*"))} == {0}
    assert "new folder" in world.gate("backup", copy, code=2)
    assert "outside the workspace" in world.gate("backup", "here", code=2)
    later = world.propose("MEMORY.md", MEMORY + NOTE)
    assert "daemon is running" in world.gate("backup", "--restore", copy, operator=True, code=3)
    world.stop()
    abandoned, size = (world.root / WITNESS).read_text(), verify(Home(copy), witnesses=False)
    assert "Only an operator" in world.gate("backup", "--restore", copy, code=1)
    world.gate("backup", "--restore", copy, operator=True)
    (entry,) = world.entries("recover")
    assert (entry["seq"], entry["abandoned"], entry["order"]["operator"]) == (size, abandoned, "tester")
    (replaced,) = world.home.root.glob("replaced-*")
    with closing(Reader(Home(replaced))) as reader:
        assert reader.change(later["id"])
    shutil.copy(world.home.store, world.folder / "just-restored.db")
    shutil.copy(world.home.checkpoint, world.folder / "just-restored")
    world.start()
    wait(lambda: world.changes("applied"), "the note to be reviewed again")
    assert (world.read("MEMORY.md"), world.change(held["id"])["state"]) == (MEMORY + NOTE, "quarantined")
    assert "restored from a backup" in world.gate("verify")
    world.stop()
    # The excuse does not cover a later rollback.
    shutil.copy(world.folder / "just-restored.db", world.home.store)
    shutil.copy(world.folder / "just-restored", world.home.checkpoint)
    assert "gate backup --restore" in world.gate("verify", code=1)


def test_a_backup_brings_back_a_lost_home_but_no_replaced_key_and_no_damage(world):
    copy = world.init().folder / "backup"
    world.gate("backup", copy)
    body = canonical(keys.Key("tester").credentials("another passphrase")[0])
    world.order("enrol", body, credentials=digest(body))
    assert "other operators or passphrases" in world.gate("backup", "--restore", copy, operator=True, code=1)
    shutil.rmtree(world.home.root)
    intact = Home(copy).store.read_bytes()
    Home(copy).store.write_bytes(intact.replace(b"built with Vite", b"built with Make"))
    assert "was altered" in world.gate("backup", "--restore", copy, operator=True, code=1)
    Home(copy).store.write_bytes(intact)
    world.gate("backup", "--restore", copy, operator=True)
    world.gate("verify")
    assert not list(world.home.root.glob(".gate-copy-*"))
