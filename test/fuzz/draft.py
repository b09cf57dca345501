"""The state that all parts of one random program share: its dice, sizes and top-level text."""

import random
from dataclasses import dataclass
from typing import Any

from terms import SHRINK, TYPES, Number

# Of vectors, register tiles, groups of threads, chunks of folds and tiles in time.
WIDTHS = [2, 4, 6, 8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 144, 192, 256, 272, 512, 1024, 2048]
WIDTHS += [4096, 8192, 16384, 32768, 65536, 131072]
USUAL_TYPES = ["f32"] * 12 + ["i32"] * 4 + TYPES


@dataclass(frozen=True)
class Function:
    name: str
    params: list[str]  # their types; a float argument must be SMALL
    type: str
    bound: int


class Draft:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.names = 0
        self.type: str = self.pick(*USUAL_TYPES)
        self.max_points: int = self.pick(*[2000] * 5, *[20_000] * 4, 300_000)  # of one loop nest
        # Tidy kernels have the plain subscripts that contractions and fused rows need.
        self.tidiness: float = self.pick(0, 0.7, 0.95)
        self.carelessness = 0.1 if self.chance(0.1) else 0  # about keeping a subscript in bounds
        self.sizes: dict[str, int] = {}  # with the scalar inputs that extents and loops use
        self.imports: list[str] = []
        self.declarations = [SHRINK]
        self.functions: list[Function] = []
        self.tolerance = (0.0, 0.0)

    def pick(self, *options: Any) -> Any:
        return self.random.choice(options)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def name(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def some_type(self) -> str:
        return self.type if self.chance(0.75) else self.pick(*USUAL_TYPES)

    def tolerate(self, absolute: float, relative: float) -> None:
        self.tolerance = (max(self.tolerance[0], absolute), max(self.tolerance[1], relative))

    def need(self, file: str) -> None:
        if file not in self.imports:
            self.imports.append(file)

    def declare(self, word: str, value: str) -> str:
        """A `const` or a `type`."""
        name = self.name("K" if word == "const" else "T")
        self.declarations.append(f"{word} {name} = {value}")
        return name

    def draw_sizes(self, names: str, is_aligned: bool) -> list[Number]:
        """Their product is within `max_points`. Some programs have one long side."""
        room, is_even = self.max_points, self.chance(0.6)
        for left, name in enumerate(self.random.sample(names, len(names))):
            most = min(room, 2 * room ** (1 / (len(names) - left))) if is_even else room
            nudges = [0, 0, 8] if is_aligned else [-1, 0, 1]
            widths = [width for width in WIDTHS if not is_aligned or width % 8 == 0]
            options = [w + nudge for w in widths for nudge in nudges if w + nudge <= most] or [1]
            same = [size for size in self.sizes.values() if size <= most]
            size = self.pick(*options, *options[-6:], *options[-3:])
            if self.chance(0.2):
                size = self.pick(0, 1, 1, *same, *same)
            self.sizes[name] = size
            room = max(room // max(size, 1), 3)
        return [Number(name, self.sizes[name], self.sizes[name], name) for name in names]
