"""A staged file that arrives just as the one before it is cleared away."""

from contextlib import closing

from world import wait

from gate.daemon.engine import Engine
from gate.daemon.intake import Intake
from gate.daemon.pipeline import Pipeline
from gate.daemon.staging import STAGING, Staging
from gate.workspace.tree import Tree

NAME = ".claude/settings.json"


def test_it_is_not_removed_in_its_place(world, monkeypatch):
    path, first, second = f"{STAGING}/{NAME}", '{"theme": "dark"}', '{"theme": "light"}'

    def rename(tree, old, name, real=Tree.rename):
        if world.read(old) == first:
            world.write("next", second)
            (world.root / "next").replace(world.root / path)
        real(tree, old, name)

    monkeypatch.setattr(Tree, "rename", rename)
    world.init().write(path, first)
    with closing(Engine(world.home)) as engine:
        staging = Staging(engine, Intake(Pipeline(engine)))
        for landed, left in ((first, [second]), (second, [])):
            staging.mark(engine.workspaces[world.root], path, whole=True)
            wait(lambda: staging._agenda.idle)
            assert world.read(NAME) == landed
            assert [file.read_text() for file in (world.root / path).parent.iterdir()] == left
