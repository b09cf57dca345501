"""Draws one ONNX node with random shapes, types and settings, in the form that an opset has it.

Each function of DRAWS takes a Graph, adds a node with its operands, and gives the node's outputs.
Not every draw is a valid model: differential.py drops those that ONNX Runtime refuses.
"""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

FLOATS = ["float32"] * 3 + ["float64", "float16"]
WIDE = ["int32", "int64"]
INTEGERS = [*WIDE, *WIDE, "int8", "uint8", "int16", "uint16", "uint32", "uint64"]
NUMBERS = FLOATS * 2 + INTEGERS
EVERY = [*NUMBERS, "bool", "bool"]
MOST = 2**63 - 1

Shape = Sequence[int]


def code_of(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    def __init__(self, seed: str, opset: int):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(self.random.getrandbits(32))
        self.pick, self.between = self.random.choice, self.random.randint
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.feeds: dict[str, NDArray[Any]] = {}

    def chance(self, share: float = 0.5) -> bool:
        return self.random.random() < share

    def some(self, count: int, least: int, most: int) -> list[int]:
        return [self.between(least, most) for _ in range(count)]

    def shape(self, least: int = 1, most: int = 4) -> list[int]:
        shape = [self.pick([1, 2, 3, 4, 5, 7]) for _ in range(self.between(least, most))]
        return [0 if self.chance(0.02) else extent for extent in shape]

    def part_of(self, shape: Shape) -> list[int]:
        """A shape that broadcasts to this one."""
        return [1 if self.chance(0.3) else n for n in shape[self.between(0, len(shape)) :]]

    def axis(self, rank: int) -> int:
        return self.between(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank: int) -> list[int]:
        chosen = self.random.sample(range(rank), self.between(1, rank))
        return [n - rank * (self.opset >= 11 and self.chance()) for n in chosen]

    def maybe(self, **choices: Any) -> dict[str, Any]:
        """Some of these attributes. `name_12` is one that came with opset 12."""
        kept = {}
        for key, value in choices.items():
            name, _, since = key.rpartition("_")
            if self.chance(0.6) and not (since.isdigit() and self.opset < int(since)):
                kept[name if since.isdigit() else key] = value
        return kept

    def constant(self, values: Any, dtype: str = "int64") -> str:
        tensor = numpy_helper.from_array(np.array(values, dtype), f"w.{len(self.weights)}")
        self.weights.append(tensor)
        return tensor.name

    def operand(self, array: NDArray[Any]) -> str:
        """A weight or an input, perhaps behind a Transpose. Equal extents share a name."""
        order = self.random.sample(range(array.ndim), array.ndim)
        if array.ndim > 1 and self.chance(0.2):
            moved = self.operand(array.transpose(order))
            return self.add("Transpose", moved, perm=np.argsort(order).tolist())[0]
        if self.feeds and self.chance(0.3):
            return self.constant(array, array.dtype.name)
        name = f"x.{len(self.feeds)}"
        self.feeds[name] = array.copy()
        dims = [f"n{n}" if self.chance(0.6 if n != 1 else 0.1) else n for n in array.shape]
        self.inputs.append(helper.make_tensor_value_info(name, code_of(array.dtype.name), dims))
        return name

    def values(self, shape: Shape, dtype: str = "float32", least: float | None = None) -> str:
        """Half are small halves, which make ties."""
        array = self.numbers.standard_normal(shape) * self.pick([1, 1, 4])
        array = np.where(self.numbers.random(shape) < 0.5, np.round(array * 2) / 2, array)
        if dtype not in FLOATS:
            array = np.round(array * self.pick([2, 10]))
        if least is not None or dtype.startswith("u"):
            array = np.abs(array) + (least or 0)
        return self.operand(np.array(array > 0 if dtype == "bool" else array).astype(dtype))

    def indices(self, shape: Shape, extent: int) -> str:
        drawn = self.numbers.integers(-extent if self.opset >= 11 else 0, max(extent, 1), shape)
        return self.operand(np.array(drawn, self.pick(WIDE)))

    def add(self, operator: str, *inputs: str, outputs: int = 1, **attributes: Any) -> list[str]:
        names = [f"{operator}_{len(self.nodes)}_{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def moved(self, since: int, op: str, x: str, lists: dict[str, Any], **rest: Any) -> list[str]:
        """For lists that were attributes before that opset, and are inputs from it."""
        if self.opset < since:
            return self.add(op, x, **lists, **rest)
        return self.add(op, x, *map(self.constant, lists.values()), **rest)


Draw = Callable[[Graph, str], list[str]]
DRAWS: dict[str, Draw] = {}


def draws(operators: str) -> Callable[[Draw], Draw]:
    def register(draw: Draw) -> Draw:
        DRAWS.update(dict.fromkeys(operators.split(), draw))
        return draw

    return register


# ---- Elementwise ----


@draws("""Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish IsNaN Log Mish
    Reciprocal Round Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh Celu Elu HardSigmoid LeakyRelu
    Selu Shrink Swish ThresholdedRelu Gelu IsInf Dropout""")
def activation(g: Graph, op: str) -> list[str]:
    names = onnx.defs.get_schema(op, g.opset).attributes
    choices: dict[str, Any] = {n: g.pick([0.25, 0.7, 2.0]) for n in names if names[n].type == 1}
    choices |= {n: g.between(0, 1) for n in names if n.startswith("detect")}
    choices |= {n: "tanh" for n in names if n == "approximate"}
    return g.add(op, g.values(g.shape(0), g.pick(FLOATS)), **g.maybe(**choices))


@draws("Abs Neg Relu Sign Identity BitwiseNot Not Size")
def unary(g: Graph, op: str) -> list[str]:
    return g.add(op, g.values(g.shape(0), "bool" if op == "Not" else g.pick(NUMBERS)))


@draws("""Add Sub Mul Div Mod Equal Greater GreaterOrEqual Less LessOrEqual And Or Xor BitShift
    BitwiseAnd BitwiseOr BitwiseXor PRelu Max Min Sum Mean Where""")
def binary(g: Graph, op: str) -> list[str]:
    shape = g.shape(0)
    dtype = "bool" if op in ("And", "Or", "Xor") else g.pick(INTEGERS if "Bit" in op else NUMBERS)
    count = g.between(0, 3) if op in ("Max", "Min", "Sum", "Mean") else 1
    least = 1 if op in ("Div", "Mod") else None
    others = [g.values(g.part_of(shape), dtype, least) for _ in range(count)]
    if least and not dtype.startswith("u") and g.chance():
        others = g.add("Neg", *others)
    first = [g.values(g.part_of(shape), "bool")] if op == "Where" else []
    settings: dict[str, Any] = {"fmod": g.between(dtype in FLOATS, 1)} if op == "Mod" else {}
    settings |= {"direction": g.pick(["LEFT", "RIGHT"])} if op == "BitShift" else {}
    x = g.values(shape if op == "PRelu" or g.chance() else g.part_of(shape), dtype)
    return g.add(op, *first, x, *others, **settings)


@draws("Pow")
def power(g: Graph, op: str) -> list[str]:
    shape, dtype = g.shape(0), g.pick(FLOATS + WIDE)
    exponents = g.numbers.choice([0, 1, 2, 3] + [0.5, -1] * (dtype in FLOATS), g.part_of(shape))
    own = g.pick(FLOATS + WIDE) if g.opset >= 12 else dtype
    return g.add(op, g.values(shape, dtype), g.operand(np.array(exponents).astype(own)))


@draws("Clip")
def clip(g: Graph, op: str) -> list[str]:
    dtype = g.pick(NUMBERS)
    x = g.values(g.shape(0), dtype)
    if g.opset < 11:
        return g.add(op, x, **g.maybe(min=g.pick([-1.0, 1.0]), max=0.5))
    return g.add(op, x, *(g.values([], dtype) if g.chance(0.7) else "" for _ in range(2)))


@draws("Cast")
def cast(g: Graph, op: str) -> list[str]:
    source, to = g.pick(EVERY), g.pick(EVERY)
    x = g.values(g.shape(0), source, 0 if source in FLOATS and to.startswith("u") else None)
    return g.add(op, x, to=code_of(to))


@draws("QuantizeLinear DequantizeLinear")
def quantise(g: Graph, op: str) -> list[str]:
    shape, dtype = g.shape(), g.pick(["int8", "uint8", "uint16"])
    axis = g.axis(len(shape))
    each, settings = ([shape[axis]], {"axis": axis}) if g.opset >= 13 and g.chance() else ([], {})
    x = g.values(shape, "float32" if op == "QuantizeLinear" else dtype)
    zero = [g.values(each, dtype)] if g.chance(0.7) else []
    return g.add(op, x, g.values(each, least=0.125), *zero, **settings)


@draws("DynamicQuantizeLinear")
def quantise_dynamically(g: Graph, op: str) -> list[str]:
    return g.add(op, g.values(g.shape()), outputs=3)


# ---- Reductions and products ----


@draws("""ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare""")
def reduction(g: Graph, op: str) -> list[str]:
    shape, since = g.shape(), 13 if op == "ReduceSum" else 18
    dtype = "float32" if op == "ReduceProd" and g.chance() else g.pick(FLOATS * 2 + WIDE)
    x = g.values(shape[:2] if op == "ReduceProd" else shape, dtype, 0 if "Log" in op else None)
    flags = {"keepdims": g.between(0, 1), f"noop_with_empty_axes_{since}": g.between(0, 1)}
    return g.moved(since, op, x, g.maybe(axes=g.axes(len(shape))), **g.maybe(**flags))


@draws("ArgMax ArgMin")
def position(g: Graph, op: str) -> list[str]:
    shape = g.shape()
    settings = g.maybe(axis=g.axis(len(shape)), keepdims=0, select_last_index_12=1)
    return g.add(op, g.values(shape, g.pick(NUMBERS)), **settings)


@draws("CumSum CumProd")
def scan(g: Graph, op: str) -> list[str]:
    shape = g.shape()
    axis = g.constant(g.axis(len(shape)), g.pick(WIDE))
    x = g.values(shape, g.pick(["float32", "float64", *WIDE]))
    return g.add(op, x, axis, **g.maybe(exclusive=1, reverse=1))


@draws("Softmax LogSoftmax Hardmax LpNormalization")
def softmax(g: Graph, op: str) -> list[str]:
    shape = g.shape(2)
    more = g.maybe(p=1) if op == "LpNormalization" else {}
    return g.add(op, g.values(shape, g.pick(FLOATS)), **g.maybe(axis=g.axis(len(shape))), **more)


@draws("MatMul MatMulInteger")
def matmul(g: Graph, op: str) -> list[str]:
    batch, (m, k, n) = g.shape(0, 2), g.shape(3, 3)
    dtype = g.pick(FLOATS + WIDE) if op == "MatMul" else g.pick(["uint8", "int8"])
    a = g.values([k] if g.chance(0.2) else [*g.part_of(batch), m, k], dtype)
    b = g.values([k] if g.chance(0.2) else [*g.part_of(batch), k, n], dtype)
    zeros = [g.values([], dtype), g.values(g.pick([[], [n]]), dtype)] if op != "MatMul" else []
    return g.add(op, a, b, *zeros[: g.between(0, 2)])


@draws("Gemm")
def gemm(g: Graph, op: str) -> list[str]:
    (m, k, n), (ta, tb), dtype = g.shape(3, 3), g.some(2, 0, 1), g.pick(FLOATS)
    a, b = g.values([k, m] if ta else [m, k], dtype), g.values([n, k] if tb else [k, n], dtype)
    c = [g.values(g.part_of([m, n]), dtype)] if g.opset < 11 or g.chance() else []
    scales = g.maybe(alpha=-0.5, beta=g.pick([0.0, 2.0]))
    return g.add(op, a, b, *c, transA=ta, transB=tb, **scales)


@draws("Einsum")
def einsum(g: Graph, op: str) -> list[str]:
    extents, batch = dict(zip("abcD", g.shape(4, 4), strict=True)), g.shape(0, 2)
    terms = ["".join(g.random.choices("abcD", k=g.between(0, 3))) for _ in range(g.between(1, 3))]
    dots, used = "..." * bool(batch), sorted(set("".join(terms)))
    xs = [g.values([*batch, *(extents[label] for label in term)]) for term in terms]
    kept = "".join(g.random.sample(used, g.between(0, len(used))))
    result = g.pick(["", f"->{dots}{kept}", f" -> {kept}{dots}"])
    return g.add(op, *xs, equation=",".join(dots + term for term in terms) + result)


@draws("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(g: Graph, op: str) -> list[str]:
    shape = g.some(g.between(2, 4), 1, 4)
    x, target = g.values(shape), g.operand(g.numbers.integers(0, shape[1], shape[:1] + shape[2:]))
    weight = [g.values([shape[1]], least=0.5)] if g.chance() else []
    settings = g.maybe(reduction=g.pick(["sum", "none"]), ignore_index=g.between(-1, 1))
    return g.add(op, x, target, *weight, **settings)


# ---- Normalisations ----


@draws("BatchNormalization InstanceNormalization GroupNormalization")
def channel_norm(g: Graph, op: str) -> list[str]:
    shape, dtype, groups = g.shape(2, 5), g.pick(FLOATS), g.between(1, 3)
    shape[1] *= groups
    settings = {"num_groups": groups} if op == "GroupNormalization" else {}
    each = [groups if settings and g.opset < 21 else shape[1]]
    x = g.values(shape, dtype)
    rest = [g.values(each, dtype, 0.5) for _ in range(4 if op == "BatchNormalization" else 2)]
    return g.add(op, x, *rest, **settings, **g.maybe(epsilon=0.25))


@draws("LayerNormalization RMSNormalization")
def layer_norm(g: Graph, op: str) -> list[str]:
    shape, dtype, has_mean = g.shape(), g.pick(FLOATS), op == "LayerNormalization"
    axis, x = g.axis(len(shape)), g.values(shape, dtype)
    each = g.pick([shape[axis:], g.part_of(shape)])
    rest = [g.values(each, dtype) for _ in range(g.between(1, 1 + has_mean))]
    outputs = g.between(1, 3) if has_mean else 1
    return g.add(op, x, *rest, axis=axis, outputs=outputs, epsilon=0.125)


@draws("LRN MeanVarianceNormalization GlobalAveragePool GlobalMaxPool GlobalLpPool")
def over_image(g: Graph, op: str) -> list[str]:
    settings = {
        "LRN": {"size": g.between(1, 5), **g.maybe(alpha=0.5, beta=0.5, bias=2.0)},
        "MeanVarianceNormalization": g.maybe(axes=g.axes(4)),
        "GlobalLpPool": g.maybe(p=g.between(1, 3)),
    }
    return g.add(op, g.values(g.some(4, 1, 5)), **settings.get(op, {}))


# ---- Windows ----


def window(g: Graph, rank: int) -> dict[str, Any]:
    settings = g.maybe(strides=g.some(rank, 1, 3))
    if g.chance(0.4):
        return settings | {"auto_pad": g.pick(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return settings | g.maybe(pads=g.some(2 * rank, 0, 2))


@draws("Conv ConvInteger ConvTranspose")
def convolution(g: Graph, op: str) -> list[str]:
    rank, (group, ins, outs) = g.pick([1, 2, 2, 3]), g.some(3, 1, 3)
    dtype, taps = "uint8" if op == "ConvInteger" else "float32", g.some(rank, 1, 3)
    settings = window(g, rank) | g.maybe(dilations=g.some(rank, 1, 2), kernel_shape=taps)
    image = g.some(rank, 1 if op == "ConvTranspose" else 3, 8)
    x = g.values([g.between(1, 2), group * ins, *image], dtype)
    channels = [group * ins, outs] if op == "ConvTranspose" else [group * outs, ins]
    rest = [[], []] if op == "ConvInteger" else [[group * outs]]
    if op == "ConvTranspose":
        strides = settings.get("strides", [1] * rank)
        settings |= g.maybe(output_padding=[g.between(0, n - 1) for n in strides])
        if g.chance(0.3):
            wanted = zip(image, strides, strict=True)
            settings["output_shape"] = [n * stride + g.between(-1, 1) for n, stride in wanted]
    others = [g.values(shape, dtype) for shape in [channels + taps, *rest[: g.between(0, 2)]]]
    return g.add(op, x, *others, group=group, **settings)


@draws("MaxPool AveragePool LpPool")
def pooling(g: Graph, op: str) -> list[str]:
    rank = g.pick([1, 2, 2, 3])
    apart = g.some(rank, 1, 2)
    settings = {
        "MaxPool": g.maybe(ceil_mode_10=1, dilations_10=apart, storage_order_8=1),
        "AveragePool": g.maybe(ceil_mode_10=1, dilations_19=apart, count_include_pad=1),
        "LpPool": g.maybe(ceil_mode_18=1, dilations_18=apart, p=g.between(1, 3)),
    }[op] | window(g, rank)
    x = g.values(g.some(2, 1, 2) + g.some(rank, 3, 9))
    outputs = g.between(1, 2) if op == "MaxPool" and g.opset >= 8 else 1
    return g.add(op, x, kernel_shape=g.some(rank, 1, 4), outputs=outputs, **settings)


@draws("Resize Upsample")
def resize(g: Graph, op: str) -> list[str]:
    shape, mode = g.some(2, 1, 2) + g.some(2, 1, 10), g.pick(["nearest", "linear"])
    scales = [1, 1, *g.random.choices([0.3, 0.5, 0.7, 1, 1.1, 1.3, 1.5, 2, 7 / 3, 3], k=2)]
    x = g.values(shape)
    if g.opset < 9:
        return g.add(op, x, scales=[float(n) for n in scales], mode=mode)
    if g.opset < 11:
        return g.add(op, x, g.constant(scales, "float32"), mode=mode)
    places = ["pytorch_half_pixel", "align_corners", "asymmetric"]
    places += ["tf_half_pixel_for_nn"] * (g.opset < 13) + ["half_pixel_symmetric"] * (g.opset > 18)
    settings = g.maybe(coordinate_transformation_mode=g.pick(places))
    if mode == "nearest":
        settings |= g.maybe(nearest_mode=g.pick(["round_prefer_ceil", "floor", "ceil"]))
    else:
        mode = g.pick(["linear", "cubic"])
        settings |= g.maybe(antialias_18=1)
    settings |= g.maybe(cubic_coeff_a=-0.5, exclude_outside=1) if mode == "cubic" else {}
    settings |= g.maybe(axes_18=g.pick([[2, 3], [-1, -2]]))
    first, empty = 2 * ("axes" in settings), g.constant([], "float32") if g.opset < 13 else ""
    if g.chance():
        return g.add(op, x, empty, g.constant(scales[first:], "float32"), mode=mode, **settings)
    if first:
        settings |= g.maybe(keep_aspect_ratio_policy=g.pick(["not_larger", "not_smaller"]))
    sizes = g.constant((shape[:2] + g.some(2, 1, 12))[first:])
    return g.add(op, x, empty, empty, sizes, mode=mode, **settings)


# ---- Reshaping and slicing ----


@draws("Reshape")
def reshape(g: Graph, op: str) -> list[str]:
    shape = g.shape(0)
    wanted = g.random.sample(shape, len(shape)) + [1] * g.between(0, 1)
    if len(wanted) > 1 and g.chance():
        wanted[:2] = [wanted[0] * wanted[1]]
    wanted = [0 if [n] == shape[at : at + 1] and g.chance() else n for at, n in enumerate(wanted)]
    if wanted and g.chance():
        wanted[g.random.randrange(len(wanted))] = -1
    return g.add(op, g.values(shape, g.pick(EVERY)), g.constant(wanted))


@draws("Squeeze Unsqueeze")
def squeeze(g: Graph, op: str) -> list[str]:
    shape = g.shape()
    axes = g.axes(len(shape))
    for axis in axes:
        shape[axis] = 1 if op == "Squeeze" else -1
    x = g.values([n for n in shape if n >= 0], g.pick(EVERY))
    x = g.add("Concat", x, axis=0)[0] if op == "Squeeze" and g.chance() else x
    return g.moved(13, op, x, g.maybe(axes=axes) if op == "Squeeze" else {"axes": axes})


@draws("Flatten Transpose Shape EyeLike")
def rearrange(g: Graph, op: str) -> list[str]:
    shape = g.shape(2, 2) if op == "EyeLike" else g.shape()
    settings = {
        "Flatten": g.maybe(axis=g.pick([g.axis(len(shape)), len(shape)])),
        "Transpose": g.maybe(perm=g.random.sample(range(len(shape)), len(shape))),
        "Shape": g.maybe(start_15=g.between(-5, 5), end_15=g.between(-5, 5)),
        "EyeLike": g.maybe(k=g.between(-3, 3), dtype=code_of(g.pick(FLOATS + WIDE))),
    }
    return g.add(op, g.values(shape, g.pick(EVERY)), **settings[op])


@draws("Expand Tile ConstantOfShape")
def repeat(g: Graph, op: str) -> list[str]:
    shape, dtype = g.shape(0), g.pick(EVERY)
    if op == "Tile":
        return g.add(op, g.values(shape, dtype), g.constant(g.some(len(shape), 0, 3)))
    wanted = g.add("Shape", g.values(shape))[0] if g.chance() else g.constant(g.part_of(shape))
    if op == "Expand":
        return g.add(op, g.values(g.part_of(shape), dtype), wanted)
    return g.add(op, wanted, **g.maybe(value=numpy_helper.from_array(np.array([3], dtype))))


@draws("DepthToSpace SpaceToDepth")
def blocks(g: Graph, op: str) -> list[str]:
    size, shape = g.between(1, 3), np.array(g.some(4, 1, 3))
    if op == "SpaceToDepth":
        return g.add(op, g.values(list(shape * [1, 1, size, size])), blocksize=size)
    x = g.values(list(shape * [1, size * size, 1, 1]))
    return g.add(op, x, blocksize=size, **g.maybe(mode_11="CRD"))


@draws("Slice")
def slicing(g: Graph, op: str) -> list[str]:
    shape = g.shape()
    axes = g.axes(len(shape))
    bounds = [*range(-8, 9), -MOST, MOST - 1]
    lists = {name: g.random.choices(bounds, k=len(axes)) for name in ("starts", "ends")}
    if g.chance(0.8):
        steps = g.random.choices([1, 2, 3, -1, -2], k=len(axes))
        lists |= {"axes": axes} | g.maybe(steps_10=steps)
    return g.moved(10, op, g.values(shape, g.pick(EVERY)), lists)


@draws("Split Concat")
def parts(g: Graph, op: str) -> list[str]:
    shape, dtype, lengths = g.shape(), g.pick(EVERY), g.some(g.between(1, 4), 0, 3)
    axis = g.axis(len(shape))
    at = axis % len(shape)
    if op == "Concat":
        xs = [g.values([*shape[:at], n, *shape[at + 1 :]], dtype) for n in lengths]
        return g.add(op, *xs, axis=axis)
    lists, count = g.maybe(split=lengths), len(lengths)
    shape[at] = sum(lengths) if lists or g.opset >= 18 else count * g.between(1, 3)
    more = {"num_outputs": count} if not lists and g.opset >= 18 else {}
    return g.moved(13, op, g.values(shape, dtype), lists, axis=axis, outputs=count, **more)


@draws("Pad")
def pad(g: Graph, op: str) -> list[str]:
    shape, dtype = g.shape(), g.pick(EVERY)
    x, axes = g.values(shape, dtype), g.axes(len(shape)) if g.opset >= 18 and g.chance() else []
    pads = g.some(2 * len(axes or shape), g.pick([0, 0, -1]), g.between(1, 4))
    mode = g.maybe(mode=g.pick(["reflect", "edge"] + ["wrap"] * (g.opset >= 19)))
    if g.opset < 11:
        return g.add(op, x, pads=pads, **mode, **g.maybe(value=1.5))
    rest = [g.values([], dtype) if g.chance() else "", *([g.constant(axes)] if axes else [])]
    return g.add(op, x, g.constant(pads), *rest, **mode)


@draws("Trilu")
def trilu(g: Graph, op: str) -> list[str]:
    x = g.values(g.shape(2), g.pick(EVERY))
    return g.add(op, x, *[g.indices([], 4)][: g.between(0, 1)], **g.maybe(upper=0))


@draws("Gather GatherElements")
def gather(g: Graph, op: str) -> list[str]:
    shape = g.shape()
    x, axis = g.values(shape, g.pick(EVERY)), g.axis(len(shape))
    own = g.shape(0, 2) if op == "Gather" else [g.between(min(n, 1), n) for n in shape]
    return g.add(op, x, g.indices(own, shape[axis]), axis=axis)


@draws("GatherND")
def gather_nd(g: Graph, op: str) -> list[str]:
    shape = g.some(g.between(1, 4), 1, 4)
    batch = g.between(0, len(shape) - 1) if g.opset >= 12 else 0
    x, own = g.values(shape, g.pick(EVERY)), shape[:batch] + g.shape(0, 2)
    columns = [g.numbers.integers(-n, n, own) for n in shape[batch:]]
    indices = g.operand(np.stack(columns[: g.between(1, len(columns))], -1))
    return g.add(op, x, indices, **({"batch_dims": batch} if batch else {}))


@draws("OneHot")
def one_hot(g: Graph, op: str) -> list[str]:
    shape = g.shape()
    indices, depth = g.indices(shape, 6), g.constant(g.between(1, 5), g.pick(["int64", "float32"]))
    return g.add(op, indices, depth, g.values([2]), **g.maybe(axis=g.axis(len(shape) + 1)))


@draws("Range")
def steps(g: Graph, op: str) -> list[str]:
    dtype = g.pick(["float32", "float64", *WIDE])
    unit = g.pick([0.1, 0.25, 1]) if dtype in FLOATS else 1
    numbers = [*g.some(2, -9, 9), g.pick([-3, -1, 1, 2])]
    start, limit, delta = (g.constant(n * unit, dtype) for n in numbers)
    if g.chance(0.3):
        limit = g.add("Cast", *g.add("Size", g.values(g.shape(1, 2))), to=code_of(dtype))[0]
    return g.add(op, start, limit, delta)
