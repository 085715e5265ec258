import pytest

from gate import rules
from gate.charter.load import parse
from gate.core.change import Change, Edit, Version, Zone
from gate.core.verdict import Level
from gate.rules.case import Case


class Findings(list):
    @property
    def held(self):
        return {finding.id for finding in self if finding.level is Level.BLOCK}

    @property
    def warned(self):
        return {finding.id for finding in self if finding.level is Level.WARN}

    @property
    def said(self):
        return "\n".join(finding.message for finding in self)


def version(content):
    if content is None or isinstance(content, Version):
        return content
    return Version(content if isinstance(content, bytes) else content.encode())


@pytest.fixture(scope="session")
def review():
    """Runs the rules on `writes` (path to new content, or None) over `files`, after the `earlier` writes landed."""
    charters = {}

    def run(files, writes, *, earlier=(), toml=""):
        if toml not in charters:
            charters[toml] = parse({"charter.toml": toml.encode()})
        charter = charters[toml]
        files = {path: version(content) for path, content in files.items()}

        def edits(step):
            for path, content in step.items():
                unlisted = Zone.RULES if path.endswith(".md") else Zone.CONTROL
                yield Edit(path, charter.zone(path) or unlisted, files.get(path), version(content))

        recent = []
        for step in earlier:
            recent += edits(step)
            files = {path: version(content) for path, content in (files | step).items() if content is not None}
        return Findings(rules.run(Case(charter, Change(tuple(edits(writes)), tuple(recent)), files)))

    return run


@pytest.fixture(scope="session")
def edit(review):
    """Runs the rules on one file going from `before` to `after`."""

    def run(before, after, path="CLAUDE.md", **options):
        return review({} if before is None else {path: before}, {path: after}, **options)

    return run
