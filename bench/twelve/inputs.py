"""Random inputs for each spec. A function's parameters are the spec's sizes and types, under the
names that -D knows them by, and its integer inputs. Values are scaled to keep results near 1."""

import math

from bench.arrays import Array, Arrays, Values
from bench.twelve import oracles


def bias_gelu(a: Arrays, M: int, N: int) -> Values:
    return {"x": a.normal(M, N), "bias": a.normal(N)}


def softmax(a: Arrays, M: int, N: int) -> Values:
    return {"x": 3 * a.normal(M, N)}


def add_layernorm(a: Arrays, M: int, N: int) -> Values:
    return {
        "x": a.normal(M, N),
        "residual": a.normal(M, N),
        "gain": a.normal(N),
        "bias": a.normal(N),
    }


def weights(a: Arrays, element: str, fan_in: int, *shape: int) -> Array:
    return a.cast(a.normal(*shape) / math.sqrt(max(fan_in, 1)), element)


def linear(a: Arrays, M: int, N: int, K: int, T: str = "f32") -> Values:
    x, bias = a.cast(a.normal(M, K), T), a.cast(a.normal(N), T)
    return {"x": x, "w": weights(a, T, K, N, K), "bias": bias}


def attention(a: Arrays, H: int, S: int, E: int, T: str = "f32") -> Values:
    return {name: a.cast(a.normal(H, S, E), T) for name in "qkv"}


def harris(a: Arrays, H: int, W: int) -> Values:
    return {"image": 4 * a.uniform(H, W)}


def heat(a: Arrays, H: int, W: int, steps: int) -> Values:
    return {"start": a.uniform(H, W), "rate": 0.1875, "steps": steps}


def black_scholes(a: Arrays, N: int) -> Values:
    return {
        "spot": 5 + 25 * a.uniform(N),
        "strike": 1 + 99 * a.uniform(N),
        "years": 0.25 + 9.75 * a.uniform(N),
        "rate": 0.02,
        "volatility": 0.3,
    }


def pagerank(a: Arrays, V: int, E: int, steps: int) -> Values:
    """In-degrees are skewed: an edge enters vertex floor(V u^2), before a random relabelling."""
    xp = a.xp

    def vertices(fractions: Array) -> Array:
        return xp.clip(a.cast(V * fractions, "i32"), 0, V - 1)

    label = xp.argsort(a.uniform(V), stable=True)  # so that every machine makes one graph
    target = label[vertices(a.uniform(E) ** 2)]
    source = vertices(a.uniform(E))
    first = xp.zeros(V + 1, dtype=xp.int32)
    first[1:] = xp.cumsum(xp.bincount(target, minlength=V), 0)
    return {
        "first": first,
        "source": source[xp.argsort(target * V + source)],
        "degree": a.cast(xp.bincount(source, minlength=V), "i32"),
        "damping": 0.85,
        "steps": steps,
    }


def kmeans(a: Arrays, N: int, D: int, K: int) -> Values:
    """Rounding may decide a near tie either way, so such a point is moved onto its centre."""
    points, centres = a.normal(N, D), a.normal(K, D)
    distances = oracles.distances(a.cast(points, "f64"), a.cast(centres, "f64"))
    margins = distances - a.xp.amin(distances, axis=1, keepdims=True)
    tied = (margins < 1e-3).sum(axis=1) > 1
    points[tied] = centres[distances[tied].argmin(axis=1)]
    return {"points": points, "centres": centres}


def cg(a: Arrays, N: int, steps: int) -> Values:
    return {"b": a.normal(N, N), "steps": steps}


def decode(
    a: Arrays, L: int, D: int, H: int, G: int, E: int, F: int, V: int, S: int, pos: int, W: str
) -> Values:
    def gain(*shape: int) -> Array:
        return a.cast(0.5 + a.uniform(*shape), W)

    return {
        "token": V // 3,
        "pos": pos,
        "embed": weights(a, W, D, V, D),
        "attn_gain": gain(L, D),
        "wq": weights(a, W, D, L, H, E, D),
        "wk": weights(a, W, D, L, G, E, D),
        "wv": weights(a, W, D, L, G, E, D),
        "wo": weights(a, W, H * E, L, D, H, E),
        "mlp_gain": gain(L, D),
        "w_gate": weights(a, W, D, L, F, D),
        "w_up": weights(a, W, D, L, F, D),
        "w_down": weights(a, W, F, L, D, F),
        "final_gain": gain(D),
        "keys": a.normal(L, G, S, E),
        "values": a.normal(L, G, S, E),
    }
