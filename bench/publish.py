"""Writes the figures of a results.json into a Markdown page, and draws the page's chart.

A page marks a table's place with `<!-- KIND DEVICE -->` and `<!-- end -->`, on lines of their own.
KIND is a key of TABLES, and DEVICE is cpu or gpu. A table for which the results have no rows stays
as it is. The chart, PAGE.svg, is drawn from a run that has a speed-up for every workload.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from bench import chart
from bench.builds import FIXED
from bench.measure import SWEEPS
from bench.peers import PEERS
from bench.program import SPEC_FOLDERS
from bench.report import SCHEMA_VERSION, milliseconds, other_spelling, show, time_cell
from bench.results import Record, builds_in, fastest, ratio, rows_in_mean, summarise
from bench.workloads import choose

PEER_NAMES = {"jax": "JAX", "halide": "Halide", "iree": "IREE", "onnxruntime": "ONNX Runtime"}
TARGET_NAMES = {"cpu": "Kiln", "cuda": "CUDA", "vulkan": "Vulkan"}
FAMILY_TITLES = {"twelve": "The twelve", "further": "Further programs"}

Table = list[dict[str, str]]  # each line's cells, by their headings


def best_peer(row: Record) -> tuple[str, str]:
    """Its time and its name."""
    peer = fastest(row, PEERS)
    if not peer:
        return "-", ""
    return milliseconds(peer["seconds"]), PEER_NAMES.get(peer["contender"]) or peer["contender"]


def target_cells(row: Record, target: str) -> dict[str, str]:
    builds = builds_in(row, target)
    ours = builds[""]
    cells = {TARGET_NAMES[target]: time_cell(ours), "Speed-up": show(ours["speed_up"], ".2f")}
    if row["family"] == "further":
        other = other_spelling(builds)
        cells["Other spelling"] = time_cell(other) if other else "-"
    elif target == "cpu":
        cells["Over PyTorch and JAX"] = show(ours["speed_up_over_frameworks"], ".2f")
        cells["Roofline"] = show(ours["roofline_share"], ".0%")
        cells["Compile, s"] = show(ours["compile_s"], ".2f")
        cells["Peak memory over data"] = show(ratio(ours["peak_bytes"], row["data_bytes"]), ".2f")
    return cells


def mean_cells(rows: list[Record], target: str) -> dict[str, str]:
    fields = {"Speed-up": "speed_up", "Over PyTorch and JAX": "speed_up_over_frameworks"}
    means = {heading: summarise(rows, target, field) for heading, field in fields.items()}
    return {heading: f"{mean['geometric_mean']:.2f}" for heading, mean in means.items() if mean}


def side_by_side(cells_of: Callable[[str], dict[str, str]], targets: list[str]) -> dict[str, str]:
    """With several targets, each heading says whose it is."""
    if len(targets) == 1:
        return cells_of(targets[0])
    return {
        heading if heading == TARGET_NAMES[t] else f"{heading}, {TARGET_NAMES[t]}": cell
        for t in targets
        for heading, cell in cells_of(t).items()
    }


def family_table(family: str, all_rows: list[Record], targets: list[str]) -> Table:
    rows = rows_in_mean(all_rows, family)
    if len(rows) < sum(workload.in_mean for workload in choose([family])):
        return []
    lines = [
        {"Workload": f"`{row['workload']}`", "Best peer": " ".join(best_peer(row)).strip()}
        | side_by_side(partial(target_cells, row), targets)
        for row in rows
    ]
    means = side_by_side(partial(mean_cells, rows), targets)
    return [*lines, {"Workload": "Geometric mean"} | means]


def sweep_table(rows: list[Record], targets: list[str]) -> Table:
    """Kiln's time at each size, and after it the speed-up or, with no peers, the roofline."""
    lines: dict[str, dict[str, str]] = {}
    for row in sorted(rows, key=lambda row: SWEEPS.index(row["sweep"] or "usual")):
        if row["family"] == "twelve" and row["sweep"]:
            ours = builds_in(row, targets[0])[""]
            note = show(ours["speed_up"], ".2f") if ours["speed_up"] else None
            line = lines.setdefault(row["workload"], {"Workload": f"`{row['workload']}`"})
            note = note or show(ours["roofline_share"], ".0%")
            line[row["sweep"].capitalize()] = f"{time_cell(ours)} ({note})"
    return list(lines.values())


