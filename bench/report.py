"""Turns measurements into a table and into JSON."""

import json
import statistics
from dataclasses import asdict
from pathlib import Path
from typing import Any

from bench.contenders import Entry
from bench.measure import Row
from bench.timing import Roofline
from bench.workloads import ROUTES

SCHEMA_VERSION = 1
MIB = 2**20
MEMORY_SLACK = {"cpu": 16 * MIB, "gpu": 64 * MIB}  # allowed to fused workloads, beyond 10%

Record = dict[str, Any]


def best_seconds(entries: list[Entry], contenders: list[str]) -> float | None:
    return min(
        (e.seconds for e in entries if e.seconds and e.contender in contenders), default=None
    )


def show(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


def milliseconds(seconds: float | None) -> str:
    return show(seconds and 1e3 * seconds, ".3f")


def route_cells(record: Record | None) -> list[str]:
    if not record:
        return ["-", "-"]
    time = "FAILED" if record["error"] else milliseconds(record["seconds"])
    return [time, show(record["speed_up"], ".2f")]


class Report:
    def __init__(self, machine: Record, roofline: Roofline, targets: list[str], peers: list[str]):
        self.machine, self.roofline, self.targets, self.peers = machine, roofline, targets, peers
        self.rows: list[Record] = []
        self.versions: set[str] = set()

    def print_line(self, name: str, target: str, cells: list[str]) -> None:
        print(f"{name:<14}{target:<7}" + "".join(f"{cell:>11}" for cell in cells), flush=True)

    def print_heading(self) -> None:
        peaks = (
            f"{rate / 1e9:.0f} GFLOP/s in {t}" for t, rate in self.roofline.flops_per_s.items()
        )
        print(f"{self.machine['name']}, {self.machine['threads']} threads")
        print(f"roofline: {self.roofline.bytes_per_s / 1e9:.1f} GB/s, {', '.join(peaks)}\n")
        times = [f"{name} ms" for name in ["kiln", *self.peers]]
        rest = ["speed-up", "roofline", "compile s", "peak MiB", "over data"]
        self.print_line("workload", "target", times + rest)

    def add(self, row: Row) -> None:
        cost = row.workload.cost(**row.sizes)
        floor = self.roofline.floor_seconds(cost, row.sizes.get("T", "f32"))
        best_peer = best_seconds(row.entries, self.peers)
        allowed = 1.1 * cost.held + MEMORY_SLACK[self.machine["device"]]
        self.versions |= {peer.version for peer in row.peers if peer.version}
        records = []
        for entry in row.entries:
            fields = ("contender", "idiom", "seconds", "rounds_s", "compile_s", "error")
            record = {name: getattr(entry, name) for name in fields}
            records.append(record)
            if entry.contender in self.targets and entry.idiom:
                record["speed_up"] = (
                    best_peer / entry.seconds if best_peer and entry.seconds else None
                )
            elif entry.contender in self.targets:
                ours, peak = entry.seconds, entry.peak_bytes
                record |= {
                    "speed_up": best_peer / ours if best_peer and ours else None,
                    "roofline_share": floor / ours if ours else None,
                    "adapter": entry.adapter,
                    "route": entry.route,
                    "peak_bytes": peak,
                    "too_much_memory": row.workload.fused and (peak or 0) > allowed,
                }
                self.print_row(row, record, cost.held)
        self.rows.append(
            {
                "workload": row.workload.name,
                "in_mean": row.workload.in_mean,
                "sizes": row.sizes,
                "data_bytes": cost.held,
                "flops": cost.flops,
                "floor_s": floor,
                "contenders": records,
            }
        )

    def print_row(self, row: Row, record: Record, data_bytes: int) -> None:
        peak = record["peak_bytes"]
        cells = [
            "FAILED" if record["error"] else milliseconds(record["seconds"]),
            *(milliseconds(best_seconds(row.entries, [peer])) for peer in self.peers),
            show(record["speed_up"], ".2f"),
            show(record["roofline_share"], ".0%"),
            show(record["compile_s"], ".2f"),
            show(peak and peak / MIB, ".0f"),
            ("!" if record["too_much_memory"] else "") + show(peak and peak / data_bytes, ".2f"),
        ]
        self.print_line(row.workload.name, record["contender"], cells)

    def records(self) -> list[tuple[Record, Record]]:
        return [(row, record) for row in self.rows for record in row["contenders"]]

    def summary(self, target: str) -> Record | None:
        """There is none if any row in the mean lacks a speed-up."""
        speed_ups = {
            row["workload"]: record["speed_up"]
            for row, record in self.records()
            if row["in_mean"] and record["contender"] == target and not record["idiom"]
        }
        if not speed_ups or None in speed_ups.values():
            return None
        worst = min(speed_ups, key=speed_ups.__getitem__)
        return {
            "workloads": len(speed_ups),
            "geometric_mean": statistics.geometric_mean(speed_ups.values()),
            "worst": worst,
            "worst_speed_up": speed_ups[worst],
        }

    def print_routes(self) -> None:
        """The routes side by side: each one's time, and its speed-up over the best peer."""
        lines = []
        for row in self.rows:
            for target in self.targets:
                ours = {r["idiom"]: r for r in row["contenders"] if r["contender"] == target}
                if len(ours) > 1:
                    cells = [cell for route in ROUTES for cell in route_cells(ours.get(route))]
                    lines.append(
                        (row["workload"], target, [*cells, " " + (ours[""]["route"] or "-")])
                    )
        if lines:
            print()
            heading = [cell for route in ROUTES for cell in (f" {route}", "speed-up")]
            self.print_line("routes, in ms", "target", [*heading, "auto takes"])
        for line in lines:
            self.print_line(*line)

    def print_ending(self) -> None:
        self.print_routes()
        print()
        for row, record in self.records():
            who = f"{row['workload']}, {record['contender']} {record['idiom']}".strip()
            if record["error"]:
                print(f"{who}: not timed: {record['error']}")
            if record.get("too_much_memory"):
                print(f"{who}: used more memory than a fused workload should")
        for target in self.targets:
            if summary := self.summary(target):
                print(
                    f"{target}: geometric mean speed-up {summary['geometric_mean']:.2f} over "
                    f"{summary['workloads']} workloads, worst {summary['worst_speed_up']:.2f} "
                    f"({summary['worst']})"
                )

    def kiln_passed(self) -> bool:
        return not any(r["error"] for _, r in self.records() if r["contender"] in self.targets)

    def write_json(self, path: Path) -> None:
        document = {
            "schema_version": SCHEMA_VERSION,
            "machine": self.machine,
            "peers": sorted(self.versions),
            "roofline": asdict(self.roofline),
            "rows": self.rows,
            "summary": {target: self.summary(target) for target in self.targets},
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(".partial")
        partial.write_text(json.dumps(document, indent=1) + "\n")
        partial.replace(path)
