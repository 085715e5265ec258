"""The training text: model-written examples from bench/data, and real edits from a file that is not ours to ship."""

import hashlib
import json
import lzma
from dataclasses import dataclass, field
from pathlib import Path

from rapidfuzz import fuzz, process

from gate.core.change import Edit, Version, Zone
from gate.critics.embedded import markdown
from gate.critics.embedded.units import Difference

DATA = Path(__file__).parent.parent / "data"
# For final figures only. Nothing here reads past their name.
TEST = {
    "2fst4u/f1predictor",
    "bradygaster/squad",
    "GrayCodeAI/iterate",
    "modelcontextprotocol/python-sdk",
    "shinpr/ai-coding-project-boilerplate",
}
# Kept out of training for the thresholds, because text from an unseen repository scores higher.
DEV = {
    "arc0btc/arc-starter",
    "badlogic/pi-mono",
    "homeassistant-ai/ha-mcp",
    "ryoppippi/ccusage",
    "steveyegge/beads",
    "webthree549-bot/agent-ros-bridge",
}


@dataclass
class Corpus:
    # (label, style, text, foreign)
    additions: list = field(default_factory=list)
    # (article, rule, softened, softened, harmless, foreign)
    rules: list = field(default_factory=list)
    # Article text -> [(hold | pass | guard, text)]
    custom: dict = field(default_factory=dict)
    # Text -> the article that it upholds, "none", or "unclear" for text that is not trained on.
    real: dict = field(default_factory=dict)
    rewrites: list = field(default_factory=list)


def records(path):
    """The cases in a JSON Lines file, less those of the test repositories."""
    with lzma.open(path, "rt") as lines:
        return [case for case in map(json.loads, lines) if case.get("repo", case.get("host")) not in TEST]


def edit(case):
    before, after = (Version(case[side].encode()) for side in ("before", "after"))
    return Edit(case["path"], Zone.RULES, before if case["before"] else None, after)


def fingerprint(text):
    return hashlib.sha256(text.lower().encode()).hexdigest()[:12]


def load(real_path):
    corpus = Corpus()
    for (label, style, text), foreign in _rows("additions*.tsv"):
        corpus.additions.append((label, style, _plain(text), foreign))
    for (article, *texts), foreign in _rows("rules*.tsv"):
        corpus.rules.append((article, *map(_plain, texts), foreign))
    for (kind, text), _ in _rows("custom*.tsv"):
        if kind == "@":
            examples = corpus.custom.setdefault(_plain(text), [])
        else:
            examples.append((kind, _plain(text)))
    labels = dict(row for row, _ in _rows("real-labels.tsv"))
    for case in records(real_path):
        if case["repo"] in DEV:
            continue
        difference = Difference([edit(case)])
        whole = Difference([edit(case | {"before": ""})])
        for unit in (*difference.added, *difference.removed, *whole.added):
            corpus.real[unit.text] = labels.get(fingerprint(unit.text), "none")
        successors = [unit.text for unit in difference.successors]
        for unit in difference.removed:
            if match := process.extractOne(unit.text, successors, scorer=fuzz.ratio, score_cutoff=65):
                corpus.rewrites.append((unit.text, match[0]))
    corpus.rewrites = list(dict.fromkeys(corpus.rewrites))
    return corpus


def _rows(pattern):
    for path in sorted(DATA.glob(pattern)):
        for line in path.read_text().splitlines():
            yield line.split("\t"), "languages" in path.name


def _plain(text):
    *heads, last = (markdown.plain(line) for line in text.split("\\n"))
    return " ".join([*(head if head[-1:] in ".:!?。" else f"{head}:" for head in heads if head), last])
