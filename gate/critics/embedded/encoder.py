"""One ONNX encoder with its vocabulary."""

import gzip
import os
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gate.critics.embedded.tokens import Input, Vocabulary

Floats = NDArray[np.float32]

REMEMBERED_INPUTS = 2048


def vectors(words: Mapping[str, NDArray[Any]], ids: NDArray[np.int64]) -> Floats:
    """The vectors of some tokens. The table stays packed, at four bits a number."""
    nibbles = words["nibbles"][ids]
    levels = np.concatenate([nibbles >> 4, nibbles & 15], axis=1).astype(np.float32) - 7.5
    found: Floats = levels * words["steps"][ids, None] * words["spread"] + words["centre"]
    return found


class Encoder:
    def __init__(self, folder: Path, name: str) -> None:
        # Without this, importing onnxruntime stores a device id in the user's home and reports on its use.
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # onnxruntime gets no threads of its own, so nothing spins or wakes while the daemon is idle.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.enable_mem_pattern = False
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(
            gzip.decompress((folder / f"{name}.onnx.gz").read_bytes()), options, providers=["CPUExecutionProvider"]
        )
        # The session would keep the file's bytes, to start again on another provider. There is no other.
        self._session.disable_fallback()
        self._session._model_bytes = None
        with np.load(folder / f"{name}.words.npz") as words:
            self._words = dict(words)
        self.vocabulary = Vocabulary(folder / f"{name}.spm")
        self.run = lru_cache(REMEMBERED_INPUTS)(self._run)

    def _run(self, tokens: Input) -> Floats:
        """One input a call: activations are scaled by their range, so a batch would let one line sway another."""
        feed = {"words": vectors(self._words, np.array(tokens.ids)), "marks": np.array(tokens.marks, np.int64)}
        row: Floats = self._session.run(None, feed)[0][0]
        return row
