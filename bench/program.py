"""What the benchmark knows about a program, and how it reaches that program's data.

Programs come in families. A family is a package here, with modules of the same names for sizes,
inputs, oracles and each library's idioms, and a folder of specs under examples/.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.arrays import Arrays, Values, is_scalar

# A spec's sizes and integer inputs, and, as strings, its element types.
Sizes = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
SPEC_FOLDERS = {"twelve": "examples/specs", "further": "examples/further"}
ROUTES = ["dispatch", "interpreter", "fused"]
ELEMENT_BYTES = {"f16": 2, "bf16": 2, "f32": 4}


def parse_sizes(text: str) -> Sizes:
    """Reads "M=4 T=f16"."""
    pairs = (word.split("=") for word in text.split())
    return {name: int(value) if value.isdigit() else value for name, value in pairs}


def types_of(sizes: Sizes) -> dict[str, str]:
    return {name: value for name, value in sizes.items() if isinstance(value, str)}


@dataclass(frozen=True)
class Cost:
    held: int  # bytes of inputs and outputs
    flops: int  # arithmetic operations, with an exp, a log or the like as one
    moved: int | None = None  # bytes that must pass through memory, if that is not `held`
    integer_product: bool = False  # its rate is that of no float type


@dataclass(frozen=True)
class Workload:
    name: str  # the spec's name, and perhaps a dash and a variant
    cost: Callable[..., Cost]
    cpu: str | None
    gpu: str
    # For the checks, between commas: empty where that means something, 1, primes, and both sides
    # of vector, tile and group widths. Those marked ! are also checked with the sizes fixed.
    awkward: str = ""
    tiny: str | None = None  # by default the last awkward sizes
    prime: str | None = None  # near the CPU's
    tenfold: str | None = None  # ten times the CPU's work
    fused: bool = False  # it should need no full-size intermediate
    spelling: str | None = None  # the kernel SPEC_SPELLING, in the same file, means the same
    family: str = "twelve"

    @property
    def spec(self) -> str:
        return self.name.partition("-")[0]

    @property
    def source(self) -> Path:
        return ROOT / SPEC_FOLDERS[self.family] / f"{self.spec}.kiln"

    @property
    def kernels(self) -> list[str]:
        return [self.spec, f"{self.spec}_{self.spelling}"] if self.spelling else [self.spec]

    @property
    def loops(self) -> bool:
        """Whether it runs its stages many times, so that the routes differ."""
        return not parse_sizes(self.gpu).keys().isdisjoint({"steps", "L"})

    @property
    def in_mean(self) -> bool:
        return self.name == self.spec

    def usual_sizes(self, on_gpu: bool, tiny: bool) -> Sizes:
        sizes = parse_sizes(self.gpu if on_gpu else self.cpu or self.gpu)
        small = parse_sizes(self.tiny or self.awkward.split(",")[-1])
        return small | types_of(sizes) if tiny else sizes

    def function(self, module: str) -> Callable[..., Values]:
        return getattr(importlib.import_module(f"bench.{self.family}.{module}"), self.spec)

    def make_inputs(self, arrays: Arrays, sizes: Sizes) -> Values:
        arrays.seed(1)
        return self.function("inputs")(arrays, **sizes)

    def make_expected(self, arrays: Arrays, inputs: Values) -> Values:
        """Widens the inputs first, so that all arithmetic is in 64 bits."""
        wide = {name: v if is_scalar(v) else arrays.widen(v) for name, v in inputs.items()}
        return self.function("oracles")(arrays.xp, **wide)
