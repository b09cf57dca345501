"""Edits tuning reports and exported records, so that no test depends on a real time."""

import json
import sys
from pathlib import Path
from typing import Any


def confirm(report_path: str, move: str) -> None:
    """Makes the first candidate with that move twice as fast, and the only winner."""
    report = json.loads(Path(report_path).read_text())
    winner = next(c for c in report["candidates"] if move in c["schedule"])
    assert "problem" not in winner, winner
    for candidate in report["candidates"]:
        candidate["status"] = "timed"
    winner.update(status="confirmed", speedup=2.0, median_ns=500.0, default_ns=1000.0)
    for stage in winner["stages"]:
        stage["median_ns"] = 250.0
    Path(report_path).write_text(json.dumps(report))


def rates(report_path: str, value: str) -> None:
    report = json.loads(Path(report_path).read_text())
    report["rates"].update(bytes_per_ns=float(value), launch_ns=float(value))
    Path(report_path).write_text(json.dumps(report))


def records_in(path: str) -> list[dict[str, Any]]:
    records = [json.loads(line) for line in Path(path).read_text().splitlines()]
    return [{k: v for k, v in record.items() if k != "cache_key"} for record in records]


def cell(export_path: str, explanation_path: str, ns: str) -> None:
    """Prints an untracked cell for the explanation's first stage, on the export's adapter."""
    rates = next(r for r in records_in(export_path) if r["kind"] == "calibration")
    stage = json.loads(Path(explanation_path).read_text())["stages"][0]
    print(json.dumps(rates | stage["cell"] | {"kind": "cost", "value": {"median_ns": float(ns)}}))


def change(export_path: str, component: str, text: str) -> None:
    """Prints the records with another value for one component of their keys."""
    for record in records_in(export_path):
        print(json.dumps(record | {component: text}))


def crowd(export_path: str, count: str) -> None:
    """Prints that many slow cells, which differ from the first record only in their revisions."""
    record = records_in(export_path)[0] | {"value": {"median_ns": 1e9}}
    for n in range(int(count)):
        print(json.dumps(record | {"revision": f"old {n}"}))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
