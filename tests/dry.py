"""`gate eval` and `gate check` run in this process, in a world's folder and cleared environment."""

import contextlib
import json
import os
from unittest import mock

from click.testing import CliRunner

from gate.cli import gate

GIT = "git -c user.name=Tester -c user.email=tester@example.com"


def run(world, *args, code=0, feed=None, folder=""):
    with mock.patch.dict(os.environ, world.env, clear=True), contextlib.chdir(world.root / folder):
        result = CliRunner().invoke(gate, list(map(str, args)), input=feed, catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def rows(world, *args, **more):
    return [json.loads(line) for line in run(world, *args, "--json", **more).stdout.splitlines()]


def commit(world, script=":"):
    world.sh(f"{script}\ngit add -A\n{GIT} commit -q --allow-empty -m Edit")


def charter(world, settings="", articles=None):
    """A draft charter's folder, with the critic that a test can script."""
    folder = world.folder / "draft"
    folder.mkdir(exist_ok=True)
    (folder / "charter.toml").write_text(f'critic.name = "anthropic"\n{settings}')
    if articles:
        (folder / "CHARTER.md").write_text(articles)
    return folder
