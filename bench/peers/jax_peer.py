"""Runs JAX, which takes its threads from the process's affinity and its device from JAX_PLATFORMS.

An idiom takes the inputs, prepares whatever does not depend on one call, and returns the function
to time.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from bench import peers
from bench.arrays import Array, Values, is_scalar
from bench.peers import Run


def compiled(body: Callable[..., Values], **inputs: Any) -> Run:
    """Scalars become constants of the code, and arrays stay arguments."""
    scalars = {name: value for name, value in inputs.items() if is_scalar(value)}
    arrays = {name: value for name, value in inputs.items() if name not in scalars}
    return partial(jax.jit(partial(body, **scalars)), **arrays)


def whole(body: Callable[..., Values], *first: Any, **options: Any) -> Callable[..., Run]:
    return partial(compiled, partial(body, *first, **options))


class Peer(peers.Peer):
    version = f"JAX {jax.__version__}"

    def load_all(self, inputs: Values) -> Values:
        types = {array.dtype.name for array in inputs.values() if not is_scalar(array)}
        jax.config.update("jax_enable_x64", "float64" in types)
        precision = "highest" if "float32" in types else None  # not TF32
        jax.config.update("jax_default_matmul_precision", precision)
        return super().load_all(inputs)

    def load(self, array: Array) -> Array:
        return jnp.array(array)

    def wait(self, results: Values) -> None:
        jax.block_until_ready(results)
