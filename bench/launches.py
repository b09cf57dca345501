"""The workload `launch`: what a kernel of one stage costs to compile, and to call on tiny data.

It has no peers, and its figures go to launch.json, beside the other results.
"""

import argparse
import json
import statistics
import time

from bench.commands import Words, call, link_with_runtime
from bench.program import ROOT
from bench.report import write_json

NAME = "launch"
SOURCES = ROOT / "bench/launch"
CALLS, TINY_CALLS = 1_000_000, 100


def process_seconds(command: Words) -> float:
    start = time.perf_counter()
    call(command)
    return time.perf_counter() - start


def measure(options: argparse.Namespace) -> None:
    folder = options.work / NAME
    compiling: Words = ["kiln", "compile", SOURCES / "tiny.kiln", "-o", f"{folder}/"]
    compile_s: dict[str, dict[str, float]] = {target: {} for target in options.targets}
    for target, seconds in compile_s.items():
        for form in ("obj", "shared"):
            command = [*compiling, "--target", target, "--emit", form]
            seconds[form] = statistics.median(
                process_seconds(command) for _ in range(options.rounds)
            )
            print(f"compiling one stage for {target}, --emit {form}: {seconds[form]:.3f} s")

    call(compiling)
    link_with_runtime(options.build, SOURCES / "main.c", folder / "tiny.o", folder / NAME)
    launch = json.loads(call([folder / NAME, str(TINY_CALLS if options.tiny else CALLS)]))
    for case, nanoseconds in launch.items():
        print(f"a CPU launch, {case.removesuffix('_ns').replace('_', ' ')}: {nanoseconds:.0f} ns")
    path = options.json.with_name(f"{NAME}.json")
    write_json(path, {"compile_s": compile_s, "launch": launch})
    print(f"written to {path}")
