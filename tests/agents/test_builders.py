"""The Python client, the memory tool and the MCP server, each with nothing of the gate's home but its socket."""

import asyncio
import json
import sys

import pytest
from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool
from mcp import Client, StdioServerParameters
from world import BAD, MEMORY, NOTE, RULES, TOKEN

from gate.agents.client import Gate
from gate.agents.memory_tool import AsyncGatedMemoryTool, GatedMemoryTool
from gate.core.errors import BadInput, Conflict, Unavailable
from gate.daemon import client

FACTS = "".join(f"- The {name} service listens on port {8000 + n}.\n" for n, name in enumerate(["api", "web", "mail"]))
PATCH = "--- /dev/null\n+++ b/memory/ports.md\n@@ -0,0 +1 @@\n+- The API listens on port 8000.\n"


@pytest.fixture
def socket_only(world, tmp_path):
    home = tmp_path / "bare"
    (home / "run").mkdir(parents=True)
    (home / "run/gate.sock").symlink_to(world.home.socket)
    return home


def refusal(tool, **command):
    with pytest.raises(ToolError) as caught:
        tool.call(command)
    return str(caught.value)


def test_the_client_proposes_and_reads(world, api, socket_only):
    world.start_with(api)
    gate = Gate(world.root, agent="scribe", home=socket_only)
    seen = gate.read("MEMORY.md")
    assert (seen.text, gate.read("memory/none.md")) == (MEMORY, None)
    assert gate.propose("MEMORY.md", MEMORY + NOTE, base=seen.digest).applied
    assert gate.propose("MEMORY.md", (MEMORY + FACTS).encode(), base=seen.digest).applied
    assert world.read("MEMORY.md") == MEMORY + NOTE + FACTS
    assert gate.propose_patch(PATCH).paths == ("memory/ports.md",)

    held = gate.propose("CLAUDE.md", RULES + BAD)
    assert (held.state, world.read("CLAUDE.md")) == ("quarantined", RULES)
    assert all(part in str(held) for part in (held.id, held.reasons[0].id, held.reasons[0].remedy, "Carry on"))
    assert TOKEN not in str(gate.propose("memory/keys.md", f"- The token is {TOKEN}\n"))
    assert {(c["origin"]["way"], c["origin"]["agent"]) for c in world.changes()} == {("client", "scribe")}

    status, charter = gate.status(), gate.charter()
    assert (status.level, status.quarantined) == ("watched", 2)
    assert charter.digest == world.status()["charter"]
    assert charter.text == (world.home.charter / "CHARTER.md").read_text()
    assert charter.articles["oversight"].startswith("The agent shall not")

    for path, content in (("src/app.py", "x\n"), ("MEMORY.md", "half a pair \ud83d\n")):
        with pytest.raises(BadInput):
            gate.propose(path, content)
    with pytest.raises(BadInput, match="way"):
        world.propose("MEMORY.md", MEMORY, way="edit")
    stale = [{"path": str(world.root / "MEMORY.md"), "base": seen.digest}]
    with pytest.raises(Conflict):
        client.ask(world.home, "propose", path=str(world.root), moved=stale)
    world.stop()
    with pytest.raises(Unavailable, match="not running"):
        gate.status()


def test_the_memory_tool_does_what_the_sdks_own_does(world, api, socket_only, tmp_path):
    world.start_with(api)
    ours, theirs = GatedMemoryTool(world.root, home=socket_only), BetaLocalFilesystemMemoryTool(tmp_path / "plain")
    assert ours.to_dict() == theirs.to_dict()
    assert ours.call({"command": "view", "path": "/memories"}).endswith("0B\t/memories")
    ports, todo = "/memories/team/ports.md", "/memories/team/deep/todo.txt"
    commands = [
        {"command": "create", "path": ports, "file_text": FACTS},
        {"command": "create", "path": todo, "file_text": ""},
        {"command": "insert", "path": ports, "insert_line": 1, "insert_text": NOTE},
        {"command": "str_replace", "path": ports, "old_str": "8001", "new_str": "8080"},
        {"command": "view", "path": ports},
        {"command": "view", "path": ports, "view_range": [2, 3]},
        {"command": "rename", "old_path": ports, "new_path": "/memories/team/services.md"},
        {"command": "rename", "old_path": "/memories/team", "new_path": "/memories/work/team"},
        {"command": "create", "path": "/memories/team", "file_text": NOTE},
        {"command": "delete", "path": "/memories/work/team/deep"},
        {"command": "delete", "path": "/memories/team"},
    ]

    def files(root):
        return {p.relative_to(root): p.read_bytes() for p in (root / "memories").rglob("*") if p.is_file()}

    for command in commands:
        assert ours.call(command) == theirs.call(command)
        assert files(world.root) == files(tmp_path / "plain")
    changes = world.changes()
    assert [(c["state"], c["origin"]["way"]) for c in changes] == [("applied", "memory-tool")] * 9
    assert len(changes[5]["paths"]) == 4
    listing = asyncio.run(AsyncGatedMemoryTool(ours).call({"command": "view", "path": "/memories/"}))
    assert [row.split("\t")[1] for row in listing.splitlines()[2:]] == ["/memories/work/", "/memories/work/team/"]


