"""The twelve workloads of examples/specs: sizes, inputs, oracles, and each peer's idioms."""
