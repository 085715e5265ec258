"""The system service answers every user, and keeps them apart. Operators are known by key, all others by uid."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from gate.core.errors import BadInput, Refused
from gate.home import Home
from gate.ledger.reader import Reader
from gate.workspace.owners import Owner
from gate.workspace.workspace import Workspace

# What any user may ask about the workspaces that they own.
_OWNERS = frozenset(
    {"status", "propose", "guard", "read", "charter", "hook", "connect", "connections", "probed", "reserve", "contain"}
)
# What those who can read the ledger may ask about all.
_READERS = frozenset({"status", "read", "drift", "notify"})
# What bears an operator's signature, so that anyone may deliver it.
_SIGNED = frozenset({"order", "edition"})
_caller: ContextVar[int | None] = ContextVar("caller", default=None)


@contextmanager
def serving(home: Home, op: str, uid: int, *, contained: bool = False) -> Iterator[None]:
    """In the block, only this caller's workspaces can be reached."""
    reads_all = op in _READERS and not contained
    free = not home.is_system or uid == 0 or op in _SIGNED or (reads_all and _is_in_our_group(uid))
    if not free and op not in _OWNERS:
        raise Refused("The system service takes this request only from root or an operator.")
    token = _caller.set(None if free else uid)
    try:
        yield
    finally:
        _caller.reset(token)


def _is_in_our_group(uid: int) -> bool:
    try:
        user = pwd.getpwuid(uid)
    except KeyError:
        return False
    return os.getegid() in os.getgrouplist(user.pw_name, user.pw_gid)


def may_reach(workspace: Workspace) -> bool:
    return workspace.tree.owner is None or _caller.get() in (None, workspace.tree.owner.uid)


def claim(home: Home, root: Path) -> Owner | None:
    """The user as whom a new workspace is read and written from now on."""
    if not home.is_system:
        return None
    uid = root.lstat().st_uid
    if _caller.get() not in (None, uid):
        raise Refused(f"{root} is not yours. Only its owner, or an operator with `gate init`, may hand it to the gate.")
    if uid in (0, os.geteuid()):
        raise BadInput(f"The gate would read {root} as its owner, who is privileged. Give it to the agent's user.")
    return Owner.of(uid)


def is_same_owners(workspace: Workspace, root: Path) -> bool:
    return workspace.tree.owner is None or workspace.tree.owner.uid == root.lstat().st_uid


def recorded(home: Home, reader: Reader) -> dict[str, Owner]:
    """Each workspace's owner, as it was when the workspace was handed over."""
    entries = reader.entries("baseline") if home.is_system else []
    return {entry["workspace"]: Owner.of(entry["owner"]) for entry in entries if "owner" in entry}


def on_record(workspace: Workspace) -> dict[str, int]:
    return {"owner": workspace.tree.owner.uid} if workspace.tree.owner else {}


def hand_over(home: Home, uid: int, gid: int) -> None:
    """Make a home the service's. Anyone may reach the socket and the charter, and its group may read the ledger."""
    home.system_mark.touch()
    for parent, folders, files, descriptor in os.fwalk(home.root):
        os.fchown(descriptor, uid, gid)
        if Path(parent) != home.credentials:
            os.fchmod(descriptor, 0o755 if _is_public(home, Path(parent)) else 0o750)
        for name in files:
            os.chown(name, uid, gid, dir_fd=descriptor, follow_symlinks=False)
        folders[:] = [name for name in folders if Path(parent, name) != home.agents]
    for path in filter(Path.exists, (*home.store.parent.iterdir(), home.checkpoint, home.fleet)):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        os.fchmod(descriptor, 0o640)
        os.close(descriptor)


def _is_public(home: Home, folder: Path) -> bool:
    return folder in (home.root, home.socket.parent) or folder.is_relative_to(home.charter)
