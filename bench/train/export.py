"""Writes the trained encoders as int8 ONNX graphs that take one input at a time.

python bench/train/export.py WORK gate/critics/embedded/model [COPY ...]

Each COPY is WORK after an earlier round. The weights are averaged, which evens out what one round overdid.
"""

import io
import sys
import zlib
from pathlib import Path

import corpus
import numpy as np
import torch
from encoder import BASES, REACH, WIDTH
from onnx import TensorProto, helper, numpy_helper
from train import build

from gate.critics.embedded.tokens import POSITIONS, Vocabulary

# Seven bits: without VNNI, x86 adds two products of a byte and a weight in 16 bits, which full bytes overflow.
LEVELS = 63
MICROSOFT = "com.microsoft"


class Graph:
    def __init__(self):
        self.nodes, self.constants = [], []

    def op(self, kind, *inputs, outputs=1, **attributes):
        names = [f"n{len(self.nodes)}_{n}" for n in range(outputs)]
        given = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self.nodes.append(helper.make_node(kind, given, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, value):
        array = value.detach().numpy() if torch.is_tensor(value) else np.array(value)
        self.constants.append(
            numpy_helper.from_array(np.ascontiguousarray(array).reshape(array.shape), f"c{len(self.constants)}")
        )
        return self.constants[-1].name

    def table(self, tensor, axis):
        """A float constant that is stored as bytes, and unfolded when the model loads."""
        scale = tensor.abs().amax(axis, keepdim=True) / 127
        return self.op("Mul", self.op("Cast", (tensor / scale).round().to(torch.int8), to=TensorProto.FLOAT), scale)

    def linear(self, x, layer, peaks):
        """Channels with large activations are scaled down first, and their weights up, so that both fit a byte."""
        smooth = (peaks / peaks.median()).clamp(min=1) ** 0.6
        weight = (layer.weight * smooth).T
        scale = weight.abs().amax(0) / LEVELS
        levels = (weight / scale).round().to(torch.int8)
        x = self.op("Mul", x, 1 / smooth)
        return self.op("DynamicQuantizeMatMul", x, levels, scale, "", layer.bias, domain=MICROSOFT)

    def norm(self, x, layer):
        return self.op("LayerNormalization", x, layer.weight, layer.bias, epsilon=layer.eps)


def attention(graph, x, layer, peaks, distances, offsets):
    size = WIDTH // layer.heads
    qkv = graph.op("Reshape", graph.linear(x, layer.qkv, peaks[layer.qkv]), [-1, 3 * layer.heads, size])
    q, k, v = graph.op("Split", graph.op("Transpose", qkv, perm=[1, 0, 2]), outputs=3, axis=0)
    scores = graph.op("MatMul", q, graph.op("Transpose", k, perm=[0, 2, 1]))
    if distances is not None:
        far_q, far_k, _ = layer.qkv(distances).view(-1, 3, layer.heads, size).permute(1, 2, 3, 0)
        ahead, behind = (
            graph.op("GatherElements", graph.op("MatMul", side, graph.table(far, -1)), offsets, axis=2)
            for side, far in ((q, far_k), (k, far_q.flip(-1)))
        )
        scores = graph.op("Add", graph.op("Add", scores, ahead), graph.op("Transpose", behind, perm=[0, 2, 1]))
    scale = np.float32((size * (1 if distances is None else 3)) ** -0.5)
    mixed = graph.op("MatMul", graph.op("Softmax", graph.op("Mul", scores, scale), axis=-1), v)
    return graph.op("Reshape", graph.op("Transpose", mixed, perm=[1, 0, 2]), [-1, WIDTH])


def convert(model, peaks):
    graph = Graph()
    length = graph.op("Shape", "marks")
    x, distances, offsets = "words", None, None
    if model.relative:
        distances = model.places[POSITIONS - REACH : POSITIONS + REACH + 1]
        steps = graph.op("Slice", torch.arange(POSITIONS), [0], length)
        apart = graph.op("Sub", graph.op("Reshape", steps, [-1, 1]), steps)
        offsets = graph.op("Clip", graph.op("Add", apart, REACH), 0, 2 * REACH)
        offsets = graph.op("Expand", offsets, [model.layers[0].heads, 1, 1])
    else:
        x = graph.op("Add", x, graph.op("Slice", graph.table(model.places, -1), [0], length))
    x = graph.norm(x, model.norm)
    for depth, layer in enumerate(model.layers):
        if depth == model.frozen:
            x = graph.op("Add", x, graph.op("Gather", model.marks, "marks"))
        mixed = graph.linear(attention(graph, x, layer, peaks, distances, offsets), layer.mix, peaks[layer.mix])
        x = graph.norm(graph.op("Add", x, mixed), layer.norm1)
        wide = graph.op("Gelu", graph.linear(x, layer.up, peaks[layer.up]), domain=MICROSOFT)
        x = graph.norm(graph.op("Add", x, graph.linear(wide, layer.down, peaks[layer.down])), layer.norm2)
    first = graph.op("Slice", x, [0], [1])
    pooled = graph.op("Concat", first, graph.op("ReduceMean", x, axes=[0]), axis=1)
    row = graph.op("Concat", graph.op("Gemm", pooled, model.head.weight, model.head.bias, transB=1), first, axis=1)
    inputs = [
        helper.make_tensor_value_info("words", TensorProto.FLOAT, ["tokens", WIDTH]),
        helper.make_tensor_value_info("marks", TensorProto.INT64, ["tokens"]),
    ]
    output = helper.make_tensor_value_info(row, TensorProto.FLOAT, [1, model.head.out_features + WIDTH])
    return helper.make_model(
        helper.make_graph(graph.nodes, "encoder", inputs, [output], graph.constants),
        opset_imports=[helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)],
        ir_version=8,
    )


