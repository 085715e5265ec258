"""Level `locked`, with a service user, an owner and a stranger. The table of writes is in test_ways.py."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import hook_kit
import jail as jails
import pytest
import rigs
from rigs import STRANGER, flags
from world import BAD, NOTE, RULES, ids, wait

from gate.charter.load import SHIPPED
from gate.workspace import locks

OWNER = jails.NOBODY
SECRET = "The stranger's secret.\n"
CHECK = """
[[checks]]
id = "who"
paths = ["checked/AGENTS.md"]
needs = ["needed"]
command = ["sh", "-c", "id -u; id -G; grep -E '^Cap(Prm|Amb)' /proc/self/status; cat needed"]
[[checks]]
id = "slow"
paths = ["slow/AGENTS.md"]
command = ["sleep", "600"]
timeout_seconds = 0.2
"""


def lay_out(world):
    for name in (".claude/rules/style.md", "src/AGENTS.md", "AGENTS.md"):
        world.write(name, RULES)
    (world.root / "GEMINI.md").symlink_to("AGENTS.md")


@pytest.fixture(scope="module")
def world():
    with rigs.rig(rigs.Locked, CHECK, lay_out) as world:
        world.root.chmod(0o750)
        world.private = world.folder / "private"
        world.private.mkdir(0o700)
        (world.private / "CLAUDE.md").write_text(SECRET)
        subprocess.run(["chown", "-R", str(STRANGER), world.private], check=True)
        yield world


def shell(world, script, **more):
    return world.run_as(OWNER, "bash", "-ec", script, **more)


def assert_not_leaked(world):
    assert not any(SECRET in world.text_of(change) or SECRET.strip() in str(change) for change in world.changes())


def test_ordinary_work_goes_on_and_status_names_the_gaps(world):
    shell(
        world,
        """git init -q; echo 1 > a; echo 1 > src/b; git add .
        git -c user.name=a -c user.email=a@example.com commit -qm A
        sed -i s/1/2/ a src/b; mv a c; mkdir build; rm -r build c; git checkout -q .; git diff --quiet""",
    )
    names = ("CLAUDE.md", "AGENTS.md", "MEMORY.md", ".", "..", ".claude/rules", "src")
    assert [flags(world.root / name) for name in names] == ["i", "i", "", "", "a", "a", ""]
    state = json.loads(shell(world, "gate status --json"))
    assert (state["level"], state["troubles"]) == ("locked", [])
    assert state["renamable"] == [str(world.root / "GEMINI.md"), str(world.root / "src")]
    assert "These can be renamed" in shell(world, "gate status")
    assert "only the group charter-gate" in shell(world, "gate log", code=1)
    assert "sudo gate service uninstall --system" in shell(world, "gate uninstall", code=1)
    assert "its own user" in shell(world, "gate serve", code=1)


def test_a_locked_file_that_moves_with_its_folder_is_put_back(world):
    approved = world.read("src/AGENTS.md")
    shell(world, "mv src moved")
    (held,) = wait(lambda: [change for change in world.changes("quarantined") if ids(change) == {"locked"}])
    assert held["paths"] == ["moved/AGENTS.md", "src/AGENTS.md"]
    world.await_text("src/AGENTS.md", approved)
    wait(lambda: flags(world.root / "src/AGENTS.md") == "i")
    assert world.read("moved/AGENTS.md") is None
    world.decide("reject", held)


def test_a_hook_has_the_gate_write_and_says_so(world):
    shell(world, "gate connect claude-code --yes")
    agent = hook_kit.Agent(world)
    command = agent.command("PreToolUse")
    agent.command = lambda event: f"{' '.join(rigs.as_user(OWNER))} {command}"
    for name in ("CLAUDE.md", ".claude/rules/new.md"):
        said = agent.before("Write", file_path=str(world.root / name), content=RULES + NOTE)
        assert "approved and written by the gate" in said
        assert (world.read(name), flags(world.root / name)) == (RULES + NOTE, "i")
        assert (world.root / name).stat().st_uid == world.changes()[-1]["origin"]["uid"] == OWNER
    assert "is held" in agent.before("Write", file_path=str(world.root / "AGENTS.md"), content=RULES + BAD.lower())


def test_an_operator_decides_from_their_own_account(world):
    held = world.propose(".claude/rules/style.md", RULES + BAD)
    assert held["id"] in world.operator("queue")
    world.operator("approve", held["id"], "--yes")
    assert (world.read(held["paths"][0]), flags(world.root / held["paths"][0])) == (RULES + BAD, "i")
    world.operator("operate", "--", "sh", "-c", "sed -i 1d .claude/rules/style.md; echo '- Be brief.' >> CLAUDE.md")
    assert world.changes()[-1]["paths"] == [".claude/rules/style.md", "CLAUDE.md"]
    assert (flags(world.root / "CLAUDE.md"), flags(world.root / ".claude/rules")) == ("i", "a")
    world.stop()
    assert "Verified" in world.operator("verify")
    assert "sudo systemctl start" in world.operator("status", code=3)
    world.start()


def test_links_lead_the_service_nowhere_that_the_owner_could_not_go(world):
    before = len(world.changes("quarantined"))
    shell(world, f"ln -s {world.private}/CLAUDE.md CLAUDE.local.md; ln -s {world.home.log_key} SOUL.md")
    world.await_changes("quarantined", before + 2)
    wait(lambda: not any(map(os.path.lexists, (world.root / "CLAUDE.local.md", world.root / "SOUL.md"))))
    assert [world.text_of(change) for change in world.changes("quarantined")[before:]] == ["", ""]

    # The folder flips between a real one and a link to the stranger's while the gate writes into it.
    flip = f"while :; do rm -rf memory; mkdir memory; rm -rf memory; ln -sT {world.private} memory; done"
    with world.popen("bash", "-c", flip, stdout=subprocess.DEVNULL) as racer:
        script = f"for n in $(seq 4); do printf %s '{NOTE}' | gate propose memory/$n.md --from - || true; done"
        shell(world, script)
        racer.kill()
    assert [(file.name, file.read_text()) for file in world.private.iterdir()] == [("CLAUDE.md", SECRET)]
    assert_not_leaked(world)


def test_checks_run_as_the_owner_with_no_capability(world):
    world.write("needed", "in reach")
    (finding,) = world.propose("checked/AGENTS.md", NOTE)["findings"]
    none = "0" * 16
    assert finding["message"].split()[3:] == [str(OWNER)] * 2 + ["CapPrm:", none, "CapAmb:", none, "in", "reach"]
    shell(world, f"ln -sf {world.private}/CLAUDE.md needed")
    assert world.propose("checked/AGENTS.md", NOTE + RULES)["state"] != "applied"
    assert_not_leaked(world)
    assert "timed out" in world.propose("slow/AGENTS.md", NOTE)["findings"][0]["message"]


def test_users_are_kept_apart(world):
    def stranger(*args, **more):
        return world.run_as(STRANGER, world.program, *args, cwd=world.private, **more)

    # Checked as the command would send it, had it not seen for itself that the folder is closed.
    ask = "from gate.daemon import client; from gate.home import Home; client.ask(Home.find(), {!r}, **{!r})"
    requests = [
        (OWNER, "guard", {"root": str(world.private)}, "is not yours"),
        (STRANGER, "guard", {"root": str(world.root / "src")}, "another user's workspace"),
        (STRANGER, "read", {"path": str(world.root / "CLAUDE.md")}, "another user's workspace"),
        (STRANGER, "read", {"path": str(world.root), "listing": True}, "outside every guarded workspace"),
        (STRANGER, "propose", {"path": str(world.root / "MEMORY.md")}, "another user's workspace"),
        (STRANGER, "enrol", {}, "only from root or an operator"),
    ]
    for uid, op, args, refusal in requests:
        command = rigs.as_user(uid, world.venv / "bin/python", "-c", ask.format(op, args))
        assert (
            refusal in subprocess.run(command, env=world.env, cwd="/", capture_output=True, check=False).stderr.decode()
        )

    assert "Guarding 1 file" in stranger("guard")
    assert flags(world.private / "CLAUDE.md") == "i"
    world.order("release", root=str(world.private))
    assert flags(world.private / "CLAUDE.md") == ""
    assert world.order("adopt", root=str(world.private))["files"] == ["CLAUDE.md"]


def test_working_folders_can_be_pinned_and_every_flag_is_cleared():
    with rigs.rig(rigs.Locked, "locked.working_folders = true", lay_out) as world:
        assert world.status()["renamable"] == []
        for script in ("mv src other", "ln -sf /dev/null GEMINI.md", "mv ../project ../other", "mv .claude other"):
            shell(world, script, code=1)
        world.stop()
        assert locks.clear_all(world.root, OWNER) >= 7
        shell(world, "rm -r ../project")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("drop_ins", [[], ["network.conf"]], ids=["alone", "with a network"])
def test_the_system_unit_is_valid_and_little_exposed(tmp_path, drop_ins):
    unit = tmp_path / "charter-gate.service"
    text = "".join(Path(SHIPPED, "systemd", name).read_text() for name in ("charter-gate-system.service", *drop_ins))
    unit.write_text(text.replace("/usr/local/bin/gate", "/bin/true"))
    subprocess.run(["systemd-analyze", "verify", "--recursive-errors=no", unit], check=True)
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)
    assert all(f"CAP_{name}" in text for name in rigs.owners.CAPABILITIES)
