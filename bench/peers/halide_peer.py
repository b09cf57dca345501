"""Runs Halide's JIT, for the host processor.

An idiom takes the inputs and returns the function to time, which writes into buffers made once.
Halide's dimensions run from the innermost, so x is NumPy's last axis.
"""

import importlib.metadata
import os
from pathlib import Path
from typing import Any

import halide as hl

from bench import peers
from bench.arrays import Array

THREADS = len(os.sched_getaffinity(0))
AUTOSCHEDULERS = {
    "Adams2019": {"beam_size": "2"},  # the default search is too slow to repeat in every run
    "Mullapudi2016": {"last_level_cache_size": str(2**19)},  # tiles for one core's own cache
}


def image_like(array: Array) -> Any:
    image = hl.ImageParam(hl.Float(32), array.ndim)
    image.set_estimates([(0, extent) for extent in reversed(array.shape)])
    return image


def compile_pipeline(result: Any, image: Any, shape: tuple[int, ...], autoscheduler: str) -> Any:
    """Returns a function of two buffers, for the exact shape. With no autoscheduler, the functions
    keep the schedules that they have."""
    target = hl.get_host_target().with_feature(hl.TargetFeature.NoAsserts)
    pipeline = hl.Pipeline(result)
    if autoscheduler:
        plugin = f"libautoschedule_{autoscheduler.lower()}.so"
        hl.load_plugin(str(next(Path(hl.__file__).parent.rglob(plugin))))
        result.set_estimates([(0, extent) for extent in reversed(shape)])
        settings = {"parallelism": str(THREADS)} | AUTOSCHEDULERS[autoscheduler]
        pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(autoscheduler, settings))
    else:
        for variable, extent in zip(result.args(), reversed(shape), strict=True):
            result.bound(variable, 0, extent)
    return pipeline.compile_to_callable([image], target)


class Peer(peers.Peer):
    version = f"Halide {importlib.metadata.version('halide')}"

    def start(self) -> None:
        os.environ["HL_NUM_THREADS"] = str(self.threads)
