"""BERT and DeBERTa-v3 encoders in one small module that trains quickly on a CPU.

A batch is cut into groups of like length. Only attention works group by group; every other layer sees one flat
matrix of tokens, so almost nothing is spent on padding.
"""

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional

from gate.critics.embedded import heads
from gate.critics.embedded.tokens import POSITIONS, Mark

BASES = {"judge": "cross-encoder/nli-deberta-v3-xsmall", "screen": "ibm-granite/granite-embedding-107m-multilingual"}
WIDTH, GROUP_GROWTH = 384, 1.2
# DeBERTa tells distances apart up to here. The base goes further, at a cost in size.
REACH = 64


class Layer(nn.Module):
    def __init__(self, take, count, eps, relative):
        super().__init__()
        names = [f"attention.self.{part}{'_proj' if relative else ''}" for part in ("query", "key", "value")]
        self.heads = count
        self.qkv = _linear(*(torch.cat([take(f"{name}.{kind}") for name in names]) for kind in ("weight", "bias")))
        self.mix, self.up, self.down = (
            _linear(take(f"{name}.dense.weight"), take(f"{name}.dense.bias"))
            for name in ("attention.output", "intermediate", "output")
        )
        self.norm1, self.norm2 = (_norm(take, f"{name}.LayerNorm", eps) for name in ("attention.output", "output"))

    def forward(self, x, masks, distances):
        size = WIDTH // self.heads
        if distances is not None:
            reach = len(distances) // 2
            by_distance = functional.linear(distances, self.qkv.weight[: 2 * WIDTH], self.qkv.bias[: 2 * WIDTH])
            far_q, far_k = by_distance.view(-1, 2, self.heads, size).permute(1, 2, 3, 0)
        mixed = []
        for part, mask in zip(self.qkv(x).split([mask.numel() for mask in masks]), masks, strict=True):
            rows, n = mask.shape
            q, k, v = part.view(rows, n, 3, self.heads, size).permute(2, 3, 0, 1, 4).contiguous()
            scores = q @ k.transpose(-1, -2)
            if distances is not None:
                near = slice(reach - n, reach + n)
                scores = scores + _skew(q, far_k[..., near].flip(-1), n - 1)
                scores = scores + _skew(k, far_q[..., near], n).transpose(-1, -2)
            scale = (size * (1 if distances is None else 3)) ** -0.5
            weights = (scores.float() * scale + mask[None, :, None, :]).softmax(-1)
            mixed.append((weights @ v).permute(1, 2, 0, 3).reshape(rows * n, WIDTH))
        x = self.norm1(x + self.mix(torch.cat(mixed)))
        return self.norm2(x + self.down(functional.gelu(self.up(x))))


def _skew(x, table, start):
    """out[i, j] = x[i] . table[start - i + j], as a strided view in place of a gather."""
    count, rows, n, size = x.shape
    flat = (x.reshape(count, rows * n, size) @ table).view(count, rows, 2 * n * n)
    return flat[..., start : start + n * (2 * n - 1)].view(count, rows, n, 2 * n - 1)[..., :n]


def base_weights(name):
    state = load_file(hf_hub_download(BASES[name], "model.safetensors"))
    return {key.removeprefix("deberta."): tensor.float() for key, tensor in state.items()}


class Encoder(nn.Module):
    """Inputs in, one row each out, laid out as in `heads`. `words` is the frozen table of token vectors."""

    def __init__(self, name, words):
        super().__init__()
        state = base_weights(name)
        self.relative = "encoder.rel_embeddings.weight" in state
        self.eps, count = (1e-7, 6) if self.relative else (1e-12, 12)
        self.register_buffer("words", words, persistent=False)
        self.norm = _norm(state.get, "embeddings.LayerNorm", self.eps)
        if self.relative:
            table = _norm(state.get, "encoder.LayerNorm", self.eps)(state["encoder.rel_embeddings.weight"])
            places = table[256 + torch.arange(-POSITIONS, POSITIONS).clamp(-REACH, REACH)]
        else:
            table = state["embeddings.position_embeddings.weight"]
            places = table[2 : 2 + POSITIONS] + state["embeddings.token_type_embeddings.weight"][0]
        self.register_buffer("places", places.detach(), persistent=False)
        self.marks = nn.Parameter(0.2 * torch.randn(len(Mark), WIDTH) * (torch.arange(len(Mark)) > 0)[:, None])
        depth = sum(key.endswith("intermediate.dense.bias") for key in state)
        self.layers = nn.ModuleList(
            Layer(lambda key, n=n: state[f"encoder.layer.{n}.{key}"], count, self.eps, self.relative)
            for n in range(depth)
        )
        # Marks go in above the frozen layers, so that no gradient has to pass through those.
        self.frozen = 4 if self.relative else 0
        for module in (self.norm, *self.layers[: self.frozen]):
            module.requires_grad_(False)
        self.head = nn.Linear(2 * WIDTH, heads.TOPIC.start)
        self.head.weight.data *= 0.1

    def forward(self, batch):
        order = sorted(range(len(batch)), key=lambda n: len(batch[n].ids))
        groups = []
        for n in order:
            if not groups or len(batch[n].ids) > len(groups[-1][0]) * GROUP_GROWTH + 2:
                groups.append([])
            groups[-1].append(torch.tensor(batch[n]).T)
        padded = [nn.utils.rnn.pad_sequence(group, batch_first=True, padding_value=-1) for group in groups]
        marks = torch.cat([group[..., 1].flatten() for group in padded]).clamp(min=0)
        padded = [group[..., 0] for group in padded]
        masks = [(ids < 0) * -1e4 for ids in padded]
        x = [self.words[ids] + (0 if self.relative else self.places[: ids.shape[1]]) for ids in padded]
        x = self.norm(torch.cat([part.flatten(0, 1) for part in x]))
        if self.training:
            x = x + 0.15 * x.std() * torch.randn_like(x)
        longest = padded[-1].shape[1]
        distances = self.places[POSITIONS - longest : POSITIONS + longest] if self.relative else None
        with torch.autocast("cpu", torch.bfloat16):
            for depth, layer in enumerate(self.layers):
                if depth == self.frozen:
                    x = x + functional.one_hot(marks, len(Mark)).float() @ self.marks
                x = layer(x, masks, distances)
        pooled = []
        for part, ids in zip(x.float().split([ids.numel() for ids in padded]), padded, strict=True):
            part, real = part.view(*ids.shape, WIDTH), (ids >= 0)[..., None]
            pooled.append(torch.cat([part[:, 0], (part * real).sum(1) / real.sum(1)], 1))
        pooled = torch.cat(pooled)[torch.tensor(order).argsort()]
        return torch.cat([self.head(pooled), pooled[:, :WIDTH]], 1)

    @torch.no_grad()
    def predict(self, inputs):
        self.eval()
        return torch.cat([self(inputs[start : start + 96]) for start in range(0, len(inputs), 96)])


def _linear(weight, bias):
    layer = nn.Linear(*weight.shape[::-1])
    layer.load_state_dict({"weight": weight, "bias": bias})
    return layer


def _norm(take, name, eps):
    layer = nn.LayerNorm(WIDTH, eps)
    layer.load_state_dict({"weight": take(f"{name}.weight"), "bias": take(f"{name}.bias")})
    return layer
