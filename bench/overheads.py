"""The workload `overheads`: what compiling and launching cost when there is next to no work."""

import argparse
import statistics
import time

from bench.commands import Words, call
from bench.contenders import kiln_command, time_kiln
from bench.report import write_json

NAME = "overheads"
SPEC = "kernel axpy(a: f32, x: f32[N], y: f32[N]) -> (z: f32[N]) { z[i] = a * x[i] + y[i] }\n"
INPUTS = {"a": 2, "x": [1, 2, 3, 4], "y": [5, 6, 7, 8]}


def process_seconds(command: Words) -> float:
    start = time.perf_counter()
    call(command)
    return time.perf_counter() - start


def measure(options: argparse.Namespace) -> None:
    folder = options.work / NAME
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / "axpy.kiln"
    source.write_text(SPEC)
    print("one stage   to .o, s   to .so, s   launch, ns")
    rows = {}
    for target in options.targets:
        compiling = ["kiln", "compile", source, "--target", target, "-o", folder / target, "--emit"]
        launching = kiln_command(folder / f"{target}.so", target, INPUTS)
        rounds = range(options.rounds)
        row = rows[target] = {
            "object_s": statistics.median(process_seconds([*compiling, "obj"]) for _ in rounds),
            "shared_s": statistics.median(process_seconds([*compiling, "shared"]) for _ in rounds),
            "launch_s": statistics.median(time_kiln(launching) for _ in rounds),
        }
        compile_cells = f"{row['object_s']:9.3f} {row['shared_s']:11.3f}"
        print(f"{target:10} {compile_cells} {1e9 * row['launch_s']:12.0f}")
    path = options.json.with_name(f"{NAME}.json")
    write_json(path, {"targets": rows})
    print(f"written to {path}")
