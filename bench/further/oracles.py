"""What each further program must compute, by the conventions of bench/twelve/oracles.py."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

from bench.arrays import Array, Values
from bench.twelve.oracles import EPS, normalise

SOFTENING = 0.01
TAPS = list(product(range(3), range(3)))


def column_stats(xp: Any, x: Array) -> Values:
    mean = x.mean(axis=0)
    return {"mean": mean, "variance": ((x - mean) ** 2).mean(axis=0)}


def channel_softmax(xp: Any, x: Array) -> Values:
    return {"y": normalise(xp, x.swapaxes(1, 2)).swapaxes(1, 2)}


def unit_vectors(xp: Any, x: Array) -> Values:
    return {"y": x / xp.clip(xp.sqrt((x * x).sum(axis=1, keepdims=True)), 1e-12, None)}


def cross_entropy(xp: Any, logits: Array, label: Array) -> Values:
    return {"loss": -xp.log(normalise(xp, logits)[xp.arange(len(label)), label])}


def standardize(xp: Any, x: Array) -> Values:
    centred = x - x.mean(axis=1, keepdims=True)
    return {"y": centred / xp.sqrt((centred * centred).mean(axis=1, keepdims=True) + EPS)}


def small_products(xp: Any, a: Array, b: Array) -> Values:
    return {"c": a @ b}


def with_border(xp: Any, x: Array) -> Array:
    """Puts zeros around images whose channels come last."""
    batch, height, width, channels = x.shape
    padded = xp.zeros((batch, height + 2, width + 2, channels), dtype=x.dtype)
    padded[:, 1:-1, 1:-1] = x
    return padded


def strided_conv(xp: Any, x: Array, w: Array, bias: Array) -> Values:
    height, width = x.shape[2:]
    padded = with_border(xp, xp.moveaxis(x, 1, 3))
    total = sum(padded[:, r : r + height : 2, s : s + width : 2] @ w[:, :, r, s].T for r, s in TAPS)
    return {"y": xp.moveaxis(xp.clip(total + bias, 0, None), 3, 1)}


def filter_channels(padded: Array, w: Array) -> Array:
    height, width = padded.shape[1] - 2, padded.shape[2] - 2
    return sum(padded[:, r : r + height, s : s + width] * w[r, s] for r, s in TAPS)


def depthwise_conv(xp: Any, x: Array, w: Array, bias: Array) -> Values:
    return {"y": xp.clip(filter_channels(with_border(xp, x), w) + bias, 0, 6)}


def padded_attention(xp: Any, q: Array, k: Array, v: Array, length: Array) -> Values:
    y = xp.zeros_like(q)
    for b, h in product(range(q.shape[0]), range(q.shape[2])):
        keys, values = k[b, : length[b], h], v[b, : length[b], h]
        y[b, :, h] = normalise(xp, q[b, :, h] @ keys.T / math.sqrt(q.shape[3])) @ values
    return {"y": y}


def in_window(query: Array, key: Array, window: int) -> Array:
    return (key <= query) & (query - key < window)


def window_attention(xp: Any, q: Array, k: Array, v: Array, window: int) -> Values:
    heads, length, width = q.shape
    visible = in_window(xp.arange(length)[:, None], xp.arange(length)[None], window)
    y = xp.zeros_like(q)
    for h in range(heads):
        g = h // (heads // len(k))
        y[h] = normalise(xp, xp.where(visible, q[h] @ k[g].T / math.sqrt(width), -math.inf)) @ v[g]
    return {"y": y}


def edges(xp: Any, rgb: Array, narrow: Callable[[Array], Array] = lambda grey: grey) -> Values:
    """A peer passes `narrow`, to go on in 16 bits as the spec does."""
    grey = narrow((77 * rgb[..., 0] + 150 * rgb[..., 1] + 29 * rgb[..., 2] + 128) >> 8)
    rows = grey[:-2] + 2 * grey[1:-1] + grey[2:]
    blur = (rows[:, :-2] + 2 * rows[:, 1:-1] + rows[:, 2:] + 8) >> 4
    across, down = blur[:, 2:] - blur[:, :-2], blur[2:] - blur[:-2]
    gx = across[:-2] + 2 * across[1:-1] + across[2:]
    gy = down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]
    return {"strength": xp.clip(abs(gx) + abs(gy), None, 255)}


def levels(xp: Any, count: Array, pixels: int) -> Array:
    return xp.clip(count.cumsum(0) // max((pixels + 255) // 256, 1), None, 255)


def equalize(xp: Any, image: Array) -> Values:
    pixels = image.reshape(-1)
    return {"y": levels(xp, xp.bincount(pixels, minlength=256), len(pixels))[image]}


def int8_linear(xp: Any, x: Array, w: Array, bias: Array, shift: int) -> Values:
    """The product is exact in float64, and a GPU has none for int64."""
    total = xp.asarray(x, dtype=xp.float64) @ xp.asarray(w, dtype=xp.float64).T
    return {"y": xp.clip((xp.asarray(total, dtype=xp.int64) + bias) >> shift, -128, 127)}


def q4_matvec(xp: Any, x: Array, packed: Array, scale: Array) -> Values:
    nibbles = xp.stack([packed & 15, packed >> 4], axis=-1).reshape(*scale.shape, 32)
    return {"y": ((nibbles - 8) * scale[..., None]).reshape(len(scale), len(x)) @ x}


def wave_step(xp: Any, u: Array, speed: Array, rate: float) -> tuple[Array, Array]:
    around = xp.roll(u, 1, 0) + xp.roll(u, -1, 0) + xp.roll(u, 1, 1) + xp.roll(u, -1, 1)
    speed = speed + rate * (around - 4 * u)
    return u + speed, speed


def wave(xp: Any, start: Array, rate: float, steps: int) -> Values:
    u, speed = start, xp.zeros_like(start)
    for _ in range(steps):
        u, speed = wave_step(xp, u, speed, rate)
    return {"u": u}


def nbody(xp: Any, position: Array, mass: Array) -> Values:
    dx, dy, dz = (position[None, :, d] - position[:, None, d] for d in range(3))
    squared = dx * dx + dy * dy + dz * dz + SOFTENING
    strength = mass / (squared * xp.sqrt(squared))
    return {"pull": xp.stack([(strength * d).sum(axis=1) for d in (dx, dy, dz)], axis=1)}


def transpose(xp: Any, x: Array) -> Values:
    return {"y": x.T}


def to_planes(xp: Any, images: Array, mean: Array, deviation: Array) -> Values:
    return {"y": xp.moveaxis((images / 255 - mean) / deviation, 3, 1)}


def row_scan(xp: Any, x: Array) -> Values:
    return {"y": x.cumsum(1)}


def offsets(xp: Any, length: Array) -> Values:
    return {"start": xp.cumsum(length, 0, dtype=length.dtype) - length}


def recurrence(xp: Any, gate: Array, x: Array) -> Values:
    y = x + 0
    for t in range(1, len(x)):
        y[t] += gate[t] * y[t - 1]
    return {"y": y}
