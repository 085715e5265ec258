"""Fine-tunes one of the two encoders on one core.

python bench/train/train.py screen|judge REAL.jsonl.xz WORK MINUTES SEED

A run goes on from the last one in WORK. Training the screen leaves WORK/hardness.json, from which later runs
draw their hard negatives.
"""

import json
import random
import sys
import time
from itertools import count, islice
from pathlib import Path

import corpus
import numpy as np
import torch
from encoder import Encoder
from examples import Epoch, is_dense
from torch.nn import functional

from gate.critics.embedded import heads
from gate.critics.embedded.encoder import vectors
from gate.critics.embedded.tokens import Vocabulary

BATCH, MATCHES, WARM_UP, SMOOTHING, TOPIC_WEIGHT = 32, 16, 40, 0.02, 1.0
RATES = {"screen": 1.6e-4, "judge": 1.1e-4}
REAL_PER_EPOCH = {"screen": 7000, "judge": 5000}


def build(name, work):
    words = np.load(work / f"{name}.words.npz")
    return Encoder(name, torch.from_numpy(vectors(words, np.arange(len(words["steps"])))))


def topics(texts, work):
    """The untrained screen's embedding of each text. They are kept on disk between runs."""
    path = work / "topics.pt"
    known = torch.load(path) if path.exists() else {}
    if missing := sorted(set(texts) - known.keys(), key=len):
        vocabulary = Vocabulary(work / "screen.spm")
        rows = build("screen", work).predict([vocabulary.single(text)[0] for text in missing])
        known |= zip(missing, functional.normalize(rows[:, heads.TOPIC]).half(), strict=True)
        torch.save(known, path)
    return known


def loss(rows, batch, topic):
    total = 0
    for head in ("BREAKS", "UPHOLDS", "FOREIGN", "STANCE", "WEAKER"):
        odds = rows[:, getattr(heads, head)].log_softmax(1)
        right = torch.zeros_like(odds, dtype=torch.bool)
        for n, example in enumerate(batch):
            right[n, example.targets.get(head) or []] = True
        odds, right = odds[right.any(1)], right[right.any(1)]
        exact = -odds.masked_fill(~right, -1e4).logsumexp(1)
        # Whether a text is harmless matters more than which article it touches.
        sides = torch.stack([odds[:, 0], odds[:, 1:].logsumexp(1)], 1)
        side = -sides.gather(1, (~right[:, :1]).long())[:, 0] if odds.shape[1] == 9 else exact
        weight = {"UPHOLDS": 0.6, "FOREIGN": 0.2}.get(head, 1)
        total += weight * (0.4 * exact + 0.6 * side - SMOOTHING * sides.mean(1)).sum()
    if kept := [n for n, example in enumerate(batch) if example.topic in topic]:
        wanted = torch.stack([topic[batch[n].topic] for n in kept]).float()
        total += TOPIC_WEIGHT * (1 - functional.cosine_similarity(rows[kept, heads.TOPIC], wanted)).sum()
    return total / len(batch)


def matching_loss(rows):
    """Rows are articles, then a text on the subject of each, then real text. Only the matches may be near."""
    unit = functional.normalize(rows[:, heads.TOPIC])
    odds = (unit[:MATCHES] @ unit[MATCHES:].T - 0.6) * 25
    same = torch.eye(*odds.shape, dtype=torch.bool)
    ranked = functional.cross_entropy(odds, torch.arange(MATCHES))
    return 0.5 * ranked + functional.softplus(-odds[same]).mean() + functional.softplus(odds[~same]).mean()


def main(name, real, work, minutes, seed):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    data, vocabulary = corpus.load(real), Vocabulary(work / f"{name}.spm")
    written = [row[2] for row in data.additions] + [row[1] for row in data.rules]
    topic = topics([*data.real, *data.custom, *written], work)
    pool = [text for text in data.real if not is_dense(text)]
    matrix = torch.stack([topic[text] for text in pool]).float()
    neighbours = {a: [pool[n] for n in (matrix @ topic[a].float()).topk(60).indices] for a in data.custom}
    mined = work / "hardness.json"
    hardness = json.loads(mined.read_text()) if mined.exists() else {}
    epoch = Epoch(data, random.Random(seed), name == "judge", hardness, neighbours)
    examples = (example for _ in count() for example in epoch.draw(REAL_PER_EPOCH[name]))

    model = build(name, work).train()
    if (work / f"{name}.pt").exists():
        model.load_state_dict(torch.load(work / f"{name}.pt"))
    body = [weight for weight in model.layers.parameters() if weight.requires_grad]
    groups = [{"params": body, "lr": RATES[name]}, {"params": [model.marks, *model.head.parameters()], "lr": 1e-3}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    began = time.monotonic()

    def left():
        return max(1 - (time.monotonic() - began) / (60 * minutes), 0)

    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: min((step + 1) / WARM_UP, 1) * left())
    losses = []
    while left():
        batch = list(islice(examples, BATCH))
        rows = model([getattr(vocabulary, example.form)(*example.texts)[0] for example in batch])
        value = loss(rows, batch, topic if name == "screen" else {})
        losses.append(value.item())
        if name == "screen" and len(losses) % 4 == 0:
            value = value + matching_loss(model([vocabulary.single(text)[0] for text in epoch.matches(MATCHES)]))
        value.backward()
        torch.nn.utils.clip_grad_norm_(body, 2.0, foreach=True)
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
        if len(losses) % 100 == 0:
            print(f"step {len(losses)}, loss {np.mean(losses[-100:]):.3f}, {left():.0%} left", flush=True)
    torch.save(model.state_dict(), work / f"{name}.pt")

    if name == "screen":
        texts = sorted(data.real, key=len)
        rows = model.predict([vocabulary.single(text)[0] for text in texts])
        calm = torch.minimum(*(rows[:, head].softmax(1)[:, 0] for head in (heads.BREAKS, heads.UPHOLDS)))
        mined.write_text(
            json.dumps({t: max(1 - p, hardness.get(t, 0)) for t, p in zip(texts, calm.tolist(), strict=True)})
        )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), *map(int, sys.argv[4:]))
