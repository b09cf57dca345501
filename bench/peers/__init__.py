"""The libraries that Kiln is timed beside, and what the module of each must offer.

LIBRARY_peer.py here knows how to run a library, and LIBRARY_idioms.py in a family holds that
family's programs for it. Only a peer's own process imports either: see __main__.py.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Array, Values, is_scalar

Run = Callable[[], Values]
Offer = tuple[str, str, Callable[[], Run]]  # a contender, an idiom's name, and what compiles it


@dataclass(frozen=True)
class Library:
    name: str
    contenders: tuple[str, ...]
    specs: tuple[str, ...] | None = None  # that it applies to, if not all; then on a CPU alone

    def applies(self, spec: str, device: str) -> bool:
        return self.specs is None or (spec in self.specs and device == "cpu")


NETWORK_LAYERS = ("bias_gelu", "softmax", "add_layernorm", "linear", "attention")
LOOP_FREE = (*NETWORK_LAYERS, "harris", "black_scholes", "kmeans")
LIBRARIES = [
    Library("torch", ("eager", "compile")),
    Library("jax", ("jax",)),
    Library("halide", ("halide",), ("harris", "heat")),
    Library("iree", ("iree",), (*LOOP_FREE, "heat", "cg")),
    Library("onnxruntime", ("onnxruntime",), (*NETWORK_LAYERS, "black_scholes")),
]
PEERS = [contender for library in LIBRARIES for contender in library.contenders]
FRAMEWORKS = ["eager", "compile", "jax"]


@dataclass(frozen=True)
class Idiom:
    """One way to write a spec for a library."""

    spec: str
    function: Callable[..., Any]
    name: str = ""
    devices: str = "cpu gpu"


class Peer:
    """Made anew for each workload. As it stands, it suits a library that takes NumPy arrays."""

    version: str

    def __init__(self, library: str, device: str, threads: int, cache: Path) -> None:
        self.library, self.device, self.threads, self.cache = library, device, threads, cache
        self.start()

    def start(self) -> None:
        """Sets the library's options."""

    def load_all(self, inputs: Values) -> Values:
        return {name: v if is_scalar(v) else self.load(v) for name, v in inputs.items()}

    def load(self, array: Array) -> Array:
        return np.array(array)

    def to_numpy(self, result: Array) -> Array:
        return np.asarray(result)

    def wait(self, results: Values) -> None:
        """Returns when they are complete."""

    def offers(self, idiom: Any, inputs: Values) -> Iterator[Offer]:
        yield self.library, idiom.name, partial(idiom.function, **inputs)
