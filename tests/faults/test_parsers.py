"""Seeded mutations of good input, and input that is too large or too deep. bench/fuzz/ runs atheris on the same."""

import json
import random
import re
import resource
import sys
from contextlib import closing
from pathlib import Path

import parsers
import pytest
from forked import ForkedWorld
from world import MEMORY, NOTE

from gate.core.errors import BadInput
from gate.daemon import client

ODD = [b"\0", b"\xff", b"\n", b"\r\n", b"\\", b'"', b"\\ud800", b"\\u0000", b"null", b"[]", b"{}", b"-1", b"9" * 5000]


def mutated(chance, seeds):
    data = bytearray(chance.choice(seeds))
    for _ in range(chance.randint(1, 3)):
        at, other = chance.randrange(len(data) + 1), chance.choice(seeds)
        spliced = other[(start := chance.randrange(len(other))) : start + chance.randint(0, 30)]
        data[at : at + chance.choice([0, 0, 1, 2, 8])] = chance.choice([b"", spliced, chance.choice(ODD)])
    return bytes(data)


@pytest.mark.parametrize("target", parsers.SEEDS)
def test_mangled_input_is_read_or_refused(target):
    chance = random.Random(1)
    for _ in range(5000):
        target(mutated(chance, parsers.SEEDS[target]))


@pytest.mark.skipif(sys.platform != "linux", reason="caps another process's memory")
def test_huge_and_deep_input_is_refused_under_a_memory_cap(tmp_path):
    deep = b"[" * 400_000 + b"]" * 400_000
    with closing(ForkedWorld(tmp_path.resolve())) as world:
        world.start()
        status = Path(f"/proc/{world.daemon.pid}/status").read_text()
        cap = int(re.search(r"VmData:\s+(\d+)", status)[1]) * 1024 + (256 << 20)
        resource.prlimit(world.daemon.pid, resource.RLIMIT_DATA, (cap, cap))

        for request in (deep + b"\n", b" " * (2 << 20), b'{"op": "status", "args": {}, "size": 99999999999}\n'):
            with client.connected(world.home) as connection, connection.makefile("rb") as answer:
                connection.send(request[: 1 << 20])
                assert json.loads(answer.readline())["error"] == "BadInput"
        with pytest.raises(BadInput):
            world.ask("hook", deep, agent="claude-code", event="PreToolUse")
        with pytest.raises(BadInput, match="over the limit"):
            world.propose("MEMORY.md", b"x" * (9 << 20))
        with pytest.raises(BadInput):
            world.propose("", b"--- a/MEMORY.md\n+++ b/MEMORY.md\n@@ -1,99999999999 +1,99999999999 @@\n", patch=True)

        aliases = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
        settings = {".mcp.json": deep, ".codex/config.toml": b"a = " + deep, ".hermes/config.yaml": aliases}
        for path, text in settings.items():
            assert world.propose(path, text)["state"] == "quarantined", path
        with open(world.root / "MEMORY.md", "r+b") as file:
            file.truncate(1 << 40)
        world.await_changes("quarantined", 4)
        world.steps()

        assert world.propose("MEMORY.md", MEMORY + NOTE)["state"] == "applied"
        assert "MemoryError" not in world.output()
