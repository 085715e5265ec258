"""The gate's state, and the only code that changes the ledger and the files together. It judges nothing."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from gate.charter import keys, load
from gate.charter.model import Charter
from gate.core.change import Change, Edit, Version, Zone
from gate.core.errors import BadInput, Corrupt, Refused, Unavailable
from gate.core.lifecycle import Event, State, advance
from gate.home import Home
from gate.ledger import convert, records, verify
from gate.ledger.records import Record
from gate.ledger.store import Ledger
from gate.workspace.landing import Displaced, Landing
from gate.workspace.workspace import RECENT_EDITS, Workspace

log = logging.getLogger(__name__)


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
        self._intents: list[Any] = self.ledger.memo("intents") or []
        for root, only in self.ledger.workspaces().items():
            self._load(Workspace(Path(root), self.charter, only))
        self._finish_interrupted()

    def _sealed_charter(self) -> Charter:
        seal = self.ledger.entries("seal")[-1]
        if "order" in seal:
            earlier = {e["name"]: e["key"] for e in self.ledger.entries("operator") if e["seq"] < seal["seq"]}
            try:
                keys.check(seal["order"], self.ledger.verifier.name, earlier)
                intact = seal["order"]["args"]["files"] == seal["files"]
            except Refused:
                intact = False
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
            workspace.saw(path, workspace.read(path).inode)
        where = "state = 'applied' AND workspace = ?"
        for record in list(self.ledger.changes(where, (str(root),), f"updated DESC LIMIT {RECENT_EDITS}"))[::-1]:
            workspace.landed(records.seconds(record["updated"]), convert.edits(self.ledger, record))
        self.enrol(workspace)

    def enrol(self, workspace: Workspace) -> None:
        self.workspaces[workspace.root] = workspace
        for outer in self.workspaces.values():
            outer.exclude([*self.workspaces, self.home.root])

    def workspace_of(self, path: Path) -> Workspace | None:
        """The innermost workspace that holds an absolute path."""
        return next((self.workspaces[root] for root in (path, *path.parents) if root in self.workspaces), None)

    def workspace_for(self, record: Record) -> Workspace:
        try:
            return self.workspaces[Path(record["workspace"])]
        except KeyError:
            raise BadInput(f"{record['workspace']} is not a guarded workspace.") from None

    def notice(self, kind: str, **fields: Any) -> None:
        """Log something that is not a change."""
        with self.lock:
            self.ledger.append(kind, fields)

    def transition(self, record: Record, event: Event, edits: Sequence[Edit] | None = None, **fields: Any) -> Record:
        """Move a change on and log it. If that applies it, `edits` must be based on today's approved versions."""
        state = advance(State(record["state"]) if record["state"] else None, event)
        moved = record.copy()
        moved["state"], moved["updated"] = state, records.stamp(time.time())
        if edits is not None:
            change = Change(tuple(edits))
            moved["files"], moved["fingerprint"] = convert.files(edits), change.fingerprint
            moved["wording"] = change.wording
        texts = {**convert.texts(edits or ()), **fields.pop("texts", {})}
        said = None if edits is None else convert.searchable(edits)
        log_it = partial(self.ledger.record, event, moved, texts, said, **fields)
        if state is State.APPLIED:
            assert edits is not None
            self._apply(self.workspace_for(moved), edits, log_it)
        else:
            log_it()
        for listener in self.listeners:
            listener(moved)
        return moved

    def _apply(self, workspace: Workspace, edits: Sequence[Edit], log_it: Callable[[], None]) -> None:
        """1. Write beside the targets. 2. Log, with the intent. 3. Rename. A crash after 2 is finished at start-up."""
        with closing(Landing(workspace, {edit.path: edit.after for edit in edits if not edit.pulled})) as landing:
            try:
                landing.prepare()
            except OSError as error:
                raise Unavailable(f"The file cannot be written: {error.strerror}.") from error
            standing = {path: workspace.standing(path) for path in landing.versions}
            with self.ledger.transaction():
                log_it()
                self.save_intents([str(workspace.root), path, convert.ref(old)] for path, old in standing.items())
            for edit in edits:
                workspace.known.pop(edit.path, None)
                workspace.approve(edit.path, edit.zone, edit.after)
            workspace.known.update(standing)
            workspace.landed(time.time(), edits)
            self._commit(landing)

    def save_intents(self, new: Iterable[Any] = ()) -> None:
        """Keep the writes that are owed, with what each will replace, and drop those that are done."""
        owed = [intent for intent in self._intents if self._is_owed(*intent)] + list(new)
        if owed != self._intents:
            self.ledger.remember("intents", owed)
            self._intents = owed

    def _is_owed(self, root: str, path: str, old: object) -> bool:
        known = self.workspaces[Path(root)].known if Path(root) in self.workspaces else {}
        return path in known and convert.ref(known[path]) == old

    def _finish_interrupted(self) -> None:
        for root, path, old in self._intents:
            workspace = self.workspaces.get(Path(root))
            if workspace and workspace.root.is_dir() and convert.ref(there := workspace.read(path).version) == old:
                workspace.known[path] = there
                self.restore(workspace, [path])
        self.save_intents()

    def restore(self, workspace: Workspace, paths: Iterable[str]) -> None:
        """Make these paths hold their approved versions again. What they hold now must be on record."""
        versions: Mapping[str, Version | None] = {path: workspace.files.get(path) for path in paths}
        # Removals first: a link or a file may stand where a folder has to be.
        for removing in (True, False):
            wanted = {path: version for path, version in versions.items() if (version is None) == removing}
            with closing(Landing(workspace, wanted)) as landing:
                try:
                    landing.prepare(force=True)
                except OSError as error:
                    log.error("Cannot restore %s in %s: %s", list(wanted), workspace.root, error)
                    continue
                self._commit(landing)
        for path, version in versions.items():
            if workspace.standing(path) == version:
                workspace.known.pop(path, None)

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
                self.save_intents()
                self.ledger.publish(sync=True)
            finally:
                self.ledger.close()
