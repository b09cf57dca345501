"""Fills a folder with all that a GPU host needs to check and time Kiln, and no compiler.

run         the script to start there
bin/, lib/  kiln-run, the shared libraries that it needs, and a Vulkan loader
checks/     the specs and cases compiled for each target, their inputs and expected results;
            those with loops, or those that were named, also for each route
workloads/  the benchmark's specs, compiled for each target
"""

import contextlib
import json
import re
import shutil
from dataclasses import asdict
from pathlib import Path

from bench.check import PACKED_CHECKS, compile_checks
from bench.commands import ROOT, Words, call
from bench.compare import Failure
from bench.measure import PACKED_WORKLOADS, compile_workload, routes_of
from bench.suite import case_checks, list_checks
from bench.workloads import WORKLOADS, parse_sizes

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
    call(["strip", "--strip-debug", "-o", "bin/kiln-run", runner])
    needed = re.findall(r"(\S+) => (/\S+)", call(["ldd", runner]))
    loader = re.findall(r"(libvulkan\.so\.1) .*=> (\S+)", call(["/sbin/ldconfig", "-p"]))[:1]
    for name, path in needed + loader:
        if not GLIBC.match(name):
            shutil.copy(path, Path("lib", name))
    for folder in ("bench", "examples/specs"):
        shutil.copytree(ROOT / folder, folder, ignore=shutil.ignore_patterns("__pycache__"))
    Path("run").write_text(RUN_SCRIPT)
    Path("run").chmod(0o755)


def compile_all(
    targets: list[str], routes: list[str], names: list[str], gpu: str | None
) -> list[str]:
    """Returns the failures."""
    checks = list_checks(names or ["cases", "specs"], PACKED_CHECKS.parent / "data")
    for source in [] if names else sorted(ROOT.glob("test/**/*.kiln")):
        if source.name != "cases.kiln" and "\n# given:" in source.read_text():
            checks += case_checks(source, PACKED_CHECKS.parent / "data" / source.stem)
    PACKED_CHECKS.write_text(json.dumps([asdict(check) for check in checks], default=str))
    looping = {workload.spec for workload in WORKLOADS if workload.loops}
    routed = [check for check in checks if names or check.group in looping]
    failures = []
    for target in targets:
        options: Words = ["--gpu", gpu] if gpu and target == "cuda" else []
        failures += compile_checks(checks, PACKED_CHECKS.parent, target, options)
        for route in routes:
            folder = PACKED_CHECKS.parent / route
            failures += compile_checks(routed, folder, target, [*options, "--route", route])
        for workload in WORKLOADS:
            for route in routes_of(workload, routes):
                try:
                    sizes = parse_sizes(workload.gpu)
                    compile_workload(workload, sizes, target, route, PACKED_WORKLOADS, options)
                except Failure as failure:
                    failures.append(f"{target} {workload.name} {route}: {failure}")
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


def pack(
    folder: Path,
    runner: Path,
    targets: list[str],
    routes: list[str],
    names: list[str],
    gpu: str | None,
) -> bool:
    """With names, packs only those checks. What does not compile is reported and left out."""
    start_pack(folder, runner)
    with contextlib.chdir(folder):
        failures = compile_all(targets, routes, names, gpu)
    for failure in failures:
        print(f"FAIL {failure}")
    size = sum(path.stat().st_size for path in folder.rglob("*"))
    print(f"packed {size / 2**20:.1f} MiB: copy {folder} to the GPU host, and start `run` in it")
    return not failures
