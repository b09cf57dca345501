"""Turns measurements into the records of results.json, and sums those up."""

import statistics
from typing import Any

from bench.contenders import Entry
from bench.measure import Row
from bench.peers import FRAMEWORKS, PEERS
from bench.timing import Roofline

MIB = 2**20
MEMORY_SLACK = {"cpu": 16 * MIB, "gpu": 64 * MIB}  # allowed to fused workloads, beyond 10%

Record = dict[str, Any]


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def fastest(row: Record, contenders: list[str]) -> Record | None:
    timed = [r for r in row["contenders"] if r["seconds"] and r["contender"] in contenders]
    return min(timed, key=lambda record: record["seconds"], default=None)


def best_seconds(row: Record, contenders: list[str]) -> float | None:
    record = fastest(row, contenders)
    return record["seconds"] if record else None


def builds_in(row: Record, target: str) -> dict[str, Record]:
    """Kiln's records, by the labels of their builds."""
    return {r["idiom"]: r for r in row["contenders"] if r["contender"] == target}


def entry_record(entry: Entry) -> Record:
    fields = ("contender", "idiom", "seconds", "rounds_s", "compile_s", "error")
    return {name: getattr(entry, name) for name in fields}


def row_record(row: Row, roofline: Roofline, device: str) -> Record:
    cost = row.workload.cost(**row.sizes)
    floor = roofline.floor_seconds(cost, row.sizes.get("T", "f32"))
    copy_s = roofline.copy_seconds(cost)
    allowed = 1.1 * cost.held + MEMORY_SLACK[device]
    whole: Record = {
        "workload": row.workload.name,
        "family": row.workload.family,
        "sweep": row.sweep,
        "in_mean": row.workload.in_mean and not row.sweep,
        "sizes": row.sizes,
        "data_bytes": cost.held,
        "flops": cost.flops,
        "floor_s": floor,
        "memory_bound": copy_s == floor,
        "contenders": [entry_record(entry) for entry in row.entries],
    }
    for entry, record in zip(row.entries, whole["contenders"], strict=True):
        if entry.contender in PEERS:
            continue
        record["speed_up"] = ratio(best_seconds(whole, PEERS), entry.seconds)
        if not entry.idiom:
            record |= {
                "speed_up_over_frameworks": ratio(best_seconds(whole, FRAMEWORKS), entry.seconds),
                "roofline_share": ratio(floor, entry.seconds),
                "adapter": entry.adapter,
                "route": entry.route,
                "peak_bytes": entry.peak_bytes,
                "too_much_memory": row.workload.fused and (entry.peak_bytes or 0) > allowed,
            }
    return whole


def rows_in_mean(rows: list[Record], family: str) -> list[Record]:
    return [row for row in rows if row["in_mean"] and row["family"] == family]


def summarise(rows: list[Record], target: str, field: str = "speed_up") -> Record | None:
    """There is no summary if any row lacks a speed-up."""
    speed_ups = {row["workload"]: builds_in(row, target)[""][field] for row in rows}
    if not speed_ups or None in speed_ups.values():
        return None
    worst = min(speed_ups, key=speed_ups.__getitem__)
    return {
        "workloads": len(speed_ups),
        "geometric_mean": statistics.geometric_mean(speed_ups.values()),
        "worst": worst,
        "worst_speed_up": speed_ups[worst],
    }


def summaries(rows: list[Record], targets: list[str]) -> dict[str, Record]:
    """By their names in the JSON, and then by target."""
    twelve, further = rows_in_mean(rows, "twelve"), rows_in_mean(rows, "further")
    over_frameworks = {t: summarise(twelve, t, "speed_up_over_frameworks") for t in targets}
    return {
        "summary": {target: summarise(twelve, target) for target in targets},
        "summary_over_frameworks": over_frameworks,
        "summary_of_further": {target: summarise(further, target) for target in targets},
    }
