"""Checks the programs of a pack on this machine's GPU, in one process for each API and job.

To study a failure, give SEED/TARGET.kiln to `fuzz.py replay` or `fuzz.py reduce`.
"""

import argparse
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from bench.batch import Batch


def count_passes(target: str, programs: list[tuple[str, list[str]]]) -> int:
    passes = 0
    with Batch("./kiln-run") as runner:
        for seed, arguments in programs:
            options = ["--target", target, "--expect", f"{seed}/want"]
            ending = runner.run([f"{seed}/{target}.so", *arguments, *options])
            passes += not ending.status
            if ending.status:
                print(f"FAIL {seed}/{target}.kiln: {ending.summary()}", flush=True)
                runner.stop()  # the device may be lost
    return passes


def main() -> bool:
    manifest = json.loads(Path("programs.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", nargs="*", help="default: all")
    parser.add_argument("--target", choices=manifest["targets"], action="append")
    parser.add_argument("--jobs", type=int, default=4, help="the drivers' compilers are the cost")
    options = parser.parse_args()
    programs = [
        (seed, manifest["programs"][seed]) for seed in options.seeds or manifest["programs"]
    ]
    shares = [programs[job :: options.jobs] for job in range(options.jobs)]
    all_pass = True
    for target in options.target or manifest["targets"]:
        with ThreadPoolExecutor(options.jobs) as pool:
            passes = sum(pool.map(partial(count_passes, target), shares))
        print(f"{target}: {passes} of {len(programs)} programs agree", flush=True)
        all_pass &= passes == len(programs)
    return all_pass


if __name__ == "__main__":
    sys.exit(not main())
