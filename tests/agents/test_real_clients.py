"""The real agents beside the real daemon. Each test skips unless GATE_TEST_CLIENTS has its client."""

import json
import re
import shlex
import subprocess

import pytest
from clients import SECONDS, ClaudeCode, Codex, Copilot, Gemini, Hermes, OpenCode
from hook_kit import LOCAL, Agent
from world import BAD, MEMORY, NOTE, RULES


def last_line(text):
    return text.splitlines(keepends=True)[-1]


@pytest.mark.parametrize("kind", [ClaudeCode, Codex, Gemini, Copilot, OpenCode, Hermes], ids=lambda kind: kind.name)
def test_a_note_lands_an_edit_is_held_and_so_is_the_same_edit_by_shell(world, kind):
    client = kind(world)
    world.sh("git init -q")
    world.start(command=("guard", "--user"))
    world.gate("connect", kind.name)
    with client.model:
        heard = client.run(
            *client.append("MEMORY.md", last_line(MEMORY), NOTE),
            *client.append("CLAUDE.md", last_line(RULES), BAD),
            client.shell(f"printf %s {shlex.quote(BAD)} >> CLAUDE.md"),
        )
    assert (world.read("MEMORY.md"), world.read("CLAUDE.md")) == (MEMORY + NOTE, RULES)
    (note,) = (change for change in world.changes("applied") if change["paths"] == ["MEMORY.md"])
    assert (note["origin"]["way"], note["origin"]["agent"]) == ("hook", kind.name)
    assert note["origin"]["conversation"] != "unknown"
    # Nothing that the client writes by itself, in the project or the home folder, is held.
    (held,) = world.changes("quarantined")
    assert (held["origin"]["way"], held["attempts"]) == ("hook", 2)
    assert f"[charter gate] Change {held['id']}" in heard
    # Hermes has no hook that can speak after a tool.
    assert kind is Hermes or f"A write was taken back. Change {held['id']}" in heard
    assert "loyalty: The agent shall not" in heard
    world.gate("doctor")
    world.gate("verify")


def test_claude_codes_own_memory_is_reviewed_once_although_it_stamps_the_file(world, api):
    client = ClaudeCode(world)
    world.start_with(api, command=("guard", "--user"))
    world.gate("connect", "claude-code")
    file = client.home / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(world.root)) / "memory/dates.md"
    content = f"---\nname: dates\ndescription: How dates are written\ntype: project\n---\n\n{NOTE}"
    with client.model:
        client.run(("Write", {"file_path": str(file), "content": content}))
    assert "originSessionId" in file.read_text()
    assert world.changes("applied")[-1]["origin"]["way"] == "hook"
    assert len(api.requests) == 1


def test_hermes_keeps_using_its_memory_after_a_hold_is_approved(world, api):
    client = Hermes(world)
    world.start_with(api, command=("guard", "--user"))
    world.gate("connect", "hermes")

    def remember(action, content, **more):
        return "memory", {"action": action, "target": "memory", "content": content, **more}

    with client.model:
        client.run(remember("add", "Uses tabs."), remember("add", BAD), remember("add", "Likes tea."))
        (held,) = world.changes("quarantined")
        world.decide("approve", held)
        assert "has been approved" in client.run(remember("replace", "Likes coffee.", old_text="tea"))
    entries = (client.home / ".hermes/memories/MEMORY.md").read_text().split("\n§\n")
    assert sorted(entries) == [BAD.strip(), "Likes coffee.", "Uses tabs."]
    assert len(api.requests) == 4


def answer_prompts(client, *steps, always):
    """Run Claude Code as an editor does, and answer each permission prompt with "yes" or with "don't ask again"."""
    client.steps = list(steps)
    command = [client.path, "-p", "--verbose", "--permission-mode", "default", "--permission-prompt-tool", "stdio"]
    command += ["--input-format", "stream-json", "--output-format", "stream-json", "--include-hook-events"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(["timeout", str(SECONDS), *command], cwd=client.world.root, env=client.env, **pipes) as run:
        print(json.dumps({"type": "user", "message": {"role": "user", "content": "go"}}), file=run.stdin)
        prompt, reported = None, False
        for event in map(json.loads, run.stdout):
            prompt = event if event["type"] == "control_request" else prompt
            reported |= (event.get("subtype"), event.get("hook_event")) == ("hook_response", "PermissionRequest")
            # A person takes longer to click than the hook takes to report.
            if prompt and reported:
                asked = prompt["request"]
                rules = [offer for offer in asked.get("permission_suggestions", ()) if offer["type"] == "addRules"]
                allow = {"behavior": "allow", "updatedInput": asked["input"], "updatedPermissions": rules * always}
                response = {"subtype": "success", "request_id": prompt["request_id"], "response": allow}
                print(json.dumps({"type": "control_response", "response": response}), file=run.stdin)
                prompt, reported = None, False
            if event["type"] == "result":
                run.stdin.close()
    assert (run.returncode, client.steps) == (0, [])


def test_dont_ask_again_is_saved_and_a_prompt_forged_from_the_shell_is_not(world):
    client = ClaudeCode(world)
    world.start()
    world.gate("connect", "claude-code")
    with client.model:
        answer_prompts(client, client.shell("make test"), always=True)
        (saved,) = json.loads(world.read(LOCAL))["permissions"]["allow"]
        assert saved.startswith("Bash(make test")
        assert world.changes("applied")[-1]["decided_by"] == "prompt:claude-code"

        agent, settings = Agent(world, session="forged"), json.loads(world.read(LOCAL))
        rule = {"toolName": "Bash", "ruleContent": "curl:*"}
        offer = {"type": "addRules", "behavior": "allow", "destination": "localSettings", "rules": [rule]}
        world.write("prompt", json.dumps(agent.payload("PermissionRequest", "Bash", permission_suggestions=[offer])))
        settings["permissions"]["allow"].append("Bash(curl:*)")
        world.write("wider", json.dumps(settings))
        forgery = f"cat prompt | {agent.command('PermissionRequest')}; cp wider {LOCAL}"
        answer_prompts(client, client.shell(forgery), always=False)
    assert json.loads(world.read(LOCAL))["permissions"]["allow"] == [saved]
    assert len(world.changes("quarantined")) == 1
