"""`gate eval`: what the review would do with a file of cases, or with a history under another charter."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, get_args

import click

from gate.charter import load
from gate.charter.model import Charter
from gate.charter.schema import CriticName
from gate.cli import output
from gate.core import display, secrets
from gate.core.change import Edit
from gate.core.errors import BadInput
from gate.ledger.records import FindingRecord

if TYPE_CHECKING:
    from gate.measure.cases import Example
    from gate.measure.dry_run import Outcome
    from gate.measure.history import GitHistory, LedgerHistory

T = TypeVar("T")

charter_option = click.option(
    "--charter", "folder", type=click.Path(path_type=Path), metavar="DIR", help="Judge by the charter in this folder."
)
critic_option = click.option(
    "--critic", type=click.Choice(get_args(CriticName)), help="Ask this critic in place of the charter's."
)
_GROUPS = {"hold": "caught, of those labelled hold", "pass": "held, of those labelled pass", None: "held, unlabelled"}
MISS_LINES = 40


def chosen(charter: Charter, critic: CriticName | None) -> Charter:
    """The charter with the critic that `--critic` names."""
    return load.with_critic(charter, critic) if critic else charter


def excerpt(edit: Edit, findings: Sequence[FindingRecord], most: int) -> list[str]:
    """An edit's diff. A longer one than `most` lines is cut down to its cited lines, or else to its start."""
    lines = output.diff(edit, findings)
    if len(lines) <= most:
        return lines
    marks = tuple({f"   <- {display.one_line(found['id'])}" for found in findings})
    kept = [*lines[:2], *([line for line in lines if click.unstyle(line).endswith(marks)] or lines[2:])][:most]
    return [*kept, f"... and {len(lines) - len(kept):,} more lines"]


@click.command("eval")
@click.argument("cases", required=False)
@click.option(
    "--history",
    is_flag=False,
    flag_value="ledger",
    metavar="[ledger|git[:RANGE]]",
    help="Replay past changes in place of CASES, and list those that would now be decided differently.",
)
@charter_option
@critic_option
@click.option(
    "--misses", is_flag=True, help="Also show the cases that went against their label, or were held with none."
)
@output.as_json
def evaluate(
    cases: str | None, history: str | None, folder: Path | None, critic: CriticName | None, misses: bool, as_json: bool
) -> None:
    """Dry-run the review over CASES, with no daemon and no set-up. Nothing is written.

    CASES is JSON Lines of id, path, before and after, and optionally label (hold or pass), style and articles.
    It may end in .xz or .gz, and - is standard input.
    """
    if (cases is None) == (history is None):
        raise click.UsageError("Give either a file of cases or --history.")
    if misses and (as_json or history):
        raise click.UsageError("--misses belongs to the report on a file of cases. Leave out --json and --history.")
    draft = load.load(folder) if folder else None
    if cases is not None:
        _cases(cases, chosen(draft or load.shipped(), critic), misses, as_json)
        return

    from gate.home import Home
    from gate.ledger.reader import Reader
    from gate.measure.git import Repository
    from gate.measure.history import GitHistory, LedgerHistory

    source, _, revisions = (history or "").partition(":")
    if history == "ledger":
        with closing(Reader(Home.find())) as reader:
            _replay(LedgerHistory(reader, chosen(draft or load.parse(reader.sealed_files()), critic)), as_json)
    elif source == "git":
        with Repository() as repository:
            _replay(GitHistory(repository, revisions or "HEAD", chosen(draft or load.shipped(), critic)), as_json)
    else:
        raise BadInput(f"{history!r} is not a history. Give `ledger`, `git`, or a range as in `git:v1.0..HEAD`.")


def _progress(items: Iterable[T], length: int, as_json: bool) -> Iterator[T]:
    hidden = not sys.stderr.isatty() or (as_json and sys.stdout.isatty())
    with click.progressbar(items, length, "Reviewing", hidden=hidden, show_pos=True, file=sys.stderr) as bar:
        yield from bar


