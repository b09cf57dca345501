"""Runs PyTorch, eagerly and under torch.compile.

An idiom takes `fuse`, which is torch.compile or does nothing, and the inputs. It prepares whatever
does not depend on one call, and returns the function to time. On a GPU that function is replayed
as a CUDA graph, so it must not wait for the device.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from bench import peers
from bench.arrays import Array, Values, is_scalar
from bench.peers import Offer, Run

Fuse = Callable[[Any], Any]

EAGER, FUSED = ("eager",), ("compile",)


@dataclass(frozen=True)
class Idiom(peers.Idiom):
    contenders: tuple[str, ...] = EAGER + FUSED


def whole(body: Callable[..., Values], *first: Any, **options: Any) -> Callable[..., Run]:
    """The idiom that fuses all of one function of the inputs."""

    def idiom(fuse: Fuse, **inputs: Any) -> Run:
        constants = options | {name: value for name, value in inputs.items() if is_scalar(value)}
        arrays = {name: value for name, value in inputs.items() if name not in constants}
        return partial(fuse(lambda arrays: body(*first, **arrays, **constants)), arrays)

    return idiom


def iterate(step: Callable[[Any], Any], state: Any, count: int) -> Any:
    for _ in range(count):
        state = step(state)
    return state


class Peer(peers.Peer):
    version = f"PyTorch {torch.__version__}"

    def start(self) -> None:
        torch.compiler.reset()
        torch.set_num_threads(self.threads)
        torch.set_grad_enabled(False)
        torch.set_float32_matmul_precision("highest")
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cudnn.benchmark = True
        torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False

    def load(self, array: Array) -> Array:
        return torch.from_numpy(array).to("cuda" if self.device == "gpu" else "cpu", copy=True)

    def to_numpy(self, result: Array) -> Array:
        return result.cpu().numpy()

    def wait(self, results: Values) -> None:
        if self.device == "gpu":
            torch.cuda.synchronize()

    def offers(self, idiom: Idiom, inputs: Values) -> Iterator[Offer]:
        for contender in idiom.contenders:
            yield contender, idiom.name, partial(self.prepare, idiom.function, contender, inputs)

    def prepare(self, idiom: Callable[..., Run], contender: str, inputs: Values) -> Run:
        def fuse(body: Any) -> Any:
            if contender == "eager":
                return body
            # This search takes long, and pays only for the products of a matrix and a vector.
            tuning = {"coordinate_descent_tuning": self.device == "gpu" and "embed" in inputs}
            return torch.compile(body, fullgraph=True, dynamic=False, options=tuning)

        # An idiom must not find the cache as another one left it.
        fresh = {name: inputs[name].clone() for name in ("keys", "values") if name in inputs}
        run = idiom(fuse, **(inputs | fresh))
        return as_graph(run) if self.device == "gpu" else run


def as_graph(run: Run) -> Run:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        run()
        run()
    with torch.cuda.graph(graph, stream=stream):
        results = run()
    torch.cuda.empty_cache()

    def replay(kept_alive: Run = run) -> Values:
        graph.replay()
        return results

    return replay
