"""Lists the end-to-end checks: each case of test/cases.kiln, and each spec at awkward sizes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.arrays import Arrays, Values
from bench.commands import argument_words, save_values
from bench.compare import DEFAULT_TOLERANCE, Tolerance, tolerance_of
from bench.program import ROOT, SPEC_FOLDERS, Sizes, Workload, parse_sizes, types_of
from bench.workloads import ALL_WORKLOADS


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

    def is_named(self, names: list[str]) -> bool:
        """By its kernel, its spec or its spec's family."""
        source = Path(self.source)
        families = [name for name, folder in SPEC_FOLDERS.items() if source.parent.match(folder)]
        return not {self.group, source.stem, *families}.isdisjoint(names)

    @property
    def build_name(self) -> str:
        """The same for all checks that one compiled library serves."""
        stem = Path(self.source).stem  # a packed list holds it as text
        file = [] if stem in (self.group, "cases") else [stem]
        return "-".join(
            [*file, self.group, *(f"{name}{value}" for name, value in self.defines.items())]
        )


def spec_checks(workload: Workload, folder: Path) -> Iterator[Check]:
    arrays, spec, source = Arrays(), workload.spec, workload.source
    for number, entry in enumerate(workload.awkward.split(",")):
        text, fix, _ = entry.strip().partition(" !")
        sizes = parse_sizes(text)
        types = types_of(sizes)
        inputs = workload.make_inputs(arrays, sizes)
        with np.errstate(invalid="ignore"):
            results = workload.make_expected(arrays, inputs)
        saved = save_values(arrays, folder / f"{spec}-{number}/inputs", inputs)
        expected = save_values(arrays, folder / f"{spec}-{number}/expected", results)
        tolerance = tolerance_of(source, types)
        for kernel in workload.kernels:
            yield Check(kernel, text, source, types, argument_words(saved), expected, tolerance)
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


def is_file(names: list[str]) -> bool:
    return len(names) == 1 and names[0].endswith(".kiln")


def list_checks(names: list[str], folder: Path) -> list[Check]:
    """Writes the checks' data under `folder`. A name is a spec, a case, a family, "specs"
    (the twelve) or "cases"; or the only name is the path of another file of cases."""
    if is_file(names):
        return list(case_checks(Path(names[0]), folder))
    specs = {workload.spec: workload for workload in ALL_WORKLOADS if workload.in_mean}
    cases = list(case_checks(ROOT / "test/cases.kiln", folder))
    unknown = set(names) - {
        *SPEC_FOLDERS,
        "specs",
        "cases",
        *specs,
        *(case.group for case in cases),
    }
    if unknown:
        raise SystemExit(f"error: no spec or case is named {', '.join(sorted(unknown))}")
    checks = [case for case in cases if {"cases", case.group} & set(names)]
    for spec, workload in specs.items():
        if {workload.family, workload.source.parent.name, spec} & set(names):
            checks += spec_checks(workload, folder)
    return checks
