"""`gate connect` and `gate disconnect`."""

import os
import re
from pathlib import Path
from typing import Any

import click

import gate.agents.requests  # noqa: F401 (with the daemon down, this process serves its own requests)
from gate.agents import commits
from gate.agents.profiles import HOOKS, PROFILES
from gate.cli import output, service, signing
from gate.core import diff, display
from gate.core.change import Edit, Version, Zone
from gate.daemon import client
from gate.home import Home
from gate.workspace import git

GIT = "git"
_agent = click.argument("agent", metavar="AGENT", type=click.Choice([*HOOKS, GIT]))
_yes = click.option("--yes", is_flag=True, help="Show the changes, and do not ask.")
_EXCLUDED = "# Written by `gate connect`: it names paths of this machine.\n"


@click.command()
@_agent
@_yes
def connect(agent: str, yes: bool) -> None:
    """Add the gate's hooks to AGENT, so that its edits are reviewed before they are written.

    AGENT is claude-code, codex, gemini, copilot, opencode, openclaw or hermes. Each change to a settings file is shown
    first. `git` adds a pre-commit hook that stops a commit from reverting text that the gate has taken back.
    """
    home = Home.find()
    if not home.is_system:
        home.require_set_up()
    if not add(home, agent, Path.cwd().resolve(), ask=signing.may_confirm(yes)):
        raise click.Abort
    if not client.call(home, "status")["running"]:
        offer_service(home, ask=signing.may_confirm(yes))


@click.command()
@_agent
@_yes
def disconnect(agent: str, yes: bool) -> None:
    """Remove the gate's hooks from AGENT, and nothing else. Needs the operator's passphrase."""
    operator, here = signing.Operator(Home.find()), Path.cwd().resolve()
    operator.unlock("disconnect")
    if agent == GIT:
        changed = _remove_git_hook(here)
    else:
        target = {"agent": agent, "folder": str(_folder(agent, here))}
        changes = _show(client.call(operator.home, "connect", **target, step="show-removal"))
        if changes and signing.may_confirm(yes):
            click.confirm("Make these changes?", default=True, abort=True)
        changed = _remove(operator, target)
    title = GIT if agent == GIT else PROFILES[agent].title
    click.echo(f"Disconnected {title}." if changed else f"Nothing was changed: {title} is not connected here.")


def disconnect_all(operator: signing.Operator, root: Path | None = None) -> list[str]:
    """Remove every hook that the gate has added, or those of one workspace. Returns the files that changed."""
    roots = [Path(name) for name in client.call(operator.home, "status")["workspaces"]]
    changed = []
    for known in client.call(operator.home, "connections")["connections"]:
        if root in (None, Path(known["root"])) and os.path.isdir(known["folder"]):
            changed += _remove(operator, {"agent": known["agent"], "folder": known["folder"]})
    # A worktree shares its hooks with the main tree, which may stay guarded.
    for other in (other for other in roots if root is None or (other == root and (other / ".git").is_dir())):
        changed += _remove_git_hook(other)
    return changed


def add(home: Home, agent: str, here: Path, *, ask: bool) -> bool:
    """False if the user said no."""
    if agent == GIT:
        hook = commits.place(home, here)
        click.echo(f"{display.one_line(str(hook))} will run:\n  {display.one_line(commits.line(home))}")
        if ask and not click.confirm("Write it?", default=True):
            return False
        commits.install(home, hook)
        click.echo("Connected git.")
        return True
    target, title = {"agent": agent, "folder": str(_folder(agent, here))}, PROFILES[agent].title
    changes = _show(client.call(home, "connect", **target))
    if changes and ask and not click.confirm(f"Connect {title} with these changes?", default=True):
        return False
    done = client.call(home, "connect", **target, step="apply")
    for path, before, _ in done["edits"]:
        _keep_out_of_git(Path(done["root"]), path, created=before is None)
    click.echo(f"Connected {title}. Start it anew to load the hooks." if changes else f"{title} is connected already.")
    if HOOKS[agent].advice:
        click.secho(HOOKS[agent].advice, bold=True)
    return True


def offer_service(home: Home, *, ask: bool) -> None:
    click.secho("The daemon is not running, and until it is the hooks refuse writes to guarded files.", fg="yellow")
    if ask and click.confirm("Keep it running in the background?", default=True):
        service.install(home)
    else:
        click.echo("Start it with `gate guard`, or keep it running with `gate service install`.")


def _folder(agent: str, here: Path) -> Path:
    return PROFILES[agent].user.find() if HOOKS[agent].user_level else here


def _show(plan: dict[str, Any]) -> bool:
    if plan["edits"]:
        click.echo(f"In {display.one_line(plan['root'])}:")
    for path, *texts in plan["edits"]:
        before, after = (None if text is None else Version(diff.encode(text)) for text in texts)
        click.echo("\n".join(output.diff(Edit(path, Zone.CONTROL, before, after))))
    return bool(plan["edits"])


def _remove(operator: signing.Operator, target: dict[str, str]) -> list[str]:
    changed: list[str] = operator.order("disconnect", **target)["files"]
    for file in changed:
        if excluded := _exclusion(Path(target["folder"]), Path(file)):
            exclude, lines = excluded
            if exclude.exists() and lines in (text := exclude.read_bytes()):
                exclude.write_bytes(text.replace(lines, b""))
    return changed


def _remove_git_hook(root: Path) -> list[str]:
    if hook := commits.installed(root):
        hook.unlink()
    return [str(hook)] if hook else []


def _exclusion(root: Path, file: Path) -> tuple[Path, bytes] | None:
    """Git's private list of ignored files, and our lines in it for this file."""
    repository, exclude = git.Repository.of(root), commits.git_path(root, "info/exclude")
    if not (repository and exclude):
        return None
    pattern = re.sub(r"[\\*?\[]", r"\\\g<0>", file.relative_to(repository.top).as_posix())
    return exclude, os.fsencode(f"\n{_EXCLUDED}/{pattern}\n")


def _keep_out_of_git(root: Path, path: str, *, created: bool) -> None:
    if created and (excluded := _exclusion(root, root / path)):
        exclude, lines = excluded
        exclude.parent.mkdir(exist_ok=True)
        with exclude.open("a+b") as file:
            file.seek(0)
            file.write(b"" if lines in file.read() else lines)
    elif not created and git.blob(root, "HEAD", path) is not None:
        click.secho(f"Git tracks {path}, and the hooks name paths of this machine. Do not commit them.", fg="yellow")
