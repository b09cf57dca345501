"""Measures what `kiln tune` gains on each workload, and how well the static model ranks.

Here, each workload is tuned into an empty store, and the builds with and without that store are
then timed afresh. For a GPU host, candidates go into a pack, whose `run` measures them.
"""

import argparse
import json
import math
import os
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Arrays, is_scalar
from bench.commands import (
    TIMEOUT_S,
    argument_words,
    call,
    compile_shared,
    define_options,
    save_values,
)
from bench.compare import Failure
from bench.contenders import kiln_command, time_kiln
from bench.pack import start_pack
from bench.program import Sizes, Workload, types_of
from bench.workloads import choose

PACKED = Path("tuning")
# Uniform random numbers would give these no graph, near ties, or activations that blow up.
NEEDS_OWN_INPUTS = {"pagerank", "kmeans", "decode"}
SCALARS = {"heat": {"rate": 0.1875}, "black_scholes": {"rate": 0.02, "volatility": 0.3}}


@dataclass
class Outcome:
    name: str
    default_ns: float
    tuned_ns: float
    speedup: float
    tried: int
    dropped: int
    correlation: float | None
    schedule: str


def ranks(values: list[float]) -> list[float]:
    """Equal values share their mean rank."""
    return [sum(v < value for v in values) + values.count(value) / 2 for value in values]


def rank_correlation(report: dict[str, Any]) -> float | None:
    """Spearman's, between modeled times and measured ones, taken relative to the default."""
    timed = [c for c in [report["default"], *report["candidates"]] if "speedup" in c]
    modeled, measured = [c["modeled_ns"] for c in timed], [1 / c["speedup"] for c in timed]
    if len(timed) < 3 or len(set(modeled)) < 2 or len(set(measured)) < 2:
        return None
    return float(np.corrcoef(ranks(modeled), ranks(measured))[0, 1])


def outcome_of(name: str, report: dict[str, Any]) -> Outcome:
    candidates = report["candidates"]
    confirmed = [c for c in [report["default"], *candidates] if c["status"] == "confirmed"]
    best = max(confirmed, key=lambda candidate: candidate["speedup"])
    return Outcome(
        name,
        best.get("default_ns", best["median_ns"]),
        best["median_ns"],
        best["speedup"],
        len(candidates),
        sum("problem" in candidate for candidate in candidates),
        rank_correlation(report),
        best["schedule"],
    )


def chosen(options: argparse.Namespace) -> list[Workload]:
    return choose(options.names or ["twelve"])


def tune_here(workload: Workload, options: argparse.Namespace) -> Outcome:
    sizes = workload.usual_sizes(False, options.tiny)
    folder, target = options.work / "tuning" / workload.name, options.targets[0]
    shutil.rmtree(folder, ignore_errors=True)
    inputs = save_values(Arrays(), folder / "inputs", workload.make_inputs(Arrays(), sizes))
    source, store = workload.source, folder / "store.db"
    words = ["--target", target, *define_options(types_of(sizes))]
    words += ["--cpu", "host"] if target == "cpu" else []
    search = ["--db", str(store), "--budget", str(options.tune), "--json", *argument_words(inputs)]
    text = call(["kiln", "tune", source, *words, *search], timeout=options.tune + TIMEOUT_S)
    (folder / "report.json").write_text(text)
    outcome = outcome_of(workload.name, json.loads(text))

    if outcome.schedule:
        libraries = [folder / "default.so", folder / "tuned.so"]
        compile_shared(source, libraries[0], words)
        compile_shared(source, libraries[1], [*words, "--db", store])
        times: list[list[float]] = [[], []]
        for turn in range(options.rounds):
            for n in (turn % 2, 1 - turn % 2):
                times[n].append(1e9 * time_kiln(kiln_command(libraries[n], target, inputs)))
        outcome.default_ns, outcome.tuned_ns = map(statistics.median, times)
        outcome.speedup = statistics.median(a / b for a, b in zip(*times, strict=True))
    shutil.rmtree(folder / "inputs")
    return outcome


def gpu_sizes(workload: Workload, options: argparse.Namespace) -> Sizes:
    return workload.usual_sizes(True, options.tiny)


def own_inputs(workload: Workload, options: argparse.Namespace) -> list[str]:
    """Both machines make them, from one seed."""
    if workload.family == "twelve" and workload.spec not in NEEDS_OWN_INPUTS:
        return argument_words(SCALARS.get(workload.spec, {}))
    values = workload.make_inputs(Arrays(), gpu_sizes(workload, options))
    values = {name: v for name, v in values.items() if not is_scalar(v) or name not in workload.gpu}
    return argument_words(save_values(Arrays(), options.work / "tuning" / workload.name, values))


def pack_tuning(options: argparse.Namespace, runner: Path) -> bool:
    start_pack(options.pack, runner)
    passed = True
    for workload in chosen(options):
        words = ["--target", options.targets[0], *define_options(gpu_sizes(workload, options))]
        words += ["--gpu", options.gpu] if options.gpu else []
        words += ["--pack", str(options.pack / PACKED / f"{workload.name}.so")]
        words += own_inputs(workload, options)
        try:
            print(call(["kiln", "tune", workload.source, *words]), end="", flush=True)
        except Failure as failure:
            print(f"{workload.name}: {failure}")
            passed = False
    return passed


def measure_packed(workload: Workload, inputs: list[str], options: argparse.Namespace) -> Outcome:
    report = options.work / "tuning" / f"{workload.name}.json"
    words = ["--tune", str(report), "--budget", str(options.tune), *inputs]
    call(["kiln-run", PACKED / f"{workload.name}.so", *words], timeout=options.tune + TIMEOUT_S)
    return outcome_of(workload.name, json.loads(report.read_text()))


def print_outcome(o: Outcome) -> None:
    correlation = "-" if o.correlation is None else f"{o.correlation:.2f}"
    print(
        f"{o.name:14} {o.default_ns / 1e6:10.4g} {o.tuned_ns / 1e6:9.4g} {o.speedup:8.2f}"
        f" {o.tried:6} {o.dropped:7} {correlation:>11}  {o.schedule}",
        flush=True,
    )


def measure_tuning(options: argparse.Namespace) -> bool:
    workloads = chosen(options)
    inputs = {}
    if options.packed:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            made = pool.map(lambda workload: own_inputs(workload, options), workloads)
            inputs = dict(zip((workload.name for workload in workloads), made, strict=True))
    print("workload       default ms  tuned ms speed-up  tried dropped correlation  schedule")
    outcomes = []
    for workload in workloads:
        try:
            if options.packed:
                outcomes.append(measure_packed(workload, inputs[workload.name], options))
            else:
                outcomes.append(tune_here(workload, options))
        except Failure as failure:
            print(f"{workload.name}: {failure}", flush=True)
            continue
        print_outcome(outcomes[-1])
        options.json.write_text(json.dumps([asdict(outcome) for outcome in outcomes], indent=1))
    if len(outcomes) < len(workloads):
        return False
    correlations = [o.correlation for o in outcomes if o.correlation is not None]
    print(
        f"geometric mean {statistics.geometric_mean(o.speedup for o in outcomes):.2f}, "
        f"mean rank correlation {statistics.mean(correlations or [math.nan]):.2f}"
    )
    return True
