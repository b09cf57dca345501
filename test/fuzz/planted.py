"""Shows that the fuzzer has teeth. Plants miscompiles, one at a time, in a copy of the compiler,
and counts the programs until each is found. It takes some minutes, so CI does not run it.
"""

import argparse
import filecmp
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from cases import draw_case
from trials import FAILS, try_case

from bench.batch import Batch
from bench.program import ROOT

MOST_PROGRAMS = 2000


class Plant(NamedTuple):
    file: str
    right: str
    wrong: str


PLANTS = {
    # The remainder by a positive divisor takes a negative dividend as unsigned.
    "division": Plant(
        "passes/expand_arithmetic.c",
        "else if (never_negative(a) && never_negative(b))",
        "else if (never_negative(b))",
    ),
    # A statement that reads other elements of its target runs in place.
    "hazard": Plant(
        "passes/statements.c",
        " || !same_nodes(subscripts_of(*read), subscripts_of(write)))",
        ")",
    ),
    # A mask becomes a fold's upper bound, one short.
    "bound": Plant(
        "passes/tighten_ranges.c",
        "is_upper ? plus_imm(ir, form.rest, 1)",
        "is_upper ? form.rest",
    ),
    # The halo of a tile in time forgets the earlier statements of a step.
    "halo": Plant(
        "passes/mark_stencil_loops.c",
        "reach = spoilt.along[d] + (",
        "reach = 0 * spoilt.along[d] + (",
    ),
    # The last vector of a row is loaded whole. Results stay right, so only a guard page can tell.
    "overread": Plant(
        "passes/lower_memory.c",
        "if (!frame->is_clamped) mask = binary(",
        "if (!frame->is_clamped && l->threads > 1) mask = binary(",
    ),
}


def build(copy: Path) -> None:
    subprocess.run(["ninja", "--quiet", "-C", copy / "build", "guarded-kiln"], check=True)


def copy_compiler(copy: Path) -> None:
    """Unoptimised, since the time goes to LLVM."""
    names = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    for name in names:
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        if not (copy / name).exists() or not filecmp.cmp(ROOT / name, copy / name, shallow=False):
            shutil.copy(ROOT / name, copy / name)
    prefix = Path(os.environ.get("KILN_DEPS", ROOT / ".deps"), "vulkan")
    options = [
        "-DCMAKE_BUILD_TYPE=Plain",
        f"-DKILN_VULKAN_PREFIX={prefix if prefix.exists() else ''}",
    ]
    command = ["cmake", "-S", str(copy), "-B", str(copy / "build"), "-G", "Ninja", *options]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def hunt(name: str, copy: Path) -> bool:
    """A failure counts only if the unchanged compiler, the one on PATH, passes that program."""
    plant, folder = PLANTS[name], copy / "case"
    text = (ROOT / plant.file).read_text()
    if text.count(plant.right) != 1:
        print(f"{name}: {plant.file} has changed, so this plant needs a new place")
        return False
    (copy / plant.file).write_text(text.replace(plant.right, plant.wrong))
    build(copy)
    (copy / plant.file).write_text(text)
    with Batch(str(copy / "build/bin/guarded-kiln")) as spoilt, Batch("guarded-kiln") as sound:
        for seed in range(MOST_PROGRAMS):
            case = draw_case(seed, "cpu")
            verdict = try_case(spoilt, case, folder)
            if verdict.outcome == FAILS and try_case(sound, case, folder).outcome != FAILS:
                print(f"{name}: found by program {seed + 1}: {verdict.failure}", flush=True)
                (copy / f"{name}.kiln").write_text(case.as_test(verdict.failure))
                return True
    print(f"{name}: NOT found in {MOST_PROGRAMS} programs")
    return False


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plant", choices=PLANTS, action="append", help="default: all")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the copy")
    options = parser.parse_args()
    copy_compiler(options.work / "planted")
    found = [hunt(name, options.work / "planted") for name in options.plant or PLANTS]
    return all(found)


if __name__ == "__main__":
    sys.exit(not main())
