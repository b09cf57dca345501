"""IREE compiles what JAX's idioms lower to."""

from bench.twelve.jax_idioms import IDIOMS as IDIOMS
