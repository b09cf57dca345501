"""Lists the end-to-end checks: each case of test/cases.kiln, and each spec at awkward sizes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.arrays import Arrays, Values
from bench.commands import ROOT, argument_words, save_values, spec_path
from bench.compare import DEFAULT_TOLERANCE, Tolerance, tolerance_of
from bench.workloads import Sizes, make_expected, make_inputs, parse_sizes, types_of

# Empty where that means something, 1, primes, and both sides of vector, tile and group widths.
# All run on code compiled with the sizes open, and those marked ! also with the sizes fixed.
ROWS = "M=0 N=5, M=1 N=1, M=7 N=9, M=9 N=7, M=15 N=17, M=17 N=63, M=3 N=257 !, M=65 N=255"
LONG_ROWS = "M=257 N=15, M=16 N=64, M=5 N=1024, M=3 N=4096, M=2 N=20011"
DECODE = "L=2 D=24 H=4 G=2 E=6 F=17 V=65 S=9"
AWKWARD_SIZES = {
    "bias_gelu": f"{ROWS}, {LONG_ROWS}, M=3 N=0",
    "softmax": f"{ROWS}, {LONG_ROWS}, M=3 N=0",
    "add_layernorm": f"{ROWS}, {LONG_ROWS}",
    "linear": """M=0 N=3 K=2, M=3 N=0 K=2, M=2 N=3 K=0, M=1 N=1 K=1, M=7 N=9 K=15, M=17 N=65 K=63 !,
        M=1 N=257 K=255, M=255 N=7 K=17, M=64 N=64 K=64, M=13 N=17 K=1031,
        M=1 N=1 K=1 T=f16, M=9 N=15 K=7 T=f16, M=65 N=17 K=257 T=f16 !, M=129 N=63 K=65 T=f16,
        M=128 N=256 K=64 T=f16, M=131 N=266 K=328 T=f16, M=17 N=18 K=8 T=f16,
        M=131 N=266 K=328 T=bf16, M=131 N=70 K=36""",
    "attention": """H=0 S=3 E=4, H=2 S=0 E=4, H=1 S=1 E=1, H=3 S=7 E=9, H=2 S=17 E=15 !,
        H=1 S=65 E=17, H=1 S=63 E=64, H=1 S=257 E=7,
        H=1 S=1 E=1 T=f16, H=2 S=15 E=9 T=f16, H=1 S=65 E=64 T=f16 !, H=1 S=129 E=128 T=f16,
        H=2 S=391 E=72 T=f16, H=3 S=17 E=8 T=f16, H=2 S=131 E=72 T=bf16""",
    "harris": "H=4 W=9, H=5 W=5, H=11 W=13, H=19 W=21 !, H=69 W=67, H=7 W=261, H=259 W=12",
    "heat": """H=0 W=3 steps=2, H=1 W=1 steps=3, H=2 W=9 steps=1, H=3 W=3 steps=2, H=7 W=9 steps=0,
        H=17 W=15 steps=7 !, H=65 W=63 steps=17, H=5 W=259 steps=4, H=257 W=10 steps=9""",
    "black_scholes": "N=0, N=1, N=7, N=9, N=15, N=17, N=63, N=65, N=255, N=257 !, N=20011",
    "pagerank": """V=1 E=0 steps=2, V=1 E=3 steps=1, V=7 E=9 steps=0, V=17 E=15 steps=3,
        V=65 E=1031 steps=5 !, V=255 E=257 steps=4, V=257 E=20011 steps=2""",
    "kmeans": """N=0 D=3 K=2, N=1 D=1 K=1, N=7 D=9 K=15, N=65 D=7 K=9, N=257 D=17 K=7 !,
        N=255 D=32 K=64, N=63 D=3 K=257, N=4099 D=2 K=3, N=2111 D=36 K=70 !""",
    "cg": """N=0 steps=2, N=1 steps=1, N=7 steps=0, N=9 steps=5, N=17 steps=9 !, N=63 steps=4,
        N=65 steps=3, N=257 steps=2""",
    "decode": f"""L=1 D=1 H=1 G=1 E=2 F=1 V=1 S=1 pos=0 W=bf16,
        L=0 D=7 H=1 G=1 E=2 F=3 V=9 S=2 pos=1 W=bf16,
        {DECODE} pos=0 W=bf16, {DECODE} pos=8 W=bf16 !, {DECODE} pos=4 W=f16,
        L=3 D=63 H=3 G=1 E=16 F=65 V=257 S=67 pos=64 W=bf16""",
}


@dataclass(frozen=True)
class Check:
    group: str  # the spec or the case's kernel
    title: str
    source: Path
    defines: Sizes
    arguments: list[str]
    expected: Values  # paths of .npy files
    tolerance: Tolerance = DEFAULT_TOLERANCE
    error_word: str | None = None  # if it must fail, a word of the message

    @property
    def build_name(self) -> str:
        """The same for all checks that one compiled library serves."""
        stem = Path(self.source).stem  # a packed list holds it as text
        file = [] if stem in (self.group, "cases") else [stem]
        return "-".join(
            [*file, self.group, *(f"{name}{value}" for name, value in self.defines.items())]
        )


def spec_checks(spec: str, folder: Path) -> Iterator[Check]:
    arrays, source = Arrays(), spec_path(spec)
    for number, entry in enumerate(AWKWARD_SIZES[spec].split(",")):
        text, fix, _ = entry.strip().partition(" !")
        sizes = parse_sizes(text)
        types = types_of(sizes)
        inputs = make_inputs(arrays, spec, sizes)
        with np.errstate(invalid="ignore"):
            results = make_expected(arrays, spec, inputs)
        saved = save_values(arrays, folder / f"{spec}-{number}/inputs", inputs)
        expected = save_values(arrays, folder / f"{spec}-{number}/expected", results)
        tolerance = tolerance_of(source, types)
        yield Check(spec, text, source, types, argument_words(saved), expected, tolerance)
        if fix:
            left = argument_words({name: saved[name] for name in saved if name not in sizes})
            yield Check(spec, f"{text}, fixed", source, sizes, left, expected, tolerance)


def parse_results(text: str) -> Values:
    """Reads "at=1 y=[0.5,nan]"."""
    return {
        name: np.array(json.loads(value.replace("nan", "NaN").replace("inf", "Infinity")))
        for name, value in (word.split("=") for word in text.split())
    }


def case_checks(source: Path, folder: Path) -> Iterator[Check]:
    text = source.read_text()
    cases = re.findall(
        r"^# given: (.*)\n# (want|fails): (.*)\n(?=(?:#.*\n)*kernel (\w+))", text, re.M
    )
    if len(cases) != len(re.findall(r"^#\s*given:", text, re.M)):
        raise ValueError(f"{source}: each `given` needs a `want` or `fails`, and then its kernel")
    for number, (given, verb, outcome, kernel) in enumerate(cases):
        if verb == "fails":
            yield Check(kernel, given, source, {}, given.split(), {}, error_word=outcome)
        else:
            expected = save_values(Arrays(), folder / f"case-{number}", parse_results(outcome))
            yield Check(kernel, given, source, {}, given.split(), expected)


def list_checks(names: list[str], folder: Path) -> list[Check]:
    """Writes the checks' data under `folder`. A name is a spec, a case, "specs" or "cases"; or the
    only name is the path of another file of cases."""
    if len(names) == 1 and names[0].endswith(".kiln"):
        return list(case_checks(Path(names[0]), folder))
    specs = sorted(path.stem for path in (ROOT / "examples/specs").glob("*.kiln"))
    cases = list(case_checks(ROOT / "test/cases.kiln", folder))
    unknown = set(names) - {"specs", "cases", *specs, *(case.group for case in cases)}
    if unknown:
        raise SystemExit(f"error: no spec or case is named {', '.join(sorted(unknown))}")
    checks = [case for case in cases if {"cases", case.group} & set(names)]
    for spec in specs:
        if {"specs", spec} & set(names):
            checks += spec_checks(spec, folder)
    return checks
