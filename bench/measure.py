"""Measures workloads: makes their data, checks every contender, and then times them in turns."""

import argparse
import hashlib
import json
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import product
from pathlib import Path

from bench.arrays import Arrays, Values
from bench.builds import Build, builds_of
from bench.commands import save_values
from bench.compare import Failure, compare_folder, tolerance_of
from bench.contenders import (
    Entry,
    PeerProcess,
    kiln_command,
    run_on_device,
    run_on_host,
    time_kiln,
)
from bench.peers import LIBRARIES
from bench.program import ROOT, Sizes, Workload, parse_sizes, types_of
from bench.timing import settle

PACKED_WORKLOADS = Path("workloads")
SWEEPS = ["usual", "tiny", "prime", "tenfold"]
GPU_ROWS_TOGETHER = 8  # their peers then fit in 80 GB


@dataclass
class Row:
    workload: Workload
    sizes: Sizes
    sweep: str = ""  # which gave the sizes, unless they are the usual ones
    inputs: Values = field(default_factory=dict)  # with paths in place of arrays
    expected: Values = field(default_factory=dict)
    peers: list[PeerProcess] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)

    @property
    def folder_name(self) -> str:
        return f"{self.workload.name}-{self.sweep}" if self.sweep else self.workload.name


def rows_of(workload: Workload, options: argparse.Namespace) -> Iterator[Row]:
    """At its usual sizes, or else at those of each sweep that has some for it."""
    if not options.sweep:
        yield Row(workload, workload.usual_sizes(options.packed, options.tiny))
    for sweep in options.sweep:
        if sweep in ("usual", "tiny"):
            sizes = workload.usual_sizes(options.packed, sweep == "tiny")
            yield Row(workload, sizes, "" if sweep == "usual" else sweep)
        elif text := getattr(workload, sweep):
            yield Row(workload, parse_sizes(text), sweep)


def provide_data(arrays: Arrays, row: Row, work: Path) -> None:
    """Makes the inputs and expected results, unless an earlier run left the same ones."""
    modules = ["arrays", "twelve/inputs", "twelve/oracles"]
    modules += [f"{row.workload.family}/{name}" for name in ("inputs", "oracles")]
    recipe = b"".join((ROOT / f"bench/{module}.py").read_bytes() for module in modules)
    key = hashlib.sha256(recipe + repr((row.sizes, type(arrays))).encode()).hexdigest()
    folder = work / "data" / row.folder_name
    index = folder / f"{key}.json"
    if not index.exists():
        shutil.rmtree(folder, ignore_errors=True)
        inputs = row.workload.make_inputs(arrays, row.sizes)
        expected = row.workload.make_expected(arrays, inputs)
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
        self.idle: dict[str, PeerProcess] = {}
        self.context_bytes = cache(self.measure_context)

    def process_for(self, library: str) -> PeerProcess:
        """Importing a library takes longer than most workloads, so a process serves many."""
        idle = self.idle.pop(library, None)
        return idle or PeerProcess(library, self.options.device, self.options.caches)

    def release(self, peer: PeerProcess) -> None:
        """On a GPU it must end, to free its memory."""
        if peer.is_running and self.options.device == "cpu":
            self.idle[peer.library] = peer
        else:
            peer.stop()

    def start_peers(self, row: Row) -> None:
        for library in LIBRARIES:
            contenders = [name for name in library.contenders if name in self.options.peers]
            if contenders and library.applies(row.workload.spec, self.options.device):
                job = {
                    "contenders": contenders,
                    "device": self.options.device,
                    "family": row.workload.family,
                    "spec": row.workload.spec,
                    "inputs": row.inputs,
                    "out": self.work / "results" / row.folder_name / library.name,
                    "cache": self.options.caches / library.name,
                }
                row.peers.append(self.process_for(library.name))
                row.peers[-1].submit(job, self.options.patience)

    def measure_context(self, target: str) -> int:
        """The device memory that the driver takes for any process, as seen with a tiny launch."""
        inputs = {"x": "[[0]]"}
        command = kiln_command(self.libraries / target / "softmax.so", target, inputs)
        return run_on_device(self.arrays, command)[1]

    def run_kiln(self, row: Row, target: str, build: Build) -> Entry:
        """Runs it once, for its results and its peak memory."""
        results = self.work / "results" / row.folder_name / f"{target}-{build.label}"
        entry = Entry(target, build.label, results=results)
        shutil.rmtree(entry.results, ignore_errors=True)
        entry.results.mkdir(parents=True)
        command = kiln_command(build.library(self.libraries, target), target, row.inputs)
        entry.measure = partial(time_kiln, command)
        try:
            if not self.options.packed:
                host = ["--cpu", "host"] if target == "cpu" else []
                build.compile(self.libraries, target, host)
            first_run = [*command, "--repeat", "1", "--out", entry.results]
            if self.options.device == "gpu" and not build.label:
                report, peak = run_on_device(self.arrays, first_run)
                peak = max(0, peak - self.context_bytes(target))
            else:
                report, peak = run_on_host(first_run)
            entry.adapter, entry.route, entry.peak_bytes = report["adapter"], report["route"], peak
            entry.compile_s = build.compile_seconds(self.libraries, target)
        except Failure as failure:
            entry.error = str(failure)
        return entry

    def run_builds(self, row: Row, builds: list[Build]) -> list[Entry]:
        """A pack's other builds run together, since only the default has its memory measured."""
        pairs = list(product(self.options.targets, builds))
        alone = [pair for pair in pairs if not (self.options.packed and pair[1].label)]
        entries = [self.run_kiln(row, *pair) for pair in alone]
        with ThreadPoolExecutor() as pool:
            others = (pair for pair in pairs if pair not in alone)
            return entries + list(pool.map(lambda pair: self.run_kiln(row, *pair), others))

    def check(self, row: Row) -> None:
        expected = {name: self.arrays.load(path) for name, path in row.expected.items()}
        tolerance = tolerance_of(row.workload.source, types_of(row.sizes))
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
                builds = builds_of(row.workload, row.sizes, self.options.routes, self.options.fixed)
                row.entries[:0] = self.run_builds(row, builds)
                self.check(row)
                self.arrays.trim()
                self.time(row)
                yield row
        finally:
            for peer in (peer for row in rows for peer in row.peers):
                self.release(peer)

    def measure(self, workloads: list[Workload]) -> Iterator[Row]:
        rows = [row for workload in workloads for row in rows_of(workload, self.options)]
        together = GPU_ROWS_TOGETHER if self.options.device == "gpu" else 1
        try:
            for first in range(0, len(rows), together):
                yield from self.measure_together(rows[first : first + together])
        finally:
            for peer in self.idle.values():
                peer.stop()
