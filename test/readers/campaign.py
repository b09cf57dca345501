"""Fuzzes the readers, one after another. `./dev fuzz-readers` builds the fuzzers and runs this.

Each reader gets a folder under WORK, where its corpus grows from run to run. Time is processor
time, so a busy machine takes longer and fuzzes no less. The exit status is 1 after any finding.
"""

import argparse
import hashlib
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from seeds import READERS, ROOT

STACK_BYTES = 512 << 20  # as `kiln` gives the compiler
HANG_SECONDS = 300
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "quarantine_size_mb=16:malloc_context_size=2",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def prepare(reader: str, folder: Path) -> None:
    corpus = folder / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in READERS[reader].inputs():
        (corpus / hashlib.sha1(seed).hexdigest()).write_bytes(seed)
    words = sorted(READERS[reader].words())
    (folder / "words").write_text("".join(f'"{word}"\n' for word in words))
    # What the targets look for beside their input.
    shutil.copytree(ROOT / "library", folder / "library", dirs_exist_ok=True)
    shutil.copy(ROOT / "test/rdu/Inputs/report-1.json", folder / "report.json")


def replay(program: Path, folder: Path) -> bool:
    inputs = sorted((folder / "corpus").iterdir())
    done = subprocess.run([program, *inputs], cwd=folder, capture_output=True, check=False)
    report = done.stderr[-4000:] if done.returncode else done.stdout
    print(f"{folder.name}: {report.decode(errors='replace')}", end="")
    return not done.returncode


def processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(program: Path, folder: Path, seconds: float) -> bool:
    flags = [f"-max_len={READERS[folder.name].longest}", f"-timeout={HANG_SECONDS}", "-dict=words"]
    flags += ["-close_fd_mask=3", "-print_final_stats=1", f"-report_slow_units={HANG_SECONDS}"]
    spent = 0.0
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [program, *flags, "corpus"], cwd=folder, stderr=log, env=SANITIZER_OPTIONS | os.environ
        )
        while process.poll() is None:
            spent = processor_seconds(process.pid)
            if spent >= seconds:
                process.send_signal(signal.SIGUSR1)  # on which libFuzzer finishes in good order
            time.sleep(0.5)
    text = (folder / "log").read_text(errors="replace")
    runs = re.findall(r"number_of_executed_units: (\d+)", text) or ["0"]
    verdict = f"FAILED: see {folder / 'log'}" if process.returncode else "no finding"
    print(f"{folder.name}: {int(runs[-1]):,} inputs in {spent:.0f} s, {verdict}", flush=True)
    return not process.returncode


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev fuzz-readers", description=__doc__)
    parser.add_argument("readers", nargs="*", help=f"some of {', '.join(READERS)}; default all")
    parser.add_argument("--seconds", type=float, default=600, help="for each reader; default 600")
    parser.add_argument("--replay", action="store_true", help="only run each corpus once")
    parser.add_argument("--programs", type=Path, required=True, help="the folder of fuzz-READER")
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    for unknown in set(options.readers) - set(READERS):
        parser.error(f"there is no reader '{unknown}'")
    most = resource.getrlimit(resource.RLIMIT_STACK)[1]
    if most == resource.RLIM_INFINITY or most >= STACK_BYTES:
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, most))
    passed = True
    for reader in options.readers or READERS:
        program, folder = options.programs / f"fuzz-{reader}", options.work.resolve() / reader
        prepare(reader, folder)
        if options.replay:
            passed &= replay(program.resolve(), folder)
        else:
            passed &= fuzz(program.resolve(), folder, options.seconds)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
