"""Checks that the first programs use every construct of the language, and that all are valid."""

import re
import sys
from pathlib import Path

from cases import draw_case
from terms import TYPES

from bench.batch import Batch
from bench.program import ROOT

PROGRAMS, CHECKED = 1000, 100

FOLDS = ["sum", "prod", "max", "min", "any", "all", "argmax", "argmin"]
OPERATORS = "or and == != < <= > >= | ^ & << >> + - * / % += max= min= then"
PATTERNS = [
    *(rf"\b{fold}\[" for fold in FOLDS),
    *(re.escape(f" {operator} ") for operator in OPERATORS.split()),
    *(rf": {type}\[" for type in TYPES),
    *(rf"\b{type}\(" for type in TYPES),
    *[r"\(not ", r"\(~", r"\(-[a-z]", r"\b0x", r"\binf\b", r"\bnan\b", r"\de-1", r"\bfalse\b"],
    *[r"^import ", r"^const ", r"^type ", r"^fn fun.* = ", r"^  return ", r"\bfun\d+\(.*\)\)"],
    *[r"inout \w+: \w+\[", r"inout \w+: \w+,", r"resident ", r"^  y\d+: \w+,", r"fuzz\([^>]*\{"],
    *[r"let \w+ =", r"let \w+\[", r"var \w+ =", r"var \w+\[", r"\[\w+, \w+, \w+, \w+"],
    *[r"^ +for ", r"^ +while ", r"^ +if ", r"\} else if ", r"\} else \{", r"^    +for "],
    *[r"let \w+ = part", r"var \w+ = part", r"let \(.*= part", r"var \(.*= part", r"^ +part"],
    *[r"^ +y\d+ = part", r"^ +y\d+\[1\] = part", r"part\d+\((\w+, )*\w+\[\w+\][,)]"],
    *[r"\[j\d+ in o\d+\[", r"^ +y\d+\[g\d+\[", r"^ +y\d+\[2 \* k", r", k\d+ < k\d+ \+ 1\] "],
]


def documented_functions() -> list[str]:
    table = (ROOT / "docs/language.md").read_text().split("| Functions |")[1].split("\n\n")[0]
    return [name for cell in re.findall(r"`([\w ]+)", table) for name in cell.split()]


def main() -> bool:
    cases = [draw_case(seed, "cpu") for seed in range(PROGRAMS)]
    patterns = [*PATTERNS, *(rf"\b{name}\(" for name in documented_functions())]
    problems = [
        f"no program has {pattern}"
        for pattern in patterns
        if not any(re.search(pattern, case.text, re.M) for case in cases)
    ]
    with Batch("guarded-kiln") as kiln:
        for case in cases[:CHECKED]:
            if (ending := kiln.run(["check", *case.write(Path(sys.argv[1]))[0]])).status:
                problems.append(f"seed {case.seed} is not valid: {ending.output}")
    print("\n".join(problems) or f"all {len(patterns)} constructs are used")
    return not problems


if __name__ == "__main__":
    sys.exit(not main())
