"""The gate's state, and the only code that changes the ledger and the files together. It judges nothing."""

import errno
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from gate.charter import keys, load
from gate.charter.model import Charter
from gate.core.change import Change, Edit, Version, Zone
from gate.core.errors import BadInput, Corrupt, Refused, Unavailable
from gate.core.lifecycle import Event, State, advance
from gate.daemon import accounts, intents
from gate.daemon.batch import Batch
from gate.home import Home
from gate.ledger import convert, editions, records, verify
from gate.ledger.records import Record
from gate.ledger.store import Ledger
from gate.workspace import keyed, pinning
from gate.workspace.landing import Displaced, Landing
from gate.workspace.reserve import Reserve
from gate.workspace.tree import Tree
from gate.workspace.workspace import RECENT_EDITS, Workspace

log = logging.getLogger(__name__)

# Stands in for an approved file that a full disk has no room for. Its odd mode tells it from an agent's write.
PLACEHOLDER = Version(b"", 0o404)
Versions = Mapping[str, Version | None]


class Engine:
    def __init__(self, home: Home) -> None:
        self.home = home
        # Held for every use of the ledger or of a workspace, and never while a critic or a check runs.
        self.lock = threading.RLock()
        self.ledger = Ledger(home)
        verify.head(home, self.ledger, self.ledger.note)
        self.charter = self._sealed_charter()
        self.workspaces: dict[Path, Workspace] = {}
        # Replaced files that may hold, or may yet get, text that is not on record.
        self.displaced: set[Displaced] = set()
        self.displace: Callable[[Displaced], None] = lambda displaced: None
        # Told, under the lock, of each change that is recorded or moves on.
        self.listeners: list[Callable[[Record], None]] = []
        self._batch: Batch | None = None
        owners = accounts.recorded(home, self.ledger)
        for root, only in self.ledger.workspaces().items():
            if home.is_system and root not in owners:
                raise Corrupt(f"{root} was guarded by a user's own gate, so the system service has no owner for it.")
            self._load(Workspace(Path(root), self.charter, only, owners.get(root)))
        self._finish_interrupted()
        self.relock()

    def _sealed_charter(self) -> Charter:
        seal = self.ledger.entries("seal")[-1]
        if "order" in seal:
            earlier = {e["name"]: e["key"] for e in self.ledger.entries("operator") if e["seq"] < seal["seq"]}
            try:
                keys.check(seal["order"], self.ledger.verifier.name, earlier)
                intact = seal["order"]["args"]["files"] == seal["files"]
            except Refused:
                intact = False
        elif "edition" in seal:
            intact = editions.vouches_for(self.ledger, seal)
        else:
            intact = not self.ledger.operators()
        if not intact:
            raise Corrupt("The charter in the ledger is not the one that an operator sealed. Run `gate verify`.")
        return load.parse(self.ledger.sealed_files())

    def _load(self, workspace: Workspace) -> None:
        root = workspace.root
        for path, (zone, ref) in self.ledger.approved(str(root)).items():
            workspace.approve(path, Zone(zone), convert.version(self.ledger, ref))
        for path in workspace.files:
            seen = workspace.read(path)
            workspace.saw(path, seen.inode)
            if seen.version == PLACEHOLDER:
                workspace.known[path] = PLACEHOLDER
        where = "state = 'applied' AND workspace = ?"
        for record in list(self.ledger.changes(where, (str(root),), f"updated DESC LIMIT {RECENT_EDITS}"))[::-1]:
            workspace.landed(records.seconds(record["updated"]), convert.edits(self.ledger, record))
        self.enrol(workspace)

    def enrol(self, workspace: Workspace) -> None:
        self.workspaces[workspace.root] = workspace
        for outer in self.workspaces.values():
            outer.exclude(self.workspaces, self.home.root)

    def relock(self) -> None:
        """Set the flags that the charter asks for today, and end a lift whose operator has gone."""
        with self.lock:
            for workspace in self.workspaces.values():
                if workspace.lift and workspace.lift.has_lapsed():
                    workspace.lift = None
                workspace.locks.hold(pinning.plan(workspace, self.workspaces.values()).names)

    def workspace_of(self, path: Path) -> Workspace | None:
        """The innermost workspace that holds an absolute path."""
        holders = (workspace for workspace in self.workspaces.values() if workspace.holds(path))
        return max(holders, key=lambda workspace: len(workspace.root.parts), default=None)

    def workspace_for(self, record: Record) -> Workspace:
        try:
            return self.workspaces[Path(record["workspace"])]
        except KeyError:
            raise BadInput(f"{record['workspace']} is not a guarded workspace.") from None

    def notice(self, kind: str, **fields: Any) -> None:
        """Log something that is not a change."""
        with self.lock:
            self.ledger.append(kind, fields)

    def transition(
        self,
        record: Record,
        event: Event,
        edits: Sequence[Edit] | None = None,
        live: Versions | None = None,
        **fields: Any,
    ) -> Record:
        """Move a change on and log it. If that applies it, `edits` must be based on today's approved versions.

        `live` is what a direct write has left in its files, which the caller takes back unless it is applied.
        """
        state = advance(State(record["state"]) if record["state"] else None, event)
        moved = record.copy()
        moved["state"], moved["updated"] = state, records.stamp(time.time())
        if edits is not None:
            change = Change(tuple(edits))
            moved["files"], moved["fingerprint"] = convert.files(edits), change.fingerprint
            moved["wording"] = change.wording
        texts = {**convert.texts(edits or ()), **fields.pop("texts", {})}
        said = None if edits is None else convert.searchable(edits)
        with self.gathering(self._batch or Batch()) as batch:
            self.ledger.record(event, moved, texts, said, **fields)
            if state is State.APPLIED:
                assert edits is not None
                batch.approve(self.workspace_for(moved), edits)
            elif live:
                batch.replaced[moved["workspace"]] |= live
            batch.records.append(moved)
        return moved

    @contextmanager
    def gathering(self, batch: Batch) -> Iterator[Batch]:
        """The transitions in the block take effect together at its end, or not at all.

        1. Write beside the targets. 2. Log, with the intent. 3. Rename. A crash after 2 is finished at start-up.
        """
        if batch is self._batch:
            yield batch
            return
        with ExitStack() as stack:
            self._batch = batch
            try:
                with self.ledger.transaction():
                    yield batch
                    landings = batch.prepare(stack)
                    for root, versions in batch.replaced.items():
                        intents.save(self.ledger, self.workspaces, root, versions)
            except BaseException:
                batch.undo()
                raise
            finally:
                self._batch = None
            batch.is_recorded = True
            for landing in landings:
                self._commit(landing)
        for workspace, changes in batch.refused.items():
            if len(changes) > 1:
                self.restore(workspace, chain(*changes))
            # One file that cannot be restored stops those that are with it, so what is left goes change by change.
            for paths in changes:
                self.take_back(workspace, [path for path in paths if path in workspace.known])
        if batch.moves_locks:
            self.relock()
        for record in batch.records:
            for listener in self.listeners:
                listener(record)

    def save_intents(self) -> None:
        intents.save(self.ledger, self.workspaces)

    def _finish_interrupted(self) -> None:
        unfinished: dict[Workspace, list[str]] = {}
        for workspace, path, there in intents.interrupted(self.ledger, self.workspaces):
            workspace.known[path] = there
            unfinished.setdefault(workspace, []).append(path)
        for workspace, paths in unfinished.items():
            self.restore(workspace, paths)
        with suppress(Unavailable):
            self.save_intents()

    def restore(self, workspace: Workspace, paths: Iterable[str], *, recorded: bool = True) -> bool:
        """Make these paths hold their approved versions again. False if the disk has no room for them."""
        versions: Versions = {path: workspace.files.get(path) for path in paths}
        room = True
        # Removals first: a link or a file may stand where a folder has to be.
        for removing in (True, False):
            wanted = {path: version for path, version in versions.items() if (version is None) == removing}
            room &= self._force(workspace, wanted, recorded)
        for path, version in versions.items():
            if workspace.standing(path) == version:
                workspace.known.pop(path, None)
        return room

    def take_back(self, workspace: Workspace, paths: Sequence[str], *, recorded: bool = True) -> None:
        """Restore paths that hold unapproved text. On a full disk, better no text there than that."""
        if self._batch:
            self._batch.refused[workspace].append(paths)
            return
        if not paths or self.restore(workspace, paths, recorded=recorded):
            return
        self._release_reserves()
        if self.restore(workspace, paths, recorded=recorded):
            return
        for path in paths:
            there, approved = workspace.known.get(path), workspace.files.get(path)
            if there and approved and approved.link is None and path not in keyed.FILES:
                self._force(workspace, {path: PLACEHOLDER}, recorded)
                workspace.known.setdefault(path, PLACEHOLDER)

    def evict(self, workspace: Workspace, found: Versions) -> None:
        """Take back writes that the ledger has failed to record. They wait in .gate/kept/ until it can."""
        self._release_reserves()
        workspace.known.update(found)
        try:
            self.take_back(workspace, list(found), recorded=False)
        finally:
            for path, version in found.items():
                if workspace.known.get(path, PLACEHOLDER) is version:
                    del workspace.known[path]

    def reserves(self) -> list[Reserve]:
        """One on each file system that holds the ledger or a workspace."""
        found = {}
        places = [(workspace.tree, ".gate/reserve") for workspace in list(self.workspaces.values())]
        for tree, path in (*places, (Tree(self.home.root), "reserve")):
            with suppress(OSError):
                found[tree.root.stat().st_dev] = Reserve(tree, path)
        return list(found.values())

    def _release_reserves(self) -> None:
        for reserve in self.reserves():
            reserve.release()

    def _force(self, workspace: Workspace, versions: Versions, recorded: bool) -> bool:
        with closing(Landing(workspace, versions, recorded=recorded)) as landing:
            try:
                landing.prepare(force=True)
            except OSError as error:
                log.error("Cannot restore %s in %s: %s", list(versions), workspace.root, error)
                return error.errno not in (errno.ENOSPC, errno.EDQUOT)
            self._commit(landing)
        return True

    def _commit(self, landing: Landing) -> None:
        try:
            landing.commit()
        except OSError as error:
            # The paths stay in `known`, so `status` names them and every scan tries again.
            log.error("Cannot replace %s in %s: %s", list(landing.versions), landing.workspace.root, error)
        for displaced in landing.displaced:
            self.displaced.add(displaced)
            self.displace(displaced)

    def close(self) -> None:
        with self.lock:
            for displaced in self.displaced:
                displaced.close(recorded=displaced.reread().version == displaced.known)
            try:
                with suppress(Unavailable):
                    self.save_intents()
                self.ledger.publish()
            finally:
                # Closing removes the write-ahead log's files, without which a reader that may not write gets nothing.
                if not self.home.is_system:
                    self.ledger.close()
