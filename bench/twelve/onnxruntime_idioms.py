"""Those of the twelve that suit ONNX Runtime, with its fused operators where it has them."""

import math
from functools import partial

import numpy as np

from bench.arrays import Array
from bench.peers import Idiom
from bench.peers.onnxruntime_peer import Graph
from bench.twelve.oracles import EPS


def bias_gelu(x: Array, bias: Array) -> Graph:
    return Graph("y = com.microsoft.FastGelu(x, bias)", {"x": x}, {"bias": bias}, {"y": x.shape})


def softmax(x: Array) -> Graph:
    return Graph("y = Softmax(x)", {"x": x}, {}, {"y": x.shape})


def add_layernorm(x: Array, residual: Array, gain: Array, bias: Array, fused: bool) -> Graph:
    options = f"<epsilon = {EPS:f}>"
    nodes = f"t = Add(x, residual) y = LayerNormalization {options} (t, gain, bias)"
    if fused:
        nodes = f"y = com.microsoft.SkipLayerNormalization {options} (x, residual, gain, bias)"
    constants = {"gain": gain, "bias": bias}
    return Graph(nodes, {"x": x, "residual": residual}, constants, {"y": x.shape})


def linear(x: Array, w: Array, bias: Array) -> Graph:
    nodes = "t = Gemm <transB = 1> (x, w, bias) y = Relu(t)"
    return Graph(nodes, {"x": x}, {"w": w, "bias": bias}, {"y": (len(x), len(w))})


def attention(q: Array, k: Array, v: Array, operator: str) -> Graph:
    """Heads serve as the batch, so that nothing is transposed."""
    nodes = {
        "standard": "y = Attention <is_causal = 1, q_num_heads = 1, kv_num_heads = 1> (q, k, v)",
        "multi-head": "y = com.microsoft.MultiHeadAttention <num_heads = 1, unidirectional = 1> "
        "(q, k, v)",
        "grouped": "y, keys, values = com.microsoft.GroupQueryAttention "
        '<num_heads = 1, kv_num_heads = 1> (q, k, v, "", "", last, length)',
    }
    heads, length, _ = q.shape
    lengths = {"last": np.full(heads, length - 1, np.int32), "length": np.array(length, np.int32)}
    return Graph(nodes[operator], {"q": q, "k": k, "v": v}, lengths, {"y": q.shape})


def black_scholes(rate: float, volatility: float, **inputs: Array) -> Graph:
    nodes = """
        root = Sqrt(years)  spread = Mul(root, volatility)
        moneyness = Div(spot, strike)  logged = Log(moneyness)  drifted = Mul(years, drift)
        above = Add(logged, drifted)  d1 = Div(above, spread)  d2 = Sub(d1, spread)
        power = Mul(years, decay)  discount = Exp(power)  held = Mul(strike, discount)
    """
    for n in (1, 2):
        nodes += f"s{n} = Mul(d{n}, root_half)  e{n} = Erf(s{n})  h{n} = Mul(e{n}, half) "
        nodes += f"p{n} = Add(h{n}, half) "
    nodes += """
        gain = Mul(spot, p1)  price = Mul(held, p2)  call = Sub(gain, price)
        forward = Sub(held, spot)  put = Add(call, forward)
    """
    constants = {"volatility": volatility, "drift": rate + 0.5 * volatility**2, "decay": -rate}
    constants |= {"half": 0.5, "root_half": math.sqrt(0.5)}
    return Graph(nodes, inputs, constants, dict.fromkeys(["call", "put"], inputs["spot"].shape))


IDIOMS = [
    Idiom("bias_gelu", bias_gelu),
    Idiom("softmax", softmax),
    Idiom("add_layernorm", partial(add_layernorm, fused=True), "fused"),
    Idiom("add_layernorm", partial(add_layernorm, fused=False), "standard"),
    Idiom("linear", linear),
    Idiom("attention", partial(attention, operator="standard"), "standard"),
    Idiom("attention", partial(attention, operator="multi-head"), "multi-head"),
    Idiom("attention", partial(attention, operator="grouped"), "grouped"),
    Idiom("black_scholes", black_scholes),
]
