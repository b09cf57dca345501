"""The further programs in JAX, each compiled whole."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from bench.arrays import Array, Values
from bench.further import oracles
from bench.peers import Idiom
from bench.peers.jax_peer import whole


def cross_entropy(logits: Array, label: Array) -> Values:
    chosen = jnp.take_along_axis(logits, label[:, None], axis=1, mode="promise_in_bounds")
    return {"loss": jax.nn.logsumexp(logits, axis=1) - chosen[:, 0]}


def small_products(a: Array, b: Array) -> Values:
    return {"c": sum(a[:, :, k, None] * b[:, None, k] for k in range(b.shape[1]))}


def strided_conv(x: Array, w: Array, bias: Array) -> Values:
    total = jax.lax.conv_general_dilated(x, w, (2, 2), ((1, 1), (1, 1)))
    return {"y": jax.nn.relu(total + bias[:, None, None])}


def depthwise_conv(x: Array, w: Array, bias: Array, slices: bool) -> Values:
    if slices:
        total = oracles.filter_channels(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))), w)
    else:
        layouts = ("NHWC", "HWIO", "NHWC")
        total = jax.lax.conv_general_dilated(
            x,
            w[:, :, None],
            (1, 1),
            "SAME",
            dimension_numbers=layouts,
            feature_group_count=len(bias),
        )
    return {"y": jax.nn.relu6(total + bias)}


def padded_attention(q: Array, k: Array, v: Array, length: Array, implementation: str) -> Values:
    options = {"key_value_seq_lengths": length, "implementation": implementation}
    return {"y": jax.nn.dot_product_attention(q, k, v, **options)}


def window_attention(q: Array, k: Array, v: Array, window: int, implementation: str) -> Values:
    q, k, v = (array.swapaxes(0, 1) for array in (q, k, v))
    y = jax.nn.dot_product_attention(
        q, k, v, is_causal=True, local_window_size=(window - 1, 0), implementation=implementation
    )
    return {"y": y.swapaxes(0, 1)}


def edges(rgb: Array) -> Values:
    strength = oracles.edges(jnp, rgb.astype(jnp.int32), jnp.int16)["strength"]
    return {"strength": strength.astype(jnp.uint8)}


def count_at_once(image: Array) -> Array:
    return jnp.bincount(image.ravel(), length=256)


def count_by_lines(image: Array, axis: int) -> Array:
    """Each row, or each column, has counts of its own, so that few atomics meet."""
    line = jax.lax.broadcasted_iota(jnp.int32, image.shape, axis)
    counts = jnp.zeros((image.shape[axis], 256), jnp.int32)
    return counts.at[line, image].add(1, mode="promise_in_bounds").sum(0)


def count_by_product(image: Array) -> Array:
    """No atomics: a matrix unit counts the pairs of a high and a low half of a byte."""
    high, low = (jax.nn.one_hot(half, 16, dtype=jnp.int8) for half in (image >> 4, image & 15))
    pairs = jnp.einsum("ijh,ijl->ihl", high, low, preferred_element_type=jnp.int32)
    return pairs.sum(0).ravel()


def equalize(count: Callable[[Array], Array], image: Array) -> Values:
    level = oracles.levels(jnp, count(image), image.size)
    return {"y": level.astype(jnp.uint8).at[image].get(mode="promise_in_bounds")}


def int8_linear(x: Array, w: Array, bias: Array, shift: int) -> Values:
    total = jnp.matmul(x, w.T, preferred_element_type=jnp.int32) + bias
    return {"y": jnp.clip(total >> shift, -128, 127).astype(jnp.int8)}


def q4_matvec(x: Array, packed: Array, scale: Array) -> Values:
    pairs, groups = x.reshape(-1, 16, 2), packed.reshape(*scale.shape, 16)
    low, high = jnp.float32(groups & 15) - 8, jnp.float32(groups >> 4) - 8
    return {"y": ((low * pairs[..., 0] + high * pairs[..., 1]).sum(2) * scale).sum(1)}


def wave(start: Array, rate: float, steps: int) -> Values:
    def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return oracles.wave_step(jnp, *state, rate)

    return {"u": jax.lax.fori_loop(0, steps, step, (start, jnp.zeros_like(start)), unroll=2)[0]}


def recurrence(gate: Array, x: Array) -> Values:
    def step(state: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        state = row[0] * state + row[1]
        return state, state

    return {"y": jax.lax.scan(step, jnp.zeros(x.shape[1]), (gate, x))[1]}


IDIOMS = [
    Idiom("column_stats", whole(lambda x: {"mean": x.mean(0), "variance": x.var(0)})),
    Idiom("channel_softmax", whole(lambda x: {"y": jax.nn.softmax(x, axis=1)})),
    Idiom("unit_vectors", whole(oracles.unit_vectors, jnp)),
    Idiom("cross_entropy", whole(cross_entropy)),
    Idiom("standardize", whole(oracles.standardize, jnp)),
    Idiom("small_products", whole(oracles.small_products, jnp), "matmul"),
    Idiom("small_products", whole(small_products), "unrolled"),
    Idiom("strided_conv", whole(strided_conv)),
    Idiom("depthwise_conv", whole(depthwise_conv, slices=False), "conv"),
    Idiom("depthwise_conv", whole(depthwise_conv, slices=True), "slices"),
    Idiom("padded_attention", whole(padded_attention, implementation="xla"), "xla", "cpu"),
    Idiom("padded_attention", whole(padded_attention, implementation="cudnn"), "cudnn", "gpu"),
    Idiom("window_attention", whole(window_attention, implementation="xla"), "xla", "cpu"),
    Idiom("window_attention", whole(window_attention, implementation="cudnn"), "cudnn", "gpu"),
    Idiom("edges", whole(edges)),
    Idiom("equalize", whole(equalize, count_at_once), "bincount"),
    Idiom("equalize", whole(equalize, partial(count_by_lines, axis=0)), "rows"),
    Idiom("equalize", whole(equalize, partial(count_by_lines, axis=1)), "columns"),
    Idiom("equalize", whole(equalize, count_by_product), "product"),
    Idiom("int8_linear", whole(int8_linear)),
    Idiom("q4_matvec", whole(q4_matvec)),
    Idiom("wave", whole(wave)),
    Idiom("nbody", whole(oracles.nbody, jnp)),
    Idiom("transpose", whole(oracles.transpose, jnp)),
    Idiom("to_planes", whole(oracles.to_planes, jnp)),
    Idiom("row_scan", whole(oracles.row_scan, jnp)),
    Idiom("offsets", whole(oracles.offsets, jnp)),
    Idiom("recurrence", whole(recurrence)),
]
