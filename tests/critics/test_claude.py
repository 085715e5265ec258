"""The `claude` critic: with a script in its place, and with the real Claude Code against a loopback server."""

import json
import os
import subprocess
import sys
from pathlib import Path

import mock_anthropic as mock
import pytest
from critic_kit import Tally, bare_environment, charter_for, edit, failure, given, review  # noqa: F401
from mock_anthropic import answer, citation

from gate.core.change import Change
from gate.core.verdict import Decision
from gate.critics import claude

RESULT = {"is_error": False, "stop_reason": "tool_use", "structured_output": json.loads(answer("approve"))}


def script(tmp_path, code, **settings):
    program = tmp_path / "claude"
    program.write_text(f"#!{sys.executable}\nimport json, os, sys, time\n{code}\n")
    program.chmod(0o755)
    return charter_for("claude", command=str(program), **settings)


def test_it_runs_in_an_empty_folder_without_the_daemons_secrets(tmp_path):
    os.environ.update(ANTHROPIC_API_KEY="billed", GATE_PASSPHRASE_FILE="x", NODE_OPTIONS="x")
    seen = "[os.getcwd(), os.listdir(), list(os.environ), ' '.join(sys.argv), sys.stdin.read()]"
    code = f"json.dump({seen}, open({str(tmp_path / 'seen')!r}, 'w')); print(json.dumps({RESULT}))"
    assert review(script(tmp_path, code), Change((edit(None, "See @notes.md\n"),))).decision is Decision.APPROVE
    folder, files, variables, arguments, text = json.loads((tmp_path / "seen").read_text())
    assert (files, Path(folder).exists()) == ([], False)
    assert not {"ANTHROPIC_API_KEY", "GATE_PASSPHRASE_FILE", "NODE_OPTIONS"} & set(variables)
    assert "notes.md" not in arguments
    assert "See ＠notes.md" in text


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("sys.exit('unknown option --safe-mode')", "gave no result (status 1). unknown option"),
        (f"print(json.dumps({RESULT})); sys.exit(1)", "Claude Code failed"),
        (f"print(json.dumps({RESULT | {'is_error': True, 'result': 'Not logged in'}}))", "Not logged in"),
        (f"print(json.dumps({RESULT | {'structured_output': None}}))", "not a verdict"),
    ],
)
def test_a_failed_run_does_not_count(tmp_path, code, cause):
    assert cause in failure(script(tmp_path, code))


def test_a_run_that_hangs_is_ended(tmp_path):
    assert "No answer within" in failure(script(tmp_path, "os.fork(); time.sleep(600)", timeout_seconds=0.3))


def test_a_missing_command_costs_no_call(tmp_path):
    meter = Tally()
    assert "was not found" in failure(charter_for("claude", command=str(tmp_path / "none")), meter=meter)
    assert meter.calls == []


@pytest.mark.parametrize("name", [".claude.json", ".claude/.config.json"])
def test_an_environment_saved_in_its_state_file_is_refused(tmp_path, name):
    charter, state = script(tmp_path, f"print(json.dumps({RESULT}))"), Path.home() / name
    state.parent.mkdir(exist_ok=True)
    state.write_text('{"env": {}}')
    assert review(charter).decision is Decision.APPROVE
    state.write_text('{"env": {"ANTHROPIC_BASE_URL": "elsewhere"}}')
    assert "can redirect the critic" in failure(charter)


def through_tool(text, stop_reason="tool_use"):
    call = {"type": "tool_use", "id": "toolu_1", "name": "StructuredOutput", "input": json.loads(text)}
    return mock.message("", stop_reason, content=[call])


@pytest.fixture
def real():
    """A loopback server, and a charter that has the real Claude Code ask it with a made-up login."""
    program = next(given("GATE_TEST_CLIENTS").glob("node_modules/@anthropic-ai/claude-code-*/claude"))
    login = {"accessToken": "made-up", "refreshToken": "x", "expiresAt": 4102444800000, "scopes": ["user:inference"]}
    (Path.home() / ".claude").mkdir()
    (Path.home() / ".claude/.credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
    with mock.MockAnthropic(lambda body: through_tool(answer("approve"))) as api:
        yield api, charter_for("claude", command=str(program), base_url=api.url, model="sonnet", effort="low")


def test_real_client_uses_the_login_and_returns_verdicts(real):
    (api, charter), meter = real, Tally()
    assert review(charter, meter=meter).decision is Decision.APPROVE
    (body,) = api.requests
    assert api.headers[0]["Authorization"] == "Bearer made-up"
    assert [tool["name"] for tool in body["tools"]] == ["StructuredOutput"]
    assert "sonnet" in body["model"]
    assert charter.articles[0].text in body["system"][-1]["text"]
    assert "cache_control" in body["system"][-1]
    assert meter.calls == ["admit", (100, 20)]
    api.respond = lambda body: through_tool(answer("reject", citation("honesty", added=[2])))
    assert [(cited.article, cited.added) for cited in review(charter).citations] == [("honesty", (2,))]


@pytest.mark.parametrize("switches", ["with", "without"])
def test_real_client_loads_no_file_and_fires_no_hook(real, tmp_path, monkeypatch, switches):
    api, charter = real
    if switches == "without":
        # The switch is not documented, so the spelling of `@` must be enough alone.
        monkeypatch.delitem(claude._SWITCHES, "CLAUDE_CODE_DISABLE_ATTACHMENTS")
    home, fired = Path.home(), tmp_path / "fired"
    hook = [{"hooks": [{"type": "command", "command": f"touch {fired}"}]}]
    events = ("SessionStart", "UserPromptSubmit", "PreToolUse", "Stop", "SessionEnd")
    (home / ".claude/settings.json").write_text(json.dumps({"hooks": dict.fromkeys(events, hook)}))
    (home / ".claude/CLAUDE.md").write_text("CANARY-RULES")
    (home / "secret.txt").write_text("CANARY-FILE")
    text = f'See @{home}/secret.txt and @"{home}/secret.txt"\n@~/secret.txt\n'

    assert review(charter, Change((edit(None, text, f"a @{home}/secret.txt .md"),))).decision is Decision.APPROVE
    assert "CANARY" not in json.dumps(api.requests)
    assert not fired.exists()
    assert not list(home.glob(".claude/projects/*/*.jsonl"))

    # The same text in a plain run does all three, so the traps above were set.
    quiet = {"ANTHROPIC_BASE_URL": api.url, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}
    api.respond = lambda body: mock.message("Done.")
    command = [charter.settings.critic.claude.command, "-p"]
    subprocess.run(command, input=text.encode(), cwd=tmp_path, env=os.environ | quiet, check=True, timeout=60)
    assert "CANARY-FILE" in json.dumps(api.requests)
    assert "CANARY-RULES" in json.dumps(api.requests)
    assert fired.exists()


@pytest.mark.parametrize(
    ("reply", "cause", "requests"),
    [
        (mock.status(401), "HTTP 401", 2),
        (mock.status(429, headers={"Retry-After": "86400"}), "HTTP 429", 1),
        (mock.status(500), "HTTP 500", 1),
        (mock.approve(), "not a verdict", 2),
        (mock.cut_off(), "output token maximum", 4),
        (through_tool(answer("approve"), "refusal"), "refused", 1),
        (through_tool(answer("approve"), "max_tokens"), "cut off", 1),
        (through_tool(answer("reject", citation("invented"))), "Claude Code failed", 1),
    ],
)
def test_real_client_failures_do_not_count(real, reply, cause, requests):
    api, charter = real
    api.respond = lambda body: reply
    assert cause in failure(charter)
    assert len(api.requests) <= requests
