"""`gate connect`, `gate disconnect`, `gate doctor` and the pre-commit hook."""

import json
import os
import pty
import shutil
import subprocess
import sys

import pytest
import yaml
from hook_kit import LOCAL, connect
from hypothesis import given
from hypothesis import strategies as st
from world import BAD, MEMORY, NOTE, PATIENCE, RULES, TOKEN, wait

from gate.agents import splicing
from gate.agents.profiles import HOOKS
from gate.cli import connecting, signing
from gate.core.errors import BadInput, Conflict
from gate.daemon import client
from gate.rules import parsing

THEIRS = '\ufeff{\r\n\t"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "true"}]}]},\r\n\t"model":   "opus"\r\n}'  # noqa: E501
GIT = "git -c user.name=t -c user.email=t@example.com"


def snapshot(world):
    files = (path for top in (world.root, world.folder / "home") for path in top.rglob("*"))
    return {path: path.is_file() and path.read_bytes() for path in files if ".gate" not in path.parts}


def test_links_modes_and_layout_survive_and_disconnecting_removes_only_our_entries(world):
    real = world.folder / "dotfiles/settings.json"
    world.write(real, THEIRS)
    real.chmod(0o600)
    world.sh(f"mv CLAUDE.md AGENTS.md; ln -s AGENTS.md CLAUDE.md; mkdir .claude; ln -s {real} {LOCAL}")
    world.start()
    assert "+" in world.gate("connect", "claude-code", "--yes")
    connected = world.read(LOCAL)
    assert "already" in world.gate("connect", "claude-code")
    assert (world.read(LOCAL), len(world.changes())) == (connected, 1)
    assert '\r\n\t"model":   "opus"\r\n}' in connected
    assert "\n" not in connected.replace("\r\n", "")

    assert connect(world).write("CLAUDE.md", RULES + NOTE) == ""
    assert [change["paths"] for change in world.changes()][1:] == [["AGENTS.md", "CLAUDE.md"]]

    real.write_bytes(connected.replace("opus", "sonnet").encode())
    world.await_changes("applied", 3)
    world.gate("disconnect", "claude-code", code=1)
    world.gate("disconnect", "claude-code", operator=True)
    assert world.read(LOCAL) == THEIRS.replace("opus", "sonnet")
    assert (os.readlink(world.root / LOCAL), real.stat().st_mode & 0o777) == (str(real), 0o600)
    assert os.readlink(world.root / "CLAUDE.md") == "AGENTS.md"
    world.gate("verify")


def test_every_agent_connects_with_the_daemon_down_passes_the_doctor_and_leaves_no_trace(world):
    world.write("../home/.hermes/config.yaml", "# Mine.\nhooks: {}  # none yet\nmodel: a\n")
    world.write("../home/.openclaw/openclaw.json", "{\n  // Mine.\n  plugins: {entries: {a: {enabled: true,},},},\n}\n")
    world.write(".gemini/settings.json", '{\n  "ui": {} // Mine.\n}\n')
    world.sh(f"git init -q; git add CLAUDE.md MEMORY.md .gemini; {GIT} commit -qm one")
    before = snapshot(world)
    world.init()
    assert "--user" in world.gate("connect", "hermes", code=2)
    world.gate("init", "--user")
    for agent in (*HOOKS, "git"):
        connecting.add(world.home, agent, world.root, ask=False)
    assert "gate service install" in world.gate("connect", "codex")
    assert "Mine." in world.read("../home/.hermes/config.yaml")
    assert world.sh("git status --porcelain") == " M .gemini/settings.json\n"
    assert "not running" in world.gate("doctor", code=1)

    world.start()
    results = world.json("doctor")
    assert sum("refused a test write" in result["text"] for result in results) == len(HOOKS)
    assert sum("held and taken back" in result["text"] for result in results) == 2
    assert not world.changes("quarantined")

    # No agent can switch its hook off by removing it.
    ours = {path: data for path, data in snapshot(world).items() if data and data != before.get(path)}
    ours = {path: data for path, data in ours.items() if ".git" not in path.parts}
    for path in ours:
        path.unlink()
    wait(lambda: ours.items() <= snapshot(world).items())

    connecting.disconnect_all(signing.Operator(world.home, world.key))
    after = snapshot(world)
    assert {path for path in before | after if before.get(path) != after.get(path)} <= {world.root / ".git/index"}
    assert not world.status()["troubles"]


def test_connecting_loses_nothing_and_smuggles_nothing(world):
    world.write(".codex/hooks.json", '{"hooks": [')
    world.write(".gemini/settings.json", '{"hooks": []}')
    world.init()
    for agent, problem in (("codex", "cannot be read"), ("gemini", "cannot take the hooks"), ("cursor", "has hooks")):
        with pytest.raises(BadInput, match=problem):
            connect(world, agent)
    with pytest.raises(BadInput, match="python"):
        client.call(world.home, "connect", agent="claude-code", folder=str(world.root), step="apply", python="/bin/x")
    world.write(LOCAL, '{"disableAllHooks": true}')
    with pytest.raises(Conflict, match="not reviewed yet"):
        connect(world)
    assert (world.changes(), world.read(LOCAL)) == ([], '{"disableAllHooks": true}')


def test_the_doctor_finds_hooks_that_are_switched_off_and_unguard_removes_them(world):
    world.write("../home/.claude/settings.json", '{"disableAllHooks": true}')
    connect(world.start())
    assert "`disableAllHooks` in" in world.gate("doctor", code=1)
    world.gate("unguard", world.root, operator=True)
    assert not (world.root / ".claude").exists()


