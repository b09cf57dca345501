"""Every workload, and how names on a command line choose among them."""

from bench.further.workloads import WORKLOADS as FURTHER
from bench.program import Workload
from bench.twelve.workloads import WORKLOADS as TWELVE

ALL_WORKLOADS = [*TWELVE, *FURTHER]


def choose(names: list[str], on_gpu: bool = False) -> list[Workload]:
    """A family's name stands for those of its workloads that have sizes for the device."""
    return [
        w for w in ALL_WORKLOADS if w.name in names or (w.family in names and (on_gpu or w.cpu))
    ]
