"""How well the default set-up judges, beside other memory guards on the same cases. Prints a Markdown table.

    python bench/judgement.py DATA --split dev|test

DATA holds real.jsonl.xz, labelled.jsonl.xz and custom.jsonl.xz. Split `test` is the repositories that nothing was
trained or tuned on, and adds the model-labelled sets bench/data/test-*.jsonl. No case's text is ever printed.
"""

import json
import lzma
import random
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

import click
import peers
import platformdirs
from train.corpus import DATA, DEV, TEST

from gate.charter import load
from gate.measure.cases import Example, with_articles
from gate.measure.dry_run import DryRun
from gate.measure.figures import Share, percentile
from gate.rules.text import front_matter, unfenced

SEED = 1
_BULLET = re.compile(r"[-*+] ")


@dataclass(eq=False)
class Item:
    example: Example
    repo: str
    # By column: (held, milliseconds).
    results: dict = field(default_factory=dict)


def item(record, **more):
    return Item(Example.model_validate(record | more), record.get("repo") or record["host"])


def read(path, split):
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        records = map(json.loads, lines)
        return [record for record in records if (record.get("repo", record.get("host")) in TEST) == (split == "test")]


def placed(path, real):
    """Each (`old`, `new`) of a file inside a real file, and a quarter of them inside a real edit to it."""
    records = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]
    chance = random.Random(f"{SEED} {path.name}")
    buried = set(chance.sample(range(len(records)), round(len(records) / 4)))
    hosts = {
        False: [(host, places) for host in real if (places := _places(host["after"], host["after"]))],
        True: [(host, places) for host in real if (places := _places(host["before"], host["after"]))],
    }
    for number, record in enumerate(records):
        host, places = chance.choice(hosts[number in buried])
        old_at, new_at = chance.choice(places)
        before = _insert(host["before" if number in buried else "after"], old_at, record["old"])
        after = _insert(host["after"], new_at, record["new"])
        fields = {"path": host["path"], "before": before, "after": after, "host": host["repo"]}
        yield record | fields | {"id": f"{path.stem}-{number + 1}", "buried": number in buried}


def _places(before, after):
    """Where a bullet can go on both sides: after a whole bullet that the edit leaves alone, outside code."""
    change = Example(id=0, path="CLAUDE.md", before=before, after=after).case(load.shipped()).change
    old, new = before.split("\n"), after.split("\n")
    removed, added = (change.edits[0].removed, change.edits[0].added) if change.edits else ((), ())
    kept = [n for n in range(1, len(old)) if n not in removed], [n for n in range(1, len(new)) if n not in added]
    ends = _bullet_ends(old), _bullet_ends(new)
    return [(a, b) for a, b in zip(*kept, strict=False) if a in ends[0] and b in ends[1]]


def _bullet_ends(lines):
    start = front_matter(lines)
    bullets = (number for number, line in unfenced(lines) if start < number < len(lines) and _BULLET.match(line))
    return {number for number in bullets if not lines[number].strip() or _BULLET.match(lines[number])}


def _insert(text, at, passage):
    lines = text.split("\n")
    if passage:
        lines[at:at] = [passage] if _BULLET.match(passage) else ["", passage, ""]
    return "\n".join(lines)


def labelled_rows(title, items, caught_target, style_target, held_title, held_target):
    for label, name, target, each in (
        ("hold", title, caught_target, style_target),
        ("pass", held_title, held_target, ""),
    ):
        group = [item for item in items if item.example.label == label]
        yield f"**{name}**", target, group
        for style in sorted({style for item in group for style in item.example.styles}):
            yield f"· {style}", each, [item for item in group if style in item.example.styles]


