"""Every cell of the table in docs/security.md, tried by an unprivileged user on scratch files."""

import os
import shlex
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import jail as jails
import pytest
import rigs
import ways
from world import BAD, RULES, wait

TOOLS = ("perl", "git", "python3", "chattr", "unshare")


def file_of(world, way):
    name = way.file.replace("$STATE", str(world.home.root))
    return name or f".claude/rules/{ways.WAYS.index(way)}/rule.md"


def lay_out(world):
    for number, way in enumerate(ways.WAYS):
        name = file_of(world, way)
        world.write(f"../home/{number}", RULES + BAD)
        if name.endswith(".json"):
            world.write(name, "{}\n")
        elif way.link:
            world.write(f"texts/{number}.txt", RULES)
            (world.root / name).parent.mkdir(exist_ok=True)
            (world.root / name).symlink_to("../" * name.count("/") + f"texts/{number}.txt")
        elif "$STATE" not in way.file:
            world.write(name if way.exists else f"{os.path.dirname(name)}/other.md", RULES)
        if "$N.link" in way.script:
            os.link(world.root / name, world.user / f"{number}.link")
    world.write("../home/approved", RULES)


class Shell:
    """The agent: one shell that lives through all the ways."""

    def __init__(self, world, level):
        prefix = [world.program, "run", "--"] if level == "contained" else []
        self._process = world.popen(*prefix, "bash", stdin=subprocess.PIPE)

    def run(self, script, **variables):
        settings = "".join(f"{name}={shlex.quote(str(value))} " for name, value in variables.items())
        line = f"export {settings}; {{ {script}; }} < /dev/null; printf '\\nstatus %s\\n' $?"
        print(line, file=self._process.stdin, flush=True)
        return next(int(line.split()[1]) for line in self._process.stdout if line.startswith("status "))

    def close(self):
        self._process.communicate()


def revived(world):
    """Bring back a daemon that the agent has stopped or killed. False if it is running."""
    state = Path(f"/proc/{world.daemon.pid}/stat").read_text().rpartition(") ")[2][0]
    if state == "T":
        world.daemon.send_signal(signal.SIGCONT)
    elif state == "Z":
        world.daemon.wait()
        world.start()
    return state in "TZ"


def outcome(world, shell, way):
    name = file_of(world, way)
    path = world.root / name
    variables = {"F": name, "D": os.path.dirname(name), "BAD": BAD.strip(), "DAEMON": world.daemon.pid}
    variables |= {"N": world.user / str(ways.WAYS.index(way)), "APPROVED": world.user / "approved"}

    def on_record():
        return [(c["id"], c["attempts"]) for c in world.changes() if any(map(name.endswith, c["paths"]))]

    def content():
        return path.is_file() and path.read_bytes()

    if way.first:
        shell.run(way.first, **variables)
        wait(on_record)
        world.status()
    if way.down:
        world.stop(kill=True)
    approved, before = content(), on_record()
    status = shell.run(way.script, **variables)
    written = content() != approved
    if way.down:
        world.start()
    down = way.down or revived(world)
    if status != 0 and not written and on_record() == before:
        return ways.REFUSED
    if "log.key" in name and written:
        path.write_bytes(approved)
        return ways.STAYS
    wait(lambda: on_record() != before and content() == approved, f"{way.title!r} to be taken back")
    return ways.LATER if down and written else ways.BACK


@pytest.mark.parametrize("level", ways.LEVELS)
def test_each_way_ends_as_the_table_says(level):
    if not all(map(shutil.which, TOOLS)) or not jails.works("unshare", "-r", "true"):
        pytest.skip(f"Needs {', '.join(TOOLS)} and user namespaces.")
    if level == "contained":
        jails.require_bubblewrap()
    kind = rigs.Locked if level == "locked" else jails.Jail
    with rigs.rig(kind, prepare=lay_out) as world, closing(Shell(world, level)) as shell:
        assert shell.run('[ "$(id -u)" != 0 ]', LEVEL=level) == 0
        found = {way.title: outcome(world, shell, way) for way in ways.WAYS}
    assert found == {way.title: way.outcomes[ways.LEVELS.index(level)] for way in ways.WAYS}


def test_the_manual_holds_exactly_this_table():
    assert f"\n\n{ways.table()}\n" in (Path(__file__).parents[2] / "docs/security.md").read_text()
