"""What the generator of random programs knows about the text that it has written.

Every integer operation is exact, so integers may take any value. Floats are kept to whole numbers
of a known bound, so that their sums are exact in any order and any mismatch is a fault.
"""

from dataclasses import dataclass
from math import prod

SIGNED, UNSIGNED = ["i8", "i16", "i32", "i64"], ["u8", "u16", "u32", "u64"]
FLOATS, HALVES = ["f16", "bf16", "f32", "f64"], ["f16", "bf16"]
TYPES = [*SIGNED, *UNSIGNED, *FLOATS, "bool"]

TINY = 3  # the bound of most inputs
SMALL = 200  # whole numbers that every float type holds
FACTOR = 2000  # whose product is still EXACT
EXACT = 1 << 22  # an f32 holds the sum of two of these
ANY = 1 << 64  # the bound of a float that need not even be whole


@dataclass(frozen=True)
class Number:
    """An i64 expression, and what it lies between."""

    text: str
    lo: int
    hi: int
    size: str = ""  # that it measures, or runs along


@dataclass(frozen=True)
class Index(Number):
    range: str = ""  # its declaration
    count: int = 1  # of its values, at most


@dataclass(frozen=True)
class Value:
    text: str
    bound: int = ANY  # on its magnitude, if it is a finite float


@dataclass(eq=False)
class Tensor:
    name: str
    type: str
    shape: list[Number]
    bound: int = SMALL
    is_mutable: bool = False

    def at(self, *places: Number | str) -> str:
        return self.name + brackets([p if isinstance(p, str) else p.text for p in places])


Scope = list[Index]


def brackets(items: list[str]) -> str:
    return f"[{', '.join(items)}]" if items else ""


def ranges(scope: Scope) -> str:
    return brackets([index.range for index in scope])


def constant(value: int) -> Number:
    return Number(str(value), value, value)


def shifted(number: Number, by: int) -> Number:
    text = f"{number.text} {'-' if by < 0 else '+'} {abs(by)}" if by else number.text
    return Number(text, number.lo + by, number.hi + by, number.size)


def points(scope: Scope) -> int:
    return prod(max(index.count, 1) for index in scope)


def elements(shape: list[Number]) -> int:
    return prod(max(extent.lo, 1) for extent in shape)


def bits_of(type: str) -> int:
    return int(type.lstrip("biuf"))


def limits_of(type: str) -> tuple[int, int]:
    lowest = -(1 << bits_of(type) - 1) if type in SIGNED else 0
    return lowest, lowest + (1 << bits_of(type)) - 1


def narrower(type: str) -> list[str]:
    """The types that widen to this one with no cast, itself included."""
    kind = next((kind for kind in (SIGNED, UNSIGNED, FLOATS) if type in kind), [])
    return [other for other in kind if bits_of(other) < bits_of(type)] + [type]


def limited(value: Value, type: str, bound: int) -> Value:
    """Brings a float within the bound, in a way that still depends on its low digits."""
    if type not in FLOATS or value.bound <= bound:
        return value
    if value.bound <= EXACT and value.bound // 8 + 8 <= bound and type != "f64":
        return Value(f"{type}(shrink({value.text}))", value.bound // 8 + 8)
    return Value(f"{type}(i32({value.text}) % 7 - 3)", TINY)


def rounded(value: Value, type: str) -> Value:
    """Casts a value of the same kind. A half may round up."""
    grows = type in HALVES and value.bound > SMALL
    return Value(f"{type}({value.text})", value.bound + grows * (value.bound // 64))


SHRINK = "fn shrink(x: f32) -> f32 = x - 7.0 * floor(x * 0.125)"