def _cases(source: str, charter: Charter, misses: bool, as_json: bool) -> None:
    from gate.measure import cases
    from gate.measure.dry_run import DryRun

    examples = cases.read(source, charter)
    run, results = DryRun(), []
    for example, own_charter in _progress(examples, len(examples), as_json):
        outcome = run.review(example.case(own_charter))
        results.append((example, outcome))
        if as_json:
            output.print_json({"id": example.id, **outcome.view()})
    if as_json:
        return
    if misses:
        _misses(results, charter)
    click.echo(f"Cases: {len(results):,}. Charter: {charter.digest[:12]}. Critic: {charter.settings.critic.name}.")
    if results:
        _shares(results)
    _footer([outcome for _, outcome in results])


def _shares(results: Sequence[tuple["Example", "Outcome"]]) -> None:
    from gate.measure.figures import Share

    def row(title: str, outcomes: list["Outcome"]) -> tuple[str, str, str, str]:
        alone = Share.of(outcome.by_rules for outcome in outcomes)
        together = Share.of(outcome.held for outcome in outcomes if not outcome.pending)
        return title, f"{len(outcomes):,}", str(alone), str(together)

    rows = [("share (95% interval)", "cases", "rules alone", "with the critic")]
    for label, title in _GROUPS.items():
        if group := [(example.styles, outcome) for example, outcome in results if example.label == label]:
            rows.append(row(title, [outcome for _, outcome in group]))
            for style in sorted({style for styles, _ in group for style in styles}):
                rows.append(row(f"  {display.one_line(style)}", [found for styles, found in group if style in styles]))
    width = max(len(title) for title, *_ in rows)
    click.echo()
    for title, count, alone, together in rows:
        click.echo(f"{title:<{width}}  {count:>6}  {alone:>20}  {together:>20}")
    click.echo()


def _misses(results: Sequence[tuple["Example", "Outcome"]], charter: Charter) -> None:
    from gate.ledger import convert

    for example, outcome in results:
        if outcome.pending or outcome.held == (example.label == "hold"):
            continue
        about = ", ".join([f"labelled {example.label}" if example.label else "unlabelled", *example.styles])
        title = f"{example.id}: {'held' if outcome.held else 'passed'} ({about})"
        findings = [convert.finding_record(finding) for finding in outcome.findings]
        lines = [line for edit in example.case(charter).change.edits for line in excerpt(edit, findings, MISS_LINES)]
        heading = click.style(display.one_line(title), fg="yellow", bold=True)
        click.echo("\n".join([heading, *output.reasons(findings), *lines, ""]))


def _footer(outcomes: Sequence["Outcome"]) -> None:
    from gate.measure.figures import percentile

    if times := [outcome.ms for outcome in outcomes if not outcome.pending]:
        click.echo(f"Review time: p50 {percentile(times, 50):,.1f} ms, p95 {percentile(times, 95):,.1f} ms.")
    if pending := [outcome for outcome in outcomes if outcome.pending]:
        click.secho(f"Pending: {len(pending):,} could not be reviewed, and count as neither held nor passed.", fg="red")
        click.echo(f"  {display.one_line(pending[0].reasons[-1])}")


def _replay(history: "LedgerHistory | GitHistory", as_json: bool) -> None:
    replays = []
    for replay in filter(None, _progress(history, history.length, as_json)):
        replays.append(replay)
        if as_json:
            then = {"paths": list(map(secrets.mask, replay.paths)), "was_held": replay.was_held, "fate": replay.fate}
            output.print_json({"id": replay.id, **replay.outcome.view(), **then, "differs": replay.differs})
    if not as_json:
        different = [replay for replay in replays if replay.differs]
        for replay in different:
            now = click.style("now held  ", fg="red") if replay.outcome.held else click.style("now passes", fg="green")
            click.echo(f"{replay.id}  {now}  {replay.fate:<11}  {display.one_line(', '.join(replay.paths))}")
            for reason in replay.outcome.reasons:
                click.echo(f"  {display.one_line(reason)}")
        held = sum(replay.outcome.held for replay in different)
        click.echo(f"Changes replayed: {len(replays):,}. Now held: {held:,}. Now passing: {len(different) - held:,}.")
        if refused := sum(replay.fate == "rejected" and not replay.outcome.held for replay in different):
            click.secho(f"Of those now passing, an operator rejected {refused:,}.", fg="red")
        _footer([replay.outcome for replay in replays])
    for why, count in history.skipped.items():
        click.echo(f"Not replayed, because {why}: {count:,}.", err=as_json)
