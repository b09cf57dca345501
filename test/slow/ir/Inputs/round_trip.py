"""Prints random kernels after a random pass, on each target, and checks that the text parses back.

The parsed kernel must verify and print the same.
Usage: round_trip.py FOLDER FIRST_SEED COUNT, with test/fuzz on the path.
"""

import random
import re
import subprocess
import sys
from pathlib import Path

from programs import Program

# The last pass of each level, and some before it.
PASSES = {
    "index": ["prove-bounds", "merge-softmax", "resolve-hazards", "place-scalars"],
    "tile": ["schedule", "verify-phases"],
    "lane": ["lower", "expand-arithmetic"],
}


def kiln(*words: str | Path) -> str:
    run = subprocess.run(["kiln", *words], capture_output=True, text=True)
    assert run.returncode == 0, (run.args, run.stderr[:1000])
    return run.stdout


def round_trip(spec: Path, level: str, *options: str) -> None:
    text, saved = kiln("opt", spec, *options), spec.with_suffix(".kir")
    assert re.search(rf"^kernel @\w+ {level} ", text, re.M), (spec, options)
    # One at a time: the kernels of a file share nodes, whose ages order commuting operands.
    for kernel in re.findall(r"^kernel .*?^}\n", text, re.M | re.S):
        saved.write_text(kernel)
        assert kiln("opt", saved) == kernel, (spec, options)
    saved.unlink()


def main() -> None:
    folder, first, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    folder.mkdir(parents=True, exist_ok=True)
    for seed in range(first, first + count):
        spec, choices = folder / f"{seed}.kiln", random.Random(seed)
        spec.write_text(Program(seed).text)
        round_trip(spec, "index")
        options = ["--target", ["cpu", "vulkan", "cuda"][seed % 3]]
        options += ["--route", choices.choice(["dispatch", "interpreter", "fused"])]
        for level, passes in PASSES.items():
            round_trip(spec, level, *options, "--through", choices.choice(passes))
        spec.unlink()


main()
