"""Proposals that share a batch end as they would have one by one."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from world import MEMORY, TOKEN, wait

from gate.core.errors import BadInput
from gate.daemon import batching, intake, proposals
from gate.daemon.engine import Engine
from gate.daemon.pipeline import Job, Pipeline
from gate.ledger.records import Origin
from gate.workspace import writer


@pytest.fixture
def together(world, monkeypatch):
    """Submits proposals so that all are waiting when the batch begins, and gives each one's state or error."""
    monkeypatch.setattr(batching, "BATCH_SECONDS", 1000)

    def submit(*sent):
        with closing(Engine(world.init().home)) as engine, ThreadPoolExecutor(len(sent) + 1) as pool:
            door = intake.Intake(Pipeline(engine))

            def propose(path, text):
                def draft():
                    workspace, edits = proposals.from_file(engine, world.root / path, text.encode(), None, 0)
                    return Job(workspace, tuple(edits), Origin(way="propose", agent="tester"))

                return pool.submit(door.submit, draft, 0)

            with engine.lock:
                propose("README.md", "")
                wait(lambda: door._agenda._working)
                answers = []
                for path, text in sent:
                    answers.append(propose(path, text))
                    wait(lambda: len(door._agenda._waiting) == len(answers))
            found = [type(answer.exception()) if answer.exception() else answer.result()["state"] for answer in answers]
        world.gate("verify")
        return found

    return submit


def theme(folder, name):
    return f"{folder}/.claude/settings.json", f'{{"theme": "{name}"}}'


def test_each_is_judged_on_what_those_before_it_left(world, together):
    found = together(theme("a", "one"), ("MEMORY.md", MEMORY + TOKEN), ("src.py", ""), theme("a", "two"))
    assert found == ["applied", "quarantined", BadInput, "applied"]
    first, second = (change["files"][0] for change in world.changes("applied"))
    assert second["before"] == first["after"]
    assert (world.read("a/.claude/settings.json"), world.read("MEMORY.md")) == (theme("a", "two")[1], MEMORY)


def test_one_that_cannot_be_written_costs_the_others_nothing(world, together, monkeypatch):
    def write_all(descriptor, data, real=writer._write_all):
        if b"huge" in data:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(descriptor, data)

    monkeypatch.setattr(writer, "_write_all", write_all)
    assert together(theme("a", "one"), theme("b", "huge"), theme("c", "one")) == ["applied", "pending", "applied"]
    assert [change["files"][0]["before"] for change in world.changes()] == [None] * 3
    files = {str(path.relative_to(world.root)) for path in world.root.glob("?/.claude/*")}
    assert files == {"a/.claude/settings.json", "c/.claude/settings.json"}
