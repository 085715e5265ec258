"""A git branch as one change, judged by a charter that the branch has no say in."""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from gate.charter import load
from gate.charter.model import Charter, Globs
from gate.core.change import Zone
from gate.core.errors import BadInput, CharterError
from gate.daemon import checks
from gate.measure.commit import Commit
from gate.measure.dry_run import DryRun, Outcome
from gate.measure.git import Repository
from gate.measure.snapshot import Comparer
from gate.rules.case import Case

FOLDER = "charter"
_CHARTER_FILE = re.compile(rf"{FOLDER}/(?:(charter\.(?:md|toml))|{load.PROMPTS}/[^/]*\.md)", re.IGNORECASE)


def ends(repository: Repository, revisions: str) -> tuple[str, str]:
    """The two commits of `BASE..HEAD`. Three dots mean the same, and the head may be left out."""
    base, *rest = re.split(r"\.{2,3}", revisions)
    if not base or len(rest) > 1:
        raise BadInput(f"Expected BASE..HEAD, such as origin/main..HEAD, and found {revisions!r}.")
    return repository.commit(base), repository.commit("".join(rest) or "HEAD")


def charter_of(repository: Repository, oid: str) -> Charter | None:
    """The charter in a commit's `charter/` folder, if it has one."""
    commit = Commit(repository, oid, load.FILE_BYTES)
    paths = _charter_paths(commit)
    if all(path.count("/") > 1 for path in paths):
        return None
    try:
        for path in paths:
            if (version := commit.read(path)) and (version.fault or (version.link and not version.data)):
                raise CharterError(f"{path} is {version.fault or 'a link that leads to no file'}.")
        with _laid_out(commit, paths) as root:
            return load.load(root / FOLDER)
    except CharterError as error:
        raise CharterError(f"The charter in {FOLDER}/ of commit {oid[:12]} does not load. {error}") from None


def _charter_paths(commit: Commit) -> set[str]:
    folders = (FOLDER, f"{FOLDER}/{load.PROMPTS}")
    return {path for folder in folders for path, _ in commit.through(folder) if _CHARTER_FILE.fullmatch(path)}


def between(comparer: Comparer, old: Commit, new: Commit, tip: Commit | None = None) -> Case:
    """The change from `old` to `new`. `tip` is the commit that it will be merged into."""
    # A branch cut from an old commit could edit a file that has since been imported or linked to.
    fixed = {}
    if tip:
        then = {old.resolve(path) or path for path in comparer.guarded(old)}
        now = {tip.resolve(path) or path: zone for path, zone in comparer.guarded(tip).items()}
        fixed = {path: zone for path, zone in now.items() if path not in then and not comparer.charter.zone(path)}
    # The files that the next branch will be judged by are guarded whatever the patterns say.
    fixed |= dict.fromkeys(_charter_paths(old) | _charter_paths(new), Zone.CHARTER)
    return comparer.case(old, new, fixed=fixed)


def review(run: DryRun, case: Case, base: Commit) -> Outcome:
    """The unguarded files that checks need come from `base`, so that a branch cannot supply a script to be run."""
    needs = [f"/{pattern.removeprefix('./')}" for check in checks.due(case) for pattern in check.needs]
    needed = Globs(needs)
    with _laid_out(base, (path for path, _ in base.names() if path in needed) if needs else ()) as root:
        return run.review(case, root)


@contextmanager
def _laid_out(commit: Commit, paths: Iterable[str]) -> Iterator[Path]:
    """A scratch folder with these files of a commit, all as regular files."""
    with tempfile.TemporaryDirectory(prefix="gate-commit-") as scratch:
        for path in paths:
            version = commit.read(path)
            if version and not version.fault and (version.data or not version.link):
                target = Path(scratch, path)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(version.data)
                target.chmod(version.mode)
        yield Path(scratch)
