"""The workload `ring`: builds ring/main.c, and reports its latency and throughput on each target.

It has no peers, and its figures go to ring.json, beside the other results.
"""

import argparse
import json
from pathlib import Path

from bench.commands import Words, call, link_with_runtime
from bench.compare import Failure
from bench.pack import start_pack
from bench.program import ROOT
from bench.report import write_json

NAME = "ring"
PROGRAM = "ring-bench"
# Single calls, and then messages in a full ring. A Vulkan submit is some tens of microseconds.
COUNTS = {"cpu": (100_000, 10_000_000), "cuda": (100_000, 10_000_000), "vulkan": (2000, 100_000)}
TINY_COUNTS = (20, 2000)


def take_name(options: argparse.Namespace) -> tuple[bool, bool]:
    """Removes this workload's name. Returns whether it is wanted, and whether any other is."""
    others = [name for name in options.names if name != NAME]
    is_wanted = NAME in options.names or not (options.names or options.tune)
    wanted = (is_wanted, not options.names or bool(others))
    options.names = others
    return wanted


def build(options: argparse.Namespace, program: Path) -> None:
    folder = options.work / NAME
    folder.mkdir(parents=True, exist_ok=True)
    flags: Words = [word for target in options.targets for word in ("--target", target)]
    if options.gpu and "cuda" in options.targets:
        flags = [*flags, "--gpu", options.gpu]
    spec = ROOT / "examples/accounts/accounts.kiln"
    call([options.build / "bin/kiln", "compile", spec, *flags, "-o", f"{folder}/"])
    link_with_runtime(options.build, ROOT / "bench/ring/main.c", folder / "accounts.o", program)


def measure(options: argparse.Namespace, program: Path) -> bool:
    rows: dict[str, dict[str, float]] = {}
    print("ring     median us   p99 us   parked us   messages/s   checked")
    for target in options.targets:
        calls, messages = TINY_COUNTS if options.tiny else COUNTS[target]
        try:
            row = json.loads(call([program, target, str(calls), str(messages)]))
            if row["wrong"]:
                raise Failure(f"{row['wrong']} of {row['messages']} replies are wrong")
        except Failure as failure:
            print(f"{target:8} FAILED: {failure}")
            continue
        rows[target] = row
        print(
            f"{target:8} {row['median_us']:9.2f} {row['p99_us']:8.2f} "
            f"{row['parked_median_us']:11.1f} {row['messages_per_second']:12,} {row['messages']:,}"
        )
    path = options.json.with_name(f"{NAME}.json")
    write_json(path, {"targets": rows})
    print(f"written to {path}")
    return len(rows) == len(options.targets)


def run(options: argparse.Namespace, has_others: bool) -> bool:
    """Comes after the other workloads, which have started any pack."""
    if options.packed:
        program = ROOT / "bin" / PROGRAM
        is_left_out = has_others and not program.exists()
        return "bench" not in options.steps or is_left_out or measure(options, program)
    if not options.pack:
        build(options, options.work / NAME / PROGRAM)
        return measure(options, options.work / NAME / PROGRAM)
    if not has_others:
        start_pack(options.pack, options.build.resolve() / "bin/kiln-run")
    build(options, options.pack / "bin" / PROGRAM)
    return True
