"""Trims each base model's vocabulary and stores its token vectors in four bits.

python bench/train/vocabulary.py REAL.jsonl.xz WORK
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path

import corpus
import numpy as np
from encoder import BASES, base_weights
from huggingface_hub import hf_hub_download
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer

SIZES = {"judge": 27_000, "screen": 44_000}
SPECIAL = {"judge": ("[UNK]", "[CLS]", "[SEP]"), "screen": ("<unk>", "<s>", "</s>")}
# Latin, Greek, Cyrillic, Hebrew, Arabic, Devanagari, Thai, symbols, Japanese, Chinese and Korean.
SCRIPTS = re.compile("[\x21-\u052f\u0590-\u06ff\u0900-\u097f\u0e00-\u0e7f\u1e00-\u1eff\u2010-\u30ff\u4e00-\ud7af]+")
DENSE = re.compile("▁?[\u3040-\u30ff\u4e00-\ud7af]+")
# The best step for 16 even levels on a normal distribution, in standard deviations.
STEP = 0.335


def choose(name, pieces, seen):
    """Letters first, then pieces by how common the base found them, with a bonus for those in our own text."""

    def worth(entry):
        piece, score = entry
        if name == "judge":
            foreign = any(char.isalpha() and char > "\xff" for char in piece)
            return 99 * (len(piece) == 1 and piece.isascii()) - 99 * foreign + score + 2 * (seen[piece] > 2)
        single = len(piece) == 1 and (3 if DENSE.match(piece) else 99 * piece.isalpha() + 2)
        return score + single + 0.7 * bool(DENSE.match(piece)) + 1.5 * min(seen[piece], 2)

    usable = [(p, s) for p, s in pieces if s < 0 and (SCRIPTS.fullmatch(p) or (len(p) == 1 and not p.isalpha()))]
    if name == "screen":
        usable += [(p, s) for p, s in pieces if len(p) == 1 and p.isalpha() and not SCRIPTS.match(p) and seen[p]]
    return sorted(usable, key=worth, reverse=True)[: SIZES[name]]


def main(real, work):
    work.mkdir(parents=True, exist_ok=True)
    data = corpus.load(real)
    texts = [*data.real, *(row[2] for row in data.additions), *(text for row in data.rules for text in row[1:5])]
    texts += [text for examples in data.custom.values() for _, text in examples]
    for name, base in BASES.items():
        path = hf_hub_download(base, "tokenizer.json")
        pieces = json.loads(Path(path).read_text())["model"]["vocab"]
        seen = Counter(piece for text in Tokenizer.from_file(path).encode_batch(texts) for piece in text.tokens)
        chosen = choose(name, pieces, seen)
        # The judge's commonest words are the English that the screen must not lose.
        texts += [piece.lstrip("▁") for piece, _ in chosen[:20_000] if piece.islower() and piece[0] == "▁"] * 2

        proto = sentencepiece_model_pb2.ModelProto()
        proto.normalizer_spec.name = "identity"
        for n, piece in enumerate(SPECIAL[name]):
            proto.pieces.add(piece=piece, type="CONTROL" if n else "UNKNOWN")
        for piece, score in chosen:
            proto.pieces.add(piece=piece, score=score)
        (work / f"{name}.spm").write_bytes(proto.SerializeToString())

        row = {piece: n for n, (piece, _) in enumerate(pieces)}
        table = base_weights(name)["embeddings.word_embeddings.weight"].numpy()
        table = table[[row[piece.piece] for piece in proto.pieces]]
        centre = table.mean(0)
        spread = (table - centre).std(0)
        table = (table - centre) / spread
        steps = (table.std(1) * STEP).astype(np.float16)
        levels = np.clip(np.round(table / steps[:, None] + 7.5), 0, 15).astype(np.uint8)
        nibbles = levels[:, : levels.shape[1] // 2] << 4 | levels[:, levels.shape[1] // 2 :]
        np.savez(work / f"{name}.words.npz", nibbles=nibbles, steps=steps, centre=centre, spread=spread)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
