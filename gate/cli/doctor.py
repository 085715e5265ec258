"""`gate doctor`."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import click

from gate.agents import profiles, protocols
from gate.agents.entries import TIMEOUT_SECONDS
from gate.agents.profiles import HOOKS, PROFILES, Hooks
from gate.cli import output
from gate.cli.status import failing_reviews
from gate.core import display, probe
from gate.core.change import Version
from gate.core.errors import BadInput
from gate.daemon import client
from gate.home import Home
from gate.rules import parsing

_COLOURS = {"ok": "green", "note": "yellow", "FAIL": "red"}


class Result(NamedTuple):
    status: str
    text: str


@click.command()
@output.as_json
def doctor(as_json: bool) -> None:
    """Prove that the gate works: make a test write in each workspace, and fire each hook. Exits 1 on any failure.

    The test writes are held, taken back and set aside. They stay in the log, and are neither announced nor counted.
    """
    failed = False
    for result in _examine(Home.find()):
        failed |= result.status == "FAIL"
        if as_json:
            output.print_json(result._asdict())
        else:
            status = click.style(f"{result.status:<4}", fg=_COLOURS[result.status], bold=True)
            click.echo(f"{status}  {display.one_line(result.text)}")
    raise SystemExit(int(failed))


def _examine(home: Home) -> Iterator[Result]:
    state = client.call(home, "status")
    roots = {Path(root): files for root, files in state["workspaces"].items()}
    yield from (Result("FAIL", trouble) for trouble in state["troubles"])
    if not state["running"]:
        yield Result("FAIL", "The daemon is not running. Start it with `gate guard` or `gate service install`.")
        return
    if state["mode"] == "observe":
        yield Result("FAIL", "The charter's mode is `observe`, so nothing is held. Change it with `gate charter edit`.")
        return
    yield Result("ok", f"The daemon is running, at level {state['level']}, with the {state['critic']} critic.")
    if not roots:
        yield Result("FAIL", "No folder is guarded. Run `gate guard` in your project.")
    if not state["operators"]:
        yield Result("note", "There is no operator, so held changes wait. Run `gate operator add`.")
    yield from (Result("FAIL", f"A change cannot be reviewed: {why}") for why in failing_reviews(state))
    for root, files in roots.items():
        if files and root.is_dir():
            yield _test_write(home, root, files)
    connections = client.ask(home, "connections")["connections"]
    for known in connections:
        if os.path.isdir(known["folder"]):
            root = Path(known["root"])
            yield from _test_hooks(home, known, _test_path(home, root, roots[root]))
    yield from _gaps(home, roots, connections)


def _is_guarded(home: Home, path: Path) -> bool:
    with suppress(BadInput):
        return bool(client.ask(home, "read", path=str(path)))
    return False


def _test_path(home: Home, root: Path, files: list[str]) -> Path | None:
    """A guarded path that is free, in a folder or under a name of the doctor's own."""
    name = probe.PREFIX + os.urandom(4).hex()
    prose = [root / file for file in files if file.endswith((".md", ".mdc"))][:20]
    candidates = [root / name / "AGENTS.md"]
    candidates += [path for file in prose for path in (file.with_stem(name), file.parent / name / file.name)]
    skills = (root / profile.user.folder / "skills" for profile in PROFILES.values())
    candidates += [folder / name / "SKILL.md" for folder in (*skills, root / "skills") if folder.parent.is_dir()]
    return next((path for path in candidates if _is_guarded(home, path)), None)


@contextmanager
def _made_room(path: Path) -> Iterator[None]:
    missing = [folder for folder in path.parents if not folder.exists()]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        path.unlink(missing_ok=True)
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()


def _test_write(home: Home, root: Path, files: list[str]) -> Result:
    path = _test_path(home, root, files)
    if path is None:
        return Result("FAIL", f"The charter's zones guard no new file in {root}, so no test write was made.")
    try:
        with _made_room(path):
            path.write_text(probe.TEXT, "utf-8")
            if str(path) in client.ask(home, "probed", path=str(root))["held"] and not path.exists():
                return Result("ok", f"A test write in {root} was held and taken back.")
    except PermissionError:
        return Result("ok", f"A test write in {root} was refused by the system.")
    return Result("FAIL", f"A test write to {path} was not taken back. The daemon's log may say why.")


