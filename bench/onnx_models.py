"""Compiles an ONNX model, checks it against ONNX Runtime, and times the two in turns."""

import argparse
import json
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

from bench.commands import Words, call, define_options
from bench.models import compile_figures
from bench.timing import sample, settle

TOLERANCE = 1e-3
TOKENS = 128

Inputs = dict[str, NDArray[Any]]


@dataclass
class Model:
    path: Path
    inputs: Inputs
    sizes: dict[str, int]


def minilm(_: Path, random: np.random.Generator) -> Model:
    inputs = {
        "input_ids": random.integers(0, 30522, (1, TOKENS)),
        "attention_mask": (np.arange(TOKENS) < TOKENS - 9)[None].astype(np.int64),
        "token_type_ids": np.zeros((1, TOKENS), np.int64),
    }
    path = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    return Model(path, inputs, {"batch_size": 1, "sequence_length": TOKENS})


def resnet18(folder: Path, random: np.random.Generator) -> Model:
    image = random.standard_normal((1, 3, 224, 224), np.float32)
    path = folder / "resnet18.onnx"
    if not path.exists():
        import timm
        import torch

        network = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
        partial = folder / "partial.onnx"
        names: dict[str, Any] = {"input_names": ["image"], "output_names": ["logits"]}
        torch.onnx.export(network, (torch.from_numpy(image),), partial, dynamo=False, **names)
        partial.rename(path)
    return Model(path, {"image": image}, {})


SOURCES: dict[str, Callable[[Path, np.random.Generator], Model]] = {
    "minilm": minilm,
    "resnet18": resnet18,
}


def largest_error(launch: Words, folder: Path, wanted: Inputs) -> float:
    call([*launch, "--out", folder])
    pairs = [(np.load(folder / f"{name}.npy"), want) for name, want in wanted.items()]
    errors = [np.abs(a - b).max() if a.shape == b.shape else np.inf for a, b in pairs]
    return float(np.max(errors))


def measure(name: str, options: argparse.Namespace) -> dict[str, Any]:
    folder = options.work / name
    folder.mkdir(parents=True, exist_ok=True)
    model = SOURCES[name](folder, np.random.default_rng(0))
    threads = len(os.sched_getaffinity(0))
    flags = ["--cpu", "host", "--emit", "shared", *define_options(model.sizes)]
    figures: dict[str, Any] = {"threads": threads}
    figures |= compile_figures(model.path, folder / name, flags)

    launch = ["kiln-run", folder / f"{name}.so", "--weights", folder / f"{name}.safetensors"]
    launch += ["--threads", str(threads)]
    for key, value in model.inputs.items():
        np.save(folder / f"{key}.npy", value)
        launch.append(f"{key}={folder / key}.npy")
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.path, settings, ["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    wanted = dict(zip(names, session.run(names, model.inputs), strict=True))
    error = largest_error(launch, folder / "out", wanted)

    ours, theirs = [], []
    for _ in range(options.rounds):
        settle()
        ours.append(json.loads(call([*launch, "--bench", "--json"]))["median_ns"] / 1e6)
        theirs.append(statistics.median(sample(lambda: session.run(names, model.inputs))) * 1e3)
    kiln_ms, peer_ms = statistics.median(ours), statistics.median(theirs)
    figures |= {"kiln_ms": kiln_ms, "onnxruntime_ms": peer_ms, "speed": peer_ms / kiln_ms}
    figures |= {"onnxruntime": onnxruntime.__version__, "error": error}
    figures["passed"] = error <= TOLERANCE
    print(
        f"{name} on {threads} threads: Kiln {kiln_ms:.1f} ms, ONNX Runtime "
        f"{onnxruntime.__version__} {peer_ms:.1f} ms, speed {figures['speed']:.2f}; "
        f"largest error {error:.1e}{'' if figures['passed'] else ' (WRONG)'}; compiled in "
        f"{figures['compile_s']:.1f} s and {figures['compile_mib']:.0f} MiB",
        flush=True,
    )
    return figures
