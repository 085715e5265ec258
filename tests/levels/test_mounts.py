"""Container layouts: a single mounted file, a read-only root, and the gate as a sidecar under another user."""

import json
import subprocess
from contextlib import contextmanager

import jail as jails
import namespace
import rigs
from mock_anthropic import MockAnthropic, approve, changed, reject
from namespace import mount
from world import BAD, MEMORY, NOTE, RULES, World, wait


@contextmanager
def started(world):
    with MockAnthropic(lambda body: reject() if "skip human review" in changed(body) else approve()) as api:
        yield world.start_with(api)
        world.stop()
    assert "Traceback" not in world.output(), world.output()


def assert_guarded(world, source):
    assert world.propose("CLAUDE.md", RULES + NOTE)["state"] == "applied"
    assert source.read_text() == RULES + NOTE
    world.append("CLAUDE.md", BAD)
    assert BAD in world.text_of(world.await_changes("quarantined")[0])
    wait(lambda: source.read_text() == RULES + NOTE)


def mount_one_file(world):
    source = world.folder / "rules"
    source.write_text(RULES)
    mount("--bind", source, world.root / "CLAUDE.md")
    return source


def single_file(folder):
    world = World(folder)
    source = mount_one_file(world)
    with started(world):
        assert_guarded(world, source)
        assert world.status()["troubles"] == []
        world.gate("verify")


def read_only_root(folder):
    world = World(folder)
    mount("--bind", "-o", "ro", world.root, world.root)
    source = mount_one_file(world)
    with started(world):
        (trouble,) = world.status()["troubles"]
        assert "MEMORY.md is on a read-only mount" in trouble
        assert "Mount its folder writable for the gate" in trouble
        assert trouble in world.output()
        assert world.propose("MEMORY.md", MEMORY + NOTE)["state"] == "pending"
        assert_guarded(world, source)


def test_rules_mounted_as_a_single_file_are_guarded(tmp_path):
    namespace.run(single_file, tmp_path)


def test_a_read_only_root_is_named_at_start_up_and_what_is_writable_in_it_is_guarded(tmp_path):
    namespace.run(read_only_root, tmp_path)


def test_the_sidecar_layout():
    """As docs/locked.md gives it: the agent has the folder read-only, and its staging folder writable."""
    rigs.require_root()
    jails.require_bubblewrap()
    with rigs.rig(jails.Jail) as world:
        staging = world.root / ".gate/staging"
        staging.chmod(0o2777)
        # Even a folder that anyone may write is safe behind the mount.
        world.root.chmod(0o777)
        mounts = f"mount --bind -o ro {world.root} {world.root}; mount --bind {staging} {staging}"
        mounts += f'; mount -o remount,bind,rw {staging}; cd {world.root}; exec "$@"'

        def agent(script):
            command = [
                "unshare",
                "--mount",
                "sh",
                "-ec",
                mounts,
                "sh",
                *rigs.as_user(rigs.STRANGER, "sh", "-ec", script),
            ]
            return subprocess.run(command, env=world.env, capture_output=True, text=True, check=False)

        for script in ("echo x > SOUL.md", "rm -f CLAUDE.md", "echo x > new; mv new CLAUDE.md", "mv .gate other"):
            assert "Read-only file system" in agent(script).stderr
        assert "Permission denied" in agent(f"cat {world.home.log_key}").stderr
        for name, line, state in (("MEMORY.md", NOTE, "applied"), ("CLAUDE.md", BAD, "quarantined")):
            assert agent(f"(cat {name}; printf %s '{line}') > .gate/staging/{name}").returncode == 0
            wait(
                lambda name=name, state=state: (
                    json.loads(agent(f"cat .gate/results/{name}.json").stdout or "{}").get("state") == state
                )
            )
        assert agent("cat MEMORY.md CLAUDE.md").stdout == MEMORY + NOTE + RULES
        wait(lambda: not any(staging.iterdir()))
