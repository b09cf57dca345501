"""Measures workloads: makes their data, checks every contender, and then times them in turns."""

import argparse
import hashlib
import json
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from bench.arrays import Arrays, Values
from bench.commands import (
    ROOT,
    Words,
    compile_shared,
    define_options,
    save_values,
    spec_path,
)
from bench.compare import Failure, compare_folder, tolerance_of
from bench.contenders import (
    LIBRARIES,
    Entry,
    PeerProcess,
    kiln_command,
    run_on_device,
    run_on_host,
    time_kiln,
)
from bench.timing import settle
from bench.workloads import (
    Sizes,
    Workload,
    make_expected,
    make_inputs,
    parse_sizes,
    types_of,
)

PACKED_WORKLOADS = Path("workloads")
GPU_ROWS_TOGETHER = 8  # their peers then fit in 80 GB


@dataclass
class Row:
    workload: Workload
    sizes: Sizes
    inputs: Values = field(default_factory=dict)  # with paths in place of arrays
    expected: Values = field(default_factory=dict)
    peers: list[PeerProcess] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)


def routes_of(workload: Workload, asked: list[str]) -> list[str]:
    """The empty name stands for `auto`, and comes first."""
    return ["", *asked] if workload.loops else [""]


def compile_workload(
    workload: Workload, sizes: Sizes, target: str, route: str, folder: Path, options: Words
) -> None:
    """Writes TARGET/ROUTE/NAME.so, with the sizes left open, and how long that took beside it."""
    library = folder / target / route / f"{workload.name}.so"
    words = [
        "--target",
        target,
        "--route",
        route or "auto",
        *define_options(types_of(sizes)),
        *options,
    ]
    start = time.perf_counter()
    compile_shared(spec_path(workload.spec), library, words)
    library.with_suffix(".seconds").write_text(str(time.perf_counter() - start))


def provide_data(arrays: Arrays, row: Row, work: Path) -> None:
    """Makes the inputs and expected results, unless an earlier run left the same ones."""
    recipe = b"".join(
        (ROOT / f"bench/{n}.py").read_bytes() for n in ("arrays", "inputs", "oracles")
    )
    key = hashlib.sha256(recipe + repr((row.sizes, type(arrays))).encode()).hexdigest()
    folder = work / "data" / row.workload.name
    index = folder / f"{key}.json"
    if not index.exists():
        shutil.rmtree(folder, ignore_errors=True)
        inputs = make_inputs(arrays, row.workload.spec, row.sizes)
        expected = make_expected(arrays, row.workload.spec, inputs)
        saved = [
            save_values(arrays, folder / "inputs", inputs),
            save_values(arrays, folder / "expected", expected),
        ]
        index.write_text(json.dumps(saved, default=str))
    row.inputs, row.expected = json.loads(index.read_text())


class Session:
    def __init__(self, options: argparse.Namespace, arrays: Arrays) -> None:
        self.options, self.arrays = options, arrays
        self.work: Path = options.work
        self.libraries = PACKED_WORKLOADS if options.packed else self.work / "libraries"
        self.context_bytes = cache(self.measure_context)

    def start_peers(self, row: Row) -> None:
        for library, offered in LIBRARIES.items():
            if contenders := sorted(offered & set(self.options.peers)):
                job = {
                    "library": library,
                    "contenders": contenders,
                    "device": self.options.device,
                    "spec": row.workload.spec,
                    "inputs": row.inputs,
                    "out": self.work / "results" / row.workload.name / library,
                    "patience_s": self.options.patience,
                }
                row.peers.append(PeerProcess(job, self.options.caches))

    def measure_context(self, target: str) -> int:
        """The device memory that the driver takes for any process, as seen with a tiny launch."""
        inputs = {"x": "[[0]]"}
        command = kiln_command(self.libraries / target / "softmax.so", target, inputs)
        return run_on_device(self.arrays, command)[1]

    def run_kiln(self, row: Row, target: str, route: str) -> Entry:
        """Runs it once, for its results and its peak memory."""
        entry = Entry(
            target, route, results=self.work / "results" / row.workload.name / f"{target}-{route}"
        )
        shutil.rmtree(entry.results, ignore_errors=True)
        entry.results.mkdir(parents=True)
        library = self.libraries / target / route / f"{row.workload.name}.so"
        command = kiln_command(library, target, row.inputs)
        entry.measure = partial(time_kiln, command)
        try:
            if not self.options.packed:
                host = ["--cpu", "host"] if target == "cpu" else []
                compile_workload(row.workload, row.sizes, target, route, self.libraries, host)
            first_run = [*command, "--repeat", "1", "--out", entry.results]
            if self.options.device == "gpu" and not route:
                report, peak = run_on_device(self.arrays, first_run)
                peak = max(0, peak - self.context_bytes(target))
            else:
                report, peak = run_on_host(first_run)
            entry.adapter, entry.route, entry.peak_bytes = report["adapter"], report["route"], peak
            entry.compile_s = float(library.with_suffix(".seconds").read_text())
        except Failure as failure:
            entry.error = str(failure)
        return entry

    def check(self, row: Row) -> None:
        expected = {name: self.arrays.load(path) for name, path in row.expected.items()}
        tolerance = tolerance_of(spec_path(row.workload.spec), types_of(row.sizes))
        for entry in row.entries:
            if not entry.error:
                try:
                    compare_folder(self.arrays, entry.results, expected, tolerance)
                except Failure as failure:
                    entry.error = str(failure)
                shutil.rmtree(entry.results)

    def time(self, row: Row) -> None:
        settle()
        for turn in range(self.options.rounds):
            for entry in reversed(row.entries) if turn % 2 else row.entries:
                try:
                    if entry.measure and not entry.error:
                        entry.rounds_s.append(entry.measure())
                except Failure as failure:
                    entry.error = str(failure)

    def measure_together(self, rows: list[Row]) -> Iterator[Row]:
        """Lets all the rows' peers compile at once. Nothing is timed until they have finished."""
        try:
            for row in rows:
                provide_data(self.arrays, row, self.work)
                self.arrays.trim()
                self.start_peers(row)
            for row in rows:
                row.entries += [entry for peer in row.peers for entry in peer.entries()]
            for row in rows:
                row.entries[:0] = [
                    self.run_kiln(row, target, route)
                    for target in self.options.targets
                    for route in routes_of(row.workload, self.options.routes)
                ]
                self.check(row)
                self.arrays.trim()
                self.time(row)
                yield row
        finally:
            for peer in (peer for row in rows for peer in row.peers):
                peer.stop()

    def make_row(self, workload: Workload) -> Row:
        sizes = parse_sizes(workload.gpu if self.options.packed else workload.cpu or workload.gpu)
        if self.options.tiny:
            sizes = parse_sizes(workload.tiny) | types_of(sizes)
        return Row(workload, sizes)

    def measure(self, workloads: list[Workload]) -> Iterator[Row]:
        rows = [self.make_row(workload) for workload in workloads]
        together = GPU_ROWS_TOGETHER if self.options.device == "gpu" else 1
        for first in range(0, len(rows), together):
            yield from self.measure_together(rows[first : first + together])