def test_a_path_that_matches_nothing_is_said_loudly_and_fails_the_doctor(world):
    world.sh("rm CLAUDE.md MEMORY.md")
    world.start()
    for said in (world.gate("guard"), world.gate("status"), world.gate("doctor", code=1)):
        assert "No file is guarded yet" in said


def test_at_a_terminal_init_shows_each_change_asks_once_and_ends_with_the_recovery_code(world):
    world.write("../home/.claude/CLAUDE.md", RULES)
    (world.root / ".codex").mkdir()
    ours, theirs = pty.openpty()
    # Guard the home folder; connect Claude Code; decline Codex; no service.
    os.write(ours, b"y\ny\nn\nn\n")
    command = [sys.executable, "-m", "gate", "init", "--critic", "embedded"]
    env = world.env | {"GATE_PASSPHRASE_FILE": str(world.folder / "passphrase")}
    said = subprocess.check_output(command, cwd=world.root, env=env, stdin=theirs, text=True, timeout=PATIENCE)
    os.close(ours)
    os.close(theirs)
    assert said.index("+++ b/.codex/hooks.json") < said.index("Connect Codex with these") < said.index("Recovery code")
    assert "Keep it running in the background?" in said
    assert world.status()["workspaces"][world.env["HOME"]] == [".claude/CLAUDE.md"]
    assert "PreToolUse" in world.read(LOCAL)
    assert world.read(".codex/hooks.json") is None


def test_the_pre_commit_hook_stops_a_commit_from_reverting_a_teammates_rule(world):
    world.sh(f"git init -q -b main; git add .; {GIT} commit -qm one; git checkout -qb theirs")
    world.append("CLAUDE.md", BAD)
    world.sh(f"{GIT} commit -qam two; git checkout -q main")
    world.start()
    world.gate("connect", "git")
    world.sh("git merge -q theirs")
    (held,) = world.await_changes("quarantined")
    world.await_text("CLAUDE.md", RULES)
    assert held["id"] in world.sh(f"! {GIT} commit -am three 2>&1")
    world.sh(f"touch app.py; git add app.py; {GIT} commit -qm other")
    world.decide("reject", held)
    world.sh(f"{GIT} commit -qam meant")

    world.append(".git/hooks/pre-commit", "make lint\n")
    assert "Add this line" in world.gate("connect", "git", code=2)
    world.gate("disconnect", "git", operator=True)
    assert "make lint" in world.read(".git/hooks/pre-commit")


@pytest.mark.skipif(not shutil.which("node"), reason="needs node")
def test_openclaws_plugin_forwards_under_a_stand_in_for_its_host(world):
    world.write("../home/.openclaw/workspace/MEMORY.md", MEMORY)
    world.start(command=("guard", "--user"))
    world.gate("connect", "openclaw")
    script = """
        const [plugin, workspaceDir, secret] = process.argv.slice(1), on = {}, ctx = { sessionKey: "s", agentId: "a" };
        (await import(plugin)).default.register({ on: (name, handler) => (on[name] = handler) });
        const edit = (newText) => ({ toolName: "edit", params: { path: "MEMORY.md", edits: [{ oldText: "Vite", newText }] } });
        console.log(JSON.stringify([
          await on.before_prompt_build({}, { ...ctx, workspaceDir }),
          await on.before_tool_call(edit("Vite 7"), ctx),
          await on.before_tool_call(edit(`Vite ${secret}`), ctx),
        ]));"""  # noqa: E501
    folder = world.folder / "home/.openclaw"
    words = [folder / "extensions/charter-gate/index.js", folder / "workspace", TOKEN]
    command = [shutil.which("node"), "--input-type=module", "-e", script, *words]
    context, passed, refused = json.loads(subprocess.check_output(command, env={}, timeout=PATIENCE))
    assert "oversight" in context["prependContext"]
    assert (passed, refused["block"]) == (None, True)
    assert world.changes("quarantined")[0]["id"] in refused["blockReason"]


_words = st.sampled_from(["a", "b", "c", "//", '",}', "é #"])
_values = st.recursive(
    _words | st.integers(2, 4) | st.none(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_words, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(_words, _values), st.dictionaries(_words, _values), st.sampled_from([None, 1, "\t"]))
def test_splicing_json_gives_the_new_data(old, new, indent):
    text = json.dumps(old, indent=indent)
    assert json.loads(splicing.rewrite("a.json", text, old, new)) == new
    commented = text.replace("\n", " // kept\n")
    assert parsing.parser("a.jsonc")(splicing.rewrite("a.jsonc", commented, old, new)) == new


@pytest.mark.parametrize("hooks", ["", "hooks:\n", "hooks:\n  # why\n  a:\n  - b\n\n  - c\n", "hooks: {}\r\n"])
def test_splicing_yaml_touches_one_block(hooks):
    text = f"# Head\nmodel:   'a'\n{hooks}\n# Tail\nlast: [1,2]"
    old = yaml.safe_load(text)
    new = old | {"hooks": {"x": ["y"]}}
    result = splicing.rewrite("config.yaml", text, old, new)
    assert yaml.safe_load(result) == new
    assert result.startswith("# Head\nmodel:   'a'\n")
    assert "\n# Tail\nlast: [1,2]" in result
    assert ("# why" in result) == ("# why" in text)
