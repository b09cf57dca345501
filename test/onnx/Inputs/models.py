"""Writes the models of import.test and refusals.test into the current folder."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper, parser
from safetensors.numpy import save_file


def model(graph: str, opset: int = 18) -> onnx.ModelProto:
    return parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}, "acme" : 1]> {graph}')


def dense() -> onnx.ModelProto:
    """Its names are no names in a spec, and it has the notes that newer exporters add."""
    dense = model("""dense (float[batch, 2] "input.1") => (float[batch, 2] "out/max", float "max") {
        product = MatMul("input.1", "fc.weight")
        "out/max" = Relu(product)
        "max" = ReduceMax <keepdims = 0> ("out/max")
    }""")
    weights = np.array([[1, -2], [3, 4]], np.float32)
    dense.graph.initializer.append(numpy_helper.from_array(weights, "fc.weight"))
    dense.graph.node[0].name = "first\n}\nkernel"
    dense.graph.node[0].metadata_props.add(key="origin", value="fc")
    return dense


def external(name: str, **entries: str) -> None:
    stored = dense()
    tensor = stored.graph.initializer[0]
    Path("split/dense.bin").write_bytes(b"pad" + tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=value)
    Path(f"split/{name}.onnx").write_bytes(stored.SerializeToString())


def halving(count: int) -> onnx.ModelProto:
    """Each layer's length, which TensorFlow's padding gives, uses the one before three times."""
    layer = """length{n} = Shape <start = 2> (x{n})
        odd{n} = Mod(length{n}, two)
        pads{n} = Concat <axis = 0> (zeros, odd{n})
        padded{n} = Pad(x{n}, pads{n})
        x{m} = LpPool <p = 1, kernel_shape = [2], strides = [2]> (padded{n})
    """
    layers = "".join(layer.format(n=n, m=n + 1) for n in range(count))
    return model(f"""g (float[1, 1, N] x0) => (float[1, 1, M] x{count})
        <int64 two = {{2}}, int64[5] zeros = {{0, 0, 0, 0, 0}}> {{ {layers} }}""")


def nested(depth: int) -> bytes:
    """A graph in an attribute of a node of a graph, and so on."""
    headers, length = [], 0
    for tag in b"\x32\x2a\x0a" * depth + b"\x3a":
        varint = bytes(length >> shift & 0x7F | 0x80 * (shift < 21) for shift in (0, 7, 14, 21))
        headers.append(bytes([tag]) + varint)
        length += 5
    return b"".join(reversed(headers))


GRAPHS = {
    "heads": """heads (float[B, T, 6] x) => (float[B, 2, T, 3] y, float[rows, 6] flat)
        <int64[2] split = {2, 3}, int64[2] rest = {-1, 6}> {
        leading = Shape <end = 2> (x)
        shape = Concat <axis = 0> (leading, split)
        parts = Reshape(x, shape)
        y = Transpose <perm = [0, 2, 1, 3]> (parts)
        flat = Reshape(x, rest)
    }""",
    "decided": "g (float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }",
    "pair": "g (float[M] a, float[N] b) => (float[M] y) { y = Add(a, b) }",
    "default": "g (float[2] x, float[2] b) => (float[2] y) <float[2] b = {1, 2}> { y = Add(x, b) }",
    "lookup": "g (float[3] x, int64[N] at) => (float[N] y) { y = Gather(x, at) }",
    "branch": """g (float[N] x) => (float[N] y) <int64 two = {2}> {
        count = Size(x)
        is_pair = Equal(count, two)
        y = If (is_pair) <then_branch = a () => (float[N] p) { p = Neg(x) },
                          else_branch = b () => (float[N] q) { q = Abs(x) }>
    }""",
    "edges": """g (int32[N] a, int32[N] b, float[M] x, uint8[2] u) =>
        (int32[N] quotient, int32[N] rest, int32[N] power, float[M] fmod, float[M] atan,
         float[M] softplus, uint8[2] shifted) <float three = {3}> {
        quotient = Div(a, b)
        rest = Mod <fmod = 1> (a, b)
        power = Pow(a, b)
        fmod = Mod <fmod = 1> (x, three)
        atan = Atan(x)
        softplus = Softplus(x)
        shifted = BitShift <direction = "LEFT"> (u, u)
    }""",
    "unsupported": """g (float[1, 1, 2, 2] x, string[2] words, float[4] scales) => (float[?] y) {
        a = NonZero(x)
        b = acme.Sparkle(a)
        c = Resize <mode = "sinc", flavour = 3> (b, , scales)
        d = Cast <to = 17> (c)
        e = Swish(d)
        f = ReduceSum <axes = [0]> (e)
        y = Loop (, , f) <body = b (int64 i, bool go, float[?] s) => (bool go, float[?] t) {
            t = Det(s)
        }>
    }""",
    "last": """g (float[N] x) => (float[N] y)
        <int64[1] from = {-1}, int64[1] to = {9223372036854775807}> {
        last = Slice(x, from, to)
        y = Sub(x, last)
    }""",
    "squeezed": """g (float[N, 3] x) => (float[3] y) <int64[1] axis = {0}> {
        negated = Neg(x)
        y = Squeeze(negated, axis)
    }""",
    "twins": """g (float "a.b", float a_b) => (float y) <float "a.b" = {100}> {
        y = Sub("a.b", a_b)
    }""",
    "scaled": """g (float[1, 1, 2] x) => (float[1, 2, 1] y)
        <float[2, 1, 2] "conv.w" = {1, 2, 3, 4}, float gain = {1}, float[2, 1] "out.b" = {0, 0}> {
        taps = Conv(x, "conv.w")
        scaled = Mul(taps, gain)
        y = Add(scaled, "out.b")
    }""",
    "mismatch": "g (float[2] a, float[3] b) => (float[3] y) { y = Add(a, b) }",
    "undefined": "g (float[2] a) => (float[2] y) { y = Add(a, nowhere) }",
}

for name, graph in GRAPHS.items():
    onnx.save(model(graph), f"{name}.onnx")
onnx.save(model(GRAPHS["pair"], opset=27), "future.onnx")
onnx.save(dense(), "dense.onnx")
onnx.save(halving(9), "halving.onnx")
others = {"conv.w": np.ones((2, 1, 2)), "gain": np.array(10.0), "out.b": np.array([[1.0], [2.0]])}
save_file(others, "others.safetensors")
save_file({"gain": np.ones(2)}, "misshapen.safetensors")
hot = """g (int64[2] at) => (float[2, 2] y) <int64 depth = {2}, float[2] values = {0, 1}> {
    y = OneHot(at, depth, values)
}"""
onnx.save(model(hot, 9), "hot9.onnx")
for opset in (11, 13):
    softmax = "g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax(x) }"
    onnx.save(model(softmax, opset), f"softmax{opset}.onnx")

Path("split").mkdir()
external("dense", location="dense.bin", offset="3", length="16")
external("outside", location="../dense.onnx")
external("short", location="dense.bin", offset="4")

lying = dense()
lying.graph.initializer[0].dims[0] = 200
onnx.save(lying, "lying.onnx")
overloaded = model(GRAPHS["pair"])
overloaded.graph.node[0].overload = "other"
onnx.save(overloaded, "overloaded.onnx")
Path("cut.onnx").write_bytes(dense().SerializeToString()[:-40])
Path("deep.onnx").write_bytes(nested(100000))
