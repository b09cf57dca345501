"""Runs ONNX Runtime's CPU provider, with all its graph optimisations.

An idiom takes the inputs and returns a Graph. Inputs and results are bound once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from bench import peers
from bench.arrays import Values, is_scalar
from bench.peers import Idiom, Offer, Run

HEADING = '<ir_version: 10, opset_import: ["" : 23, "com.microsoft" : 1]>'


@dataclass(frozen=True)
class Graph:
    nodes: str  # in ONNX's text syntax
    inputs: Values
    constants: Values  # which it may repack
    results: dict[str, tuple[int, ...]]  # their shapes

    def model(self) -> bytes:
        def declare(shapes: dict[str, tuple[int, ...]]) -> str:
            return ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())

        inputs = declare({name: array.shape for name, array in self.inputs.items()})
        text = f"{HEADING} main ({inputs}) => ({declare(self.results)}) {{ {self.nodes} }}"
        model = onnx.parser.parse_model(text)
        for name, value in self.constants.items():
            array = np.array(value, np.float32) if is_scalar(value) else value
            model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return model.SerializeToString()


class Peer(peers.Peer):
    version = f"ONNX Runtime {onnxruntime.__version__}"

    def offers(self, idiom: Idiom, inputs: Values) -> Iterator[Offer]:
        yield "onnxruntime", idiom.name, partial(self.prepare, idiom.function(**inputs))

    def prepare(self, graph: Graph) -> Run:
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = self.threads
        session = onnxruntime.InferenceSession(graph.model(), settings, ["CPUExecutionProvider"])
        results = {name: np.empty(shape, np.float32) for name, shape in graph.results.items()}
        binding = session.io_binding()
        for name, array in graph.inputs.items():
            binding.bind_cpu_input(name, array)
        for name, array in results.items():
            binding.bind_ortvalue_output(name, onnxruntime.OrtValue.ortvalue_from_numpy(array))

        def run() -> Values:
            session.run_with_iobinding(binding)
            return results

        return run
