"""The one criterion for a right answer, for Kiln and its peers alike.

An element passes when |got - want| <= abs + rel * |want|, with the spec's own tolerance. NaN
matches only NaN, an infinity only itself, and an integer only itself.
"""

import re
from pathlib import Path

import numpy as np

from bench.arrays import Array, Arrays, Values

Tolerance = tuple[float, float]

DEFAULT_TOLERANCE = (1e-5, 1e-4)
F16_TOLERANCE = (2e-3, 2e-3)
BF16_TOLERANCE = (2e-2, 2e-2)


class Failure(Exception):
    """A contender that did not compile, did not run, or gave a wrong answer."""


def tolerance_of(source: Path, types: dict[str, str]) -> Tolerance:
    stated = re.search(r"^@tolerance\(abs = (\S+), rel = (\S+)\)", source.read_text(), re.MULTILINE)
    if stated:
        return float(stated[1]), float(stated[2])
    if types.get("T") == "bf16":
        return BF16_TOLERANCE
    return F16_TOLERANCE if "f16" in types.values() else DEFAULT_TOLERANCE


def compare(arrays: Arrays, name: str, got: Array, want: Array, tolerance: Tolerance) -> None:
    xp = arrays.xp
    if tuple(got.shape) != tuple(want.shape):
        raise Failure(f"{name} has shape {tuple(got.shape)}, not {tuple(want.shape)}")
    if "float" in str(got.dtype):
        got, want = arrays.cast(got, "f64"), arrays.cast(want, "f64")
        with np.errstate(invalid="ignore"):
            near = abs(got - want) <= tolerance[0] + tolerance[1] * abs(want)
        right = (near & xp.isfinite(want)) | (got == want) | (xp.isnan(got) & xp.isnan(want))
    else:
        right = got == want
    if right.all():
        return
    wrong = ~right.reshape(-1)
    first = int(arrays.cast(wrong, "i32").argmax())
    place = [int(i) for i in np.unravel_index(first, tuple(got.shape))]
    raise Failure(
        f"{int(wrong.sum())} of {len(wrong)} elements are wrong, first {name}{place or ''} = "
        f"{got.reshape(-1)[first].item()}, not {want.reshape(-1)[first].item()}"
    )


def compare_folder(arrays: Arrays, folder: Path, expected: Values, tolerance: Tolerance) -> None:
    """Raises Failure unless the folder has a right NAME.npy for each expected result."""
    for name, want in expected.items():
        path = folder / f"{name}.npy"
        if not path.exists():
            raise Failure(f"no result '{name}' was written")
        compare(arrays, name, arrays.load(path), want, tolerance)
