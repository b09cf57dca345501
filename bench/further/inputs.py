"""Random inputs for each further program, by the conventions of bench/twelve/inputs.py."""

from bench.arrays import Arrays, Values
from bench.twelve.inputs import weights


def column_stats(a: Arrays, M: int, N: int) -> Values:
    return {"x": 1 + a.normal(M, N)}


def channel_softmax(a: Arrays, B: int, C: int, P: int) -> Values:
    return {"x": 3 * a.normal(B, C, P)}


def cross_entropy(a: Arrays, M: int, N: int) -> Values:
    return {"logits": 3 * a.normal(M, N), "label": a.integers("i32", 0, N, M)}


def small_products(a: Arrays, B: int, M: int, N: int, K: int) -> Values:
    return {"a": a.normal(B, M, K), "b": weights(a, "f32", K, B, K, N)}


def strided_conv(a: Arrays, B: int, C: int, H: int, W: int, F: int) -> Values:
    return {
        "x": a.normal(B, C, H, W),
        "w": weights(a, "f32", 9 * C, F, C, 3, 3),
        "bias": a.normal(F),
    }


def depthwise_conv(a: Arrays, B: int, H: int, W: int, C: int) -> Values:
    return {"x": a.normal(B, H, W, C), "w": a.normal(3, 3, C), "bias": a.normal(C)}


def padded_attention(a: Arrays, B: int, S: int, H: int, E: int, T: str = "f32") -> Values:
    heads = {name: a.cast(a.normal(B, S, H, E), T) for name in "qkv"}
    return heads | {"length": a.integers("i32", S // 2 + 1, S + 1, B)}


def window_attention(
    a: Arrays, H: int, G: int, S: int, E: int, window: int, T: str = "f32"
) -> Values:
    q, k, v = (a.cast(a.normal(heads, S, E), T) for heads in (H, G, G))
    return {"q": q, "k": k, "v": v, "window": window}


def edges(a: Arrays, H: int, W: int) -> Values:
    return {"rgb": a.integers("u8", 0, 256, H, W, 3)}


def equalize(a: Arrays, H: int, W: int) -> Values:
    return {"image": a.cast(255 * a.uniform(H, W) ** 2, "u8")}


def int8_linear(a: Arrays, M: int, N: int, K: int) -> Values:
    return {
        "x": a.integers("i8", -128, 128, M, K),
        "w": a.integers("i8", -128, 128, N, K),
        "bias": a.integers("i32", -4096, 4096, N),
        "shift": 6 + K.bit_length() // 2,
    }


def q4_matvec(a: Arrays, N: int, K: int) -> Values:
    return {
        "x": a.normal(K),
        "packed": a.integers("u8", 0, 256, N, K // 2),
        "scale": weights(a, "f16", 20 * K, N, K // 32),
    }


def wave(a: Arrays, H: int, W: int, steps: int) -> Values:
    return {"start": a.cast(a.uniform(H, W), "f64"), "rate": 0.1875, "steps": steps}


def nbody(a: Arrays, N: int) -> Values:
    return {"position": a.normal(N, 3), "mass": 2 * a.uniform(N) / max(N, 1)}


def to_planes(a: Arrays, B: int, H: int, W: int, C: int) -> Values:
    images = a.integers("u8", 0, 256, B, H, W, C)
    return {"images": images, "mean": a.uniform(C), "deviation": 0.2 + a.uniform(C)}


def row_scan(a: Arrays, M: int, N: int) -> Values:
    return {"x": a.uniform(M, N)}


def offsets(a: Arrays, N: int) -> Values:
    return {"length": a.integers("i32", 0, 16, N)}


def recurrence(a: Arrays, S: int, D: int) -> Values:
    return {"gate": a.uniform(S, D), "x": a.normal(S, D)}


unit_vectors = standardize = transpose = column_stats
