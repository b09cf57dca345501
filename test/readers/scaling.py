"""Measures how compile time and memory grow with a spec, and prints a table for docs/limits.md.

It needs `kiln` on the PATH. Times are processor time, and memory is the peak resident set.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def kernel(signature: str, *lines: str) -> str:
    return "\n".join([f"kernel k{signature} {{", *lines, "}\n"])


def factor(n: int) -> str:
    """Another for each statement, so that no two are the same code."""
    return f"{(n + 1) / 65536:.9f}"


def chain(count: int) -> str:
    steps = (f"let t{n + 1}[i] = t{n}[i] * {factor(n)} + x[i]" for n in range(count))
    return kernel("(x: f32[N]) -> (y: f32[N])", "let t0[i] = x[i]", *steps, f"y[i] = t{count}[i]")


def independent(count: int) -> str:
    rows = (f"y[{n}, i] = x[{n}, i] * {factor(n)}" for n in range(count))
    return kernel(f"(x: f32[{count}, N]) -> (y: f32[{count}, N])", *rows)


def reductions(count: int) -> str:
    lines = ["let t0[i, j] = x[i, j]"]
    for n in range(count // 2):
        lines.append(f"let s{n}[i] = sum[j](t{n}[i, j])")
        lines.append(f"let t{n + 1}[i, j] = t{n}[i, j] - s{n}[i] * {factor(n)}")
    return kernel("(x: f32[M, N]) -> (y: f32[M, N])", *lines, f"y[i, j] = t{count // 2}[i, j]")


def loop(count: int) -> str:
    body = (f"{'uv'[n % 2]}[i in 1..N] = {'vu'[n % 2]}[i - 1] * {factor(n)}" for n in range(count))
    signature = "(inout u: f32[N], inout v: f32[N], steps: i64)"
    return kernel(signature, "for t in 0..steps {", *body, "}")


SHAPES = {shape.__name__: shape for shape in (chain, independent, reductions, loop)}


def measure(text: str, target: str) -> str:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.kiln").write_text(text)
        command = ["kiln", "compile", "k.kiln", "--target", target, "-o", "k"]
        compiler = subprocess.Popen(command, cwd=folder)
        _, status, usage = os.wait4(compiler.pid, 0)
    if status:
        sys.exit(f"the compiler failed for {target}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss >> 10} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--targets", nargs="+", default=["cpu", "vulkan", "cuda"])
    parser.add_argument("--statements", nargs="+", type=int, default=[100, 1000, 10000])
    options = parser.parse_args()
    print("| Shape | Target |", *(f"{count:,} |" for count in options.statements))
    print("|---" * (2 + len(options.statements)) + "|")
    for shape in options.shapes:
        for target in options.targets:
            cells = [measure(SHAPES[shape](count), target) for count in options.statements]
            print(f"| `{shape}` | `{target}` | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
