"""Maps many kernels with --check and --simulate. Each must map, or be refused with a remedy."""

import argparse
import json
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.twelve.workloads import WORKLOADS

ROOT = Path(__file__).resolve().parents[3]
sys.path.insert(0, str(ROOT / "test/fuzz"))
from programs import Program  # noqa: E402

Case = list[str]
VARIANTS = [[], ["--credits", "declared"], ["--banking", "strided"], ["--chip", "sn10"]]


def defines(settings: list[str]) -> Case:
    return [word for setting in settings for word in ("-D", setting)]


def specs(size: str, chips: list[str]) -> Iterator[Case]:
    for workload in WORKLOADS:
        for chip in chips if workload.in_mean else []:
            path = ROOT / f"examples/specs/{workload.name}.kiln"
            yield [str(path), "--chip", chip, *defines(getattr(workload, size).split())]


def edge_cases() -> Iterator[Case]:
    path = ROOT / "test/cases.kiln"
    for number, name in enumerate(re.findall(r"^kernel (\w+)", path.read_text(), re.MULTILINE)):
        yield [str(path), "--kernel", name, *VARIANTS[number % len(VARIANTS)]]


def random_kernels(folder: Path, seeds: range) -> Iterator[Case]:
    folder.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        program, path = Program(seed), folder / f"{seed}.kiln"
        path.write_text(program.text)
        sizes = [f"{name}={size}" for name, size in program.sizes.items()]
        yield [str(path), *defines(sizes), *VARIANTS[seed % len(VARIANTS)]]


def map_one(case: Case) -> subprocess.CompletedProcess[str]:
    """Fixes whatever the errors say is left open, as a user would."""
    while True:
        command = ["kiln", "rdu", *case, "--json", "--check", "--simulate"]
        run = subprocess.run(command, capture_output=True, text=True)
        names = re.findall(r"-D (\w+)=NUMBER", run.stderr)
        if not names:
            return run
        case += defines([f"{name}=100" for name in names])


def judge_annealing(sections: list[Any]) -> str:
    """It must save a fifth of the wire. Where no placement can, it must come near the bound."""
    greedy, annealed, bound = (
        sum(section["wire"][key] for section in sections)
        for key in ("greedy", "annealed", "lower_bound")
    )
    if not bound <= annealed <= greedy:
        return "OUT OF BOUNDS"
    if annealed <= 0.8 * greedy:
        return "saves a fifth"
    is_near = annealed <= max(1.05 * bound, bound + 1)
    return "is near a bound that rules out a fifth" if is_near and bound > 0.8 * greedy else "WEAK"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--specs", choices=["tiny", "cpu", "gpu"])
    parser.add_argument("--chips", nargs="+", default=["plasticine"])
    parser.add_argument("--cases", action="store_true")
    parser.add_argument("--random", type=int, nargs=2, metavar=("FIRST", "END"))
    parser.add_argument("--work", type=Path, help="a folder for the random kernels")
    options = parser.parse_args()
    cases = [
        *(specs(options.specs, options.chips) if options.specs else []),
        *(edge_cases() if options.cases else []),
        *(random_kernels(options.work, range(*options.random)) if options.random else []),
    ]
    mapped = refused = 0
    verdicts: Counter[str] = Counter()
    for case in cases:
        run = map_one(case)
        if run.returncode == 0:
            mapped += 1
            verdicts[judge_annealing(json.loads(run.stdout)["sections"])] += 1
            continue
        is_refusal = run.returncode == 1 and not run.stdout and "note: " in run.stderr
        refused += is_refusal
        print("refused:" if is_refusal else "FAILED:", *case, "\n", run.stderr[:400])
    print(f"{mapped} mapped, {refused} refused, {len(cases) - mapped - refused} failed")
    for verdict, count in sorted(verdicts.items()):
        print(f"annealing {verdict}: {count}")
    return mapped + refused < len(cases)


if __name__ == "__main__":
    sys.exit(main())
