"""Fills a folder with compiled random programs, their inputs and the reference's results, for a GPU
host with no compiler. There, `run` checks them: see run_pack.py.
"""

import argparse
import contextlib
import json
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

from cases import Case, draw_case

from bench.batch import Batch
from bench.program import ROOT

MANIFEST = "programs.json"
MAX_BYTES = 400_000  # of one program's inputs and results
RUN_SCRIPT = """#!/bin/sh
cd "${0%/*}" && LD_LIBRARY_PATH="$PWD/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" \\
  exec "${PYTHON:-python3}" -B run_pack.py "$@"
"""


def start_pack(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / "run_pack.py").exists():
        raise SystemExit(f"error: {folder} is neither empty nor an earlier pack")
    runner = shutil.which("guarded-kiln-run")
    if not runner:
        raise SystemExit("error: guarded-kiln-run is not on PATH")
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "lib").mkdir(parents=True)
    (folder / "bench").mkdir()
    shutil.copy(ROOT / "bench/batch.py", folder / "bench")
    shutil.copy(Path(__file__).with_name("run_pack.py"), folder)
    subprocess.run(["strip", "--strip-debug", "-o", folder / "kiln-run", runner], check=True)
    for loader in sorted(Path("/usr/lib").glob("*/libvulkan.so.1"))[:1]:
        shutil.copy(loader, folder / "lib")
    (folder / "run").write_text(RUN_SCRIPT)
    (folder / "run").chmod(0o755)


def pack_case(kiln: Batch, cases: list[Case], folder: Path) -> list[str] | None:
    """Gives the arguments, or None for a program that is large or has no certain results."""
    spec, arguments = cases[0].write(folder)
    reference = ["--target", "ref", "--check", "--out", str(folder / "want")]
    ending = kiln.run(["run", *spec, *arguments, *reference])
    size = sum(path.stat().st_size for path in folder.rglob("*.npy"))
    if ending.status or " exempt" in ending.output or size > MAX_BYTES:
        shutil.rmtree(folder)
        return None
    for case in cases:
        (folder / f"{case.target}.kiln").write_text(case.as_test(""))
        library = ["--emit", "shared", "-o", str(folder / case.target)]
        ending = kiln.run(["compile", *spec, *case.target_options(), *library], case.schedule)
        if ending.status:
            print(f"FAIL {folder}/{case.target}.kiln: {ending.summary()}", flush=True)
        (folder / f"{case.target}.h").unlink(missing_ok=True)
    return arguments


def write_pack(kiln: Batch, options: argparse.Namespace) -> bool:
    """A program that does not compile stays in the list, and so fails on the host too."""
    targets, seed = options.target or ["vulkan", "cuda"], options.first
    programs: dict[int, list[str]] = {}
    start_pack(options.work)
    with contextlib.chdir(options.work):
        while len(programs) < options.count:
            cases = [draw_case(seed, target) for target in targets]
            if options.gpu:
                cases = [replace(c, processor=c.processor and options.gpu) for c in cases]
            if (arguments := pack_case(kiln, cases, Path(str(seed)))) is not None:
                programs[seed] = arguments
                Path(MANIFEST).write_text(json.dumps({"targets": targets, "programs": programs}))
            seed += 1
        is_whole = all(Path(f"{seed}/{t}.so").exists() for seed in programs for t in targets)
    print(
        f"packed {len(programs)} programs: copy {options.work} to the host, and start `run` in it"
    )
    return is_whole
