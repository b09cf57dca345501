"""The tensors that a random kernel or function can see, and indices and subscripts for them.

The sizes are drawn first, so accesses can be kept in bounds and the interpreter's work limited.
"""

from abc import ABC, abstractmethod

from draft import Draft
from terms import (
    ANY,
    SMALL,
    TINY,
    Index,
    Number,
    Scope,
    Tensor,
    Value,
    constant,
    elements,
    points,
    shifted,
)

MAX_INPUTS = 10


class Accesses(ABC):
    def __init__(self, draft: Draft, extents: list[Number]) -> None:
        """A function has no extents, and so only scalars."""
        self.draft, self.pick, self.chance = draft, draft.pick, draft.chance
        self.extents = extents
        self.inputs: list[Tensor] = []
        self.visible: list[Tensor] = []
        self.rulers = [self.new_input([extent]) for extent in extents]  # they declare the sizes

    @abstractmethod
    def value(self, type: str, scope: Scope, depth: int) -> Value: ...

    def add_input(self, tensor: Tensor) -> Tensor:
        self.inputs.append(tensor)
        self.visible.insert(0, tensor)
        return tensor

    def plain_input(self, type: str, shape: list[Number]) -> Tensor:
        return self.add_input(Tensor(self.draft.name("x"), type, shape, TINY))

    def new_input(self, shape: list[Number]) -> Tensor:
        """The first letter of its name says what it holds: see cases.py."""
        tensor = self.plain_input(self.draft.some_type(), shape)
        if self.chance(0.2):
            tensor.is_mutable, tensor.bound = True, SMALL
        elif self.chance(0.15 if "f" in tensor.type else 0.5):
            tensor.name, tensor.bound = self.draft.name("w"), ANY
        return tensor

    def some_extent(self) -> Number:
        a, b = self.pick(*self.extents), self.pick(*self.extents)
        if self.chance(0.75):
            return a
        options = [shifted(a, by) for by in (1, 1, 2, -1, -2) if a.lo + by >= 0]
        for text, size in (
            (f"2 * {a.text}", 2 * a.lo),
            (f"({a.text} + 1) / 2", (a.lo + 1) // 2),
            (f"{a.text} * {b.text}", a.lo * b.lo),
            (f"min({a.text}, {b.text})", min(a.lo, b.lo)),
        ):
            options.append(Number(text, size, size, a.size))
        return self.pick(*options, constant(self.pick(1, 2, 3, 4, 17)))

    def some_shape(self) -> list[Number]:
        if not self.extents:
            return []
        if self.chance(0.5):
            return self.pick(*self.visible[-3:]).shape
        shape: list[Number] = []
        for _ in range(self.pick(0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, self.pick(4, 5, 8))):
            extent = self.some_extent() if len(shape) < 3 else constant(self.pick(1, 2, 3))
            if elements([*shape, extent]) <= self.draft.max_points:
                shape.append(extent)
        return shape

    def index(self, extent: Number, before: int = 0, after: int = 0) -> Index:
        name, end = self.draft.name("k"), shifted(extent, -after)
        text = f"{name} in {before}..{end.text}" if before else f"{name} < {end.text}"
        return Index(name, before, end.lo - 1, extent.size, text, end.lo - before)

    def indices(self, shape: list[Number]) -> Scope:
        return [self.index(extent) for extent in shape]

    def ragged_indices(self, name: str, width: int, scope: Scope) -> Scope:
        """Prefixes, suffixes, windows, and ranges that data decides."""
        outer = self.pick(*scope)
        at, lo, hi, size = outer.text, outer.lo, outer.hi, outer.size
        start, end = (f"i64({self.value('i32', scope, 0).text})" for _ in range(2))
        options = [
            Index(name, 0, hi, size, f"{name} < {at} + {self.pick(0, 1, 1)}", hi + 1),
            Index(name, 0, hi, size, f"{name} < {at} + 1", hi + 1),
            Index(name, lo, hi + width, size, f"{name} in {at}..{at} + {width}", width),
            Index(name, 0, hi, size, f"{name} in max({at} - {width}, 0)..{at} + 1", width + 1),
            Index(name, 0, 10, size, f"{name} in {start} % 5..{at} % 11", 11),
            Index(name, -2, 36, size, f"{name} in {start} % 5 - 2..{end} % 37", 39),
        ]
        if size:
            last = self.draft.sizes[size] - 1
            options.append(Index(name, lo, last, size, f"{name} in {at}..{size}", last + 1 - lo))
        return options

    def fold_index(self, scope: Scope) -> Index:
        name, width = self.draft.name("j"), self.pick(2, 3, 3, 5, 9, 40 if self.extents else 4)
        options = self.indices(self.extents * 2)
        options.append(Index(name, 0, width - 1, "", f"{name} < {width}", width))
        if scope and not self.chance(self.draft.tidiness * 0.8):
            options += self.ragged_indices(name, width, scope)
        fitting = [i for i in options if points([*scope, i]) <= self.draft.max_points]
        return self.pick(*fitting) if fitting else Index(name, 0, 1, "", f"{name} < 2", 2)

    def position(self, scope: Scope, size: str) -> Number:
        along = [index for index in scope if index.size == size]
        if not scope or self.chance(0.03):
            return constant(self.pick(0, 2))
        a, b = self.pick(*(along if along and self.chance(0.9) else scope)), self.pick(*scope)
        near, end = shifted(a, self.pick(-2, -1, -1, 1, 1, 2)), self.draft.sizes.get(size, 0)
        if self.chance(0.55):
            return a
        if self.chance(self.draft.tidiness):
            return self.pick(a, a, near)
        if self.chance(0.15):
            gathered = self.value(self.pick("i32", "i32", "i64", "u8", "u32", "i16"), scope, 0)
            return Number(f"i64({gathered.text})", -ANY, ANY)
        step = self.pick(2, 3, 4, 16)
        return self.pick(
            *[near] * 5,
            Number(f"{a.text} + {b.text}", a.lo + b.lo, a.hi + b.hi),
            Number(f"{a.text} - {b.text}", a.lo - b.hi, a.hi - b.lo),
            Number(f"{step} * {a.text} + {b.text}", step * a.lo + b.lo, step * a.hi + b.hi),
            Number(f"2 * ({near.text})", 2 * near.lo, 2 * near.hi),
            Number(f"({near.text}) / {step}", near.lo // step, near.hi // step),
            Number(f"({near.text}) % {step}", 0, step - 1),
            Number(f"({a.text} ^ 1)", a.lo - 1, a.hi + 1),
            Number(f"{size or 0} - 1 - {a.text}", end - 1 - a.hi, end - 1 - a.lo),
        )

    def subscript(self, at: Number, extent: Number, guards: list[str] | None) -> str:
        """Keeps it in bounds, if need be by adding to the guards."""
        if (at.lo >= 0 and at.hi < extent.lo) or self.chance(self.draft.carelessness):
            return at.text
        if guards is not None and (extent.lo == 0 or self.chance(0.4)):
            guards += [f"{at.text} >= 0"] * (at.lo < 0 or self.chance(0.5))
            guards.append(f"{at.text} < {extent.text}")
            return at.text
        clamped = f"clamp({at.text}, 0, {extent.text} - 1)"
        lowered = f"min({at.text}, {extent.text} - 1)" if at.lo >= 0 else clamped
        return self.pick(clamped, lowered, f"({at.text}) % ({extent.text})")

    def some_tensor(self, scope: Scope) -> Tensor:
        sizes, tidiness = {index.size for index in scope}, self.draft.tidiness
        fitting = [t for t in self.visible if t.shape and {e.size for e in t.shape} <= sizes]
        if fitting and self.chance(tidiness * 0.7):
            return self.pick(*fitting, *fitting[-2:] * 5)
        if self.extents and self.chance(max(0.25, tidiness)) and len(self.inputs) < MAX_INPUTS:
            along = [e for i in scope for e in self.extents if e.size == i.size][-3:]
            shape = self.draft.random.sample(along, min(len(along), self.pick(0, 1, 1, 2, 2, 2, 3)))
            if elements(shape) <= self.draft.max_points:
                return self.new_input(shape)
        return self.pick(*self.visible, *self.visible[-2:] * 4)
