"""Runs ONNX's node tests through `kiln run`. Each must pass or be refused cleanly.

A refusal is exit status 1 with nothing but errors that say what is not supported. Anything else is
a failure: a wrong answer, a crash, or an error in the spec that the importer wrote.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

SUITE = Path("/usr/share/libonnx-testdata/data/node")
OPERATORS = Path(__file__).resolve().parents[2] / "frontend/onnx/operators.def"
RELATIVE, ABSOLUTE = 1e-3, 1e-7  # those of ONNX's own runner
# Four tests of CastLike come with an input that does not have the shape that their model declares.
REFUSALS = r"is not supported|'like': it is \w+\[3, 4\], but the value given has shape \[1\]"
BFLOAT16 = onnx.TensorProto.BFLOAT16


@dataclass
class Outcome:
    name: str
    operators: set[str]
    verdict: str  # passed, refused or failed
    detail: str = ""


def load_tensor(path: Path, declared: onnx.ValueInfoProto) -> NDArray[Any]:
    """Gives bfloat16 as float32, as Kiln's .npy files have it. Old tests store it as uint16."""
    array = onnx.numpy_helper.to_array(onnx.load_tensor(path))
    if declared.type.tensor_type.elem_type == BFLOAT16:
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return array


def difference(got: NDArray[Any], want: NDArray[Any], is_bfloat16: bool = False) -> str:
    """Says how the arrays differ, or nothing if they agree."""
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    if want.dtype.kind == "f":
        relative = 2**-6 if is_bfloat16 else RELATIVE
        same = np.isclose(got, want, relative, ABSOLUTE, equal_nan=True)
    else:
        same = got == want
    return "" if np.all(same) else f"has {got[~same][:4]} where {want[~same][:4]} is expected"


def save_inputs(graph: onnx.GraphProto, data: Path, work: Path) -> list[str]:
    """Leaves out an input that no .npy file can hold. Kiln must then refuse its type."""
    defaults = {tensor.name for tensor in graph.initializer}
    arguments = []
    for number, declared in enumerate(i for i in graph.input if i.name not in defaults):
        if declared.type.HasField("tensor_type"):
            array = load_tensor(data / f"input_{number}.pb", declared)
            if array.dtype.kind in "biuf" and array.dtype.isbuiltin == 1:
                np.save(work / f"{number}.npy", array)
                arguments.append(f"{declared.name}={work}/{number}.npy")
    return arguments


def judge(folder: Path, graph: onnx.GraphProto, options: list[str]) -> tuple[str, str]:
    data, model = folder / "test_data_set_0", folder / "model.onnx"
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        command = ["kiln", "run", str(model), *save_inputs(graph, data, work), *options]
        done = subprocess.run([*command, "--out", work / "out"], capture_output=True, text=True)
        errors = done.stderr.splitlines()
        is_clean = all(line.startswith(f"{model}: error: ") for line in errors)
        if done.returncode == 1 and is_clean and re.search(REFUSALS, done.stderr):
            return "refused", errors[0].removeprefix(f"{model}: error: ")
        if done.returncode or errors:
            return "failed", f"exit status {done.returncode}\n{done.stderr[:600]}"
        for number, declared in enumerate(graph.output):
            got = np.load(work / "out" / f"{declared.name.replace('/', '_')}.npy")
            want = load_tensor(data / f"output_{number}.pb", declared)
            if fault := difference(got, want, declared.type.tensor_type.elem_type == BFLOAT16):
                return "failed", f"{declared.name} {fault}"
    return "passed", ""


def run_test(folder: Path, options: list[str]) -> Outcome:
    graph = onnx.load(folder / "model.onnx").graph
    operators = {node.op_type for node in graph.node}
    return Outcome(folder.name, operators, *judge(folder, graph, options))


def operator_table(outcomes: list[Outcome]) -> str:
    """A test with several operators counts for each, unless another is why it was refused."""
    oldest: dict[str, str] = {}
    for macro, name, since in re.findall(r'^(\w+)\("(\w+)", (\d+)', OPERATORS.read_text(), re.M):
        oldest.setdefault(name, since if macro == "OPERATOR" else "1")
    rows = ["| Operator | From opset | Tests passed | Tests refused |", "|---|---|---|---|"]
    for name, since in oldest.items():
        own = [o for o in outcomes if name in o.operators]
        passed = sum(o.verdict == "passed" for o in own)
        refused = sum(o.verdict == "refused" and o.operators == {name} for o in own)
        rows.append(f"| {name} | {since} | {passed} | {refused or ''} |")
    missing = sorted({name for o in outcomes for name in o.operators} - set(oldest))
    counts = Counter(o.verdict for o in outcomes)
    return "\n".join(
        [
            "# ONNX operators",
            "",
            "<!-- Generated by test/onnx/node_suite.py --table. -->",
            "",
            f"Kiln imports these {len(oldest)} operators, in each opset from the one shown to 26.",
            f"Of the {len(outcomes)} node tests in ONNX 1.12, {counts['passed']} pass on `cpu` and "
            f"{counts['refused']} are refused.",
            "[onnx.md](onnx.md) has the method, and the attributes and types that are refused.",
            "",
            *rows,
            "",
            f"These operators of the suite are refused: {', '.join(missing)}.",
            "",
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, default=SUITE)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--match", default="", help="a pattern for the tests' names")
    parser.add_argument("--every", type=int, default=1, help="run one test in this many")
    parser.add_argument("--least", type=int, default=1, help="how many must pass")
    parser.add_argument("--table", type=Path, help="write the table of operators here")
    parser.add_argument("--json", type=Path, help="write each test's outcome here")
    options = parser.parse_args()

    folders = [f for f in sorted(options.suite.iterdir()) if re.search(options.match, f.name)]
    words = ["--target", options.target, "--threads", "1"]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        outcomes = list(pool.map(lambda f: run_test(f, words), folders[:: options.every]))
    for outcome in outcomes:
        if outcome.verdict == "failed":
            print(f"{outcome.name}: {outcome.detail}")
    counts = Counter(outcome.verdict for outcome in outcomes)
    print(f"{counts['passed']} passed, {counts['refused']} refused, {counts['failed']} failed")
    if options.table:
        options.table.write_text(operator_table(outcomes))
    if options.json:
        options.json.write_text(json.dumps({o.name: [o.verdict, o.detail] for o in outcomes}))
    return int(counts["failed"] > 0 or counts["passed"] < options.least)


if __name__ == "__main__":
    sys.exit(main())
