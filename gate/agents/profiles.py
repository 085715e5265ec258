"""Each agent as data: how to tell that it is in use, where its user-level files are, and how its hooks work."""

import os
import tomllib
from collections import defaultdict
from pathlib import Path
from typing import Literal

from pydantic import Field

from gate.charter.table import Table
from gate.core.errors import BadInput

# `turn` gets the charter and the news. `charter` comes with every request to the model, so it gets no news.
Moment = Literal["before", "after", "turn", "charter", "permission"]


class Tool(Table):
    """What a tool does, and the names of its arguments."""

    kind: Literal["write", "edit", "patch", "memory", "shell"]
    path: str = ""
    # The content, the replacement, the patch or the command.
    text: str = ""
    old: str = ""
    # The switch that replaces every occurrence.
    every: str = ""
    # The list of replacements, for a tool that takes several.
    several: str = ""
    # A patch that an edit tool takes in place of its other arguments.
    patch: str = ""


class Switch(Table):
    """A setting that turns all of an agent's hooks off."""

    key: str
    value: bool
    files: tuple[str, ...]


class Hooks(Table):
    # The shape of the entries and of the answers.
    style: Literal["claude", "gemini", "copilot", "opencode", "openclaw", "hermes"]
    # Relative to the workspace or, if the agent has hooks only at user level, to its own folder.
    file: str
    user_level: bool = False
    events: dict[str, Moment]
    tools: dict[str, Tool]
    # A word in the path of the agent's executable.
    program: str = ""
    off: Switch | None = None
    # What is left for the user to do after `gate connect`.
    advice: str = ""


class UserLevel(Table):
    # Relative to the home folder, unless one of the variables moves it. Each variable has what follows its value.
    folder: str
    variables: dict[str, str] = Field(default_factory=dict)
    # What steers the agent in that folder, and in the home folder itself. Logs and caches are left out.
    parts: tuple[str, ...]
    beside: tuple[str, ...] = ()
    # The agent's own working folder in there, which is a workspace like any project.
    workspace: str = ""

    def find(self) -> Path:
        for variable, tail in self.variables.items():
            if value := os.environ.get(variable):
                return Path(value).expanduser().resolve() / tail
        return Path.home().resolve() / self.folder


class Profile(Table):
    title: str
    # Files and folders in a project that show this agent, and no other, to be in use.
    signs: tuple[str, ...]
    user: UserLevel
    hooks: Hooks | None = None


PROFILES = {
    name: Profile.model_validate(table)
    for name, table in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8")).items()
}
HOOKS = {name: profile.hooks for name, profile in PROFILES.items() if profile.hooks}


def hooks_of(agent: str) -> Hooks:
    if agent not in HOOKS:
        raise BadInput(f"The gate has hooks for {', '.join(HOOKS)}.")
    return HOOKS[agent]


def found(project: Path) -> list[str]:
    """The agents that the project, or the user's home, shows signs of."""
    return [
        name
        for name, profile in PROFILES.items()
        if profile.user.find().is_dir() or any((project / sign).exists() for sign in profile.signs)
    ]


def user_workspaces() -> dict[Path, list[str]]:
    """Each root that holds user-level files, with the parts to which the guard is confined. Empty means all of it.

    Agents that are not installed are in the home folder's list too, so that they are guarded as they appear.
    """
    home = Path.home().resolve()
    roots: defaultdict[Path, list[str]] = defaultdict(list)
    for user in (profile.user for profile in PROFILES.values()):
        parts = [part.removesuffix("/") for part in user.parts]
        named = [f"{user.folder}/{part}" for part in parts]
        roots[home] += [*named, *user.beside]
        folder = user.find()
        if folder != home / user.folder and folder.is_dir():
            # The charter's patterns know these folders by name, so keep the name below the root where it is there.
            if folder.match(user.folder):
                roots[folder.parents[user.folder.count("/")]] += named
            else:
                roots[folder] += parts
        if user.workspace and (folder / user.workspace).is_dir():
            roots[(folder / user.workspace).resolve()] = []
    return {root: list(dict.fromkeys(only)) for root, only in roots.items()}
