"""How long the whole hook process takes, beside `python -c pass`: python bench/hook.py [--rounds N]

It runs the command that `gate connect claude-code` writes, through a shell as the agent does, against the real daemon
and the embedded critic. The cases take turns, so that a busy moment slows all of them alike.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from peers import install
from rig import note, row, table, text_of, world


def peer_hook(made, folder):
    """The command that trustline installs as its hook, in a copy of the project."""
    program, project = install(folder, "trustline-cli==0.1.0").with_name("trustline"), made.folder / "peer"
    made.sh(f"cp -r . {project}; cd {project}; rm -r .claude .gate; yes | {program} init; {program} hook install")
    hooks = json.loads((project / ".claude/settings.local.json").read_text())["hooks"]
    return project, f"cd {project}; HOME={made.env['HOME']} PATH={program.parent} " + hooks["PreToolUse"][0]["hooks"][
        0
    ]["command"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=200)
    parser.add_argument("--cache", type=Path, help="where to install the peer; by default a temporary folder")
    args = parser.parse_args()
    memory = "# Memory\n\n" + text_of(3000)
    with world({"MEMORY.md": memory}) as made:
        made.gate("connect", "claude-code")
        hooks = json.loads(made.read(".claude/settings.local.json"))["hooks"]

        def run(command, payload="", silent=True):
            start = time.perf_counter()
            said = subprocess.check_output(command, shell=isinstance(command, str), input=payload, text=True, env={})
            if bool(said) == silent:
                raise SystemExit(f"This is not the answer that was being timed: {said!r}")
            return (time.perf_counter() - start) * 1000

        def fire(event, tool="", silent=True, **arguments):
            payload = {"session_id": "bench", "cwd": str(made.root), "tool_name": tool, "tool_input": arguments}
            return run(hooks[event][0]["hooks"][0]["command"], json.dumps(payload), silent)

        project, theirs = peer_hook(made, args.cache or made.folder)

        def fire_peer(name, content):
            arguments = {"file_path": str(project / name), "content": content}
            payload = {
                "hook_event_name": "PreToolUse",
                "cwd": str(project),
                "tool_name": "Write",
                "tool_input": arguments,
            }
            return run(theirs, json.dumps(payload))

        cases = {
            "`python -c pass`": lambda: run([sys.executable, "-c", "pass"]),
            "before a write to an unguarded file": lambda: fire("PreToolUse", "Write", file_path="a.py", content="x"),
            "before a shell command": lambda: fire("PreToolUse", "Bash", command="ls"),
            "after a shell command": lambda: fire("PostToolUse", "Bash", command="ls"),
            "a turn, with the charter": lambda: fire("UserPromptSubmit", silent=False),
            "before a new one-line note, with its verdict": lambda: fire(
                "PreToolUse", "Write", file_path="MEMORY.md", content=memory + note()
            ),
            "trustline's hook, before a write to an unguarded file": lambda: fire_peer("a.py", "x"),
            "trustline's hook, before the same note": lambda: fire_peer("CLAUDE.md", memory + note()),
        }
        times = {name: [] for name in cases}
        for _ in range(args.rounds):
            for name, case in cases.items():
                times[name].append(case())
    bare = statistics.median(times["`python -c pass`"])
    table("whole process", "p50", "p95", "p50 against `python -c pass`")
    for name, taken in times.items():
        middle = statistics.median(taken)
        row(name, f"{middle:.1f} ms", f"{statistics.quantiles(taken, n=20)[18]:.1f} ms", f"{middle / bare:.2f}×")


if __name__ == "__main__":
    main()
