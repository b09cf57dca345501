"""Compares random kernels on a target with the interpreter: `python3 test/fuzz/fuzz.py --help`.

Each seed is one kernel with one set of sizes, some of them fixed by -D. A failure prints a command
that repeats it, and keeps its files.
"""

import argparse
import random
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from programs import Program

SECONDS_FOR_A_HANG = 60
LAVAPIPE_LOOP_LIMIT = "llvmpipe"  # in the error of a launch that it refuses


def write_case(seed: int, folder: Path, target: str) -> list[str]:
    program, choices = Program(seed), random.Random(-seed)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "fuzz.kiln").write_text(program.text)
    command = ["kiln", "run", str(folder / "fuzz.kiln"), "--verify"]
    for name, array in program.arrays().items():
        np.save(folder / name, array)
        command.append(f"{name}={folder / name}.npy")
    share_fixed = choices.choice([0, 0.5, 1])
    for name, size in program.sizes.items():
        if choices.random() < share_fixed:
            command += ["-D", f"{name}={size}"]
    command += ["--target", target, "--check"]
    command += ["--route", choices.choice(["auto", "dispatch", "fused", "fused"])]
    if target == "cpu":
        command += ["--threads", choices.choice("13")]
        command += ["--cpu", choices.choice(["host", "host", "x86-64"])]
    return command


def is_out_of_bounds(command: list[str]) -> bool:
    words = [*command[: command.index("--target")], "--target", "ref"]
    return "out of bounds" in subprocess.run(words, capture_output=True, text=True).stderr


def failure_of(command: list[str]) -> str | None:
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=SECONDS_FOR_A_HANG)
    except subprocess.TimeoutExpired:
        return "it hangs"
    if run.returncode == 0 or (run.returncode == 1 and LAVAPIPE_LOOP_LIMIT in run.stderr):
        return None
    if run.returncode == 1 and "out of bounds" in run.stderr and is_out_of_bounds(command):
        return None
    lines = [line[:200] for line in run.stderr.splitlines() if "passed" not in line]
    return "\n".join([f"status {run.returncode}", *lines[:3]])


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks random kernels; `kiln` must be on PATH.")
    parser.add_argument("--target", choices=["cpu", "vulkan", "cuda"], required=True)
    parser.add_argument("--work", type=Path, required=True, help="a folder for kernels and data")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    options = parser.parse_args()

    failures = 0
    for seed in range(options.first, options.first + options.count):
        folder = options.work / str(seed)
        command = write_case(seed, folder, options.target)
        if failure := failure_of(command):
            print(f"FAIL seed {seed}: {failure}\n  {shlex.join(command)}", flush=True)
            failures += 1
        else:
            shutil.rmtree(folder)
    print(f"{options.target}: {options.count - failures} of {options.count} kernels pass")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
