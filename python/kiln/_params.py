"""A kernel's parameters, and how a Python value becomes what the runtime takes for each."""

import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from ._arrays import FRAMEWORKS, Place
from ._errors import ArgumentError

ROLES = ("scalar", "input", "resident", "inout", "result")  # in the order of KilnRole
REFUSALS = (TypeError, ValueError, BufferError, RuntimeError, OverflowError, struct.error)


def pack_bool(value: object) -> bytes:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"expected a bool, but got {value!r}")
    return bytes([bool(value)])


def pack_bfloat16(value: float) -> bytes:
    """Rounds once, to nearest, ties to even."""
    if math.isfinite(value):
        unit = math.ldexp(1, max(math.frexp(value)[1] - 8, -133))
        value = round(float(value) / unit) * unit
    return struct.pack("<f", value)[2:]


def packer(letter: str) -> Callable[[Any], bytes]:
    return struct.Struct("<" + letter).pack


# From DLPack's code and width to a type's name in a spec, its name in Python, and its packer.
TYPES: dict[tuple[int, int], tuple[str, str, Callable[[Any], bytes]]] = {
    **{(0, 8 << n): (f"i{8 << n}", f"int{8 << n}", packer("bhiq"[n])) for n in range(4)},
    **{(1, 8 << n): (f"u{8 << n}", f"uint{8 << n}", packer("BHIQ"[n])) for n in range(4)},
    **{(2, 16 << n): (f"f{16 << n}", f"float{16 << n}", packer("efd"[n])) for n in range(3)},
    (4, 16): ("bf16", "bfloat16", pack_bfloat16),
    (6, 8): ("bool", "bool", pack_bool),
}


class Param:
    def __init__(self, name: str, role: int, code: int, bits: int, shape: str):
        self.name, self.role = name, ROLES[role]
        spelling, self.dtype, self.pack = TYPES[code, bits]
        prefix = f"{self.role} " if self.role in ("resident", "inout") else ""
        self.declaration = f"{prefix}{name}: {spelling}{shape.replace('[]', '')}"

    def export(self, value: Any, place: Place) -> object:
        """Gives the bytes of a scalar, or the DLPack capsule of an array."""
        try:
            if self.role == "scalar":
                return self.pack(value)
            framework = FRAMEWORKS[type(value)]
            capsule = framework.export(value, place)
            if self.role in ("inout", "result"):
                framework.will_write(value)
            return capsule
        except REFUSALS as error:
            reason = "it is missing" if value is None else error
            raise ArgumentError(f"cannot pass '{self.declaration}': {reason}") from None
