"""What differs between array libraries: where an array lies, how to get its DLPack capsule, and how
to make a result like it. PyTorch and JAX are never imported here; they are used if the caller has.
"""

import functools
import sys
from typing import Any

import numpy as np

from ._errors import ArgumentError

CUDA_DEVICES = (2, 13)  # DLPack's codes for device and managed memory
DEFAULT_STREAM = 1  # DLPack's name for CUDA's stream 0

# None for host memory, or else a CUDA device's index and a stream.
Place = tuple[int, int] | None


Made = tuple[Any, object]  # a new array, and its capsule


class Framework:
    """Any library whose arrays have `__dlpack__`."""

    orders_frees = False  # whether memory that Python frees outlives the launches on its stream

    def __init__(self, quick_export: Any = None, is_special: Any = None):
        """The native code tries `quick_export` on each array that is only read and for which
        `is_special` is false, and falls back on `export`. Either may be None."""
        self.hooks = (quick_export, is_special, self.allocate)

    def place(self, array: Any) -> Place:
        kind, index = array.__dlpack_device__()
        return (index, 0) if kind in CUDA_DEVICES else None

    def export(self, array: Any, place: Place) -> object:
        stream = (place[1] or DEFAULT_STREAM) if place and self.place(array) else None
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False)
        except TypeError:  # it predates DLPack 1
            return array.__dlpack__(stream=stream)

    def will_write(self, array: Any) -> None:
        """Is told of each array of the caller's that a kernel writes."""

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str, place: Place) -> Made:
        library = sys.modules.get(type(like).__module__.partition(".")[0])
        if hasattr(like, "__array_namespace__"):
            library = like.__array_namespace__()
        elif not place:
            library = np
        if not library or not hasattr(library, "empty"):
            raise ArgumentError(f"cannot make a {type(like).__name__}: pass each result by name")
        array = library.empty(shape, dtype=getattr(library, dtype))
        return array, FRAMEWORKS[type(array)].export(array, place)


class NumPy(Framework):
    def __init__(self) -> None:
        super().__init__(np.ndarray.__dlpack__)  # which refuses a read-only array

    def place(self, array: Any) -> Place:
        return None

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str, place: Place) -> Made:
        if dtype == "bfloat16":
            raise ArgumentError("NumPy has no type for a bf16 result; use PyTorch or JAX")
        array = np.empty(shape, dtype)
        return array, array.__dlpack__()


class PyTorch(Framework):
    """`Tensor.__dlpack__` takes several microseconds, so this calls what it ends in."""

    orders_frees = True

    def __init__(self, torch: Any):
        self.torch, self.host = torch, torch.device("cpu")
        self.to_dlpack = torch.utils.dlpack.to_dlpack
        self.raw_stream = getattr(torch._C, "_cuda_getCurrentRawStream", self.public_stream)
        super().__init__(self.to_dlpack, lambda array: array.requires_grad or array.is_neg())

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
            raise TypeError("it is a negated view of its memory; use resolve_neg")
        if place and array.is_cuda and self.raw_stream(place[0]) != place[1]:
            return super().export(array.detach(), place)
        return self.to_dlpack(array)

    def will_write(self, array: Any) -> None:
        """Autograd then refuses to use the tensor in place of the values that it had saved."""
        self.torch.autograd.graph.increment_version(array)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str, place: Place) -> Made:
        device = like.device if place else self.host
        array = self.torch.empty(*shape or [()], dtype=getattr(self.torch, dtype), device=device)
        return array, self.to_dlpack(array)


class Jax(Framework):
    """Its arrays never change, but a new one may be filled before anyone has seen it."""

    def __init__(self, jax: Any):
        self.jax = jax
        self.is_host = functools.cache(lambda at: all(d.platform == "cpu" for d in at.device_set))
        self.maker = functools.lru_cache(maxsize=1024)(self.compile_maker)
        super().__init__()

    def place(self, array: Any) -> Place:
        return None if self.is_host(array.sharding) else super().place(array)

    def export(self, array: Any, place: Place) -> object:
        return super().export(array, place) if place else array.__dlpack__()

    def will_write(self, array: Any) -> None:
        raise TypeError("it is written, but arrays of this library cannot change")

    def compile_maker(self, sharding: object, shape: tuple[int, ...], dtype: str) -> Any:
        """A compiled function makes an array ten times faster than `jax.numpy.empty` does."""
        return self.jax.jit(lambda: self.jax.numpy.zeros(shape, dtype), out_shardings=sharding)

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str, place: Place) -> Made:
        make = self.maker(like.sharding, shape, dtype)
        if dtype.endswith("64"):
            with self.jax.enable_x64(True):  # else it would quietly have 32 bits
                array = make()
        else:
            array = make()
        return array, self.export(array, place)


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
