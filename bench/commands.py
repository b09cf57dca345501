"""Calls `kiln` and `kiln-run` as a user would."""

import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench.arrays import Arrays, Values, is_scalar
from bench.compare import Failure
from bench.program import Sizes

TIMEOUT_S = 300  # only to end a hang

Words = Sequence[str | Path]


class CommandFailure(Failure):
    def __init__(self, words: list[str], status: int | None, stderr: str, stdout: str = ""):
        ending = "did not end" if status is None else f"gave status {status}"
        super().__init__(f"`{shlex.join(words)}` {ending}\n{stderr[-2000:]}{stdout[-2000:]}")
        self.status, self.stderr = status, stderr


def call(
    command: Words, environment: Mapping[str, str] | None = None, timeout: float = TIMEOUT_S
) -> str:
    """Returns the command's standard output, or raises CommandFailure."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, capture_output=True, errors="replace", env=environment, timeout=timeout
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise CommandFailure(words, None, str(error)) from None
    if done.returncode:
        raise CommandFailure(words, done.returncode, done.stderr, done.stdout)
    return done.stdout


def define_options(defines: Sizes) -> list[str]:
    return [word for name, value in defines.items() for word in ("-D", f"{name}={value}")]


def compile_shared(source: Path, library: Path, options: Words) -> None:
    library.parent.mkdir(parents=True, exist_ok=True)
    library.unlink(missing_ok=True)
    call(["kiln", "compile", source, "--emit", "shared", "-o", library.with_suffix(""), *options])


def link_with_runtime(build: Path, source: Path, kernels: Path, program: Path) -> None:
    """Builds a C program with an object from `kiln compile`, whose header lies beside it."""
    paths = [f"-I{kernels.parent}", f"-I{build}/include", f"-L{build}/lib"]
    call(["cc", "-O2", "-s", *paths, source, kernels, "-lkiln_runtime", "-lm", "-o", program])


def save_values(arrays: Arrays, folder: Path, values: Values) -> Values:
    """Writes each array as NAME.npy, and returns the values with those paths in their place."""
    folder.mkdir(parents=True, exist_ok=True)
    saved = dict(values)
    for name, value in values.items():
        if not is_scalar(value):
            saved[name] = folder / f"{name}.npy"
            arrays.save(saved[name], value)
    return saved


def argument_words(saved: Values) -> list[str]:
    return [f"{name}={value}" for name, value in saved.items()]
