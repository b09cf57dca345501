"""Breaks a legal report in one way after another, and prints what `kiln rdu --check` says."""

import copy
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

Section = dict[str, Any]


def units(section: Section, kind: str) -> list[Any]:
    return [unit for row in section["stages"] for unit in row["units"] if unit["kind"] == kind]


def longest_path(section: Section) -> list[Any]:
    return max((route["path"] for route in section["routes"]), key=len)


def route_within_stage(section: Section) -> Any:
    return next(route for route in section["routes"] if "edge" not in route["ends"][0])


def set_figure(section: Section, name: str, value: int) -> None:
    section["unit_model"][name]["value"] = value


BREAKS: dict[str, Callable[[Section], object]] = {
    "shared site": lambda s: units(s, "pcu")[0].update(units(s, "pcu")[1]),
    "wrong kind": lambda s: units(s, "pcu")[0].update(kind="pmu"),
    "off the chip": lambda s: units(s, "ag")[0].update(x=99),
    "gap": lambda s: longest_path(s).pop(0),
    "jump": lambda s: longest_path(s)[0].__setitem__(2, 12),
    "no routes": lambda s: s["routes"].clear(),
    "broken chain": lambda s: s["routes"].remove(route_within_stage(s)),
    "buffer depths": lambda s: s["buffer_depths"][0].__setitem__(2, 99),
    "lanes": lambda s: s["stages"][1].update(elements=10**6),
    "DRAM": lambda s: s.update(dram_bytes=2 * s["dram_bytes"]),
    "channels": lambda s: set_figure(s, "link_channels", 0),
    "bytes": lambda s: longest_path(s)[0].__setitem__(4, 10**9),
    "SRAM": lambda s: set_figure(s, "pmu_kib", 1),
    "FIFO": lambda s: set_figure(s, "fifo_depth", 0),
    "FIFO bytes": lambda s: s["credit_depths"][0].update(bytes=10**6),
    "hops": lambda s: s["credit_depths"][0].update(hops=50),
    "depth": lambda s: s["credit_depths"][0].update(depth=0),
    "II": lambda s: s["stages"][0].update(simd=10**6),
    "no such stage": lambda s: s["credit_depths"][0].update(to=99),
    "wrong types": lambda s: s.update(stages=[1, None], layout=3, routes=[{"path": [[]]}]),
}

report, path = json.load(sys.stdin), Path(sys.argv[1])
for name, damage in BREAKS.items():
    broken = copy.deepcopy(report)
    damage(broken["sections"][0])
    path.write_text(json.dumps(broken))
    run = subprocess.run(["kiln", "rdu", path, "--check"], capture_output=True, text=True)
    print(f"{name}: status {run.returncode}:", *run.stderr.splitlines())
