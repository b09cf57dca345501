"""Holds one library's contenders, so that no two libraries share a process.

It reads lines of JSON, and answers each with one. An object is a workload: it runs each idiom once,
saves the results for checking, and lists them. A number is one of those idioms, which it times.
"""

import importlib
import json
import os
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from bench.arrays import Arrays, is_scalar
from bench.commands import save_values
from bench.peers import Offer, Peer, Run
from bench.timing import median_seconds, settle


def describe(error: Exception) -> str:
    traceback.print_exception(error)
    return " ".join(f"{type(error).__name__}: {error}".split())[:300]


class Server:
    def __init__(self, library: str) -> None:
        self.library = library
        self.runs: dict[int, Run] = {}

    def offers(self, job: dict[str, Any]) -> Iterator[Offer]:
        module = importlib.import_module(f"bench.peers.{self.library}_peer")
        idioms = importlib.import_module(f"bench.{job['family']}.{self.library}_idioms").IDIOMS
        threads = len(os.sched_getaffinity(0))
        self.peer: Peer = module.Peer(self.library, job["device"], threads, Path(job["cache"]))
        saved = job["inputs"].items()
        inputs = self.peer.load_all(
            {name: v if is_scalar(v) else np.load(v, mmap_mode="c") for name, v in saved}
        )
        for idiom in idioms:
            if idiom.spec == job["spec"] and job["device"] in idiom.devices:
                offers = self.peer.offers(idiom, inputs)
                yield from (offer for offer in offers if offer[0] in job["contenders"])

    def run_once(self, number: int, offer: Offer, out: Path) -> dict[str, Any]:
        contender, idiom, prepare = offer
        entry = {"number": number, "contender": contender, "idiom": idiom}
        try:
            start = time.perf_counter()
            self.runs[number] = prepare()
            results = self.runs[number]()
            self.peer.wait(results)
            entry["compile_s"] = time.perf_counter() - start
            arrays = {name: self.peer.to_numpy(result) for name, result in results.items()}
            save_values(Arrays(), out / str(number), arrays)
        except Exception as error:
            entry["error"] = describe(error)
        return entry

    def take(self, job: dict[str, Any]) -> dict[str, Any]:
        self.runs.clear()
        try:
            offers = list(self.offers(job))
        except Exception as error:  # above all, a library that is not installed
            return {"error": describe(error)}
        entries = [self.run_once(n, offer, Path(job["out"])) for n, offer in enumerate(offers)]
        settle()
        return {"version": self.peer.version, "entries": entries}

    def answer(self, request: int | dict[str, Any]) -> Any:
        if isinstance(request, dict):
            return self.take(request)
        return median_seconds(self.runs[request], self.peer.wait, self.peer.device == "gpu")


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the libraries print goes to the log
    server = Server(sys.argv[1])
    for line in sys.stdin:
        print(json.dumps(server.answer(json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
