"""`gate check`: review a git branch with no daemon, for CI."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from gate.charter import load
from gate.charter.schema import CriticName
from gate.cli import output
from gate.cli.evaluate import charter_option, chosen, critic_option, excerpt
from gate.core import display, secrets
from gate.core.change import Edit
from gate.core.errors import BadInput, Unavailable
from gate.core.lifecycle import State
from gate.ledger.records import FindingRecord

_VERDICTS = {
    State.APPLIED: ("passed", 0),
    State.QUARANTINED: ("held", 1),
    State.PENDING: ("could not review", Unavailable.exit_code),
}
# A report has to fit a job summary. The JSON is not cut.
BLOCK_LINES, LINE_CHARACTERS, DIFFS = 100, 400, 10
# CI runners obey such marks in a job's log: `::name` at the start of a line, and `##[name]` or `##vso[name]` anywhere.
_COMMAND = re.compile(r"^\s*::|##(?=\w*\[)")


@click.command()
@click.argument("revisions", metavar="BASE..HEAD")
@charter_option
@critic_option
@output.as_json
@click.pass_context
def check(
    context: click.Context, revisions: str, folder: Path | None, critic: CriticName | None, as_json: bool
) -> None:
    """Review what a branch does to guarded files since it left BASE, and print Markdown.

    The charter is the one in BASE's charter/ folder, or else the shipped one, and never the branch's own.
    Exits 0 if the branch passes, 1 if it is held, 3 if it could not be reviewed, and 2 on bad input.
    """
    from gate.ledger import convert
    from gate.measure import branch
    from gate.measure.commit import Commit
    from gate.measure.dry_run import DryRun, Outcome
    from gate.measure.git import Repository
    from gate.measure.snapshot import Comparer

    facts: dict[str, str] = {}
    edits: Sequence[Edit] = ()
    try:
        with Repository() as repository:
            base, head = branch.ends(repository, revisions)
            facts |= {"base": base, "head": head, "merge_base": repository.merge_base(base, head)}
            own = load.load(folder) if folder else branch.charter_of(repository, base)
            charter = chosen(own or load.shipped(), critic)
            facts["charter"], facts["critic"] = charter.digest, charter.settings.critic.name
            facts["charter_from"] = "given" if folder else "base" if own else "shipped"
            limit = charter.settings.limits.file_bytes
            old, new, tip = (Commit(repository, oid, limit) for oid in (facts["merge_base"], head, base))
            case = branch.between(Comparer(charter), old, new, tip)
            edits = case.change.edits
            outcome = branch.review(DryRun(), case, tip) if edits else Outcome((), 0)
    except BadInput:
        raise
    except Exception as error:
        outcome = Outcome.failed(error)
    findings = [convert.finding_record(finding) for finding in outcome.findings]
    verdict, status = _VERDICTS[outcome.state]
    if as_json:
        files = [{"path": secrets.mask(edit.path), "zone": edit.zone, "action": _action(edit)} for edit in edits]
        masked = [{**found, "path": secrets.mask(found["path"])} for found in findings]
        report = json.dumps({**outcome.view(), **facts, "files": files, "findings": masked})
        click.echo(report.replace("##", "#\\u0023"))
    else:
        click.echo("\n\n".join(_markdown(verdict, facts, edits, findings, by_rules=outcome.by_rules)))
    context.exit(status)


def _action(edit: Edit) -> str:
    return "imported" if edit.pulled else "created" if not edit.before else "modified" if edit.after else "deleted"


def _markdown(
    verdict: str, facts: dict[str, str], edits: Sequence[Edit], findings: list[FindingRecord], *, by_rules: bool
) -> Iterator[str]:
    """The report's paragraphs. Whatever the branch wrote, file names included, stands only inside fenced blocks."""
    yield f"## Charter check: {verdict}"
    if "charter" in facts:
        yield (
            f"`{facts['head'][:12]}` against its merge base `{facts['merge_base'][:12]}`, with the "
            f"{facts['charter_from']} charter `{facts['charter'][:12]}` and the `{facts['critic']}` critic."
        )
    if findings:
        yield "### Reasons"
        # The gate does not retry a CI job, so its advice to wait does not apply here.
        told = (output.reasons([found], remedies=found["level"] != "wait") for found in findings)
        yield _fenced([line.removeprefix("  ") for lines in told for line in lines])
        if by_rules:
            yield "The critic reads a branch only once the rules and checks pass it."
    if edits:
        yield "### Guarded files"
        yield _fenced([f"{_action(edit):<8}  {edit.zone:<7}  {display.one_line(edit.path)}" for edit in edits])
    elif not findings:
        yield "The branch changes no guarded file."
    cited = {found["path"] for found in findings}
    for edit in [edit for edit in edits if edit.path in cited][:DIFFS]:
        yield _fenced(excerpt(edit, findings, BLOCK_LINES - 1), "diff")


def _fenced(lines: list[str], language: str = "text") -> str:
    more = [f"... and {len(lines) - BLOCK_LINES:,} more"] if len(lines) > BLOCK_LINES else []
    text = "\n".join([*map(_inert, lines[:BLOCK_LINES]), *more])
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"


def _inert(line: str) -> str:
    line = click.unstyle(line)
    if len(line) > LINE_CHARACTERS:
        line = f"{line[: LINE_CHARACTERS * 3 // 4]} ... {line[-LINE_CHARACTERS // 4 :]}"
    return _COMMAND.sub(lambda mark: f"{mark[0][:-1]}<U+{ord(mark[0][-1]):04X}>", line)
