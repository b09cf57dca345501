"""Runs one case and gives a verdict on it."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cases import Case

from bench.batch import LAVAPIPE_LOOP_LIMIT, Batch, Ending

LAST_PASS = "expand-arithmetic"
OUT_OF_BOUNDS = "out of bounds"


@dataclass(frozen=True)
class Verdict:
    outcome: str  # FAILS, or how it passed
    failure: str = ""

    def kind(self) -> str:
        """What stays the same while a failure is reduced."""
        return re.sub(r"\S*/\S*|'.*?'|[%@]?\d+", "", " ".join(self.failure.splitlines()[:2]))[:60]


FAILS = "fail"


def failed(ending: Ending) -> Verdict:
    return Verdict(FAILS, ending.summary())


def compare(kiln: Batch, case: Case, folder: Path) -> Verdict:
    spec, arguments = case.write(folder)
    command = ["run", *spec, *arguments]
    threads = ["--threads", str(case.threads)] * (case.target == "cpu")
    ending = kiln.run([*command, *case.target_options(), *threads, "--check"], case.schedule)
    if not ending.status:
        return Verdict("agree")
    if ending.says(LAVAPIPE_LOOP_LIMIT):
        return Verdict("are refused by the driver")
    if ending.says(OUT_OF_BOUNDS) and kiln.run([*command, "--target", "ref"]).says(OUT_OF_BOUNDS):
        return Verdict("go out of bounds in the reference too")
    return failed(ending)


def assemble(kiln: Batch, case: Case, folder: Path) -> Verdict:
    """For CUDA with no device. Uses ptxas, if it is installed, on one case in four."""
    spec, ptx = case.write(folder)[0], str(folder / "fuzz.ptx")
    command = ["compile", *spec, *case.target_options(), "--emit", "ptx", "-o", ptx]
    if (ending := kiln.run(command, case.schedule)).status:
        return failed(ending)
    if case.seed % 4 or not shutil.which("ptxas"):
        return Verdict("compile")
    command = ["ptxas", "-O1", f"-arch={case.processor}", ptx, "-o", str(folder / "fuzz.cubin")]
    run = subprocess.run(command, capture_output=True, text=True)
    return failed(Ending(run.returncode, run.stderr)) if run.returncode else Verdict("assemble")


def lower(kiln: Batch, case: Case, folder: Path) -> Verdict:
    """Runs and verifies Kiln's own passes alone, which is many times cheaper than a back end."""
    command = ["opt", *case.write(folder)[0], *case.target_options(), "--verify"]
    ending = kiln.run([*command, "--through", LAST_PASS], case.schedule)
    return failed(ending) if ending.status else Verdict("are lowered")


def try_case(kiln: Batch, case: Case, folder: Path) -> Verdict:
    shutil.rmtree(folder, ignore_errors=True)
    if case.only_lowers:
        return lower(kiln, case, folder)
    return (assemble if case.target == "cuda" else compare)(kiln, case, folder)