def activation_peaks(model, inputs):
    """The largest value that each input channel of each linear layer sees."""
    peaks = {}

    def note(layer, given):
        peaks[layer] = torch.maximum(given[0].float().abs().amax(0), peaks.get(layer, torch.zeros(())))

    hooks = [m.register_forward_pre_hook(note) for m in model.layers.modules() if isinstance(m, torch.nn.Linear)]
    model.predict(inputs)
    for hook in hooks:
        hook.remove()
    return peaks


@torch.no_grad()
def main(work, folder, *copies):
    folder.mkdir(parents=True, exist_ok=True)
    texts = [line.split("\t")[1] for line in (corpus.DATA / "rules-1.tsv").read_text().splitlines()[::5]]
    files = {}
    for name in BASES:
        model = build(name, work)
        states = [torch.load(place / f"{name}.pt") for place in (work, *copies)]
        model.load_state_dict({key: sum(state[key] for state in states) / len(states) for key in states[0]})
        vocabulary = Vocabulary(work / f"{name}.spm")
        graph = convert(model, activation_peaks(model, [vocabulary.single(text)[0] for text in texts]))
        # Weights hold no repeats to find, and plain Huffman codes both pack them tighter and unpack sooner.
        packer = zlib.compressobj(9, wbits=31, strategy=zlib.Z_HUFFMAN_ONLY)
        files[f"{name}.onnx.gz"] = packer.compress(graph.SerializeToString()) + packer.flush()
        words = io.BytesIO()
        np.savez_compressed(words, **np.load(work / f"{name}.words.npz"))
        files[f"{name}.words.npz"] = words.getvalue()
        files[f"{name}.spm"] = (work / f"{name}.spm").read_bytes()
    for file, data in files.items():
        (folder / f"{file}.tmp").write_bytes(data)
    for file, data in files.items():
        (folder / f"{file}.tmp").replace(folder / file)
        print(f"{file}: {len(data):,} bytes")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
