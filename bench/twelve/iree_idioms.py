"""IREE compiles what JAX's idioms lower to."""

from bench.twelve import jax_idioms

# IREE 3.14 cannot compile the scatter that an update in place lowers to.
IDIOMS = [idiom for idiom in jax_idioms.IDIOMS if idiom.name != "in place"]
