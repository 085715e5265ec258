"""The level of protection that is in force, what it does not stop, and the layouts that defeat it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gate.daemon.engine import Engine
from gate.workspace import pinning
from gate.workspace.workspace import Workspace

WATCHED_GAP = (
    "A process that runs as your user can stop the daemon or rewrite its state, "
    "and can read a write in the moment before it is taken back."
)
CONTAINED_GAP = (
    "This agent can still write your other files, such as shell start-up files, that later run uncontained; "
    "can use any service that you can reach, such as Docker, SSH or X11; "
    "and can read a write in the moment before it is taken back."
)
UNLOCKED_GAP = "The kernel refuses no write to some files, and one can be read in the moment before it is taken back."
LOCKED_GAP = (
    "The kernel refuses writes to approved files in the zones {zones}. Other files and new ones are reviewed after "
    "they are written, and not while the daemon is down. Root, and an agent with sudo, can lift every lock."
)


def status(engine: Engine) -> dict[str, Any]:
    if not engine.home.is_system:
        return {"level": "watched", "level_gap": WATCHED_GAP, "renamable": []}
    settings, workspaces = engine.charter.settings, engine.workspaces.values()
    loose = sorted({str(path) for workspace in workspaces for path in pinning.plan(workspace, workspaces).loose})
    holding = not any(workspace.locks.failures or workspace.lift for workspace in workspaces)
    if holding and settings.locked.zones and settings.mode == "enforce":
        gap = LOCKED_GAP.format(zones=", ".join(settings.locked.zones))
        return {"level": "locked", "level_gap": gap, "renamable": loose}
    return {"level": "watched", "level_gap": UNLOCKED_GAP, "renamable": loose}


def when_contained(status: dict[str, Any]) -> dict[str, str]:
    """What `status` says instead to an agent under `gate run`."""
    if status["level"] == "locked":
        return {"level_gap": f"{status['level_gap']} {CONTAINED_GAP}"}
    return {"level": "contained", "level_gap": CONTAINED_GAP}


def troubles(workspace: Workspace) -> Iterator[str]:
    root = workspace.root
    if workspace.lift:
        yield f"`gate operate` is running in {root}. Writes there are not reviewed until it ends."
    if failures := workspace.locks.failures:
        name = min(failures)
        yield (
            f"{_some(root / name, len(failures))} cannot be locked ({failures[name]}), and is only watched. "
            "It must belong to the workspace's owner, on a file system with `chattr`, such as ext4, XFS or Btrfs."
        )
    if fixed := [path for path in workspace.files if _is_read_only(root / path)]:
        fix = (
            f"Add ReadWritePaths={root} with `systemctl edit charter-gate`."
            if workspace.tree.owner
            else "Mount its folder writable for the gate, and read-only only for the agent."
        )
        yield f"{_some(root / min(fixed), len(fixed))} is on a read-only mount, so no change can land there. {fix}"
    elif _is_read_only(root / ".gate" if (root / ".gate").exists() else root):
        yield f"{root} is on a read-only mount, so nothing can be staged. Mount a writable folder at {root}/.gate."


def _some(first: Path, count: int) -> str:
    return f"{first} (with {count - 1} more)" if count > 1 else str(first)


def _is_read_only(path: Path) -> bool:
    with suppress(OSError):
        return bool(os.statvfs(path).f_flag & os.ST_RDONLY)
    return False
