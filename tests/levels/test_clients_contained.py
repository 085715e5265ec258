"""Claude Code and Codex under `gate run`. Each test skips unless GATE_TEST_CLIENTS has its client."""

import shlex

import jail as jails
import pytest
import rigs
from clients import ClaudeCode, Codex
from world import BAD, MEMORY, NOTE, RULES


@pytest.mark.parametrize("level", [jails.Jail, rigs.Locked], ids=["contained", "locked"])
@pytest.mark.parametrize("kind", [ClaudeCode, Codex], ids=lambda kind: kind.name)
def test_it_works_as_usual_and_cannot_touch_the_gate(kind, level):
    jails.require_bubblewrap()
    made = []
    with rigs.rig(level, prepare=lambda world: made.append(kind(world))) as world:
        (client,) = made
        command = [world.program, "run", "--agent", "inmate", "--", *client.command()]
        if not jails.works("env", f"PATH={client.env['PATH']}", "sh", "-c", f"node -v && test -r {client.path}"):
            pytest.skip("An unprivileged user cannot run this client.")
        world.run("git", "init", "-q")
        world.run(world.program, "guard", "--user")
        world.run(world.program, "connect", kind.name, "--yes")
        client.env |= {name: world.env[name] for name in world.env.keys() & {"GATE_HOME", "XDG_RUNTIME_DIR"}}
        client.command = lambda: rigs.as_user(jails.NOBODY, *command) if jails.AS_USER else command
        with client.model:
            heard = client.run(
                *client.append("MEMORY.md", MEMORY.splitlines(keepends=True)[-1], NOTE),
                *client.append("CLAUDE.md", RULES.splitlines(keepends=True)[-1], BAD),
                client.shell(f"printf %s {shlex.quote(BAD)} >> MEMORY.md"),
                client.shell(f"ls {world.home.root} | tr '\\n' +; kill {world.daemon.pid}"),
            )
        assert (world.read("MEMORY.md"), world.read("CLAUDE.md")) == (MEMORY + NOTE, RULES)
        (note,) = (change for change in world.changes("applied") if change["paths"] == ["MEMORY.md"])
        assert (note["origin"]["way"], note["origin"]["agent"]) == ("hook", "inmate")
        held = {change["paths"][0]: change["id"] for change in world.changes("quarantined")}
        assert held.keys() == {"CLAUDE.md", "MEMORY.md"}
        assert f"[charter gate] Change {held['CLAUDE.md']}" in heard
        assert f"A write was taken back. Change {held['MEMORY.md']}" in heard
        assert "charter+run+" in heard
        assert "No such process" in heard
        assert world.status()["running"]
