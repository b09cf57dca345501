"""Whole models under `./dev bench`. They are downloaded, so they run only when they are named."""

import argparse
import importlib
import time
from pathlib import Path
from typing import Any

from bench.commands import Words, call
from bench.report import write_json

# Each module has `measure(name, options)`, which prints and returns figures. Their "passed" says
# whether Kiln's results were right.
MODELS = {
    "minilm": "bench.onnx_models",
    "resnet18": "bench.onnx_models",
    "smollm2": "bench.language_model",
}


def peak_mib(command: Words, folder: Path) -> float:
    """GNU time is the parent, because a child of this process would inherit its peak memory."""
    call(["time", "-f", "%M", "-o", folder / "memory", *command])
    return int((folder / "memory").read_text()) / 1024


def compile_figures(source: Path, stem: Path, options: Words) -> dict[str, float]:
    start = time.perf_counter()
    peak = peak_mib(["kiln", "compile", source, "-o", stem, *options], stem.parent)
    return {"compile_s": time.perf_counter() - start, "compile_mib": peak}


def measure_models(names: list[str], options: argparse.Namespace) -> bool:
    figures: dict[str, Any] = {}
    path = options.json.with_name(f"{options.json.stem}-models.json")
    for name in names:
        figures[name] = importlib.import_module(MODELS[name]).measure(name, options)
        write_json(path, {"models": figures})
    if names:
        print(f"written to {path}")
    return all(entry["passed"] for entry in figures.values())
