"""The workloads: each one's sizes on a CPU and on a GPU, and the least work that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench import inputs, oracles
from bench.arrays import Arrays, Values

# A spec's sizes and integer inputs, and, as strings, its element types.
Sizes = dict[str, Any]

ROUTES = ["dispatch", "interpreter", "fused"]
ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4}


def parse_sizes(text: str) -> Sizes:
    """Reads "M=4 T=f16"."""
    pairs = (word.split("=") for word in text.split())
    return {name: int(value) if value.isdigit() else value for name, value in pairs}


def types_of(sizes: Sizes) -> dict[str, str]:
    return {name: value for name, value in sizes.items() if isinstance(value, str)}


def make_inputs(arrays: Arrays, spec: str, sizes: Sizes) -> Values:
    arrays.seed(1)
    return getattr(inputs, spec)(arrays, **sizes)


def make_expected(arrays: Arrays, spec: str, values: Values) -> Values:
    return oracles.evaluate(arrays.xp, getattr(oracles, spec), values)


@dataclass(frozen=True)
class Cost:
    held: int  # bytes of inputs and outputs
    flops: int  # arithmetic operations, with an exp, a log or the like as one
    moved: int | None = None  # bytes that must pass through memory, if that is not `held`


def linear_cost(M: int, N: int, K: int, T: str = "f32") -> Cost:
    return Cost(ELEMENT_BYTES[T] * (M * K + N * K + N + M * N), 2 * M * N * K)


def attention_cost(H: int, S: int, E: int, T: str = "f32") -> Cost:
    return Cost(ELEMENT_BYTES[T] * 4 * H * S * E, 2 * H * S * (S + 1) * E)


def pagerank_cost(V: int, E: int, steps: int) -> Cost:
    return Cost(4 * (E + 3 * V), steps * (E + 4 * V), steps * 4 * (E + 4 * V))


def decode_cost(
    L: int, D: int, H: int, G: int, E: int, F: int, V: int, S: int, pos: int, W: str
) -> Cost:
    weights = V * D + D + L * D * (2 + 2 * H * E + 2 * G * E + 3 * F)
    fixed, each_position = ELEMENT_BYTES[W] * weights + 4 * V, 8 * L * G * E
    flops = 2 * weights + 4 * L * H * E * (pos + 1)
    return Cost(fixed + each_position * S, flops, fixed + each_position * (pos + 1))


@dataclass(frozen=True)
class Workload:
    name: str  # the spec's name, and perhaps a dash and a variant
    cost: Callable[..., Cost]
    cpu: str | None
    gpu: str
    tiny: str  # for trying the benchmark itself
    fused: bool = False  # it should need no full-size intermediate

    @property
    def spec(self) -> str:
        return self.name.partition("-")[0]

    @property
    def loops(self) -> bool:
        """Whether it runs its stages many times, so that the routes differ."""
        return not parse_sizes(self.gpu).keys().isdisjoint({"steps", "L"})

    @property
    def in_mean(self) -> bool:
        return self.name == self.spec


DECODE_135M = "L=30 D=576 H=9 G=3 E=64 F=1536 V=49152 S=512 pos=255 W=bf16"
DECODE_1B = "L=16 D=2048 H=32 G=8 E=64 F=8192 V=128256 S=512 pos=255 W=bf16"
DECODE_TINY = "L=2 D=32 H=4 G=2 E=8 F=48 V=100 S=16 pos=9 W=bf16"

WORKLOADS = [
    Workload(
        "bias_gelu",
        lambda M, N: Cost(4 * (2 * M * N + N), 10 * M * N),
        cpu="M=4096 N=2048",
        gpu="M=16384 N=8192",
        tiny="M=16 N=64",
        fused=True,
    ),
    Workload(
        "softmax",
        lambda M, N: Cost(8 * M * N, 5 * M * N),
        cpu="M=8192 N=1024",
        gpu="M=32768 N=4096",
        tiny="M=16 N=64",
        fused=True,
    ),
    Workload(
        "add_layernorm",
        lambda M, N: Cost(4 * (3 * M * N + 2 * N), 8 * M * N),
        cpu="M=8192 N=1024",
        gpu="M=32768 N=4096",
        tiny="M=16 N=64",
        fused=True,
    ),
    Workload(
        "linear",
        linear_cost,
        cpu="M=1024 N=1024 K=1024",
        gpu="M=4096 N=4096 K=4096 T=f16",
        tiny="M=32 N=48 K=64",
    ),
    Workload(
        "attention",
        attention_cost,
        cpu="H=8 S=1024 E=64",
        gpu="H=32 S=4096 E=128 T=f16",
        tiny="H=2 S=64 E=64",
        fused=True,
    ),
    Workload(
        "harris",
        lambda H, W: Cost(4 * H * W + 4 * (H - 4) * (W - 4), 32 * H * W),
        cpu="H=1536 W=2560",
        gpu="H=8192 W=8192",
        tiny="H=24 W=40",
        fused=True,
    ),
    Workload(
        "heat",
        lambda H, W, steps: Cost(8 * H * W, 7 * H * W * steps),
        cpu="H=1024 W=1024 steps=100",
        gpu="H=1024 W=1024 steps=1000",
        tiny="H=24 W=40 steps=10",
    ),
    Workload(
        "black_scholes",
        lambda N: Cost(20 * N, 25 * N),
        cpu=f"N={2**22}",
        gpu=f"N={2**26}",
        tiny="N=1000",
        fused=True,
    ),
    Workload(
        "pagerank",
        pagerank_cost,
        cpu=f"V={2**18} E={2**22} steps=20",
        gpu=f"V={2**20} E={2**24} steps=20",
        tiny="V=200 E=800 steps=4",
    ),
    Workload(
        "kmeans",
        lambda N, D, K: Cost(4 * (N * D + N + 2 * K * D), 2 * N * D * K),
        cpu=f"N={2**17} D=32 K=64",
        gpu=f"N={2**22} D=32 K=64",
        tiny="N=500 D=8 K=6",
    ),
    Workload(
        "cg",
        lambda N, steps: Cost(8 * N * N, 15 * N * N * steps),
        cpu="N=256 steps=200",
        gpu="N=256 steps=200",
        tiny="N=24 steps=20",
    ),
    Workload("decode", decode_cost, cpu=DECODE_135M, gpu=DECODE_135M, tiny=DECODE_TINY),
    Workload("decode-1b", decode_cost, cpu=None, gpu=DECODE_1B, tiny=DECODE_TINY),
]
