"""Writes specs at and past the limits of docs/limits.md: `large.py FOLDER`."""

import sys
from collections.abc import Iterable
from pathlib import Path


def kernel(lines: Iterable[str]) -> str:
    return "kernel k(x: f32[N], n: i64) -> (y: f32[N]) {\n" + "\n".join(lines) + "\n}\n"


def nested_ifs(depth: int) -> str:
    return kernel(["if n > 0 {"] * depth + ["y[i] = x[i]"] + ["}"] * depth)


def function_chain(levels: int, body: str) -> str:
    chain = (
        f"fn f{n + 1}(x: f32) -> f32 = {body.replace('f(', f'f{n}(')}\n" for n in range(levels)
    )
    first = "fn f0(x: f32) -> f32 = x + 1.0\n"
    return first + "".join(chain) + kernel([f"y[i] = f{levels}(x[i])"])


def kernel_chain(levels: int) -> str:
    chain = (f"kernel k{n + 1}(inout s: f32) {{\nk{n}(s)\nk{n}(s)\n}}\n" for n in range(levels))
    return "kernel k0(inout s: f32) {\ns += 1.0\n}\n" + "".join(chain)


def nested_sums(depth: int) -> str:
    return kernel(
        ["y[0] = " + "".join(f"sum[i{n} < 1](" for n in range(depth)) + "1.0" + ")" * depth]
    )


SPECS = {
    "statements": kernel(
        [
            "let t0[i] = x[i]",
            *(f"let t{n + 1}[i] = t{n}[i] + 1.0" for n in range(10000)),
            "y[i] = t10000[i]",
        ]
    ),
    "terms": kernel(["y[i] = " + " + ".join(["x[i]"] * 10_000)]),
    "subscript": kernel(["y[i" + " + n - n" * 100 + "] = x[i" + " + n - n" * 5_000 + "] + x[i]"]),
    "parentheses": kernel(["y[i] = " + "(" * 10_000 + "x[i]" + " + 1.0)" * 10_000]),
    "shared": function_chain(60, "f(x) + f(x)"),
    "blocks": nested_ifs(999),
    "indices": nested_sums(64),
    "too-many-terms": kernel(["y[i] = " + " + ".join(["1.0"] * 50_001)]),
    "too-many-parentheses": kernel(["y[i] = " + "(" * 200_000]),
    "too-many-signs": kernel(["y[i] = " + "-" * 200_000 + "1.0"]),
    "too-many-blocks": nested_ifs(1_000),
    "too-many-indices": nested_sums(65),
    "too-many-names": kernel(
        ["let s0 = f32(n)", *(f"let s{n + 1} = s{n}" + " * s0" * 100 for n in range(1_001))]
    ),
    "doubling-functions": function_chain(60, "f(f(x))"),
    "doubling-kernels": kernel_chain(60),
    "too-long": "#" * (8 << 20) + "\n",
    "long-line": kernel([" " * 100_000 + "y[i] = missing + 1.0 # " + "x" * 100_000]),
    "overflowing": "kernel k() -> (y: u8[4294967296, 2147483648]) {}\n",
    "square": "kernel k(x: f32[N, N]) {}\n",
    "workspace": kernel(["var t[a < n, b < n] = 1.0", "t[0, 0] += 1.0", "y[i < N] = t[i, i]"]),
    "launches": kernel(f"y[i in 1..N] = y[i - 1] + x[i] * {n}.0" for n in range(800)),
    "too-many-errors": kernel(["y[i] = missing"] * 10_000),
    **{f"import{n}": f'import "import{n + 1}.kiln"\n' for n in range(1_001)},
}

for name, text in SPECS.items():
    Path(sys.argv[1], f"{name}.kiln").write_text(text)
