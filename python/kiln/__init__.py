"""Compiles Kiln specs, and calls their kernels on NumPy, PyTorch or JAX arrays without copies.

>>> twice = kiln.compile("kernel twice(x: f32[N]) -> (y: f32[N]) { y[i] = 2.0 * x[i] }")
>>> twice(numpy.ones(3, numpy.float32))
array([2., 2., 2.], dtype=float32)
"""

from ._core import version as __version__
from ._errors import ArgumentError, CompileError, Error, FaultError
from ._kernel import Kernel
from ._library import Library, compile, load

__all__ = [
    "ArgumentError",
    "CompileError",
    "Error",
    "FaultError",
    "Kernel",
    "Library",
    "__version__",
    "compile",
    "load",
]
