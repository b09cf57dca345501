"""The twelve in JAX, each compiled whole, loops included."""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from bench.arrays import Array, Values
from bench.peers import Idiom, Run
from bench.peers.jax_peer import compiled, whole
from bench.twelve import oracles


def bias_gelu(x: Array, bias: Array) -> Values:
    return {"y": jax.nn.gelu(x + bias, approximate=True)}


def softmax(x: Array) -> Values:
    return {"y": jax.nn.softmax(x, axis=1)}


def linear(x: Array, w: Array, bias: Array) -> Values:
    return {"y": jax.nn.relu(x @ w.T + bias)}


def attention(q: Array, k: Array, v: Array, implementation: str) -> Values:
    """Heads serve as the batch, so that nothing is transposed."""
    q, k, v = (array[:, :, None] for array in (q, k, v))
    y = jax.nn.dot_product_attention(q, k, v, is_causal=True, implementation=implementation)
    return {"y": y[:, :, 0]}


def heat(start: Array, rate: float, steps: int, padded: bool) -> Values:
    def step(_: Array, u: Array) -> Array:
        change = rate * oracles.curvature(u)
        return u + jnp.pad(change, 1) if padded else u.at[1:-1, 1:-1].add(change)

    return {"u": jax.lax.fori_loop(0, steps, step, start, unroll=2)}


def pagerank(first: Array, source: Array, **rest: Any) -> Run:
    def body(target: Array, source: Array, degree: Array, damping: float, steps: int) -> Values:
        count = len(degree)

        def step(_: Array, rank: Array) -> Array:
            share = (rank / jnp.maximum(degree, 1)).at[source].get(mode="promise_in_bounds")
            inflow = jax.ops.segment_sum(share, target, count, True, mode="promise_in_bounds")
            stranded = jnp.where(degree == 0, rank, 0).sum()
            return (1 - damping) / count + damping * (inflow + stranded / count)

        return {"rank": jax.lax.fori_loop(0, steps, step, jnp.full(count, 1 / count, jnp.float32))}

    return compiled(body, target=oracles.edge_targets(jnp, first, source), source=source, **rest)


def kmeans(points: Array, centres: Array, one_hot: bool) -> Values:
    nearest = oracles.distances(points, centres).argmin(axis=1)
    if one_hot:
        member = jax.nn.one_hot(nearest, len(centres))
        total, count = member.T @ points, member.sum(axis=0)
    else:
        total = jax.ops.segment_sum(points, nearest, len(centres))
        count = jnp.bincount(nearest, length=len(centres))
    moved = jnp.where(count[:, None] > 0, total / count[:, None], centres)
    return {"nearest": nearest, "moved": moved}


def cg(b: Array, steps: int) -> Values:
    def step(_: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, r, p, rr = state
        q = -oracles.curvature(jnp.pad(p, 1))
        alpha = rr / jnp.vdot(p, q)
        r = r - alpha * q
        fresh = jnp.vdot(r, r)
        return x + alpha * p, r, r + fresh / rr * p, fresh

    return {"x": jax.lax.fori_loop(0, steps, step, (jnp.zeros_like(b), b, b, jnp.vdot(b, b)))[0]}


def decode(token: int, pos: int, keys: Array, values: Array, narrow: bool, **w: Array) -> Run:
    """Each layer's arrays are separate, and the cache is donated, so that nothing is copied."""
    w = {name: array.astype(jnp.bfloat16 if narrow else jnp.float32) for name, array in w.items()}
    ends = w.pop("embed"), w.pop("final_gain")
    _, groups, _, width = keys.shape
    layers = [{name: array[i] for name, array in w.items()} for i in range(len(keys))]
    angles = oracles.rope_angles(np, pos, width)
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)

    def matvec(matrix: Array, x: Array) -> Array:
        return (matrix.astype(jnp.float32) * x).sum(axis=-1) if narrow else matrix @ x

    def body(keys: list[Array], values: list[Array], layers: list[Values], ends: Any) -> Values:
        embed, final_gain = ends
        x = embed[token].astype(jnp.float32)
        for i, w in enumerate(layers):
            n = oracles.rmsnorm(jnp, x, w["attn_gain"])
            q, k = (oracles.rope(jnp, matvec(w[name], n), cos, sin) for name in ("wq", "wk"))
            keys[i] = keys[i].at[:, pos].set(k)
            values[i] = values[i].at[:, pos].set(matvec(w["wv"], n))
            scores = q.reshape(groups, -1, width) @ keys[i][:, : pos + 1].mT / math.sqrt(width)
            mixed = jax.nn.softmax(scores) @ values[i][:, : pos + 1]
            x += matvec(w["wo"].reshape(len(x), -1), mixed.ravel())
            m = oracles.rmsnorm(jnp, x, w["mlp_gain"])
            x += matvec(w["w_down"], jax.nn.silu(matvec(w["w_gate"], m)) * matvec(w["w_up"], m))
        logits = matvec(embed, oracles.rmsnorm(jnp, x, final_gain))
        return {"keys": keys, "values": values, "logits": logits, "next": logits.argmax()}

    step = jax.jit(body, donate_argnums=(0, 1))
    latest = {"keys": list(keys), "values": list(values)}

    def run() -> Values:
        latest.update(step(latest["keys"], latest["values"], layers, ends))
        return latest

    return run


IDIOMS = [
    Idiom("bias_gelu", whole(bias_gelu)),
    Idiom("softmax", whole(softmax)),
    Idiom("add_layernorm", whole(oracles.add_layernorm, jnp)),
    Idiom("linear", whole(linear)),
    Idiom("attention", whole(attention, implementation="xla"), "xla", devices="cpu"),
    Idiom("attention", whole(attention, implementation="cudnn"), "cudnn", devices="gpu"),
    Idiom("harris", whole(oracles.harris, jnp)),
    Idiom("heat", whole(heat, padded=True), "padded"),
    Idiom("heat", whole(heat, padded=False), "in place"),
    Idiom("black_scholes", whole(oracles.black_scholes, jax.lax)),
    Idiom("pagerank", pagerank),
    Idiom("kmeans", whole(kmeans, one_hot=False), "scatter"),
    Idiom("kmeans", whole(kmeans, one_hot=True), "one-hot"),
    Idiom("cg", whole(cg)),
    Idiom("decode", partial(decode, narrow=False), "f32 weights", devices="cpu"),
    Idiom("decode", partial(decode, narrow=True), "bf16 weights"),
]
