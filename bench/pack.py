"""Fills a folder with all that a GPU host needs to check and time Kiln, and no compiler.

run         the script to start there
bin/, lib/  kiln-run, a copy that takes many commands, their libraries, and a Vulkan loader
checks/     the specs and cases compiled for each target, their inputs and expected results;
            those with loops, or those that were named, also for each route
workloads/  the benchmark's specs, compiled for each target
"""

import argparse
import contextlib
import json
import re
import shutil
from dataclasses import asdict
from itertools import product
from pathlib import Path

from bench.builds import builds_of
from bench.check import BATCHED_RUNNER, PACKED_CHECKS, compile_checks
from bench.commands import Words, call
from bench.compare import Failure
from bench.measure import PACKED_WORKLOADS
from bench.program import ROOT, SPEC_FOLDERS, parse_sizes
from bench.suite import case_checks, is_file, list_checks
from bench.workloads import ALL_WORKLOADS, choose

MARK = ".kiln-pack"
GLIBC = re.compile(r"lib(c|m|dl|rt|pthread)\.so")

RUN_SCRIPT = """#!/bin/sh
# Checks and times Kiln on this machine's GPU. See ./run --help.
here=$(cd "$(dirname "$0")" && pwd)
export PATH="$here/bin:$PATH" LD_LIBRARY_PATH="$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
export PYTHONPATH="$here${PYTHONPATH:+:$PYTHONPATH}"
exec "${PYTHON:-python3}" -P -m bench --packed "$@"
"""


def copy_programs(runner: Path) -> None:
    for folder in ("bin", "lib"):
        Path(folder).mkdir()
    for name in (runner.name, BATCHED_RUNNER):
        call(["strip", "--strip-debug", "-o", f"bin/{name}", runner.with_name(name)])
    needed = re.findall(r"(\S+) => (/\S+)", call(["ldd", runner]))
    loader = re.findall(r"(libvulkan\.so\.1) .*=> (\S+)", call(["/sbin/ldconfig", "-p"]))[:1]
    for name, path in needed + loader:
        if not GLIBC.match(name):
            shutil.copy(path, Path("lib", name))
    for folder in ("bench", *SPEC_FOLDERS.values()):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__"))
    Path("run").write_text(RUN_SCRIPT)
    Path("run").chmod(0o755)


def compile_options(options: argparse.Namespace, target: str) -> Words:
    return ["--gpu", options.gpu] if options.gpu and target == "cuda" else []


def pack_checks(options: argparse.Namespace) -> list[str]:
    """Returns the failures."""
    specs = {workload.name: workload.spec for workload in ALL_WORKLOADS}
    names, folder = [specs.get(name, name) for name in options.names], PACKED_CHECKS.parent
    checks = list_checks(names or ["cases", *SPEC_FOLDERS], folder / "data")
    for source in [] if names else sorted(ROOT.glob("test/**/*.kiln")):
        if source.name != "cases.kiln" and "\n# given:" in source.read_text():
            checks += case_checks(source, folder / "data" / source.stem)
    PACKED_CHECKS.write_text(json.dumps([asdict(check) for check in checks], default=str))
    looping = {workload.spec for workload in ALL_WORKLOADS if workload.loops}
    routed = [check for check in checks if check.group in {*names, *looping} or is_file(names)]
    failures = []
    for target in options.targets:
        words = compile_options(options, target)
        failures += compile_checks(checks, folder, target, words)
        for route in options.routes:
            failures += compile_checks(routed, folder / route, target, [*words, "--route", route])
    return failures


def pack_workloads(options: argparse.Namespace) -> list[str]:
    """Returns the failures. A run needs softmax, to see how much memory the driver takes."""
    failures = []
    for workload in choose([*(options.names or SPEC_FOLDERS), "softmax"], on_gpu=True):
        builds = builds_of(workload, parse_sizes(workload.gpu), options.routes, options.fixed)
        for build, target in product(builds, options.targets):
            try:
                build.compile(PACKED_WORKLOADS, target, compile_options(options, target))
            except Failure as failure:
                failures.append(f"{target} {workload.name} {build.label}: {failure}")
    return failures


def start_pack(folder: Path, runner: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        if not (folder / MARK).exists():
            raise SystemExit(f"error: {folder} is neither empty nor an earlier pack")
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK).touch()
    with contextlib.chdir(folder):
        copy_programs(runner)


def pack(options: argparse.Namespace, runner: Path) -> bool:
    """With names, packs only those. What does not compile is reported and left out."""
    folder = options.pack
    start_pack(folder, runner)
    with contextlib.chdir(folder):
        failures = pack_checks(options) + pack_workloads(options)
    for failure in failures:
        print(f"FAIL {failure}")
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"packed {size / 2**20:.1f} MiB: copy {folder} to the GPU host, and start `run` in it")
    return not failures
