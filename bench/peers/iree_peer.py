"""Runs IREE on the host processor. Its programs are JAX's idioms, lowered to StableHLO."""

import hashlib
import importlib.metadata
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import iree.compiler
import iree.runtime
import jax

from bench.arrays import Array, Values
from bench.peers import Idiom, Offer, Run, jax_peer

STACK_BYTES = 2**23  # a scatter needs more than the default
FLAGS = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
    "--iree-opt-level=O3",
    f"--iree-llvmcpu-stack-allocation-limit={STACK_BYTES // 2}",
]
# Packs the operands of products for its microkernels, which pays only for some.
DATA_TILING = ["--iree-opt-data-tiling", "--iree-llvmcpu-enable-ukernels=all"]


@cache
def open_device(threads: int) -> Any:
    """The caching allocator does for IREE what the benchmark's settings of malloc do for others."""
    iree.runtime.flags.parse_flags(
        f"--task_topology_group_count={threads}", f"--task_worker_stack_size={STACK_BYTES}"
    )
    return iree.runtime.get_driver("local-task").create_default_device(allocators=["caching"])


class Peer(jax_peer.Peer):
    version = f"IREE {importlib.metadata.version('iree-base-compiler')}"

    def wait(self, results: Values) -> None:
        """A call returns when it is complete."""

    def to_numpy(self, result: Array) -> Array:
        return result.to_host()

    def offers(self, idiom: Idiom, inputs: Values) -> Iterator[Offer]:
        traced = idiom.function(**inputs)
        lowered = traced.func.lower(**traced.keywords)
        yield "iree", idiom.name, partial(self.prepare, lowered, traced.keywords, FLAGS)
        if "dot_general" in lowered.as_text():
            tiled = partial(self.prepare, lowered, traced.keywords, FLAGS + DATA_TILING)
            yield "iree", f"{idiom.name} tiled".strip(), tiled

    def compile(self, text: str, flags: list[str]) -> bytes:
        path = self.cache / hashlib.sha256(repr((self.version, flags, text)).encode()).hexdigest()
        if not path.exists():
            code = iree.compiler.compile_str(text, input_type="stablehlo", extra_args=flags)
            self.cache.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".partial").write_bytes(code)
            path.with_suffix(".partial").replace(path)
        return path.read_bytes()

    def prepare(self, lowered: Any, arrays: Values, flags: list[str]) -> Run:
        config = iree.runtime.Config(device=open_device(self.threads))
        code = self.compile(lowered.as_text(), flags)
        module = iree.runtime.VmModule.copy_buffer(config.vm_instance, code)
        main = iree.runtime.load_vm_module(module, config).main
        arguments = [iree.runtime.asdevicearray(config.device, a) for a in jax.tree.leaves(arrays)]
        names = sorted(lowered.out_info)

        def run() -> Values:
            results = main(*arguments)
            return dict(zip(names, results if len(names) > 1 else [results], strict=True))

        return run