def fixed_table(rows: list[Record], targets: list[str]) -> Table:
    """One line, with a column for each workload."""
    line = {}
    for row in rows_in_mean(rows, "twelve"):
        builds = builds_in(row, targets[0])
        if FIXED in builds:
            slowdown = ratio(builds[""]["seconds"], builds[FIXED]["seconds"])
            line[f"`{row['workload']}`"] = show(slowdown, ".2f")
    return [line] if line else []


TABLES: dict[str, Callable[[list[Record], list[str]], Table]] = {
    "twelve": partial(family_table, "twelve"),
    "further": partial(family_table, "further"),
    "sweeps": sweep_table,
    "fixed": fixed_table,
}


def markdown(table: Table) -> str:
    headings = list(table[0])
    lines = [headings, *([line.get(heading, "") for heading in headings] for line in table)]
    texts = [f"| {' | '.join(cells)} |" for cells in lines]
    return "\n".join([texts[0], "|---" * len(headings) + "|", *texts[1:]])


def describe_run(results: Record) -> str:
    machine, roofline = results["machine"], results["roofline"]
    cores = f", {machine['threads']} threads" if machine["device"] == "cpu" else ""
    rates = f"{roofline['bytes_per_s'] / 1e9:.0f} GB/s in a copy, "
    rates += f"{roofline['flops_per_s']['f32'] / 1e9:.0f} GFLOP/s in `f32`"
    return f"{machine['name']}{cores}: {rates}.\n" + ", ".join(results["peers"]) + "."


def panels_of(results: Record, target: str) -> list[chart.Panel]:
    panels = []
    for family in SPEC_FOLDERS:
        rows = rows_in_mean(results["rows"], family)
        summary = summarise(rows, target)
        if not summary or not family_table(family, rows, [target]):
            return []
        bars = [
            chart.Bar(row["workload"], builds_in(row, target)[""]["speed_up"], best_peer(row)[1])
            for row in rows
        ]
        title = f"{FAMILY_TITLES[family]}: geometric mean {summary['geometric_mean']:.2f}"
        subtitle = f"Speed-up over the fastest peer, {target} on {results['machine']['name']}"
        panels.append(chart.Panel(title, subtitle, bars))
    return panels


def read_results(path: Path) -> Record:
    try:
        results = json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: cannot read {path}: {error}") from None
    is_ours = isinstance(results, dict) and "summary_of_further" in results
    if not is_ours or results["schema_version"] != SCHEMA_VERSION:
        raise SystemExit(f"error: {path} does not hold results of this benchmark")
    return results


def publish(path: Path, page: Path) -> None:
    results = read_results(path)
    targets, text = list(results["summary"]), page.read_text()
    for kind, make in TABLES.items():
        mark = f"<!-- {kind} {results['machine']['device']} -->\n"
        place = re.search(f"{mark}(.*?)<!-- end -->", text, re.DOTALL)
        if place and (table := make(results["rows"], targets)):
            run = f"{describe_run(results)}\n\n" if kind == "twelve" else ""
            text = f"{text[: place.start(1)]}{run}{markdown(table)}\n{text[place.end(1) :]}"
            print(f"{page}: wrote the table '{kind}'")
    page.write_text(text)
    if panels := panels_of(results, targets[0]):
        page.with_suffix(".svg").write_text(chart.draw(panels))
        print(f"{page.with_suffix('.svg')}: drew the chart")
