"""What each spec must compute, as plain array code. `xp` is NumPy, or PyTorch on a GPU.

A function takes the spec's inputs by name and returns its results by name. As an oracle it is given
64-bit arrays. Some also serve the peers, on their own arrays.
"""

import math
from typing import Any

import numpy as np

from bench.arrays import Array, Values

EPS = 1e-5
THETA = 100000.0


def erf(xp: Any, x: Array) -> Array:
    return np.vectorize(math.erf, otypes=[float])(x) if xp is np else xp.erf(x)


def normalise(xp: Any, scores: Array) -> Array:
    """Softmax along the last axis."""
    if scores.shape[-1] == 0:
        return scores
    weights = xp.exp(scores - xp.amax(scores, axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def bias_gelu(xp: Any, x: Array, bias: Array) -> Values:
    t = x + bias
    return {"y": 0.5 * t * (1 + xp.tanh(math.sqrt(2 / math.pi) * (t + 0.044715 * t * t * t)))}


def softmax(xp: Any, x: Array) -> Values:
    return {"y": normalise(xp, x)}


def add_layernorm(xp: Any, x: Array, residual: Array, gain: Array, bias: Array) -> Values:
    t = x + residual
    centred = t - t.mean(axis=1, keepdims=True)
    variance = (centred * centred).mean(axis=1, keepdims=True)
    return {"y": centred / xp.sqrt(variance + EPS) * gain + bias}


def linear(xp: Any, x: Array, w: Array, bias: Array) -> Values:
    return {"y": xp.clip(x @ w.T + bias, 0, None)}


def attention(xp: Any, q: Array, k: Array, v: Array) -> Values:
    heads, length, width = q.shape
    position = xp.arange(length)
    visible = position[None, :] <= position[:, None]
    y = xp.zeros_like(v)
    for h in range(heads):
        scores = xp.where(visible, q[h] @ k[h].T / math.sqrt(width), -math.inf)
        y[h] = normalise(xp, scores) @ v[h]
    return {"y": y}


def box3(x: Array) -> Array:
    columns = x[:-2] + x[1:-1] + x[2:]
    return columns[:, :-2] + columns[:, 1:-1] + columns[:, 2:]


def harris(xp: Any, image: Array) -> Values:
    across = image[:, 2:] - image[:, :-2]
    down = image[2:] - image[:-2]
    dx = (across[:-2] + 2 * across[1:-1] + across[2:]) * (1 / 12)
    dy = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) * (1 / 12)
    xx, yy, xy = box3(dx * dx), box3(dy * dy), box3(dx * dy)
    trace = xx + yy
    return {"response": xx * yy - xy * xy - 0.04 * trace * trace}


def curvature(u: Array) -> Array:
    """The five-point stencil at the interior points of `u`."""
    return u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]


def heat(xp: Any, start: Array, rate: float, steps: int) -> Values:
    u = start + 0
    for _ in range(steps):
        u[1:-1, 1:-1] += rate * curvature(u)
    return {"u": u}


def black_scholes(
    xp: Any, spot: Array, strike: Array, years: Array, rate: float, volatility: float
) -> Values:
    def normal_cdf(x: Array) -> Array:
        return 0.5 + 0.5 * erf(xp, x * math.sqrt(0.5))

    spread = volatility * xp.sqrt(years)
    d1 = (xp.log(spot / strike) + (rate + 0.5 * volatility**2) * years) / spread
    held = strike * xp.exp(-rate * years)
    call = spot * normal_cdf(d1) - held * normal_cdf(d1 - spread)
    return {"call": call, "put": call - spot + held}


def edge_targets(xp: Any, first: Array, source: Array) -> Array:
    """The vertex that each edge enters."""
    return xp.searchsorted(first, xp.arange(len(source), dtype=first.dtype), side="right") - 1


def pagerank(
    xp: Any, first: Array, source: Array, degree: Array, damping: float, steps: int
) -> Values:
    count = len(degree)
    target = edge_targets(xp, first, source)
    rank = xp.ones(count, dtype=xp.float64) / count
    for _ in range(steps):
        share = rank / xp.clip(degree, 1, None)
        inflow = xp.bincount(target, weights=share[source], minlength=count)
        rank = (1 - damping) / count + damping * (inflow + rank[degree == 0].sum() / count)
    return {"rank": rank}


def distances(points: Array, centres: Array) -> Array:
    """Squared distances, less each point's own squared length."""
    return (centres * centres).sum(axis=1) - 2 * (points @ centres.T)


def kmeans(xp: Any, points: Array, centres: Array) -> Values:
    nearest = distances(points, centres).argmin(axis=1)
    moved = centres + 0
    for k in range(len(centres)):
        members = points[nearest == k]
        if len(members):
            moved[k] = members.mean(axis=0)
    return {"nearest": nearest, "moved": moved}


def cg(xp: Any, b: Array, steps: int) -> Values:
    padded = xp.zeros((len(b) + 2, len(b) + 2), dtype=b.dtype)
    x, r, p = xp.zeros_like(b), b, b
    rr = (r * r).sum()
    for _ in range(steps):
        padded[1:-1, 1:-1] = p
        q = -curvature(padded)
        alpha = rr / (p * q).sum()
        x, r = x + alpha * p, r - alpha * q
        rr, previous = (r * r).sum(), rr
        p = r + rr / previous * p
    return {"x": x}


def rmsnorm(xp: Any, x: Array, gain: Array) -> Array:
    return x / xp.sqrt((x * x).mean() + EPS) * gain


def rope_angles(xp: Any, pos: int, width: int) -> Array:
    half = width // 2
    return pos * THETA ** (-(xp.arange(width, dtype=xp.float64) % half) / half)


def rope(xp: Any, x: Array, cos: Array, sin: Array) -> Array:
    half = x.shape[1] // 2
    return x * cos + xp.concatenate([-x[:, half:], x[:, :half]], axis=1) * sin


def decode(xp: Any, token: int, pos: int, keys: Array, values: Array, **w: Array) -> Values:
    layers, groups, _, width = keys.shape
    angles = rope_angles(xp, pos, width)
    cos, sin = xp.cos(angles), xp.sin(angles)
    keys, values = keys + 0, values + 0
    x = w["embed"][token]
    for i in range(layers):
        n = rmsnorm(xp, x, w["attn_gain"][i])
        q = rope(xp, w["wq"][i] @ n, cos, sin).reshape(groups, -1, width)
        keys[i, :, pos] = rope(xp, w["wk"][i] @ n, cos, sin)
        values[i, :, pos] = w["wv"][i] @ n
        scores = xp.einsum("gqe,gse->gqs", q, keys[i, :, : pos + 1]) / math.sqrt(width)
        mixed = normalise(xp, scores) @ values[i, :, : pos + 1]
        x = x + w["wo"][i].reshape(len(x), -1) @ mixed.reshape(-1)

        m = rmsnorm(xp, x, w["mlp_gain"][i])
        gate = w["w_gate"][i] @ m
        x = x + w["w_down"][i] @ (gate / (1 + xp.exp(-gate)) * (w["w_up"][i] @ m))
    logits = w["embed"] @ rmsnorm(xp, x, w["final_gain"])
    return {"keys": keys, "values": values, "logits": logits, "next": logits.argmax()}
