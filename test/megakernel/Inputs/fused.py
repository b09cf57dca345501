"""Runs a kernel on the fused route, and compares its outputs with the reference's."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np

RANDOM = np.random.default_rng(1)


def floats(*shape: int) -> Any:
    return RANDOM.uniform(-1, 1, shape).astype(np.float32)


def integers(*shape: int, below: int = 100) -> Any:
    return RANDOM.integers(0, below, shape)


class Spec:
    """A file of kernels on one target. `move` is what `explain` must say of each kernel."""

    def __init__(self, name: str, target: str, move: str) -> None:
        path = Path(__file__).with_name(name)
        self.words = [str(path), "--target", target, "--route", "fused"]
        self.move = move

    def run(self, kernel: str, **values: Any) -> subprocess.CompletedProcess[str]:
        """A name in capitals fixes that size. The other sizes stay open."""
        words, inputs = [*self.words, "--kernel", kernel], []
        for name, value in values.items():
            if name.isupper():
                words += ["-D", f"{name}={value}"]
            elif isinstance(value, np.ndarray):
                np.save(name, value)
                inputs.append(f"{name}={name}.npy")
            else:
                inputs.append(f"{name}={value}")
        plan = subprocess.check_output(["kiln", "explain", *words], text=True)
        assert self.move in plan, plan
        command = ["kiln", "run", *words, *inputs, "--check"]
        return subprocess.run(command, capture_output=True, text=True)

    def check(self, kernel: str, **values: Any) -> None:
        done = self.run(kernel, **values)
        assert done.returncode == 0, done

    def fails(self, message: str, kernel: str, **values: Any) -> None:
        done = self.run(kernel, **values)
        assert done.returncode == 1 and message in done.stderr, done