def _test_hooks(home: Home, known: dict[str, Any], path: Path | None) -> Iterator[Result]:
    agent, folder, hooks = known["agent"], Path(known["folder"]), HOOKS[known["agent"]]
    answers = {}
    for event, command in known["commands"].items():
        payload = json.dumps(_payload(hooks, folder, path if hooks.events[event] == "before" else None)).encode()
        with suppress(subprocess.TimeoutExpired):
            answers[event] = subprocess.run(
                command, shell=True, input=payload, capture_output=True, timeout=TIMEOUT_SECONDS, check=False
            ).stdout
    outcome = client.ask(home, "probed", path=str(folder))
    for event, moment in hooks.events.items():
        if [agent, event] not in outcome["fired"]:
            yield Result("FAIL", f"The {event} hook of {agent} in {folder} did not reach the daemon.")
        elif moment == "before" and path and not (answers.get(event) and str(path) in outcome["held"]):
            yield Result("FAIL", f"The {event} hook of {agent} in {folder} did not refuse a test write.")
        else:
            did = "refused a test write" if moment == "before" and path else "answered"
            yield Result("ok", f"The {event} hook of {agent} in {folder} {did}.")
    if hooks.off and (file := _switched_off(hooks.off, folder)):
        yield Result("FAIL", f"`{hooks.off.key}` in {file} switches the hooks of {agent} off.")
    if not known["heard"]:
        yield Result("note", f"{agent} itself has not run a hook since the daemon started. {hooks.advice}".strip())


def _payload(hooks: Hooks, folder: Path, path: Path | None) -> dict[str, Any]:
    conversation, tool_key, input_key = protocols.envelope(hooks)
    payload: dict[str, Any] = {conversation: f"{probe.PREFIX}call", "cwd": str(folder)}
    if path:
        name, tool = next((name, tool) for name, tool in hooks.tools.items() if tool.kind in ("write", "patch"))
        patch = f"*** Begin Patch\n*** Add File: {path}\n+{probe.TEXT}*** End Patch"
        arguments = {tool.path: str(path), tool.text: probe.TEXT} if tool.path else {tool.text: patch}
        payload |= {tool_key: name, input_key: arguments}
    return payload


def _switched_off(switch: profiles.Switch, folder: Path) -> Path | None:
    """The last file that has the key decides, and a project's come after the user's."""
    found = None
    for file in (start / name for start in (Path.home(), folder) for name in switch.files):
        with suppress(OSError, parsing.Unreadable, KeyError, TypeError):
            if parse := parsing.parser(str(file)):
                settings: Any = parsing.settings(parse, Version(file.read_bytes()))
                found = file if reduce(getitem, switch.key.split("."), settings) is switch.value else None
    return found


def _gaps(home: Home, roots: dict[Path, list[str]], connections: list[dict[str, Any]]) -> Iterator[Result]:
    """What steers an agent in the current folder and is not covered."""
    here = Path.cwd().resolve()
    if not any(here.is_relative_to(root) for root in roots):
        yield Result("note", f"The current folder, {here}, is not guarded.")
        return
    for agent in profiles.found(here):
        title, user = PROFILES[agent].title, PROFILES[agent].user
        near = (known for known in connections if known["agent"] == agent)
        if agent in HOOKS and not any(HOOKS[agent].user_level or here.is_relative_to(k["folder"]) for k in near):
            yield Result("note", f"{title} is reviewed only after it writes. Run `gate connect {agent}`.")
        files = [user.find() / part for part in user.parts if not part.endswith("/")]
        if user.find().is_dir() and (open_files := [file for file in files if not _is_guarded(home, file)]):
            fix = "Run `gate init --user`." if open_files == files else "Add them to a zone with `gate charter edit`."
            names = ", ".join(file.name for file in open_files)
            yield Result("note", f"{title}'s files in {user.find()} are not guarded ({names}). {fix}")
    for file in (folder / name for folder in here.parents for name in ("CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")):
        if file.is_file() and not _is_guarded(home, file):
            yield Result("note", f"{file} applies here and is not guarded. Run `gate guard` in its folder.")
