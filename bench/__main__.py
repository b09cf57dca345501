"""The command line of `./dev bench`, and of the `run` script in a pack."""

import argparse
import os
import platform
import re
import shutil
import sys
import tempfile
from pathlib import Path

from bench import launches, rings
from bench.arrays import Arrays, TorchArrays
from bench.check import run_packed
from bench.measure import SWEEPS, Session
from bench.models import MODELS, measure_models
from bench.pack import pack
from bench.peers import LIBRARIES, PEERS
from bench.program import ROOT, ROUTES, SPEC_FOLDERS
from bench.publish import publish
from bench.report import Report
from bench.timing import measure_roofline
from bench.tuning import measure_tuning, pack_tuning
from bench.workloads import ALL_WORKLOADS, choose

SANITIZERS = ["memcheck", "racecheck"]
GPU_DATA_BYTES = 40 * 2**30  # inputs, expected results and every contender's results


def add_list(parser: argparse.ArgumentParser, flag: str, choices: list[str], note: str) -> None:
    def parse(text: str) -> list[str]:
        words = [word for word in text.split(",") if word]
        if not set(words) <= set(choices):
            raise argparse.ArgumentTypeError(f"choose from {','.join(choices)}")
        return words

    parser.add_argument(flag, type=parse, metavar=",".join(choices), help=note)


def parse_options() -> argparse.Namespace:
    packed = "--packed" in sys.argv
    parser = argparse.ArgumentParser(
        "run" if packed else "./dev bench",
        description="Checks and times Kiln beside its peers. See docs/benchmarks.md.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    names = [*SPEC_FOLDERS, *(workload.name for workload in ALL_WORKLOADS), rings.NAME]
    names += [] if packed else [launches.NAME, *MODELS]
    add("names", nargs="*", metavar="WORKLOAD", help=", ".join(names))
    add_list(
        parser, "--targets", ["cpu", "cuda", "vulkan"], "default: cpu, or in a pack the others"
    )
    add_list(parser, "--peers", PEERS, "default: all")
    add_list(parser, "--routes", ROUTES, "beside auto, for workloads with loops; default: all")
    add("--only-kiln", action="store_const", const=[], dest="peers", help="run no peers")
    add("--fixed", action="store_true", help="also time Kiln compiled for the exact sizes")
    add("--threads", type=int, metavar="N", help="keep every contender to N cores")
    add("--rounds", type=int, metavar="N", help="turns for each; default: 3, or 1 on a GPU")
    add("--patience", type=float, metavar="SECONDS", help="for a peer to compile; default: 600")
    add(
        "--tune",
        type=float,
        metavar="SECONDS",
        help="compare tuned and default; see docs/tuning.md",
    )
    add("--tiny", action="store_true", help="use tiny sizes, to try the benchmark itself")
    add("--json", type=Path, metavar="FILE", help="default: results.json in the work folder")
    add("--work", type=Path, metavar="DIR", help="where data is kept between runs")
    if packed:
        add("--packed", action="store_true", help=argparse.SUPPRESS)
        add("--device", choices=["cpu", "gpu"], help="where the peers run; default: gpu")
        add_list(parser, "--steps", ["check", *SANITIZERS, "bench"], "default: check,bench")
    else:
        add_list(parser, "--sweep", SWEEPS, "the sizes to run at; default: usual")
        add("--build", type=Path, default=ROOT / "build", help=argparse.SUPPRESS)
        add("--publish", type=Path, metavar="FILE", help="write these results into the docs")
        add("--pack", type=Path, metavar="DIR", help="fill DIR for a GPU host, and time nothing")
        add("--gpu", metavar="NAME", help="what the pack's PTX is for, such as sm_90a")
    parser.set_defaults(
        packed=packed, pack=None, publish=None, sweep=[], peers=PEERS, steps=["check", "bench"]
    )
    parser.set_defaults(routes=ROUTES, patience=600, device="gpu" if packed else "cpu")
    options = parser.parse_intermixed_args()

    unknown = set(options.names) - set(names)
    if unknown and not (packed or options.pack):
        parser.error(f"no workload is named {', '.join(sorted(unknown))}")
    options.targets = options.targets or (["cuda", "vulkan"] if packed or options.pack else ["cpu"])
    options.rounds = options.rounds or (1 if options.device == "gpu" else 3)
    return options


def choose_folders(options: argparse.Namespace) -> None:
    """A pack's gigabytes of data stay in memory if they can. Caches hold code, so they cannot."""
    if options.packed:
        name = f"kiln-bench-{os.getuid()}"
        options.caches = Path(tempfile.gettempdir(), name)
        roomy = shutil.disk_usage("/dev/shm").total > GPU_DATA_BYTES
        default = Path("/dev/shm", name) if roomy else options.caches
    else:
        options.caches = default = options.build.resolve() / "bench"
    options.work = (options.work or default).resolve()
    options.json = (options.json or options.work / "results.json").resolve()


def device_name(arrays: Arrays, device: str) -> str:
    if device == "gpu":
        return arrays.xp.cuda.get_device_name()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


def benchmark(options: argparse.Namespace) -> bool:
    workloads = choose(options.names or ["twelve"], options.packed)
    arrays = TorchArrays("cuda") if options.device == "gpu" else Arrays()
    threads = len(os.sched_getaffinity(0))
    machine = {
        "name": device_name(arrays, options.device),
        "device": options.device,
        "threads": threads,
    }
    roofline = measure_roofline(arrays, options.device, threads)
    libraries = [b for b in LIBRARIES if any(b.applies(w.spec, options.device) for w in workloads)]
    peers = [name for library in libraries for name in library.contenders if name in options.peers]
    report = Report(machine, roofline, options.targets, peers)
    report.print_heading()
    for row in Session(options, arrays).measure(workloads):
        report.add(row)
        report.write_json(options.json)
    report.print_ending()
    print(f"written to {options.json}")
    return report.kiln_passed()


def restrict_cores(count: int) -> None:
    """Starts again, since NumPy has already made its threads. Children inherit the affinity."""
    cores = sorted(os.sched_getaffinity(0))
    if 0 < count < len(cores):
        os.sched_setaffinity(0, cores[:count])
        os.execv(sys.executable, sys.orig_argv)


def run_workloads(options: argparse.Namespace) -> int:
    if options.packed:
        os.chdir(ROOT)
        if options.tune:
            return 0 if measure_tuning(options) else 1
        checked = options.targets if "check" in options.steps else []
        sanitizers = [step for step in options.steps if step in SANITIZERS]
        passed = run_packed(options.names, checked, options.routes, sanitizers)
        if "bench" in options.steps:
            passed &= benchmark(options)
        return 0 if passed else 1

    programs = options.build.resolve() / "bin"
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    runner = programs / "kiln-run"
    if options.tune:
        passed = pack_tuning(options, runner) if options.pack else measure_tuning(options)
        return 0 if passed else 1
    if options.pack:
        return 0 if pack(options, runner) else 1
    models = [name for name in options.names if name in MODELS]
    passed = benchmark(options) if not options.names or choose(options.names) else True
    if launches.NAME in options.names:
        launches.measure(options)
    return 0 if measure_models(models, options) and passed else 1


def main() -> int:
    options = parse_options()
    if options.publish:
        publish(options.publish, ROOT / "docs/benchmarks.md")
        return 0
    restrict_cores(options.threads or 0)
    choose_folders(options)
    has_ring, has_others = rings.take_name(options)
    status = run_workloads(options) if has_others else 0
    return status if not has_ring or rings.run(options, has_others) else 1


if __name__ == "__main__":
    sys.exit(main())
