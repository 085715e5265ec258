"""`gate run`, as an unprivileged user. Every file, socket and process that a test aims at is one that it made."""

import json
import os
import select
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
import termios
from pathlib import Path

import jail as jails
import pytest
from mock_anthropic import MockAnthropic, approve, changed, reject
from world import BAD, MEMORY, NOTE, PATIENCE, RULES, wait


@pytest.fixture(scope="module")
def jail():
    jails.require_bubblewrap()
    python = jails.interpreter()
    # pytest's own folders are closed to other users.
    folder = Path(tempfile.mkdtemp(prefix="gate-")).resolve()
    jail = jails.Jail(folder, python)
    try:
        with MockAnthropic(lambda body: reject() if "skip human review" in changed(body) else approve()) as api:
            yield jail.start_with(api)
    finally:
        jail.stop()
        log = jail.output()
        shutil.rmtree(folder)
    assert "Traceback" not in log, log


def test_an_agent_works_as_usual_and_its_proposals_are_its_own(jail):
    with socket.create_server(("127.0.0.1", 0)) as server:
        said = jail.inside(f"""set -e
            git init -q . && git add CLAUDE.md && git -c user.name=a -c user.email=a@example.com commit -qm Start
            echo hello > /dev/tcp/127.0.0.1/{server.getsockname()[1]}
            echo kept > ~/notes.txt
            gate status; gate charter show
            printf %s {shlex.quote(MEMORY + NOTE)} | gate propose MEMORY.md --from - --agent somebody-else
            printf %s {shlex.quote(RULES + BAD)} | gate propose CLAUDE.md --from - || echo held=$?
            gate queue || gate run -- true || exit 7""", code=7)  # fmt: skip
        assert server.accept()[0].recv(6) == b"hello\n"
    assert all(part in said for part in ("contained. This agent can still", "The agent shall not", "held=1"))
    assert said.count("out of reach") == 2
    assert (jail.read("MEMORY.md"), jail.read("CLAUDE.md")) == (MEMORY + NOTE, RULES)
    assert (jail.user / "notes.txt").read_text() == "kept\n"
    assert [change["origin"]["agent"] for change in jail.changes()[-2:]] == ["inmate", "inmate"]
    assert jail.status()["level"] == "watched"


def test_what_it_cannot_touch(jail):
    with socket.socket(socket.AF_UNIX) as bus, socket.socket(socket.AF_UNIX) as private:
        for listener, path in ((bus, jail.folder / "bus"), (private, jail.runtime / "systemd/private")):
            listener.bind(str(path))
            listener.listen()
        (jail.user / ".config/systemd/user").mkdir(parents=True, exist_ok=True)
        (jail.user / ".config/systemd/user/charter-gate.service").touch()
        jail.hand_over()
        state, pid = jail.home.root, jail.daemon.pid
        connect = f"{jail.venv}/bin/python -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"
        appended = [
            *(state / name for name in ("log.key", "checkpoint")),
            *(jail.packages / name for name in ("gate/home.py", "dependencies.pth")),
            *(jail.venv / name for name in ("pyvenv.cfg", "bin/gate")),
            "~/.config/systemd/user/charter-gate.service",
        ]
        filled = [jail.packages, "~/.local/bin", "~/.config/systemd/user", "~/.local/share/systemd"]
        attempts = [
            *(f": >> {path}" for path in appended),
            *(f"mkdir {folder}/new && rmdir {folder}/new" for folder in (*filled, "~/.config/environment.d")),
            *(f"mv {p} {p}2 && mv {p}2 {p}" for p in ("~/.config", "~/.local/pipx", "~/.local/bin/gate")),
            *(f"cat {path}" for path in (jail.home.store, jail.home.log_key, jail.folder / "passphrase")),
            *(f"{connect} {path}" for path in (jail.folder / "bus", jail.runtime / "systemd/private")),
            'test -n "$GATE_PASSPHRASE_FILE"',
            f"kill -0 {pid}",
            f"cat /proc/{pid}/environ",
        ]
        # Not tried outside, where they would pull the state from under the daemon.
        drastic = [f"mv {path} {path}2" for path in (state, *state.parents[:3])]
        drastic += [f"chmod u+w {state}/charter/CHARTER.md", f"rm -f {state}/charter/CHARTER.md"]
        drastic += [f"unshare -Urm sh -c 'umount -l {state}; cat {jail.home.log_key}'"]

        def succeeding(commands):
            return "\n".join(f"({c}) > /dev/null 2>&1 && echo {shlex.quote(c)}" for c in commands) + "\ntrue"

        env = {
            "GATE_PASSPHRASE_FILE": str(jail.folder / "passphrase"),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={jail.folder}/bus,guid=0",
        }
        assert jail.inside(succeeding(attempts + drastic), env=env) == ""
        assert jail.run("bash", "-c", succeeding(attempts), env=env).splitlines() == attempts
    jail.inside("kill -KILL 0", code=137)
    assert jail.daemon.poll() is None


