"""Runs SmolLM2 with examples/llm, checks its tokens against `transformers`, and times it in turns
with llama.cpp on the same weights."""

import argparse
import json
import os
import shutil
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

from bench.commands import CommandFailure, Words, call
from bench.models import compile_figures, peak_mib
from bench.program import ROOT
from bench.timing import settle

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "What is a kiln used for?",
    "Write a Python function that tests whether a number is prime.",
    "Tell me a story about a café in Zürich that opens only when it snows.",
]
TOKENS, PREFILL = 64, 128
MIB = 1 << 20
# Kiln's variants, and the types of llama.cpp's files that they are timed beside.
VARIANTS = {"bf16": ([], ["BF16", "F16"]), "i8": (["--int8"], ["Q8_0"])}
# `./dev` installs both. conda-forge's CPU kernels use no AVX; the other is built for the host.
PEERS = {"llama.cpp conda-forge": "llama-bench", "llama.cpp native": "llama-bench-native"}


def generate(folder: Path, prompt: str, *options: str) -> dict[str, Any]:
    command: Words = [sys.executable, "-B", ROOT / "examples/llm/generate.py", prompt, *options]
    fixed: Words = ["--cache", folder, "--tokens", str(TOKENS), "--no-stop", "--json"]
    return json.loads(call([*command, *fixed]))


def count_equal(network: Any, tokenizer: Any, prompt: str, report: dict[str, Any]) -> int:
    """How many of the tokens are those that `transformers` picks after the same earlier ones."""
    chat = [{"role": "user", "content": prompt}]
    start = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
    if start != report["prompt"]:
        return 0
    with torch.no_grad():
        logits = network(torch.tensor([start + report["tokens"][:-1]])).logits[0, -TOKENS:]
    return int((logits.argmax(1).numpy() == report["tokens"]).sum())


def write_gguf(network: Any, path: Path, kind: str) -> None:
    """A file for timing: it has no tokenizer, and its heads are not in llama.cpp's order."""
    config, scratch = network.config, path.with_suffix(".partial")
    writer = gguf.GGUFWriter(scratch, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, value in network.named_parameters():
        stored = gguf.GGMLQuantizationType[kind if value.ndim == 2 else "F32"]
        data = gguf.quantize(value.detach().numpy(), stored)
        writer.add_tensor(names.get_name(name, [".weight"]), data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    scratch.rename(path)


def time_kiln(report: dict[str, Any], threads: int) -> dict[str, float]:
    """Decodes from an empty cache, as llama-bench does. The prefill is a process's first launch."""
    start: Words = [report["program"], report["weights"]]
    lines = call([*start, str(threads), str(TOKENS + 1), "1"]).splitlines()
    prefill = call([*start, str(threads), "1", *map(str, range(PREFILL))])
    return {
        "decode_ms": statistics.mean(float(line.split()[2]) for line in lines[1:]),
        "prefill_ms": float(prefill.split()[2]),
    }


def time_peer(program: str, path: Path, threads: int) -> dict[str, float]:
    sizes = ["-p", str(PREFILL), "-n", str(TOKENS), "-t", str(threads), "-r", "1"]
    prefill, decode = json.loads(call([program, "-m", path, *sizes, "-o", "json"]))
    return {"decode_ms": decode["avg_ns"] / 1e6 / TOKENS, "prefill_ms": prefill["avg_ns"] / 1e6}


def time_in_turns(
    timers: dict[str, Callable[[], dict[str, float]]], rounds: int
) -> dict[str, dict[str, float]]:
    """A peer that fails is left out. On a busy machine its spinning threads can take minutes."""
    samples: dict[str, list[dict[str, float]]] = {who: [] for who in timers}
    for _ in range(rounds):
        for who in list(samples):
            settle()
            try:
                samples[who].append(timers[who]())
            except CommandFailure as failure:
                if who == "kiln":
                    raise
                print(f"  {who} failed: {failure}", flush=True)
                del samples[who]
    return {
        who: {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for who, runs in samples.items()
    }


def memory_of(report: dict[str, Any], config: Any, folder: Path) -> dict[str, float]:
    command = [report["program"], report["weights"], "0", str(TOKENS), *map(str, range(PREFILL))]
    shape = [config.num_hidden_layers, config.num_key_value_heads, config.head_dim]
    return {
        "peak_mib": peak_mib(command, folder),
        "weights_mib": Path(report["weights"]).stat().st_size / MIB,
        "cache_mib": 2 * 4 * int(np.prod(shape)) * (PREFILL + TOKENS) / MIB,
    }


def measure(name: str, options: argparse.Namespace) -> dict[str, Any]:
    folder = options.work / name
    folder.mkdir(parents=True, exist_ok=True)
    source = snapshot_download(MODEL, allow_patterns=["*.json", "*.jinja", "model.safetensors"])
    network = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(source)
    threads = len(os.sched_getaffinity(0))
    peers = {who: program for who, program in PEERS.items() if shutil.which(program)}
    figures: dict[str, Any] = {"threads": threads}
    missing = "".join(f"; {who} is not installed" for who in PEERS if who not in peers)
    print(f"{name} on {threads} threads{missing}", flush=True)

    for variant, (flags, kinds) in VARIANTS.items():
        reports = {
            prompt: generate(folder, prompt, "--model", source, *flags) for prompt in PROMPTS
        }
        equal = [count_equal(network, tokenizer, *pair) for pair in reports.items()]
        report = reports[PROMPTS[0]]
        memory = memory_of(report, network.config, folder)
        spec = ROOT / "examples/llm/llama.kiln"
        compiled = compile_figures(spec, folder / "llama", report["compile_options"])
        timers: dict[str, Callable[[], dict[str, float]]] = {}
        timers["kiln"] = partial(time_kiln, report, threads)
        for kind in kinds if peers else []:
            path = folder / f"{kind}.gguf"
            if not path.exists():
                write_gguf(network, path, kind)
            for who, program in peers.items():
                timers[f"{who} {kind}"] = partial(time_peer, program, path, threads)
        times = time_in_turns(timers, options.rounds)
        figures[variant] = {"equal_tokens": equal, **memory, **compiled, "times": times}
        print(
            f"  {variant}: {equal} of {TOKENS} tokens equal; peak {memory['peak_mib']:.0f} MiB, "
            f"with {memory['weights_mib']:.0f} of weights and {memory['cache_mib']:.0f} of cache; "
            f"compiled in {compiled['compile_s']:.1f} s and {compiled['compile_mib']:.0f} MiB"
        )
        for who, ms in times.items():
            decode, prefill = ms["decode_ms"], ms["prefill_ms"]
            print(
                f"    {who:26} {decode:5.1f} ms a token, {prefill:4.0f} ms for {PREFILL} of prompt",
                flush=True,
            )
    figures["passed"] = figures["bf16"]["equal_tokens"] == [TOKENS] * len(PROMPTS)
    return figures