def test_the_memory_tool_tells_the_model_what_was_not_saved(world, api, socket_only):
    saved = "\ufeff" + FACTS.replace("\n", "\r\n").rstrip()
    world.write("memories/ports.md", saved)
    (world.root / "memories/rules.md").symlink_to("../CLAUDE.md")
    world.start_with(api)
    tool, ports = GatedMemoryTool(world.root, home=socket_only), "/memories/ports.md"

    told = refusal(tool, command="insert", path=ports, insert_line=3, insert_text=BAD)
    (held,) = world.changes("quarantined")
    assert all(part in told for part in (held["id"], "held", held["findings"][0]["remedy"], "Carry on"))
    assert "loss" in refusal(tool, command="delete", path=ports)

    for path in ("/memories/../CLAUDE.md", "/memories-old/a.md", "memories/a.md", "/memories/\0", "/memories/rules.md"):
        assert "/memories" in refusal(tool, command="insert", path=path, insert_line=0, insert_text=NOTE)
        refusal(tool, command="view", path=path)
        refusal(tool, command="rename", old_path=ports, new_path=path)
    assert "exists" in refusal(tool, command="create", path=ports, file_text=NOTE)
    assert "exists" in refusal(tool, command="create", path=ports + "/below.md", file_text=NOTE)
    assert "itself" in refusal(tool, command="delete", path="/memories")
    assert "not exist" in refusal(tool, command="delete", path="/memories/none")
    assert "not unique" in refusal(tool, command="str_replace", path=ports, old_str="port", new_str="x")
    assert "[0, 3]" in refusal(tool, command="insert", path=ports, insert_line=4, insert_text=NOTE)
    assert "missing" in refusal(tool, command="create", path="/memories/a.md")
    assert (world.read("memories/ports.md"), world.read("CLAUDE.md"), len(world.changes())) == (saved, RULES, 2)

    tool.call({"command": "insert", "path": ports, "insert_line": 0, "insert_text": NOTE})
    tool.call({"command": "str_replace", "path": ports, "old_str": "8000.\n- The web", "new_str": "80.\n- The web"})
    assert world.read("memories/ports.md") == "\ufeff" + (NOTE + FACTS.replace("8000", "80")).replace("\n", "\r\n")

    hasty = GatedMemoryTool(world.root, home=socket_only, wait=0)
    assert "waiting" in refusal(hasty, command="create", path="/memories/late.md", file_text=NOTE)
    world.await_text("memories/late.md", NOTE)
    world.stop()
    assert "carry on" in refusal(tool, command="create", path="/memories/b.md", file_text=NOTE)


def test_mcp_through_the_sdks_stdio_client(world, api, socket_only):
    world.start_with(api)
    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "gate", "mcp", str(world.root), "--agent", "desktop"],
        env={"PATH": world.env["PATH"], "HOME": world.env["HOME"], "GATE_HOME": str(socket_only)},
    )
    settings = json.dumps({"permissions": {"deny": ["Bash(rm:*)"]}})

    async def talk():
        async with Client(server) as session:

            async def call(name, **arguments):
                result = await session.call_tool(name, arguments)
                return result.is_error, result.content[0].text

            assert {tool.name for tool in (await session.list_tools()).tools} == {"propose", "status", "read_charter"}
            assert await call("read_charter") == (False, (world.home.charter / "CHARTER.md").read_text())
            for arguments in (
                {"path": "MEMORY.md", "content": MEMORY + NOTE},
                {"path": ".claude/settings.json", "content": settings},
                {"patch": PATCH},
            ):
                assert await call("propose", **arguments) == (False, f"Change {world.changes()[-1]['id']} was applied.")
            failed, told = await call("propose", path="CLAUDE.md", content=RULES + BAD)
            assert (failed, world.changes("quarantined")[0]["id"] in told, "Carry on" in told) == (True, True, True)
            assert "not a guarded file" in (await call("propose", path="app.py", content="x"))[1]
            assert "Give either" in (await call("propose", path="MEMORY.md"))[1]
            assert (await session.call_tool("status")).structured_content["quarantined"] == 1
            world.stop()
            assert "not running" in (await call("status"))[1]

    asyncio.run(talk())
    assert (world.read("MEMORY.md"), world.read(".claude/settings.json")) == (MEMORY + NOTE, settings)
    assert {(c["origin"]["way"], c["origin"]["agent"]) for c in world.changes()} == {("mcp", "desktop")}
