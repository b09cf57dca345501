"""What differs between array libraries: where an array lies, how to get its DLPack capsule, and how
to make a result like it. PyTorch and JAX are never imported here; they are used if the caller has.
"""

import sys
from typing import Any

import numpy as np

CUDA_DEVICES = (2, 13)  # DLPack's codes for device and managed memory
DEFAULT_STREAM = 1  # DLPack's name for CUDA's stream 0

# None for host memory, or else a CUDA device's index and a stream.
Place = tuple[int, int] | None


class Framework:
    """Any library whose arrays have `__dlpack__`."""

    writable = True
    orders_frees = False  # whether memory that Python frees outlives the launches on its stream

    def place(self, array: Any) -> Place:
        kind, index = array.__dlpack_device__()
        return (index, 0) if kind in CUDA_DEVICES else None

    def export(self, array: Any, place: Place) -> object:
        stream = (place[1] or DEFAULT_STREAM) if place and self.place(array) else None
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # it predates DLPack 1
            return array.__dlpack__(stream=stream)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if not hasattr(like, "__array_namespace__"):
            return np.empty(shape, dtype)
        library = like.__array_namespace__()
        return library.empty(shape, dtype=getattr(library, dtype), device=like.device)


class NumPy(Framework):
    def place(self, array: Any) -> Place:
        return None

    def export(self, array: Any, place: Place) -> object:
        if array.flags.writeable:
            return array.__dlpack__()
        return super().export(array, None)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if dtype == "bfloat16":
            raise TypeError("NumPy has no bfloat16; use PyTorch or JAX")
        return np.empty(shape, dtype)


class PyTorch(Framework):
    """`Tensor.__dlpack__` takes several microseconds, so this calls what it ends in."""

    orders_frees = True

    def __init__(self, torch: Any):
        self.torch = torch
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        self.raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", self.public_stream)

    def public_stream(self, index: int) -> int:
        return self.torch.cuda.current_stream(index).cuda_stream

    def place(self, array: Any) -> Place:
        if not array.is_cuda:
            return None
        index = array.get_device()
        return index, self.raw_stream(index)

    def export(self, array: Any, place: Place) -> object:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise TypeError("it requires a gradient, and kernels give none; use detach or no_grad")
        if array.is_neg():
            raise TypeError("it is a negated view; use resolve_neg")
        if place and array.is_cuda and self.raw_stream(place[0]) != place[1]:
            return super().export(array.detach(), place)
        return self.to_dlpack(array)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return like.new_empty(shape, dtype=getattr(self.torch, dtype))


class Jax(Framework):
    """Its arrays never change, but a new one may be filled before anyone has seen it."""

    writable = False

    def __init__(self, jax: Any):
        self.jax = jax
        self.hosts: dict[object, bool] = {}  # by sharding

    def is_on_host(self, array: Any) -> bool:
        sharding = array.sharding
        if sharding not in self.hosts:
            self.hosts[sharding] = [d.platform for d in sharding.device_set] == ["cpu"]
        return self.hosts[sharding]

    def place(self, array: Any) -> Place:
        return None if self.is_on_host(array) else super().place(array)

    def export(self, array: Any, place: Place) -> object:
        return super().export(array, place)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        if dtype.endswith("64") and not self.jax.config.jax_enable_x64:
            with self.jax.enable_x64(True):  # else it would quietly have 32 bits
                return self.allocate(like, shape, dtype)
        if self.is_on_host(like) or not shape:
            return self.jax.device_put(np.empty(shape, self.jax.numpy.dtype(dtype)), like.device)
        return self.jax.numpy.empty(shape, dtype, device=like.device)


class Frameworks(dict[type, Framework]):
    """Gives the framework of a type of array, and remembers it."""

    def __missing__(self, kind: type) -> Framework:
        torch, jax = sys.modules.get("torch"), sys.modules.get("jax")
        if issubclass(kind, np.ma.MaskedArray):
            raise TypeError("a kernel would ignore its mask")
        if issubclass(kind, np.ndarray):
            self[kind] = NumPy()
        elif torch and issubclass(kind, torch.Tensor):
            self[kind] = PyTorch(torch)
        elif jax and issubclass(kind, jax.core.Tracer):
            raise TypeError("it is being traced; call the kernel outside jit, or by pure_callback")
        elif jax and issubclass(kind, jax.Array):
            self[kind] = Jax(jax)
        elif hasattr(kind, "__dlpack__"):
            self[kind] = Framework()
        else:
            raise TypeError(f"expected an array with __dlpack__, but got a {kind.__name__}")
        return self[kind]


FRAMEWORKS = Frameworks()
