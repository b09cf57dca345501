"""Compares Kiln with ONNX Runtime on the random nodes of draws.py, in every opset from 7 to 26.

A case is named OPERATOR/NUMBER, and that name decides all of it. Odd numbers go through
`kiln import` with their sizes open. Where the two differ, ONNX's reference evaluator decides. A
case fails unless one of them agrees with Kiln, or if Kiln refuses it for an undocumented reason.
"""

import argparse
import random
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from draws import DRAWS, Graph
from numpy.typing import NDArray
from onnx import helper
from onnx.reference import ReferenceEvaluator

OPSETS = range(7, 27)
DOCUMENTED = r"is not supported|fix that with -D"
TOLERANCES = {"float16": 1e-2, "float32": 2e-4, "float64": 1e-6}

Arrays = list[NDArray[Any]]


def draw_model(name: str) -> tuple[onnx.ModelProto, dict[str, NDArray[Any]]]:
    operator = name.split("/")[0]
    known = [n for n in OPSETS if onnx.defs.has(operator, n)]
    current = [n for n in known if not onnx.defs.get_schema(operator, n).deprecated]
    g = Graph(name, random.Random(name).choice(current))
    outputs = [helper.make_empty_tensor_value_info(n) for n in DRAWS[operator](g, operator)]
    graph = helper.make_graph(g.nodes, "case", g.inputs, outputs, g.weights)
    opsets = [helper.make_opsetid("", g.opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), g.feeds


def ask_runtime(model: onnx.ModelProto, feeds: dict[str, NDArray[Any]]) -> Arrays | None:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 4
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), settings).run(None, feeds)
    except Exception:  # its errors have no common base
        return None


def ask_reference(model: onnx.ModelProto, feeds: dict[str, NDArray[Any]]) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ReferenceEvaluator(model).run(None, feeds)
    except Exception:  # it raises whatever NumPy does
        return None


def difference(got: Arrays, wanted: Arrays) -> str:
    for ours, want in zip(got, map(np.asarray, wanted), strict=True):
        if (ours.dtype, ours.shape) != (want.dtype, want.shape):
            return f"it is {ours.dtype}{list(ours.shape)}, not {want.dtype}{list(want.shape)}"
        limit = TOLERANCES.get(want.dtype.name)
        same = np.isclose(ours, want, limit, limit, True) if limit else ours == want
        if not np.all(same):
            return f"it has {ours[~same][:4]}, not {want[~same][:4]}"
    return ""


def run_kiln(words: list[str], is_open: bool, work: Path) -> subprocess.CompletedProcess[str]:
    source = ["case.onnx"]
    if is_open:
        command = ["kiln", "import", *source, "-o", "case.kiln"]
        done = subprocess.run(command, cwd=work, capture_output=True, text=True)
        if done.returncode:
            return done
        source = ["case.kiln"]
        if "resident" in (work / "case.kiln").read_text():
            source += ["--weights", "case.safetensors"]
    command = ["kiln", "run", *source, *words, "--out", "out", "--threads", "1"]
    return subprocess.run(command, cwd=work, capture_output=True, text=True)


def judge(name: str, target: str, work: Path) -> tuple[str, str]:
    model, feeds = draw_model(name)
    onnx.save(model, work / "case.onnx")
    wanted = ask_runtime(model, feeds)
    if wanted is None:
        return "invalid", ""
    for key, value in feeds.items():
        np.save(work / f"{key}.npy", value)
    words = [*(f"{key}={key}.npy" for key in feeds), "--target", target]
    is_open = int(name.split("/")[1]) % 2 == 1
    done = run_kiln(words, is_open, work)
    if done.returncode:
        # An open size that turns out to be 1 is not broadcast, and Resize has its own check.
        is_checked = is_open and re.search('"n1"|align_corners', str(model.graph))
        allowed = DOCUMENTED + ("|check_extent" if is_checked else "")
        is_clean = done.returncode == 1 and re.search(allowed, done.stderr)
        return "refused" if is_clean else "failed", done.stderr.strip()[:300]
    got = [np.load(work / "out" / f"{output.name}.npy") for output in model.graph.output]
    fault = difference(got, wanted)
    if not fault:
        return "passed", ""
    second = ask_reference(model, feeds)
    if second is not None and not difference(got, second):
        return "disputed", fault
    is_outvoted = second is not None and not difference(wanted, second)
    return "failed" if is_outvoted else "undecided", fault


def describe(name: str) -> str:
    model, feeds = draw_model(name)
    node = model.graph.node[-1]
    settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    shapes = {key: f"{value.dtype}{list(value.shape)}" for key, value in feeds.items()}
    for weight in model.graph.initializer:
        array = onnx.numpy_helper.to_array(weight)
        shapes[weight.name] = str(array.tolist() if array.size <= 8 else list(array.shape))
    return f"opset {model.opset_import[0].version}, {list(node.input)} {settings} {shapes}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(DRAWS), help="operators, or cases")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=2, help="cases for each operator")
    parser.add_argument("--target", default="ref")
    parser.add_argument(
        "--show", default="failed|undecided", help="a pattern for the verdicts to print"
    )
    parser.add_argument("--keep", type=Path, help="leave the last case's files in this folder")
    options = parser.parse_args()
    numbers = range(options.first, options.first + options.count)
    cases = [[name] if "/" in name else [f"{name}/{n}" for n in numbers] for name in options.names]
    counts: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as work:
        for name in (name for own in cases for name in own):
            verdict, detail = judge(name, options.target, options.keep or Path(work))
            counts[verdict] += 1
            if re.search(options.show, verdict):
                print(f"{name} {verdict}: {detail}\n  {describe(name)}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
    return int(counts["failed"] + counts["undecided"] > 0 or counts["passed"] < counts.total() / 2)


if __name__ == "__main__":
    sys.exit(main())
