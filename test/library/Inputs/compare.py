"""Compares the bundled library with NumPy and SciPy: `compare.py FOLDER TARGET MODULE...`.

Each module's function here yields cases. A module fails if one of its kernels has no case.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, signal, sparse, special
from scipy import stats as distributions
from scipy.sparse import csgraph

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
# Kernels whose only purpose is to serve others, through which they are tested.
HELPERS = {"pad2d", "resize_weights", "centre_columns"}

Case = tuple[str, dict[str, Any], dict[str, Any]]  # a kernel, its inputs and its results
generator = np.random.default_rng(1)


def floats(*shape: int) -> Any:
    """In f64, with values that f32 holds exactly."""
    return generator.standard_normal(shape, np.float32).astype(np.float64)


def attend(q: Any, k: Any, v: Any, allowed: Any) -> Any:
    score = np.where(allowed, q @ k.swapaxes(1, 2) / np.sqrt(q.shape[2]), -np.inf)
    return special.softmax(score, 2) @ v


def windows(x: Any, shape: tuple[int, int], stride: int, pad: int, fill: float) -> Any:
    wide = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(wide, shape, (2, 3))[:, :, ::stride, ::stride]


def nn() -> Iterator[Case]:
    x = np.concatenate([np.linspace(-8, 8, 129), [-200, -20, 20, 200, np.nan]])
    cubic = np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)
    rows = [np.maximum(x, 0), np.where(x < 0, 0.1 * x, x), special.expit(x), x * special.expit(x)]
    rows += [x * special.ndtr(x), x / 2 * (1 + np.tanh(cubic)), np.logaddexp(0, x)]
    yield "activations", {"x": x}, {"y": np.stack(rows)}

    x, gain, bias = floats(5, 37), floats(37), floats(37)
    masked = np.where(np.arange(37) < 9, -np.inf, 64 * x)
    yield "softmax", {"x": masked}, {"y": special.softmax(masked, 1)}
    yield "log_softmax", {"x": masked}, {"y": special.log_softmax(masked, 1)}
    y = (x - x.mean(1)[:, None]) / np.sqrt(x.var(1) + 0.25)[:, None] * gain + bias
    yield "layer_norm", {"x": x, "gain": gain, "bias": bias, "eps": 0.25}, {"y": y}
    y = x / np.sqrt((x * x).mean(1) + 0.25)[:, None] * gain
    yield "rms_norm", {"x": x, "gain": gain, "eps": 0.25}, {"y": y}
    w = floats(37, 37)
    yield "linear", {"x": x, "w": w, "bias": bias}, {"y": x @ w.T + bias}

    q, k, v = floats(2, 19, 7), floats(2, 19, 7), floats(2, 19, 9)
    yield "attention", {"q": q[:, :5], "k": k, "v": v}, {"y": attend(q[:, :5], k, v, True)}
    yield "causal_attention", {"q": q, "k": k, "v": v}, {"y": attend(q, k, v, np.tri(19))}

    x, w, bias = floats(2, 3, 9, 13), floats(5, 3, 3, 2), floats(5)
    given = {"mean": floats(3), "variance": abs(floats(3)), "gain": floats(3), "bias": floats(3)}
    mean, variance, gain, shift = (value[:, None, None] for value in given.values())
    y = (x - mean) / np.sqrt(variance + 0.25) * gain + shift
    yield "batch_norm", {"x": x, **given, "eps": 0.25}, {"y": y}
    y = np.array([[signal.correlate(image, taps, "valid")[0] for taps in w] for image in x])
    inputs = {"x": x, "w": w, "bias": bias}
    yield "conv2d", {**inputs, "stride": 1, "pad": 0}, {"y": y + bias[:, None, None]}
    y = np.einsum("bcijrs,kcrs->bkij", windows(x, (3, 2), 2, 1, 0), w)
    yield "conv2d", {**inputs, "stride": 2, "pad": 1}, {"y": y + bias[:, None, None]}
    inputs = {"x": x, "size": 3, "stride": 2, "pad": 1}
    yield "max_pool2d", inputs, {"y": windows(x, (3, 3), 2, 1, -np.inf).max((4, 5))}
    yield "avg_pool2d", inputs, {"y": windows(x, (3, 3), 2, 1, 0).mean((4, 5))}
    yield "global_avg_pool2d", {"x": x}, {"y": x.mean((2, 3))}


def image() -> Iterator[Case]:
    x, taps = abs(floats(3, 11, 37)) / 4, floats(4)
    y = ndimage.correlate1d(
        ndimage.correlate1d(x, taps, 2, mode="nearest"), taps, 1, mode="nearest"
    )
    yield "separable_filter", {"x": x, "taps": taps}, {"y": y}
    y = ndimage.uniform_filter(x, (1, 25, 25), mode="nearest")
    yield "box_blur", {"x": x, "radius": 12}, {"y": y}
    y = ndimage.gaussian_filter(x, 1.5, mode="nearest", radius=4, axes=(1, 2))
    yield "gaussian_blur", {"x": x, "sigma": 1.5, "radius": 4}, {"y": y}
    yield "gaussian_blur", {"x": x, "sigma": 0, "radius": 1}, {"y": x}
    for order, kernel in enumerate(["resize_nearest", "resize_bilinear"]):
        y = ndimage.zoom(x, (1, 27 / 11, 15 / 37), order=order, mode="nearest", grid_mode=True)
        yield kernel, {"x": x, "height": 27, "width": 15}, {"y": y}
    edge, empty = np.array([[[1, np.inf]]]), np.zeros((1, 2, 0))
    yield "resize_bilinear", {"x": edge, "height": 1, "width": 2}, {"y": edge}
    yield "box_blur", {"x": empty, "radius": 1}, {"y": empty}

    jpeg = [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
    y = np.tensordot(jpeg, x, 1) + np.reshape([0, 0.5, 0.5], (3, 1, 1))
    yield "rgb_to_gray", {"x": x}, {"y": y[0]}
    yield "rgb_to_ycbcr", {"x": x}, {"y": y}
    yield "ycbcr_to_rgb", {"x": y}, {"y": x}
    x = np.linspace(0, 1, 101)
    y = np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
    yield "gamma", {"x": x}, {"linear": y, "back": x}

    x = generator.binomial(255, 0.4, (23, 45)).astype(np.uint8)
    yield "histogram", {"x": x}, {"count": np.bincount(x.ravel(), minlength=256)}
    rank = distributions.rankdata(x, "max").reshape(x.shape)
    y = np.floor(255 * (rank - rank.min()) / (x.size - rank.min()) + 0.5)
    yield "equalize", {"x": x}, {"y": y}
    flat = np.full((2, 3), 7, np.uint8)
    yield "equalize", {"x": flat}, {"y": flat}


def edges_of(matrix: Any) -> dict[str, Any]:
    return {"first": matrix.indptr.astype(np.int32), "source": matrix.indices.astype(np.int32)}


def graph() -> Iterator[Case]:
    size = 101
    matrix = sparse.csc_array(abs(floats(size, size)) * (generator.random((size, size)) < 0.014))
    edges, linked = edges_of(matrix), matrix.toarray() != 0
    degree = linked.sum(1)
    yield "out_degrees", edges, {"degree": degree}
    yield "edge_targets", edges, {"target": matrix.tocoo().col}
    walk = np.where(degree[:, None], linked / degree[:, None], 1 / size)
    rank = np.linalg.solve(np.eye(size) - 0.75 * walk.T, np.full(size, 0.25 / size))
    yield "pagerank", {**edges, "damping": 0.75, "steps": 50}, {"rank": rank}

    start = int(np.isfinite(csgraph.dijkstra(matrix)).sum(1).argmax())
    wanted = {"distance": csgraph.dijkstra(matrix, indices=start), "negative_cycle": False}
    yield "shortest_paths", {**edges, "length": matrix.data, "start": start}, wanted
    for back, is_negative in [(3.0, False), (1.0, True)]:
        ring = sparse.csc_array([[0, -1, 0], [0, 0, -1], [back, 0, 0]])
        wanted = {} if is_negative else {"distance": csgraph.bellman_ford(ring, indices=0)}
        inputs = {**edges_of(ring), "length": ring.data, "start": 0}
        yield "shortest_paths", inputs, {**wanted, "negative_cycle": is_negative}

    order = generator.permutation(size)
    path = sparse.csc_array((np.ones(size - 1), (order[1:], order[:-1])), (size, size))
    for links in [matrix, path, sparse.csc_array((4, 4))]:
        count, labels = csgraph.connected_components(links, directed=False)
        lowest = np.unique(labels, return_index=True)[1]
        yield "connected_components", edges_of(links), {"label": lowest[labels], "count": count}


def stats() -> Iterator[Case]:
    x = (np.exp(floats(301, 5)) + 10.0 ** np.arange(5)).astype(np.float32).astype(np.float64)
    wanted = {"mean": x.mean(0), "variance": x.var(0)}
    wanted |= {"skewness": distributions.skew(x), "kurtosis": distributions.kurtosis(x)}
    yield "moments", {"x": x}, wanted
    yield "covariance", {"x": x}, {"y": np.cov(x.T)}
    yield "correlation", {"x": x}, {"y": np.corrcoef(x.T)}

    x = np.round(floats(4, 37))
    x[1, [3, 20]], x[2, 2:], x[3, 30] = np.nan, -np.inf, np.inf
    order = np.lexsort((-np.nan_to_num(x), ~np.isnan(x)))
    value = np.pad(np.take_along_axis(x, order, 1), [(0, 0), (0, 2)], constant_values=-np.inf)
    position = np.pad(order, [(0, 0), (0, 2)], constant_values=-1)
    for k in [5, 39]:
        yield "top_k", {"x": x, "k": k}, {"value": value[:, :k], "position": position[:, :k]}
    zeros = np.array([[0.0, -0.0, 0.0]])
    yield "top_k", {"x": zeros, "k": 3}, {"value": zeros.astype(np.float32)}


def threefry(seed: int, counter: Any) -> tuple[Any, Any]:
    keys = np.array([seed % 2**32, seed >> 32, 0x1BD11BDA ^ seed % 2**32 ^ seed >> 32], np.uint32)
    a, b = counter.astype(np.uint32) + keys[0], (counter >> 32).astype(np.uint32) + keys[1]
    for n in range(1, 21):
        by = [13, 15, 26, 6, 17, 29, 16, 24][(n - 1) % 8]
        a += b
        b = (b << by | b >> (32 - by)) ^ a
        if n % 4 == 0:
            a, b = a + keys[n // 4 % 3], b + keys[(n // 4 + 1) % 3] + n // 4
    return a, b


def random() -> Iterator[Case]:
    # The known answers that the cipher's authors publish: a key, a counter and the output.
    known = [(0, 0, 0x99BA4EFE_6B200159), (2**64 - 1, 2**64 - 1, 0xBB002BE7_1CB996FC)]
    known.append((0x03707344_13198A2E, 0x85A308D3_243F6A88, 0x483DF7A0_C4923A9C))
    key, counter, bits = np.array(known, np.uint64).T
    yield "bits", {"seed": key, "counter": counter.astype(np.int64)}, {"y": bits}

    seed, count = 2**40 + 7, 2001
    a, b = threefry(seed, np.arange(count))
    uniform = (a >> 8) / 2**24
    normal = np.sqrt(-2 * np.log(((a >> 1) + 0.5) / 2**31)) * np.cos(b * (np.pi / 2**31))
    assert distributions.kstest(uniform, "uniform").pvalue > 0.01
    assert distributions.kstest(normal, "norm").pvalue > 0.01
    yield "uniform_samples", {"seed": seed, "count": count}, {"y": uniform}
    yield "normal_samples", {"seed": seed, "count": count}, {"y": normal}

    option = {"spot": 100, "strike": 95, "rate": 0.05, "volatility": 0.2, "years": 1, "seed": seed}
    for dates in [1, 3]:
        growth = (0.03 / dates + 0.2 / np.sqrt(dates) * normal.reshape(-1, dates)).cumsum(1)
        payoff = np.exp(-0.05) * np.maximum(100 * np.exp(growth).mean(1) - 95, 0)
        wanted = {"price": payoff.mean(), "standard_error": distributions.sem(payoff)}
        yield "asian_call", {**option, "dates": dates, "paths": count // dates}, wanted
        if dates == 1:
            d = (np.log(100 / 95) + 0.07) / 0.2
            black_scholes = 100 * special.ndtr(d) - 95 * np.exp(-0.05) * special.ndtr(d - 0.2)
            assert abs(wanted["price"] - black_scholes) < 3 * wanted["standard_error"]


def check(folder: Path, target: str, kernel: str, inputs: dict[str, Any], wanted: Any) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    command = ["kiln", "run", str(HERE / "all.kiln"), "--kernel", kernel, "--target", target]
    for name, value in inputs.items():
        if isinstance(value, np.ndarray):
            path = folder / f"input-{name}.npy"
            np.save(path, value.astype(np.float32) if value.dtype == np.float64 else value)
            value = path
        command.append(f"{name}={value}")
    subprocess.run([*command, "--out", str(folder)], check=True, stdout=subprocess.DEVNULL)
    for name, want in wanted.items():
        got, label = np.load(folder / f"{name}.npy"), f"{name} of {kernel} on {target}"
        assert got.shape == np.shape(want), label
        if kernel == "top_k" and name == "value":  # which are copies, down to a zero's sign
            np.testing.assert_array_equal(np.signbit(got), np.signbit(want), err_msg=label)
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, err_msg=label)
        else:
            np.testing.assert_array_equal(got, want, err_msg=label)


def main(folder: str, target: str, *modules: str) -> None:
    np.seterr(all="ignore")
    for module in modules:
        source = (ROOT / f"library/{module}.kiln").read_text()
        untested = set(re.findall(r"^kernel (\w+)", source, re.MULTILINE)) - HELPERS
        for kernel, inputs, wanted in globals()[module]():
            check(Path(folder, kernel), target, kernel, inputs, wanted)
            untested.discard(kernel)
        assert not untested, f"no case for {untested}"


if __name__ == "__main__":
    main(*sys.argv[1:])
