"""The staging folder: a file or patch dropped into `.gate/staging/` is a proposal, answered in `.gate/results/`."""

import json
import logging
import os
import re
import time
from contextlib import suppress
from pathlib import Path
from posixpath import basename, dirname, join

from gate.core import display
from gate.core.errors import BadInput, GateError
from gate.daemon import proposals
from gate.daemon.engine import Engine
from gate.daemon.intake import Intake
from gate.daemon.pipeline import Job
from gate.daemon.workers import Agenda
from gate.ledger import records
from gate.ledger.records import UNKNOWN, Origin, Record
from gate.workspace.reading import Seen
from gate.workspace.workspace import Workspace
from gate.workspace.writer import temporary_name

log = logging.getLogger(__name__)

STAGING, RESULTS = ".gate/staging", ".gate/results"
# A script may build a file in several writes, so it must have been closed and still for this long.
STILL_SECONDS = 0.15
# Names under which a file is being written, to be renamed when it is whole.
_UNFINISHED = re.compile(
    r"(~|\.(tmp|temp|part|partial|sw[a-p]))\Z|\.tmp\.[0-9a-f.]+\Z|(^|/)\.(tmp|gate-|DS_Store)[^/]*\Z"
)


def lay_out(workspace: Workspace) -> None:
    """Create what is missing of `.gate/`, which ignores itself in git."""
    for folder in (STAGING, RESULTS):
        os.close(workspace.tree.open_folder(folder, make=True, force=True))
    if (ignore := workspace.tree.read(".gate/.gitignore", 16).version) is None or ignore.data != b"*\n":
        workspace.tree.put(".gate/.gitignore", b"*\n")


class Staging:
    def __init__(self, engine: Engine, intake: Intake) -> None:
        self._engine, self._intake = engine, intake
        self._agenda: Agenda[tuple[Workspace, str, bool]] = Agenda("staging", self._look)
        self._engine.listeners.append(self._answer_again)

    def mark(self, workspace: Workspace, path: str, *, whole: bool = False) -> None:
        """A file that is known to be `whole` need not stand still first."""
        if not _UNFINISHED.search(path):
            self._agenda.put((workspace, path, whole), 0 if whole else STILL_SECONDS)

    def _look(self, due: dict[tuple[Workspace, str, bool], float]) -> None:
        for workspace, path, whole in due:
            try:
                seen = self._read(workspace, path)
                if seen.busy or (not whole and 0 <= time.time() - seen.changed < STILL_SECONDS):
                    self.mark(workspace, path)
                elif seen.version and not os.path.isdir(workspace.root / path):
                    self._take(workspace, path, seen)
            except (GateError, OSError) as error:
                log.error("%s stays staged, and the next scan tries again: %s", path, error)

    def _read(self, workspace: Workspace, path: str) -> Seen:
        return workspace.tree.read(path, 2 * workspace.charter.settings.limits.file_bytes)

    def _take(self, workspace: Workspace, path: str, seen: Seen) -> None:
        name = path.removeprefix(STAGING + "/")
        try:
            record = self._intake.submit(lambda: self._draft(workspace, name, seen), 0)
        except BadInput as error:
            kept = workspace.tree.set_aside(path)
            _answer(workspace, name, {"state": "error", "error": display.safe(str(error)), "kept": kept})
            return
        with self._engine.lock:
            _answer(workspace, name, records.view(self._engine.ledger.change(record["id"])))
        with suppress(FileNotFoundError):
            self._clear(workspace, path, seen)

    def _clear(self, workspace: Workspace, path: str, taken: Seen) -> None:
        """If the file was written again meanwhile, that is a new proposal, and its event is on the way."""

        def is_as_taken(name: str) -> bool:
            again = self._read(workspace, name)
            return again.version == taken.version and not again.busy

        if not is_as_taken(path):
            return
        # The next proposal may take this name at any moment, so the file is removed only under another.
        tree, aside = workspace.tree, join(dirname(path), temporary_name())
        tree.rename(path, basename(aside))
        if is_as_taken(aside):
            tree.remove(aside)
        elif self._read(workspace, path).version is None:
            tree.rename(aside, basename(path))
        else:
            tree.set_aside(aside)

    def _draft(self, workspace: Workspace, name: str, seen: Seen) -> Job:
        assert seen.version is not None
        if seen.version.link is not None or seen.version.fault:
            raise BadInput(f"{name} is {seen.version.fault or 'a link'}. Stage a regular text file.")
        if name.lower().endswith((".patch", ".diff")):
            target, edits = proposals.from_patch(self._engine, workspace.root, seen.version.data)
        else:
            path = workspace.root / name
            target, edits = proposals.from_file(self._engine, path, seen.version.data, None, seen.changed)
        if target is not workspace:
            raise BadInput(f"{name} leaves this workspace.")
        return Job(workspace, workspace.with_aliases(edits), Origin(way="staging", agent=UNKNOWN, staged=name))

    def _answer_again(self, record: Record) -> None:
        """Keep an answer true when its change moves on."""
        name, workspace = record["origin"].get("staged"), self._engine.workspaces.get(Path(record["workspace"]))
        if name and workspace:
            try:
                earlier = workspace.tree.read(f"{RESULTS}/{name}.json", 1 << 24).version
                if earlier and record["id"].encode() in earlier.data:
                    _answer(workspace, name, records.view(record))
            except OSError as error:
                log.error("The answer for %s cannot be written: %s", name, error)


def _answer(workspace: Workspace, name: str, answer: object) -> None:
    workspace.tree.put(f"{RESULTS}/{name}.json", json.dumps(answer).encode() + b"\n")
