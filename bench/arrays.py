"""Makes random arrays and moves them to and from files, with NumPy or, on a GPU, with PyTorch.

The workloads' inputs and oracles are written once, in the operations that both libraries spell
alike, and reach the rest through these two classes.
"""

from pathlib import Path
from typing import Any

import numpy as np

Array = Any  # of NumPy, PyTorch or JAX
Values = dict[str, Any]  # a kernel's arguments or results by name: arrays and Python numbers

DTYPES = {
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "i8": "int8",
    "u8": "uint8",
    "i32": "int32",
}


def is_scalar(value: object) -> bool:
    return type(value) in (int, float)


class Arrays:
    """Arrays in host memory. Random ones are f32."""

    xp: Any = np

    def seed(self, seed: int) -> None:
        self.generator = np.random.default_rng(seed)

    def normal(self, *shape: int) -> Array:
        return self.generator.standard_normal(shape, dtype=np.float32)

    def uniform(self, *shape: int) -> Array:
        return self.generator.random(shape, dtype=np.float32)

    def integers(self, element: str, low: int, high: int, *shape: int) -> Array:
        """From `low` up to `high` - 1."""
        return self.cast(self.xp.floor((high - low) * self.uniform(*shape)) + low, element)

    def widen(self, array: Array) -> Array:
        xp = self.xp
        return xp.asarray(array, dtype=xp.float64 if "float" in str(array.dtype) else xp.int64)

    def round_to_bf16(self, array: Array) -> Array:
        bits = self.cast(array, "f32").view(np.uint32)
        return ((bits + 0x8000) & 0xFFFF0000).view(np.float32)

    def cast(self, array: Array, element: str) -> Array:
        """A .npy file cannot hold bf16, so that gives f16 whose values are exact in both."""
        if element == "bf16":
            return self.cast(self.round_to_bf16(array), "f16")
        return self.xp.asarray(array, dtype=getattr(self.xp, DTYPES[element]))

    def load(self, path: Path) -> Array:
        return np.load(path)

    def save(self, path: Path, array: Array) -> None:
        np.save(path, np.asarray(array, order="C"))

    def wait(self) -> None:
        """Returns when all operations so far are complete."""

    def trim(self) -> None:
        """Hands unused memory back, for other processes."""


class TorchArrays(Arrays):
    """Arrays in the memory of a PyTorch device, which becomes the process's default."""

    def __init__(self, device: str) -> None:
        import torch

        torch.set_default_device(device)
        self.xp, self.device = torch, device

    def seed(self, seed: int) -> None:
        self.xp.manual_seed(seed)

    def normal(self, *shape: int) -> Array:
        return self.xp.randn(shape)

    def uniform(self, *shape: int) -> Array:
        return self.xp.rand(shape)

    def round_to_bf16(self, array: Array) -> Array:
        return array.bfloat16()

    def load(self, path: Path) -> Array:
        return self.xp.from_numpy(np.load(path, mmap_mode="c")).to(self.device)

    def save(self, path: Path, array: Array) -> None:
        np.save(path, array.contiguous().cpu().numpy())

    def wait(self) -> None:
        if self.device == "cuda":
            self.xp.cuda.synchronize()

    def trim(self) -> None:
        self.xp.cuda.empty_cache()
