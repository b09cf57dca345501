"""The ways in which Kiln compiles one workload: by default, and with one thing changed."""

import time
from dataclasses import dataclass
from pathlib import Path

from bench.commands import Words, compile_shared, define_options
from bench.program import Sizes, Workload, types_of

FIXED = "fixed"


@dataclass(frozen=True)
class Build:
    workload: Workload
    label: str  # what is changed: a route, the other spelling, FIXED, or nothing
    options: Words

    def library(self, folder: Path, target: str) -> Path:
        return folder / target / self.label / f"{self.workload.name}.so"

    def compile(self, folder: Path, target: str, options: Words) -> None:
        """Writes the library, and beside it how long that took."""
        library = self.library(folder, target)
        start = time.perf_counter()
        compile_shared(self.workload.source, library, ["--target", target, *self.options, *options])
        library.with_suffix(".seconds").write_text(str(time.perf_counter() - start))

    def compile_seconds(self, folder: Path, target: str) -> float:
        return float(self.library(folder, target).with_suffix(".seconds").read_text())


def builds_of(workload: Workload, sizes: Sizes, routes: list[str], fixed: bool) -> list[Build]:
    """The default comes first. Sizes are left open in all but FIXED."""
    types = define_options(types_of(sizes))
    builds = [Build(workload, "", types)]
    builds += [Build(workload, r, [*types, "--route", r]) for r in routes if workload.loops]
    if workload.spelling:
        builds.append(Build(workload, workload.spelling, [*types, "--kernel", workload.kernels[1]]))
    if fixed:
        extents = {name: value for name, value in sizes.items() if name.isupper()}
        builds.append(Build(workload, FIXED, define_options(extents)))
    return builds