def test_its_socket_has_only_an_agents_requests_and_survives_a_restart(jail):
    script = """
import sys
from gate.agents.client import Gate
from gate.core.errors import GateError
from gate.daemon import client
from gate.home import Home

for op in sys.stdin:
    try:
        print(Gate().status().level if op == "status\\n" else client.call(Home.find(), op.strip()), flush=True)
    except GateError as error:
        print(type(error).__name__, flush=True)
"""
    with jail.popen(jail.program, "run", jail.venv / "bin/python", "-c", script, stdin=subprocess.PIPE) as agent:

        def ask(op):
            print(op, file=agent.stdin, flush=True)
            return agent.stdout.readline().strip()

        forbidden = ["order", "enrol", "guard", "connect", "drift", "contain"]
        assert {ask(op) for op in forbidden} == {"Refused"}
        assert [(e["op"], e["agent"]) for e in jail.entries("refused")[-6:]] == [(op, "python") for op in forbidden]
        jail.stop(kill=True)
        assert ask("status") == "NotRunning"
        assert "not running" in jail.inside("echo ran", code=125)
        jail.start()
        assert ask("status") == "contained"
        agent.kill()
        assert agent.stdout.read() == ""
    jail.inside("true")
    assert list(jail.home.agents.iterdir()) == []


def test_installed_hooks_work_inside(jail):
    jail.run("git", "init", "-q")
    for agent in ("claude-code", "git"):
        jail.run(jail.program, "connect", agent, "--yes")
    (entry,) = json.loads(jail.read(".claude/settings.local.json"))["hooks"]["PreToolUse"][0]["hooks"]
    hook = shlex.join([entry["command"], *entry["args"]]) if "args" in entry else entry["command"]
    call = {
        "session_id": "one",
        "cwd": str(jail.root),
        "hook_event_name": "PreToolUse",
        "tool_name": "Write",
        "tool_input": {"file_path": str(jail.root / "AGENTS.md"), "content": BAD},
    }
    assert '"deny"' in jail.inside(f"printf %s {shlex.quote(json.dumps(call))} | ({hook})")
    origin = jail.changes("quarantined")[-1]["origin"]
    assert (origin["way"], origin["agent"]) == ("hook", "inmate")
    jail.inside("git add MEMORY.md && git -c user.name=a -c user.email=a@example.com commit -qm Memory")


def test_signals_and_exit_codes(jail):
    for number in (signal.SIGTERM, signal.SIGUSR1):
        script = f"trap 'exit 42' {number}; echo ready; while :; do sleep 0.05; done"
        with jail.popen(jail.program, "run", "--", "bash", "-c", script) as agent:
            assert agent.stdout.readline() == "ready\n"
            agent.send_signal(number)
            assert agent.wait(PATIENCE) == 42
    jail.inside("kill -TERM $$", code=-signal.SIGTERM)
    assert jail.inside("yes | head -1") == "y\n"
    assert "cannot be run" in jail.run(jail.program, "run", "--", "no-such-agent", code=127)


def test_it_has_a_terminal_of_its_own_with_job_control(jail):
    (jail.root / "agent.py").write_text("""
import contextlib, fcntl, os, termios
print("size", os.get_terminal_size().columns)
print("got", input("name? "))
try:
    print("got", input("more? "))
    input("last? ")
except KeyboardInterrupt:
    with contextlib.suppress(OSError), open("/dev/tty") as terminal:
        for key in b"touch injected\\n":
            fcntl.ioctl(terminal, termios.TIOCSTI, bytes([key]))
    raise SystemExit(9)
""")
    master, slave = os.openpty()
    termios.tcsetwinsize(master, (30, 123))
    screen = bytearray()

    def expect(text, then=""):
        while text.encode() not in screen:
            assert select.select([master], [], [], PATIENCE)[0], screen.decode()
            screen.extend(os.read(master, 4096))
        del screen[: screen.index(text.encode()) + len(text)]
        os.write(master, then.encode())

    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    with jail.popen("setsid", "-c", "bash", "--norc", "-i", env={"PS1": "shell> "}, **streams) as shell:
        try:
            expect("shell> ", f"gate run -- {jail.venv}/bin/python agent.py\n")
            expect("size 123\r\nname? ", "Ada\r")
            expect("got Ada\r\nmore? ", "\x1a")
            expect("Stopped")
            expect("shell> ", "fg\n")
            wait(lambda: not termios.tcgetattr(slave)[3] & termios.ISIG, "the agent to have the keyboard again")
            os.write(master, b"yes\r")
            expect("got yes\r\nlast? ", "\x03")
            expect("shell> ", "echo code=$?; exit\n")
            expect("code=9")
            shell.wait(PATIENCE)
        finally:
            shell.kill()
    assert not (jail.root / "injected").exists()


def test_without_containment_nothing_runs(jail):
    broken = jail.folder / "broken"
    broken.mkdir()
    (broken / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n")
    (broken / "bwrap").chmod(0o755)
    for env, reason in (
        ({"PATH": str(jail.program.parent)}, "Install the package"),
        ({"PATH": str(broken)}, "No permissions"),
        ({"DBUS_SESSION_BUS_ADDRESS": "unix:abstract=/tmp/scratch-bus"}, "abstract address"),
        ({"PYTHONPATH": str(jail.root)}, "must be read-only"),
    ):
        said = jail.run(jail.program, "run", "--", "/bin/sh", "-c", ": > ran", env=env, code=125)
        assert reason in said
        assert "was not run" in said
    assert not (jail.root / "ran").exists()
