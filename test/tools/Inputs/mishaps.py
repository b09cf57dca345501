"""Spoils each step of a command's writing in turn, with mishaps.c, and looks at what is left.

Usage: mishaps.py LIBRARY MISHAP,... COMMAND..., where the command writes under out/. Its files must
then be all as they were before or all new and whole, with no other beside them.
"""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

OUT, MARK, OLD = Path("out"), Path("mishap-mark"), b"from before"
STATUSES = {"full": 1, "exit": 1, "abort": -signal.SIGABRT}
EVERY_STEP_UP_TO = 12  # and every seventh after that


def files() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in OUT.rglob("*") if path.is_file()}


def with_default_signals() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def spoil_each_step(library: str, mishap: str, command: list[str], whole: dict[Path, bytes]) -> int:
    code = mishap if mishap in STATUSES else str(signal.Signals[mishap].value)
    later = itertools.count(EVERY_STEP_UP_TO, 7)
    for count, step in enumerate(itertools.chain(range(EVERY_STEP_UP_TO), later)):
        for path in whole:
            path.write_bytes(OLD)
        MARK.unlink(missing_ok=True)
        settings = {
            "LD_PRELOAD": library,
            "MISHAP": code,
            "MISHAP_AT": str(step),
            "MISHAP_MARK": str(MARK),
            "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
        }
        run = subprocess.run(
            command, env=os.environ | settings, capture_output=True, preexec_fn=with_default_signals
        )
        if not MARK.exists():
            assert run.returncode == 0, run
            return count
        left, where = files(), (mishap, step, run)
        assert run.returncode == (STATUSES.get(mishap) or -int(code)), where
        assert mishap != "full" or b"No space left on device" in run.stderr, where
        assert left.keys() == whole.keys(), (left.keys() - whole.keys(), where)
        new = {path for path in left if left[path] != OLD}
        assert not new or (new == whole.keys() and mishap not in STATUSES), (new, where)
        # Reports hold timings, so only the length and the end show that they are whole.
        for path in new:
            assert left[path][-2:] == whole[path][-2:], (path, where)
            assert len(left[path]) > len(whole[path]) / 2, (path, where)
    raise AssertionError


def main() -> None:
    library, mishaps, *command = sys.argv[1:]
    shutil.rmtree(OUT, ignore_errors=True)
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    whole = files()
    for mishap in mishaps.split(","):
        assert spoil_each_step(library, mishap, command, whole) > 0, mishap


main()
