"""The twelve in PyTorch, in the idioms that an expert would try."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel

from bench.arrays import Array, Values
from bench.peers import Run
from bench.peers.torch_peer import EAGER, FUSED, Fuse, Idiom, iterate
from bench.twelve import oracles


def bias_gelu(fuse: Fuse, x: Array, bias: Array) -> Run:
    body = fuse(lambda x, bias: {"y": F.gelu(x + bias, approximate="tanh")})
    return partial(body, x, bias)


def softmax(fuse: Fuse, x: Array) -> Run:
    return partial(fuse(lambda x: {"y": torch.softmax(x, 1)}), x)


def add_layernorm(fuse: Fuse, **inputs: Array) -> Run:
    def body(x: Array, residual: Array, gain: Array, bias: Array) -> Values:
        return {"y": F.layer_norm(x + residual, gain.shape, gain, bias, oracles.EPS)}

    return partial(fuse(body), **inputs)


def linear(fuse: Fuse, x: Array, w: Array, bias: Array) -> Run:
    return partial(fuse(lambda x, w, bias: {"y": F.linear(x, w, bias).relu_()}), x, w, bias)


def linear_epilogue(fuse: Fuse, x: Array, w: Array, bias: Array) -> Run:
    return lambda: {"y": torch._addmm_activation(bias, x, w.T)}


def attention(fuse: Fuse, q: Array, k: Array, v: Array) -> Run:
    body = fuse(lambda q, k, v: {"y": F.scaled_dot_product_attention(q, k, v, is_causal=True)[0]})
    return partial(body, q[None], k[None], v[None])


def attention_cudnn(fuse: Fuse, **inputs: Array) -> Run:
    return sdpa_kernel(SDPBackend.CUDNN_ATTENTION)(attention(fuse, **inputs))


def harris(fuse: Fuse, image: Array) -> Run:
    return partial(fuse(lambda image: oracles.harris(torch, image)), image)


def black_scholes(fuse: Fuse, rate: float, volatility: float, **inputs: Array) -> Run:
    def body(spot: Array, strike: Array, years: Array) -> Values:
        return oracles.black_scholes(torch, spot, strike, years, rate, volatility)

    return partial(fuse(body), **inputs)


def heat_padded(fuse: Fuse, start: Array, rate: float, steps: int) -> Run:
    step = fuse(lambda u: u + F.pad(rate * oracles.curvature(u), (1, 1, 1, 1)))
    return lambda: {"u": iterate(step, start, steps)}


def heat_in_place(fuse: Fuse, start: Array, rate: float, steps: int) -> Run:
    def body(u: Array) -> Array:
        middle = u[1:-1, 1:-1]
        around = (u[:-2, 1:-1] + u[2:, 1:-1]).add_(u[1:-1, :-2]).add_(u[1:-1, 2:])
        middle.lerp_(around.mul_(0.25), 4 * rate)
        return u

    step = fuse(body)
    return lambda: {"u": iterate(step, start.clone(), steps)}


def pagerank(
    fuse: Fuse, inflow: Callable[[Array], Array], degree: Array, damping: float, steps: int
) -> Run:
    count = len(degree)

    def body(rank: Array) -> Array:
        stranded = torch.where(degree == 0, rank, 0).sum()
        arriving = inflow(rank / degree.clamp(min=1))
        return (1 - damping) / count + damping * (arriving + stranded / count)

    step = fuse(body)
    return lambda: {
        "rank": iterate(step, torch.full((count,), 1 / count, device=degree.device), steps)
    }


def pagerank_csr(fuse: Fuse, first: Array, source: Array, **rest: Any) -> Run:
    shape = (len(first) - 1,) * 2
    matrix = torch.sparse_csr_tensor(first, source, torch.ones_like(source).float(), shape)
    return pagerank(fuse, lambda share: matrix @ share, **rest)


def pagerank_scatter(fuse: Fuse, first: Array, source: Array, **rest: Any) -> Run:
    target = oracles.edge_targets(torch, first.cpu(), source).int().to(source.device)

    def inflow(share: Array) -> Array:
        return torch.zeros_like(share).index_add_(0, target, share.index_select(0, source))

    return pagerank(fuse, inflow, **rest)


def kmeans(fuse: Fuse, points: Array, centres: Array, one_hot: bool = False) -> Run:
    def body(points: Array, centres: Array) -> Values:
        distances = torch.addmm(centres.square().sum(1), points, centres.T, alpha=-2)
        nearest = distances.min(1).indices
        if one_hot:
            member = (nearest[:, None] == torch.arange(len(centres), device=points.device)).float()
            total, count = member.T @ points, member.sum(0)
        else:
            total = torch.zeros_like(centres).index_add_(0, nearest, points)
            count = centres.new_zeros(len(centres)).index_add_(
                0, nearest, points.new_ones(len(points))
            )
        moved = torch.where(count[:, None] > 0, total / count[:, None], centres)
        return {"nearest": nearest, "moved": moved}

    return partial(fuse(body), points, centres)


def cg(fuse: Fuse, b: Array, steps: int) -> Run:
    unroll = math.gcd(steps, 5)  # spreads the cost of entering compiled code

    def body(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, r, p, rr = state
        q = -oracles.curvature(F.pad(p, (1, 1, 1, 1)))
        alpha = rr / (p * q).sum()
        x, r = torch.addcmul(x, alpha, p), torch.addcmul(r, alpha, q, value=-1)
        fresh = (r * r).sum()
        return x, r, torch.addcmul(r, fresh / rr, p), fresh

    block = fuse(lambda state: iterate(body, state, unroll))

    def run() -> Values:
        start = torch.zeros_like(b), b.clone(), b.clone(), (b * b).sum()
        return {"x": iterate(block, start, steps // unroll)[0]}

    return run


def decode(
    fuse: Fuse, token: int, pos: int, keys: Array, values: Array, narrow: bool = False, **w: Array
) -> Run:
    """Activations are f32, as in the spec. Only fused code can take bf16 weights with them."""
    w = {name: array.bfloat16() if narrow else array.float() for name, array in w.items()}
    embed, final_gain = w.pop("embed"), w.pop("final_gain")
    _, groups, _, width = keys.shape
    heads = w["wq"].shape[1]
    w["qkv"] = torch.cat([w.pop("wq"), w.pop("wk"), w.pop("wv")], 1)
    w["gate_up"] = torch.stack([w.pop("w_gate"), w.pop("w_up")], 1)
    w["wo"] = w["wo"].flatten(2)
    layers = [{name: array[i] for name, array in w.items()} for i in range(len(keys))]
    caches = list(zip(keys, values, strict=True))
    angles = torch.from_numpy(oracles.rope_angles(np, pos, width)).to(keys.device)
    cos, sin = angles.cos().float(), angles.sin().float()
    place = torch.tensor([pos], device=keys.device)

    def matvec(matrix: Array, x: Array) -> Array:
        return (matrix.float() * x).sum(-1) if narrow else matrix @ x

    def rmsnorm(x: Array, gain: Array) -> Array:
        return F.rms_norm(x, x.shape, gain.float(), oracles.EPS)

    def layer_body(x: Array, w: Values, keys: Array, values: Array) -> Array:
        qkv = matvec(w["qkv"], rmsnorm(x, w["attn_gain"]))
        q, k = oracles.rope(torch, qkv[: heads + groups], cos, sin).split([heads, groups])
        keys[:, place] = k[:, None]
        values[:, place] = qkv[heads + groups :, None]
        scores = q.view(groups, -1, width) @ keys[:, : pos + 1].mT / math.sqrt(width)
        x = x + matvec(w["wo"], (scores.softmax(-1) @ values[:, : pos + 1]).flatten())
        gate, up = matvec(w["gate_up"], rmsnorm(x, w["mlp_gain"]))
        return x + matvec(w["w_down"], F.silu(gate) * up)

    def head_body(x: Array) -> Values:
        logits = matvec(embed, rmsnorm(x, final_gain))
        return {"logits": logits, "next": logits.argmax()}

    layer, head = fuse(layer_body), fuse(head_body)

    def run() -> Values:
        x = embed[token].to(torch.float32, copy=True)
        for weights, cache in zip(layers, caches, strict=True):
            x = layer(x, weights, *cache)
        return {**head(x), "keys": keys, "values": values}

    return run


IDIOMS = [
    Idiom("bias_gelu", bias_gelu),
    Idiom("softmax", softmax),
    Idiom("add_layernorm", add_layernorm),
    Idiom("linear", linear),
    Idiom("linear", linear_epilogue, "epilogue", contenders=EAGER),
    Idiom("attention", attention),
    Idiom("attention", attention_cudnn, "cudnn", contenders=EAGER, devices="gpu"),
    Idiom("harris", harris),
    Idiom("heat", heat_padded, "padded", contenders=FUSED),
    Idiom("heat", heat_in_place, "in place"),
    Idiom("black_scholes", black_scholes),
    Idiom("pagerank", pagerank_csr, "csr", contenders=EAGER),
    Idiom("pagerank", pagerank_scatter, "scatter", contenders=FUSED),
    Idiom("kmeans", kmeans, "scatter"),
    Idiom("kmeans", partial(kmeans, one_hot=True), "one-hot"),
    Idiom("cg", cg),
    Idiom("decode", decode, "f32 weights", contenders=EAGER),
    Idiom("decode", partial(decode, narrow=True), "bf16 weights", contenders=FUSED),
]
