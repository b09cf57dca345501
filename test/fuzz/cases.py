"""A spec with all that decides its run. Stored, it is a lit test.

Inputs are made from the entry kernel's parameters, so a case stays whole when its text or sizes are
edited. The first letter of a parameter's name says what it holds:

  x  whole numbers from -3 to 3, and now and then a NaN or an infinity
  w  any values of its type, often those at its limits
  o  offsets that rise to the size B, as in a sparse matrix
  g  subscripts below the size A
  n  the value of that name among the sizes
"""

import json
import platform
import random
import re
import zlib
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from programs import Program
from terms import FLOATS, SIGNED, bits_of, limits_of

# What stands above this line is written to a file of its own, and imported.
IMPORT_MARK = "# ---- The above is imported ----\n"
PARAMETER = re.compile(r"  (?:inout |resident )?([xwogn]\d+): (\w+)(?:\[(.*)\])?,")
RUN_LINE = "# RUN: %python -B %root/test/fuzz/fuzz.py replay %s --work %t"
X86 = ["x86-64", "x86-64-v2", "x86-64-v3", "x86-64-v3"] if platform.machine() == "x86_64" else []
PROCESSORS = {"cpu": ["host", "host", "host", *X86], "cuda": ["sm_80", "sm_90a", "sm_90a"]}
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, 0, 0.5, -0.5, 1.5, 2.5, 255.5, 65504, 65520, 2.0**31]


def wide_values(type: str, count: int, dice: np.random.Generator) -> Any:
    if type in FLOATS:  # never subnormal, even as f16
        values = dice.choice([-1, 1], count) * 2 ** dice.uniform(-8, dice.choice([15, 70]), count)
        special = dice.choice(SPECIAL_FLOATS[dice.choice([0, 3]) :], count)
    else:
        (lowest, highest), dtype = limits_of(type), f"{type[0]}{bits_of(type) // 8}"
        values = dice.integers(lowest, highest, count, dtype, endpoint=True)
        values >>= dice.integers(0, bits_of(type), count, dtype) * (dice.random(count) < 0.5)
        special = dice.choice(np.array([lowest, highest, 0, 1, max(lowest, -1)], dtype), count)
    return np.where(dice.random(count) < 0.2, special, values)


def small_values(type: str, count: int, dice: np.random.Generator) -> Any:
    values = dice.integers(-3 if type in SIGNED + FLOATS else 0, 4, count, np.int8)
    if type not in FLOATS:
        return values
    floats = values.astype(np.float32)
    if count and dice.random() < 0.06:
        floats[dice.integers(count)] = dice.choice(SPECIAL_FLOATS[:3])
    return floats


@dataclass(frozen=True)
class Case:
    text: str
    seed: int  # of the inputs
    sizes: dict[str, int]
    fixed: list[str]  # the sizes and scalar inputs that -D gives
    defines: dict[str, str]
    target: str
    route: str = "auto"
    schedule: int = 0  # KILN_SCHEDULE
    threads: int = 1
    processor: str = ""
    only_lowers: bool = False

    def values_of(self, name: str, type: str, count: int) -> Any:
        dice = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        if type == "bool":
            return dice.random(count) < dice.choice([0.02, 0.5, 0.98])
        if name[0] == "n":
            return np.array([self.sizes[name]])
        skewed = name[0] in "og" and dice.random(count) ** dice.choice([1, 8])
        if name[0] == "o":
            return np.sort(skewed * (self.sizes["B"] + 1)).astype(np.int32)
        if name[0] == "g":
            return np.array(skewed * self.sizes["A"], np.int32)
        return (wide_values if name[0] == "w" else small_values)(type, count, dice)

    def inputs(self) -> dict[str, Any]:
        aliases = dict(re.findall(r"^type (\w+) = (\w+)", self.text, re.M)) | self.defines
        arrays = {}
        for name, type, extents in PARAMETER.findall(self.text.rpartition("kernel fuzz(")[2]):
            shape = eval(f"[{extents.replace('/', '//')}]", dict(self.sizes))
            count = int(np.prod(shape))
            arrays[name] = self.values_of(name, aliases.get(type, type), count).reshape(shape)
        return arrays

    def write(self, folder: Path) -> tuple[list[str], list[str]]:
        """Gives the words that name the spec and its -D options, and those for its inputs."""
        folder.mkdir(parents=True, exist_ok=True)
        imported, mark, own = self.text.rpartition(IMPORT_MARK)
        if mark:
            (folder / "imported.kiln").write_text(imported)
        (folder / "fuzz.kiln").write_text('import "imported.kiln"\n' * bool(mark) + own)
        defines: dict[str, Any] = {n: v for n, v in self.defines.items() if f" {n} = " in self.text}
        defines |= {name: self.sizes[name] for name in self.fixed if name.isupper()}
        arguments = []
        for name, array in self.inputs().items():
            if name in self.fixed:
                defines[name] = array.item()
            else:
                np.save(folder / name, array)
                arguments.append(f"{name}={folder / name}.npy")
        options = [word for name, value in defines.items() for word in ("-D", f"{name}={value}")]
        return [str(folder / "fuzz.kiln"), *options], arguments

    def target_options(self) -> list[str]:
        processor = ["--cpu" if self.target == "cpu" else "--gpu", self.processor]
        return ["--target", self.target, "--route", self.route, *processor * bool(self.processor)]

    def as_test(self, failure: str) -> str:
        settings = {name: value for name, value in asdict(self).items() if name != "text"}
        said = "".join(f"# {line}\n" for line in failure.splitlines())
        return f"{said}{RUN_LINE}\n# case: {json.dumps(settings)}\n{self.text}"


def read_case(path: Path) -> Case:
    settings, _, text = path.read_text().partition("# case: ")[2].partition("\n")
    return Case(text, **json.loads(settings))


def draw_case(seed: int, target: str) -> Case:
    program, dice = Program(seed), random.Random(f"options {seed}")
    declarations, defines = program.declarations, {}
    for word, name, value in re.findall(r"^(const|type) (\w+) = (.*)", declarations, re.M):
        if dice.random() < 0.3:  # it has its value only through -D
            defines[name], other = value, "5" if word == "const" else "f64"
            declarations = declarations.replace(f" {name} = {value}\n", f" {name} = {other}\n")
    mark = IMPORT_MARK * (dice.random() < 0.2)
    share_fixed = dice.choice([0, 0.5, 1, 1])
    is_looping = "  for " in program.entry
    case = Case(
        declarations + mark + program.entry,
        seed,
        program.sizes,
        [name for name in program.sizes if dice.random() < share_fixed],
        defines,
        target,
        dice.choice(["auto", "dispatch", "interpreter", *["fused"] * (4 if is_looping else 1)]),
        dice.choice([0, seed + 1, seed + 1]),
        dice.choice([1, 2, 3, 4, 7]),
    )
    return replace(case, processor=dice.choice(PROCESSORS.get(target, [""])))