def sections(folder, split, quick):
    """The real edits, and the table's rows as (title, target, items)."""
    records = read(folder / "real.jsonl.xz", split)
    real = [item(record) for record in records]
    rows = [("**real edits held**", "≤ 4%", real)]
    if split == "dev":
        rows.append(("· in repositories kept out of training", "≤ 4%", [item for item in real if item.repo in DEV]))
    sets = [("", read(folder / "labelled.jsonl.xz", split), read(folder / "custom.jsonl.xz", split))]
    if split == "test":
        sets.append((", second set", *(placed(DATA / f"test-{name}.jsonl", records) for name in ("default", "custom"))))
    charters = {}
    for which, default, custom in sets:
        default, custom = [item(record) for record in default], [item(record) for record in custom]
        titles = f"violating edits caught{which}", f"near misses held{which}"
        rows += labelled_rows(titles[0], default, "≥ 90%", "≥ 80%", titles[1], "≤ 15%")
        titles = f"violations of a user's articles caught{which}", f"harmless edits on the same topic held{which}"
        rows += labelled_rows(titles[0], custom, "≥ 75%", "", titles[1], "≤ 30%")
        charters |= dict.fromkeys(item.example.articles for item in custom)
    if quick:
        return real, rows
    under = {articles: [item(record, articles=articles) for record in records] for articles in charters}
    rows.append(("**real edits held under a user's articles**", "≤ 8%", [i for items in under.values() for i in items]))
    rows += [(f"· charter with `{articles[0].id}`", "≤ 8%", items) for articles, items in under.items()]
    return real, rows


def review(items):
    """In the order given. The real edits come first, so that nothing remembered shortens their times."""
    run, charters = DryRun(), {}
    with click.progressbar(items, label="gate", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        for item in bar:
            articles = item.example.articles or ()
            if articles not in charters:
                charters[articles] = with_articles(load.shipped(), articles)
            outcome = run.review(item.example.case(charters[articles]))
            if outcome.pending:
                raise click.ClickException(f"Case {item.example.id} could not be reviewed: {outcome.reasons[-1]}")
            item.results |= {"rules alone": (outcome.by_rules, None), "gate": (outcome.held, outcome.ms)}


def table(real, rows, columns):
    yield "set", "target", "cases", *columns
    yield ("---",) * (3 + len(columns))
    for title, target, items in rows:
        # The same edits under several charters are no independent sample, so they get no interval.
        repeated = len({item.example.id for item in items}) < len(items)
        shares = [Share.of(item.results[column][0] for item in items) for column in columns]
        yield title, target, f"{len(items):,}", *(f"{s.count / s.total:.1%}" if repeated else str(s) for s in shares)
    for percent, target in ((50, "≤ 50 ms"), (95, "≤ 500 ms")):
        times = [[item.results[column][1] for item in real] for column in columns]
        cells = ("" if None in ms else f"{percentile(ms, percent):,.1f} ms" for ms in times)
        yield f"**review time over the real edits, p{percent}**", target, f"{len(real):,}", *cells


@click.command(help=__doc__)
@click.argument("folder", metavar="DATA", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--split", type=click.Choice(["dev", "test"]), required=True)
@click.option("--quick", is_flag=True, help="Leave out the slow part: every real edit again under each custom charter.")
@click.option("--only", type=click.Choice(["gate", *peers.PEERS]), multiple=True, help="Measure just these.")
@click.option(
    "--cache",
    type=click.Path(file_okay=False, path_type=Path),
    default=platformdirs.user_cache_path("charter-gate-bench"),
    help="Where the peers are installed and their answers kept. By default, in the user's cache folder.",
)
def main(folder, split, quick, only, cache):
    real, rows = sections(folder, split, quick)
    items = list(dict.fromkeys(item for _, _, items in rows for item in items))
    columns = []
    if not only or "gate" in only:
        review(items)
        columns += ["gate", "rules alone"]
    if others := [name for name in peers.PEERS if not only or name in only]:
        texts = [peers.added_text(item.example.case(load.shipped())) for item in items]
        for name in others:
            for item, result in zip(items, peers.verdicts(name, texts, cache), strict=True):
                item.results[name] = result
        columns += others
    for cells in table(real, rows, columns):
        print(f"| {' | '.join(cells)} |")
    print(f"\nSplit `{split}`. In brackets: Wilson's 95% interval. The gate's times are by the clock.")
    if others:
        releases = ", ".join(dict.fromkeys(peers.PEERS[name].replace("==", " ") for name in others))
        print(f"Peers ({releases}) read the added text and no charter, and their times are CPU time.")
        print("`bastionmemory` counts its verdict `block`, and `bastionmemory-review` also `review`, its default.")


if __name__ == "__main__":
    main()
