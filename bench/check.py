"""Runs the end-to-end checks through the command line: `python3 -m bench.check --help`.

`ref` is run by `kiln run`. For any other target each kernel is compiled to a shared library once
and run by `kiln-run`. In a folder made by `./dev bench --pack` the libraries are there already.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.arrays import Arrays
from bench.batch import Batch
from bench.commands import CommandFailure, Words, call, compile_shared, define_options
from bench.compare import Failure, compare_folder
from bench.program import ROUTES
from bench.suite import Check, list_checks

PACKED_CHECKS = Path("checks/list.json")
BATCHED_RUNNER = "batched-kiln-run"  # since opening a GPU takes far longer than a check
SANITIZER_STATUS = 99
SANITIZER_REPORT = re.compile(r"^========= (?!COMPUTE-SANITIZER)\S", re.MULTILINE)


def compile_options(check: Check) -> list[str]:
    return ["--kernel", check.group, *define_options(check.defines)]


def library_path(folder: Path, name: str, target: str) -> Path:
    return folder / target / f"{name}.so"


def compile_checks(checks: list[Check], folder: Path, target: str, options: Words) -> list[str]:
    """Compiles the libraries that the checks need, and returns the failures."""

    def attempt(check: Check) -> str | None:
        library = library_path(folder, check.build_name, target)
        try:
            words = ["--target", target, *compile_options(check), *options]
            compile_shared(check.source, library, words)
        except Failure as failure:
            return f"{target} {check.build_name}: {failure}"
        return None

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        builds = {check.build_name: check for check in checks}
        return [failure for failure in pool.map(attempt, builds.values()) if failure]


@dataclass(frozen=True)
class Runner:
    target: str
    libraries: Path
    batch: tuple[str, ...] = ()  # if given, each job starts this once, in place of `kiln-run`
    refusable: Iterable[str] = ()  # the groups that lavapipe may refuse

    def launch(self, check: Check, out: Path, batch: Batch) -> None:
        words = ["--target", self.target, "--out", str(out), *check.arguments]
        if self.target == "ref":
            call(["kiln", "run", check.source, *compile_options(check), *words])
            return
        library = library_path(self.libraries, check.build_name, self.target)
        words = [str(library.absolute()), "--kernel", check.group, *words]
        if not self.batch:
            call(["kiln-run", *words])
            return
        ending = batch.run(words)
        if SANITIZER_REPORT.search(ending.output):
            raise Failure(ending.output[:2000])
        if ending.status:
            raise CommandFailure(["kiln-run", *words], ending.status, ending.output)

    def verify(self, check: Check, out: Path, batch: Batch) -> None:
        try:
            self.launch(check, out, batch)
        except CommandFailure as failure:
            word = "llvmpipe" if check.group in self.refusable else check.error_word
            if failure.status == 1 and word and word in failure.stderr:
                return
            raise
        if check.error_word:
            raise Failure(f"succeeded, but should fail with '{check.error_word}'")
        expected = {name: np.load(path) for name, path in check.expected.items()}
        compare_folder(Arrays(), out, expected, check.tolerance)

    def attempt(self, check: Check, batch: Batch) -> bool:
        with tempfile.TemporaryDirectory() as out:
            try:
                self.verify(check, Path(out), batch)
            except Failure as failure:
                print(f"FAIL {self.target} {check.group} ({check.title}): {failure}", flush=True)
                batch.stop()  # the device may be lost
                return False
        return True

    def count_passes(self, checks: list[Check]) -> int:
        with Batch(*self.batch) as batch:
            return sum(self.attempt(check, batch) for check in checks)

    def run(self, checks: list[Check], jobs: int) -> bool:
        with ThreadPoolExecutor(jobs) as pool:
            passed = sum(pool.map(self.count_passes, [checks[n::jobs] for n in range(jobs)]))
        print(f"{self.target}: {passed} of {len(checks)} checks pass", flush=True)
        return passed == len(checks)


def under_sanitizer(tool: str) -> tuple[str, ...]:
    program = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    options = ["--error-exitcode", str(SANITIZER_STATUS), "--require-cuda-init", "no"]
    return (program, "--tool", tool, *options, BATCHED_RUNNER)


def run_packed(
    names: list[str], targets: list[str], routes: list[str], sanitizers: list[str]
) -> bool:
    """Runs a pack's checks, from its folder. With no names, runs them all."""
    checks = [Check(**fields) for fields in json.loads(PACKED_CHECKS.read_text())]
    checks = [check for check in checks if not names or check.is_named(names)]
    libraries, jobs = PACKED_CHECKS.parent, len(os.sched_getaffinity(0))
    verdicts = [
        Runner(target, libraries, (BATCHED_RUNNER,)).run(checks, jobs) for target in targets
    ]
    for route in routes:
        for target in targets:
            folder = libraries / route
            built = [c for c in checks if library_path(folder, c.build_name, target).exists()]
            if built:
                print(f"by the {route} route:", flush=True)
                verdicts.append(Runner(target, folder, (BATCHED_RUNNER,)).run(built, jobs))
    for tool in sanitizers:
        print(f"under {tool}:", flush=True)
        verdicts.append(Runner("cuda", libraries, under_sanitizer(tool)).run(checks, jobs))
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description="Checks specs and cases; `kiln` must be on PATH.")
    parser.add_argument(
        "names", nargs="+", help="specs or cases by name, or all 'specs', 'further', 'cases'"
    )
    parser.add_argument("--target", choices=["ref", "cpu", "vulkan", "cuda"], required=True)
    parser.add_argument("--work", type=Path, required=True, help="a folder for data and libraries")
    parser.add_argument("--route", choices=[*ROUTES, "auto"], default="auto")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument(
        "--may-refuse",
        action="append",
        default=[],
        metavar="NAME",
        help="let this one fail with an error that names the llvmpipe driver",
    )
    options = parser.parse_args()

    checks = list_checks(options.names, options.work)
    failures = []
    if options.target != "ref":
        host = ["--cpu", "host"] if options.target == "cpu" else []
        failures = compile_checks(
            checks, options.work, options.target, [*host, "--route", options.route]
        )
        for failure in failures:
            print(f"FAIL {failure}")
        checks = [
            check
            for check in checks
            if library_path(options.work, check.build_name, options.target).exists()
        ]
    runner = Runner(options.target, options.work, refusable=options.may_refuse)
    return 0 if runner.run(checks, options.jobs) and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
