"""Starts the programs that are compared, and gives each way of running a workload one interface."""

import contextlib
import json
import os
import select
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from bench.arrays import Arrays, Values
from bench.commands import TIMEOUT_S, Words, argument_words, call
from bench.compare import Failure
from bench.program import ROOT

# Memory that malloc hands back costs page faults on every call, which would swamp the peers' times.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**36)}


@dataclass
class Entry:
    """One contender in one idiom."""

    contender: str  # a peer, or one of Kiln's targets
    idiom: str = ""  # for Kiln, its build's label
    compile_s: float | None = None
    peak_bytes: int | None = None
    adapter: Any = None  # as `kiln-run` describes it
    route: str | None = None  # that Kiln took
    error: str | None = None
    results: Path = Path()  # what its first run gave
    measure: Callable[[], float] | None = None
    rounds_s: list[float] = field(default_factory=list)

    @property
    def seconds(self) -> float | None:
        return statistics.median(self.rounds_s) if self.rounds_s and not self.error else None


def kiln_command(library: Path, target: str, inputs: Values) -> Words:
    options = ["--target", target, "--bench", "--json"]
    return ["kiln-run", library.absolute(), *options, *argument_words(inputs)]


def run_on_host(command: Words) -> tuple[dict[str, Any], int]:
    """Returns the report of `kiln-run`, and its peak memory."""
    report = json.loads(call(command))
    return report, report["peak_rss_bytes"]


def run_on_device(arrays: Arrays, command: Words) -> tuple[dict[str, Any], int]:
    """The same, for device memory. That is seen only as a whole, so nothing else may allocate."""
    least = before = arrays.xp.cuda.mem_get_info()[0]
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call, command)
        while not running.done():
            least = min(least, arrays.xp.cuda.mem_get_info()[0])
            time.sleep(0.002)
    return json.loads(running.result()), before - least


def time_kiln(command: Words) -> float:
    return json.loads(call(command, os.environ | KEEP_MEMORY))["median_ns"] * 1e-9


class PeerProcess:
    """The other end of bench/peers/__main__.py. It holds one workload at a time."""

    def __init__(self, library: str, device: str, caches: Path) -> None:
        self.library = library
        self.version: str | None = None
        settings = {
            "PYTHONPATH": os.environ.get("PYTHONPATH", str(ROOT)),
            "TORCHINDUCTOR_CACHE_DIR": str(caches / "torch"),
            "TORCHINDUCTOR_COMPILE_THREADS": "1",  # leaves no pool of compilers running
            "JAX_COMPILATION_CACHE_DIR": str(caches / "jax"),
            "JAX_PLATFORMS": "cuda" if device == "gpu" else "cpu",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        }
        caches.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(".log", f"{library}-", caches)
        self.log = Path(name)
        with open(descriptor, "w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "bench.peers", library],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                env=os.environ | KEEP_MEMORY | settings,
            )

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def ask(self, request: object) -> None:
        """If the process has ended, the wait for its answer says so."""
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(request, default=str), file=self.process.stdin, flush=True)

    def submit(self, job: dict[str, Any], patience_s: float) -> None:
        self.contenders, self.out = job["contenders"], Path(job["out"])
        shutil.rmtree(self.out, ignore_errors=True)
        self.deadline = time.monotonic() + patience_s
        self.ask(job)

    def answer(self, deadline: float) -> Any:
        pipe = self.process.stdout
        assert pipe
        ready = select.select([pipe], [], [], max(0, deadline - time.monotonic()))[0]
        line = pipe.readline() if ready else ""
        if not line:
            self.process.kill()
            self.process.wait()
            ending = "ended" if ready else "took too long"
            raise Failure(f"its process {ending}: {self.log.read_text()[-500:]}")
        return json.loads(line)

    def entries(self) -> list[Entry]:
        """Waits until every idiom is compiled and has run once."""
        try:
            answer = self.answer(self.deadline)
            if "error" in answer:
                raise Failure(answer["error"])
        except Failure as failure:
            return [Entry(contender, error=str(failure)) for contender in self.contenders]
        self.version = answer["version"]
        entries = []
        for fields in answer["entries"]:
            number = fields.pop("number")
            measure = partial(self.measure, number)
            entries.append(Entry(**fields, results=self.out / str(number), measure=measure))
        return entries

    def measure(self, number: int) -> float:
        self.ask(number)
        return self.answer(time.monotonic() + TIMEOUT_S)

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.log.unlink(missing_ok=True)
