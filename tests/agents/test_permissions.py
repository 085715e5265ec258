"""Which permissions may be saved without an operator. The real client's click is in test_real_clients.py."""

import json
import subprocess
import sys

import pytest
from hook_kit import LOCAL, connect
from world import PATIENCE, ids, wait

# Stands in for an agent's program: it starts each hook itself, and feeds it through a socket as Node and Bun do.
PROGRAM = """
import json, socket, subprocess, sys
for line in sys.stdin:
    command, payload = json.loads(line)
    ours, theirs = socket.socketpair()
    ours.sendall(json.dumps(payload).encode())
    ours.close()
    subprocess.run(command, shell=True, stdin=theirs, stdout=subprocess.DEVNULL)
    print(flush=True)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_only_the_one_narrow_rule_that_the_agents_own_program_has_just_offered_passes(world):
    agent = connect(world.start())
    world.write("../claude", PROGRAM)
    command = [sys.executable, world.folder / "claude"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={}) as program:

        def fire(hook, payload):
            print(json.dumps([hook, payload]), file=program.stdin, flush=True)
            program.stdout.readline()

        def prompt(content):
            rules = [{"toolName": "Bash", "ruleContent": content}]
            offer = {"type": "addRules", "behavior": "allow", "destination": "localSettings", "rules": rules}
            return agent.payload("PermissionRequest", "Bash", {}, permission_suggestions=[offer])

        def is_saved(*contents, **more):
            settings, count = json.loads(world.read(LOCAL)), len(world.changes())
            allowed = settings.setdefault("permissions", {}).setdefault("allow", [])
            allowed += [f"Bash({content})" for content in contents]
            world.write(LOCAL, json.dumps(settings | more))
            change = wait(lambda: world.changes()[count:])[0]
            agent.fire("PostToolUse", "Bash", {})
            assert change["state"] == "applied" or ids(change) == {"control"}
            return change["state"] == "applied"

        hook = agent.command("PermissionRequest")
        fire(agent.command("SessionStart"), agent.payload("SessionStart"))
        fire(hook, prompt("npm test:*"))
        assert is_saved("npm test:*")
        assert world.changes()[-1]["decided_by"] == "prompt:claude-code"

        for content, saved, more in (
            ("make a", ["make b"], {}),
            ("make c", ["make c", "make d"], {}),
            ("make e", ["make e"], {"disableAllHooks": True}),
            ("python3 -c:*", ["python3 -c:*"], {}),
            ("*", ["*"], {}),
        ):
            fire(hook, prompt(content))
            assert not is_saved(*saved, **more), content

        # The prompt was answered with "once", and the agent has moved on.
        fire(hook, prompt("make f"))
        agent.before("Bash", command="true")
        assert not is_saved("make f")

        # From the agent's shell: the hook itself, and then a copy of the program.
        world.write("prompt", json.dumps(prompt("make g")))
        fire(f"cat {world.root}/prompt | {hook}", {})
        assert not is_saved("make g")
        fire(f"{sys.executable} {world.folder}/claude; true", [hook, prompt("make h")])
        assert not is_saved("make h")
        program.stdin.close()
        assert program.wait(PATIENCE) == 0
