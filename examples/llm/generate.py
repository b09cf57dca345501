"""Generates text with a Llama-style model compiled by Kiln.

The first run converts the weights, compiles llama.kiln and links it with main.c. Python then only
turns text into tokens and back.
"""

import argparse
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from checkpoint import Checkpoint, ModelError, read_json
from jinja2.sandbox import ImmutableSandboxedEnvironment
from safetensors import SafetensorError
from safetensors.numpy import save_file
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

HERE = Path(__file__).resolve().parent
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


class Step(NamedTuple):
    token: int
    logit: float
    ms: float


def find_model(name: str) -> Path:
    if Path(name).is_dir():
        folder = Path(name)
    else:
        from huggingface_hub import snapshot_download

        try:
            folder = Path(snapshot_download(name, allow_patterns=[*FILES, "*.jinja"]))
        except Exception as error:  # the hub's have no common base
            raise ModelError(f"'{name}' is no folder, and the hub says: {error}") from None
    for file in FILES:
        if not (folder / file).is_file():
            raise ModelError(f"{folder / file} is missing")
    return folder


def fingerprint(paths: list[Path]) -> str:
    facts = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in paths]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def compile_options(model: Checkpoint, int8: bool) -> list[str]:
    defines = model.defines | ({"W": "i8", "SCALED": "true"} if int8 else {})
    return ["--cpu", "host", "--route", "fused", *(f"-D{k}={v}" for k, v in defines.items())]


def compile_program(model: Checkpoint, int8: bool, kiln: Path, program: Path) -> None:
    folder, prefix = program.parent, kiln.resolve().parent.parent
    command: list[str | Path] = [kiln, "compile", HERE / "llama.kiln", "-o", folder / "llama"]
    subprocess.run([*command, *compile_options(model, int8)], check=True)
    command = [*shlex.split(os.environ.get("CC", "cc")), "-O2", HERE / "main.c", "-o", program]
    command += [f"-I{folder}", f"-I{prefix}/include", folder / "llama.o", f"-L{prefix}/lib"]
    command += ["-l:libkiln_runtime.a", "-ljansson", "-pthread", "-ldl", "-lm"]
    subprocess.run(command, check=True)


def build(model: Checkpoint, int8: bool, cache: Path) -> tuple[Path, Path]:
    """Gives the program and its weights, and makes whichever is missing or out of date."""
    kiln = shutil.which("kiln")
    if not kiln:
        raise ModelError("kiln is not on the PATH")
    sources = [model.path, model.path.with_name("config.json"), HERE / "checkpoint.py"]
    code = [HERE / "llama.kiln", HERE / "main.c", HERE / "generate.py", Path(kiln)]
    kind = "i8" if int8 else model.defines["W"]
    weights = cache / f"{kind}-{fingerprint(sources)}.safetensors"
    program = cache / f"{kind}-{fingerprint(sources + code)}"
    cache.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache) as scratch:
        partial = Path(scratch, "partial")
        if not weights.exists():
            print(f"converting the weights to {weights}", file=sys.stderr)
            save_file(
                model.weights(int8), partial, {size: str(model.defines[size]) for size in "LGE"}
            )
            partial.rename(weights)
        if not program.exists():
            print(f"compiling {program}", file=sys.stderr)
            compile_program(model, int8, Path(kiln), partial)
            partial.rename(program)
    return program, weights


def as_chat(folder: Path, prompt: str) -> str:
    """The prompt as a user's message in the model's chat template."""
    config, file = read_json(folder / "tokenizer_config.json"), folder / "chat_template.jinja"
    template = file.read_text("utf-8-sig") if file.exists() else config.get("chat_template")
    if not isinstance(template, str):
        raise ModelError(f"{folder} has no chat template; use --raw")
    environment = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(template).render(
        config, messages=[{"role": "user", "content": prompt}], add_generation_prompt=True
    )


def load_tokenizer(path: Path) -> Tokenizer:
    try:
        return Tokenizer.from_str(path.read_text("utf-8-sig"))
    except Exception as error:  # the library raises nothing narrower
        raise ModelError(f"{path}: {error}") from None


def steps_of(command: list[str], stop_tokens: list[int]) -> Iterator[Step]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert child.stdout
        for token, logit, ms in map(str.split, child.stdout):
            yield Step(int(token), float(logit), float(ms))
            if int(token) in stop_tokens:
                child.terminate()
                return
    if child.returncode:
        raise ModelError(f"{command[0]} ended with status {child.returncode}")


def generate(options: argparse.Namespace) -> None:
    folder = find_model(options.model)
    model = Checkpoint(folder)
    program, weights = build(model, options.int8, options.cache)
    tokenizer = load_tokenizer(folder / "tokenizer.json")
    text = options.prompt if options.raw else as_chat(folder, options.prompt)
    prompt = tokenizer.encode(text, add_special_tokens=options.raw).ids
    if not prompt:
        raise ModelError("the prompt is empty")
    if len(prompt) + options.tokens > model.positions:
        wanted = f"{len(prompt)} tokens of prompt and {options.tokens} more"
        raise ModelError(f"{wanted} pass the model's limit of {model.positions}")

    command = list(map(str, [program, weights, options.threads, options.tokens, *prompt]))
    steps, stream = [], DecodeStream(skip_special_tokens=True)
    for step in steps_of(command, [] if options.no_stop else model.stop_tokens):
        steps.append(step)
        if not options.json:
            print(stream.step(tokenizer, step.token) or "", end="", flush=True)
    tokens, logits, times = zip(*steps, strict=True)
    report: dict[str, Any] = {"schema_version": 1, "text": tokenizer.decode(tokens)}
    report |= {"prompt": prompt, "tokens": tokens, "logits": logits, "ms": times}
    report |= {"program": str(program), "weights": str(weights)}
    report |= {"compile_options": compile_options(model, options.int8)}
    print(json.dumps(report) if options.json else "", flush=True)
    rate = f", then {sum(times[1:]) / len(times[1:]):.1f} ms a token" if times[1:] else ""
    print(f"{len(prompt)} tokens of prompt in {times[0]:.0f} ms{rate}", file=sys.stderr)


def positive(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def main() -> None:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kiln/llm")
    parser = argparse.ArgumentParser(
        description=__doc__, epilog='example: ./dev llm "Why is the sky blue?" --tokens 100'
    )
    add = parser.add_argument
    add("prompt", nargs="?", default="What is a kiln used for?")
    add("--model", default=MODEL, help="a folder, or a name on the hub (default %(default)s)")
    add("--tokens", type=positive, default=64, help="the most to generate (default 64)")
    add("--int8", action="store_true", help="quantise the weights to 8 bits")
    add("--raw", action="store_true", help="continue the prompt, with no chat template")
    add("--no-stop", action="store_true", help="go on past the token that ends an answer")
    add("--threads", type=positive, default=0, help="CPU threads (default: all)")
    add("--cache", type=Path, default=cache, help="for weights and programs (default %(default)s)")
    add("--json", action="store_true", help="print the tokens, their logits and their times")
    try:
        generate(parser.parse_args())
    except (ModelError, OSError, SafetensorError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
