"""Prints results as they arrive, then the comparisons among them, and writes them as JSON."""

import json
import math
from dataclasses import asdict
from pathlib import Path

from bench.builds import FIXED
from bench.measure import Row
from bench.program import ROUTES
from bench.results import MIB, Record, best_seconds, builds_in, ratio, row_record, summaries
from bench.timing import Roofline

SCHEMA_VERSION = 1
SUMMARY_TITLES = {
    "summary_over_frameworks": "the twelve, over PyTorch and JAX",
    "summary": "the twelve, over all peers",
    "summary_of_further": "the further programs",
}


def show(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def milliseconds(seconds: float | None) -> str:
    """With three significant digits."""
    if seconds is None:
        return "-"
    return f"{1e3 * seconds:.{max(0, 2 - math.floor(math.log10(1e3 * seconds)))}f}"


def time_cell(record: Record) -> str:
    return "FAILED" if record["error"] else milliseconds(record["seconds"])


def name_of(row: Record) -> str:
    return f"{row['workload']} {row['sweep']}".strip()


def print_line(name: str, target: str, cells: list[str]) -> None:
    print(f"{name:<22}{target:<7}" + "".join(f" {cell:>11}" for cell in cells), flush=True)


def write_json(path: Path, fields: Record) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    partial.write_text(json.dumps({"schema_version": SCHEMA_VERSION} | fields, indent=1) + "\n")
    partial.replace(path)


def route_cells(row: Record, builds: dict[str, Record]) -> list[str]:
    if builds.keys().isdisjoint(ROUTES):
        return []
    cells = []
    for record in map(builds.get, ROUTES):
        cells += [time_cell(record), show(record["speed_up"], ".2f")] if record else ["-", "-"]
    return [*cells, builds[""]["route"] or "-"]


def other_spelling(builds: dict[str, Record]) -> Record | None:
    return next((builds[label] for label in builds if label not in ("", FIXED, *ROUTES)), None)


def spelling_cells(row: Record, builds: dict[str, Record]) -> list[str]:
    other = other_spelling(builds)
    if not other:
        return []
    slowdown = ratio(other["seconds"], builds[""]["seconds"])
    return [time_cell(builds[""]), time_cell(other), show(slowdown, ".2f"), other["idiom"]]


def fixed_cells(row: Record, builds: dict[str, Record]) -> list[str]:
    if FIXED not in builds:
        return []
    slowdown = ratio(builds[""]["seconds"], builds[FIXED]["seconds"])
    return [time_cell(builds[""]), time_cell(builds[FIXED]), show(slowdown, ".2f")]


def bandwidth_cells(row: Record, builds: dict[str, Record]) -> list[str]:
    share = builds[""]["roofline_share"]
    return [f"{share:.0%}"] if share and row["memory_bound"] and row["sweep"] != "tiny" else []


# A title, the other headings, and what gives a row's cells, or none if the row has no place there.
COMPARISONS = [
    ("routes, in ms", [*(c for r in ROUTES for c in (r, "speed-up")), "auto takes"], route_cells),
    ("spellings, in ms", ["first", "other", "other/first", "spelling"], spelling_cells),
    ("sizes, in ms", ["open", "fixed", "open/fixed"], fixed_cells),
    ("bound by memory", ["of a copy"], bandwidth_cells),
]


class Report:
    def __init__(self, machine: Record, roofline: Roofline, targets: list[str], peers: list[str]):
        self.machine, self.roofline, self.targets, self.peers = machine, roofline, targets, peers
        self.rows: list[Record] = []
        self.versions: set[str] = set()

    def print_heading(self) -> None:
        peaks = (
            f"{rate / 1e9:.0f} GFLOP/s in {t}" for t, rate in self.roofline.flops_per_s.items()
        )
        print(f"{self.machine['name']}, {self.machine['threads']} threads")
        print(f"roofline: {self.roofline.bytes_per_s / 1e9:.1f} GB/s, {', '.join(peaks)}\n")
        rest = ["speed-up", "roofline", "compile s", "peak MiB", "over data"]
        print_line("workload, in ms", "target", ["kiln", *self.peers, *rest])

    def add(self, row: Row) -> None:
        self.versions |= {peer.version for peer in row.peers if peer.version}
        self.rows.append(row_record(row, self.roofline, self.machine["device"]))
        for target in self.targets:
            self.print_row(self.rows[-1], target)

    def print_row(self, row: Record, target: str) -> None:
        record = builds_in(row, target)[""]
        peak = record["peak_bytes"]
        cells = [
            time_cell(record),
            *(milliseconds(best_seconds(row, [peer])) for peer in self.peers),
            show(record["speed_up"], ".2f"),
            show(record["roofline_share"], ".0%"),
            show(record["compile_s"], ".2f"),
            show(peak and peak / MIB, ".0f"),
            "!" * record["too_much_memory"] + show(ratio(peak, row["data_bytes"]), ".2f"),
        ]
        print_line(name_of(row), target, cells)

    def print_comparisons(self) -> None:
        for title, headings, cells_of in COMPARISONS:
            lines = [
                (name_of(row), target, cells)
                for row in self.rows
                for target in self.targets
                if (cells := cells_of(row, builds_in(row, target)))
            ]
            if lines:
                print()
                for line in [(title, "target", headings), *lines]:
                    print_line(*line)

    def records(self) -> list[tuple[Record, Record]]:
        return [(row, record) for row in self.rows for record in row["contenders"]]

    def print_ending(self) -> None:
        self.print_comparisons()
        print()
        for row, record in self.records():
            who = f"{name_of(row)}, {record['contender']} {record['idiom']}".strip()
            if record["error"]:
                print(f"{who}: not timed: {record['error']}")
            if record.get("too_much_memory"):
                print(f"{who}: used more memory than a fused workload should")
        for row in self.rows:
            if row["floor_s"] is None:
                print(f"{name_of(row)}: no roofline, since no rate of integer products is measured")
        by_name = summaries(self.rows, self.targets)
        for target in self.targets:
            for name, title in SUMMARY_TITLES.items():
                if summary := by_name[name][target]:
                    print(
                        f"{target}, {title}: geometric mean speed-up "
                        f"{summary['geometric_mean']:.2f} over {summary['workloads']} workloads, "
                        f"worst {summary['worst_speed_up']:.2f} ({summary['worst']})"
                    )

    def kiln_passed(self) -> bool:
        return not any(r["error"] for _, r in self.records() if r["contender"] in self.targets)

    def write_json(self, path: Path) -> None:
        fields = {
            "machine": self.machine,
            "peers": sorted(self.versions),
            "roofline": asdict(self.roofline),
            "rows": self.rows,
        }
        write_json(path, fields | summaries(self.rows, self.targets))
