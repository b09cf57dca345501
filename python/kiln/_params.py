"""A kernel's parameters, and how a Python number becomes the bytes of a scalar one."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ROLES = ("scalar", "input", "resident", "inout", "result")  # in the order of KilnRole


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


@dataclass(frozen=True, slots=True)
class Param:
    index: int
    name: str
    role: str
    dtype: str
    declaration: str
    pack: Callable[[Any], bytes] | None  # for a scalar input
    is_written: bool


def make_param(index: int, name: str, role_code: int, code: int, bits: int, shape: str) -> Param:
    role = ROLES[role_code]
    spelling, dtype, pack = TYPES[code, bits]
    prefix = f"{role} " if role in ("resident", "inout") else ""
    declaration = f"{prefix}{name}: {spelling}{shape.replace('[]', '')}"
    is_written = role in ("inout", "result")
    return Param(
        index, name, role, dtype, declaration, pack if role == "scalar" else None, is_written
    )
