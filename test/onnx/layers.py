"""Checks layers with random settings against ONNX's reference evaluator.

The node tests are too small to reach the compiler's tiles, fix every size, and use one opset. Here
one model holds many layers, which all read an image that a convolution has left with its channels
innermost. It runs as it is, or through `kiln import` with its sizes open.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

CHANNELS = 12


class Graph:
    def __init__(self, seed: int, opset: int):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def constant(self, array: NDArray[Any]) -> str:
        self.weights.append(numpy_helper.from_array(array, f"w.{len(self.weights)}"))
        return self.weights[-1].name

    def normal(self, *shape: int) -> str:
        return self.constant(self.numbers.standard_normal(shape, np.float32) / 4)

    def integers(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def some(self, count: int, least: int, most: int) -> list[int]:
        return [self.random.randint(least, most) for _ in range(count)]

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output


def convolution(g: Graph, x: str) -> str:
    group = g.random.choice([1, 1, 3, CHANNELS])
    out = group * g.random.choice([1, 2, 7, 21] if group < CHANNELS else [1, 1, 2])
    weights = g.normal(out, CHANNELS // group, *g.some(2, 1, 3))
    window = {"strides": g.some(2, 1, 2), "dilations": g.some(2, 1, 2), "pads": g.some(4, 0, 2)}
    return g.add("Relu", g.add("Conv", x, weights, g.normal(out), group=group, **window))


def transposed(g: Graph, x: str) -> str:
    weights = g.normal(CHANNELS, 5, *g.some(2, 2, 3))
    return g.add("ConvTranspose", x, weights, strides=g.some(2, 1, 3), pads=g.some(4, 0, 1))


def pooling(g: Graph, x: str) -> str:
    window = {"kernel_shape": g.some(2, 2, 3), "strides": g.some(2, 2, 3), "pads": g.some(4, 0, 1)}
    return g.add(g.random.choice(["MaxPool", "AveragePool"]), x, **window)


def resizing(g: Graph, x: str) -> str:
    scales = [1, 1, *g.random.choices([0.5, 1, 1.5, 2, 3], k=2)]
    places = g.random.choice(["half_pixel", "asymmetric"])
    mode = g.random.choice(["nearest", "linear"])
    few = g.add("Slice", x, g.integers(0), g.integers(1), g.integers(1))
    factors = g.constant(np.array(scales, np.float32))
    return g.add("Resize", few, "", factors, mode=mode, coordinate_transformation_mode=places)


def padding(g: Graph, x: str) -> str:
    top, left, bottom, right = g.some(4, 0, 3)
    pads = g.integers(0, 0, top, left, 0, 0, bottom, right)
    return g.add("Pad", x, pads, mode=g.random.choice(["constant", "reflect", "edge"]))


def slicing(g: Graph, x: str) -> str:
    backwards = g.add("Slice", x, *(g.integers(n) for n in (-2, -(2**63), 3, -2)))
    part = g.add("Slice", backwards, *(g.integers(n) for n in (g.random.randint(-5, 3), 99, 2)))
    return g.add("Concat", backwards, part, backwards, axis=2)


def attention(g: Graph, x: str) -> str:
    batch = g.add("Gather", g.add("Shape", x), g.integers(0))
    rows = g.add("Reshape", x, g.add("Concat", batch, g.integers(3, 4, -1), axis=0))
    scores = g.add("MatMul", g.add("Transpose", rows, perm=[0, 1, 3, 2]), rows)
    mixed = g.add("MatMul", rows, g.add("Softmax", scores, axis=-1))
    return g.add("Reshape", mixed, g.add("Shape", x))


def head(g: Graph, x: str) -> str:
    scaled = g.add("InstanceNormalization", x, g.normal(CHANNELS), g.normal(CHANNELS))
    pooled = g.add("Flatten", g.add("GlobalMaxPool", scaled))
    return g.add("Gemm", pooled, g.normal(19, CHANNELS), g.normal(19), transB=1, alpha=0.5)


LAYERS: list[Callable[[Graph, str], str]] = [
    *[convolution] * 4,
    *[transposed, pooling, resizing, padding, slicing, attention, head],
]


def make_model(g: Graph) -> onnx.ModelProto:
    x = g.add("Conv", "image", g.normal(CHANNELS, 3, 3, 3), pads=[1, 1, 1, 1])
    outputs = [helper.make_empty_tensor_value_info(layer(g, x)) for layer in LAYERS]
    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["N", 3, "H", "W"])
    graph = helper.make_graph(g.nodes, "layers", [image], outputs, g.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", g.opset)], ir_version=10)


def expected(model: onnx.ModelProto, image: NDArray[Any]) -> Any:
    return ReferenceEvaluator(model).run(None, {"image": image})


def check(seed: int, target: str, is_open: bool, work: Path) -> bool:
    g = Graph(seed, 13 + seed % 14)
    model = make_model(g)
    image = g.numbers.standard_normal((g.random.randint(1, 2), 3, *g.some(2, 7, 13)), np.float32)
    onnx.save(model, work / "layers.onnx")
    np.save(work / "image.npy", image)
    source = ["layers.onnx"]
    if is_open:
        subprocess.run(["kiln", "import", *source, "-o", "layers.kiln"], cwd=work, check=True)
        source = ["layers.kiln", "--weights", "layers.safetensors"]
    command = ["kiln", "run", *source, "image=image.npy", "--target", target, "--out", "out"]
    subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL)
    passed = True
    for output, want in zip(model.graph.output, expected(model, image), strict=True):
        got = np.load(work / "out" / f"{output.name}.npy")
        if got.shape != want.shape or not np.allclose(got, want, 1e-4, 1e-4):
            print(f"seed {seed}: {output.name} differs")
            passed = False
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--open", action="store_true", help="compile with the sizes left open")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        results = [check(seed, options.target, options.open, Path(work)) for seed in options.seeds]
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
