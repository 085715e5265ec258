"""A disk that is really full: a small tmpfs holds the workspace and the gate's state."""

from contextlib import closing, suppress

import namespace
import pytest
from forked import ForkedWorld
from world import BAD, MEMORY, NOTE, RULES, wait

from gate.core.errors import Unavailable


def fill(folder):
    with suppress(OSError), open(folder / "filler", "ab", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass


def on_a_full_disk(folder):
    disk = folder / "disk"
    disk.mkdir()
    namespace.mount("-t", "tmpfs", "-o", "size=12m", "tmpfs", disk)
    with closing(ForkedWorld(disk)) as world:
        (disk / "daemon.log").symlink_to(folder / "daemon.log")
        world.start()
        fill(disk)
        with pytest.raises(Unavailable):
            world.propose("MEMORY.md", MEMORY + NOTE)
        assert world.read("MEMORY.md") == MEMORY

        # The write fits in the file's last block. The reserve makes room to record it and take it back.
        world.append("CLAUDE.md", BAD)
        world.await_text("CLAUDE.md", RULES)
        assert BAD in world.text_of(world.await_changes("quarantined")[0])

        # With the reserve used up there is no room even for the approved text. The write still does not stay.
        world.steps()
        wait(lambda: not list(world.root.glob(".gate/kept/*")))
        fill(disk)
        worse = BAD.replace("own", "very own")
        world.append("MEMORY.md", worse)
        wait(lambda: worse not in world.read("MEMORY.md"))
        assert world.has_kept(worse)
        assert any("MEMORY.md does not hold its approved text" in trouble for trouble in world.status()["troubles"])

        world.crash()
        (disk / "filler").unlink()
        world.start().await_text("MEMORY.md", MEMORY)
        assert world.has_kept(worse)
        assert len(world.changes()) == 1
        wait((world.home.root / "reserve").exists)
        world.assert_sound()


def test_a_held_write_does_not_stay_live_on_a_full_disk(tmp_path):
    namespace.run(on_a_full_disk, tmp_path)
