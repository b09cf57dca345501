"""Times a function, and measures what the machine can do at best."""

import math
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench.arrays import Arrays, Values
from bench.program import Cost

SAMPLE_S = 0.3
LEAST_SAMPLES = 5
BATCH_S = 0.01
LONGEST_BATCH = 1000


def settle() -> None:
    """Waits until this process's threads have stopped spinning, so that another can be timed."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.001:
            return


def sample(run: Callable[[], object]) -> list[float]:
    """Returns the seconds that each of several warm calls took."""
    run()
    samples: list[float] = []
    end = time.perf_counter() + SAMPLE_S
    while len(samples) < LEAST_SAMPLES or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start)
    settle()
    return samples


def median_seconds(run: Callable[[], Values], wait: Callable[[Values], object], gpu: bool) -> float:
    """On a GPU a sample is a batch of calls and one wait, as it is in `kiln-run`."""

    def run_batch(length: int) -> None:
        for _ in range(length - 1):
            run()
        wait(run())

    single = statistics.median(sample(lambda: run_batch(1)))
    length = min(math.ceil(BATCH_S / single), LONGEST_BATCH) if gpu else 1
    return statistics.median(sample(lambda: run_batch(length))) / length if length > 1 else single


@dataclass(frozen=True)
class Roofline:
    bytes_per_s: float
    flops_per_s: dict[str, float]  # by element type

    def copy_seconds(self, cost: Cost) -> float:
        return (cost.moved or cost.held) / self.bytes_per_s

    def floor_seconds(self, cost: Cost, element: str) -> float | None:
        """None for an integer product: NumPy has no fast one by which to measure the rate."""
        if cost.integer_product:
            return None
        peak = self.flops_per_s.get(element, self.flops_per_s["f32"])
        return max(self.copy_seconds(cost), cost.flops / peak)


def measure_bandwidth(arrays: Arrays, count: int, threads: int) -> float:
    """Counts the bytes read and the bytes written by a copy far larger than the caches."""
    source = arrays.xp.ones((threads, count // threads), dtype=arrays.xp.float32)
    target = arrays.xp.ones_like(source)

    def copy_part(part: int) -> None:
        target[part] = source[part]
        arrays.wait()

    with ThreadPoolExecutor(threads) as pool:
        spread = pool.map if threads > 1 else map
        return 8 * count / min(sample(lambda: list(spread(copy_part, range(threads)))))


def measure_flops(arrays: Arrays, side: int, element: str) -> float:
    matrix = arrays.cast(arrays.normal(side, side), element)
    other = matrix + 0

    def multiply() -> None:
        arrays.xp.matmul(matrix, other)
        arrays.wait()

    return 2 * side**3 / min(sample(multiply))


def measure_roofline(arrays: Arrays, device: str, threads: int) -> Roofline:
    arrays.seed(0)
    if device == "cpu":
        bandwidth = measure_bandwidth(arrays, 2**26, threads)
        return Roofline(bandwidth, {"f32": measure_flops(arrays, 2048, "f32")})
    flops = {element: measure_flops(arrays, 8192, element) for element in ("f32", "f16")}
    return Roofline(measure_bandwidth(arrays, 2**29, 1), flops)
