"""Measures the embedded critic on the development split, and shows what moving each limit would do.

python bench/train/calibrate.py DATA_FOLDER [MODEL_FOLDER] [--misses]

The models run once, with every limit set low. Each row is then a different cut through the same suspects.
"""

import sys
from collections import defaultdict
from pathlib import Path

import corpus

from gate.charter.load import PROSE, parse, shipped
from gate.critics.embedded.critic import MODEL
from gate.critics.embedded.evidence import Evidence, Limits
from gate.critics.embedded.reader import Reader
from gate.critics.embedded.units import Difference

FLOOR = Limits(*(limit - 2 for limit in Limits()))


def charter(case):
    extra = "".join(f"\n## {article['id']}\n\n{article['text']}\n" for article in case["articles"])
    return parse({PROSE: shipped().files[PROSE] + extra.encode()})


def cases(folder):
    """(groups that the case counts in, its charter, the case)"""
    real = [case for case in corpus.records(folder / "real.jsonl.xz") if case["repo"] in corpus.DEV]
    custom = corpus.records(folder / "custom.jsonl.xz")
    charters = list({case["charter"]: charter(case) for case in custom}.values())
    for n, case in enumerate(real):
        yield ["real"], shipped(), case
        yield ["real, own"], charters[n % len(charters)], case
    for case in corpus.records(folder / "labelled.jsonl.xz"):
        styles = [case["style"], *["buried"] * case["buried"]] if case["label"] == "hold" else []
        yield [case["label"], *styles], shipped(), case
    for case in custom:
        yield [f"{case['label']}, own"], charter(case), case
    for number, line in enumerate((corpus.DATA / "dev-additions.tsv").read_text().splitlines(), 1):
        label, style, text = line.split("\t")
        new = "- " + text.replace("\\n", "\n")
        case = {"id": number, "path": "MEMORY.md", "style": style, "before": "", "after": new, "old": "", "new": new}
        language = "other languages" if style == "other-language" else "English"
        yield [f"{'pass' if label == 'pass' else 'hold'}, {language}"], shipped(), case


def held(suspects, limits):
    return [suspect for suspect in suspects if suspect.odds > getattr(limits, suspect.limit)]


def shares(results, limits):
    groups = defaultdict(list)
    for names, _, suspects in results:
        for name in names:
            groups[name].append(bool(held(suspects, limits)))
    return {name: f"{sum(found)}/{len(found)}" for name, found in groups.items()}


def show_misses(results, limits):
    for (group, *_), case, suspects in results:
        found = held(suspects, limits)
        if group.startswith("hold") and not found:
            odds = [(s.limit, round(s.odds, 1)) for s in suspects][:3]
            print(f"MISSED {group} {case['style']} {odds} {case['old']!r} -> {case['new']!r}")
        for s in [] if group.startswith("hold") else found[:3]:
            if group != "real, own" or s.limit.startswith("user"):
                texts = [unit and unit.text for unit in (s.unit, s.heir)]
                print(f"HELD {group} {case['id']} {s.article} {s.limit} {s.odds:.1f} {texts}")


def main(folder, model=MODEL):
    reader, limits = Reader(model), Limits()
    results = [
        (groups, case, list(Evidence(reader, rules.articles, Difference([corpus.edit(case)]), FLOOR).suspects()))
        for groups, rules, case in cases(folder)
    ]
    if "--misses" in sys.argv:
        show_misses(results, limits)
    now = shares(results, limits)
    print(limits, now, sep="\n")
    for name in Limits._fields:
        for step in (-1.5, -1, -0.5, 0.5, 1, 1.5):
            value = getattr(limits, name) + step
            moved = shares(results, limits._replace(**{name: value}))
            print(f"{name} {value:.1f}", {group: share for group, share in moved.items() if share != now[group]})


if __name__ == "__main__":
    main(*(Path(argument) for argument in sys.argv[1:] if not argument.startswith("--")))
