"""Compares random programs with the reference interpreter. See docs/testing.md.

`guarded-kiln` must be on PATH: `./dev build unit-tests` makes it in build/bin.
"""

import argparse
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

from cases import Case, draw_case, read_case
from pack import write_pack
from reducer import reduce_case
from trials import FAILS, try_case

from bench.batch import Batch

PROGRESS_EVERY = 250


def tally(target: str, outcomes: Counter[str]) -> str:
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    return f"{target}: of {outcomes.total()} programs, {counts}"


def reduce_file(kiln: Batch, path: Path, work: Path) -> bool:
    case = read_case(path)
    verdict = try_case(kiln, case, work)
    if verdict.outcome != FAILS:
        print(f"{path} does not fail")
        return False

    def still_fails(smaller: Case) -> bool:
        again = try_case(kiln, smaller, work)
        if again.kind() != verdict.kind():
            return False
        path.write_text(smaller.as_test(again.failure))
        return True

    reduce_case(case, still_fails)
    print(path.read_text(), end="")
    return True


def search(kiln: Batch, options: argparse.Namespace) -> bool:
    outcomes: Counter[str] = Counter()
    for seed in range(options.first, options.first + options.count):
        if outcomes.total() % PROGRESS_EVERY == 0 and outcomes:
            print(tally(options.target, outcomes), flush=True)
        case = replace(draw_case(seed, options.target), only_lowers=options.only_lower)
        verdict = try_case(kiln, case, options.work / "case")
        outcomes[verdict.outcome] += 1
        if verdict.outcome != FAILS:
            continue
        kiln.stop()
        path = options.work / f"{options.target}-{seed}.kiln"
        path.write_text(case.as_test(verdict.failure))
        print(f"FAIL {path}: {verdict.failure}", flush=True)
        if options.reduce:
            reduce_file(kiln, path, options.work / "case")
        if options.stop:
            break
    print(tally(options.target, outcomes))
    return not outcomes[FAILS]


def replay(kiln: Batch, options: argparse.Namespace) -> bool:
    case = read_case(options.file)
    if options.target:
        case = replace(case, target=options.target, processor="sm_80" * (options.target == "cuda"))
    verdict = try_case(kiln, case, options.work / "case")
    print(verdict.failure or tally(case.target, Counter([verdict.outcome])))
    return verdict.outcome != FAILS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    verbs = parser.add_subparsers(dest="verb", required=True)
    run = verbs.add_parser("run", help="try programs; write each failure as a lit test")
    pack = verbs.add_parser("pack", help="compile programs for a GPU host that has no compiler")
    again = verbs.add_parser("replay", help="try a failure again")
    shrink = verbs.add_parser("reduce", help="shrink a failure, in place")
    targets = ["cpu", "vulkan", "cuda"]
    run.add_argument("--target", choices=targets, required=True, help="cuda only compiles")
    run.add_argument("--reduce", action="store_true", help="shrink each failure at once")
    run.add_argument("--only-lower", action="store_true", help="verify the passes; run nothing")
    run.add_argument("--stop", action="store_true", help="at the first failure")
    pack.add_argument("--target", choices=targets[1:], action="append", help="default: both")
    pack.add_argument("--gpu", help="the one CUDA architecture; default: sm_80 or sm_90a by turns")
    again.add_argument("--target", choices=targets, help="in place of the file's")
    for verb in (run, pack):
        verb.add_argument("--first", type=int, default=0, help="the first seed")
        verb.add_argument("--count", type=int, default=100)
    for verb in (again, shrink):
        verb.add_argument("file", type=Path)
    for verb in (run, pack, again, shrink):
        verb.add_argument("--work", type=Path, required=True, help="the folder to write in")
    return parser.parse_args()


def main() -> bool:
    options = parse_options()
    with Batch("guarded-kiln") as kiln:
        if options.verb == "pack":
            return write_pack(kiln, options)
        if options.verb == "reduce":
            return reduce_file(kiln, options.file, options.work / "case")
        return (search if options.verb == "run" else replay)(kiln, options)


if __name__ == "__main__":
    sys.exit(not main())
