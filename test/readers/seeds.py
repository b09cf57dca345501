"""Gathers the first inputs of each reader's fuzzer from the tests, and its words from its source.

Nothing here is stored, so the seeds follow the tests as those change. It needs `kiln` on the PATH.
"""

import io
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
ONNX_SUITE = Path("/usr/share/libonnx-testdata/data/node")
Seeds = Iterator[bytes]


def files(*patterns: str, under: Path = ROOT) -> Seeds:
    for pattern in patterns:
        yield from (path.read_bytes() for path in sorted(under.glob(pattern)))


def parts_of_tests(name: bytes) -> Seeds:
    """The files that `split-file` would cut out of the tests, if their names match."""
    for test in files("test/**/*.test", "test/**/*.kiln", "test/**/*.kir"):
        pieces = re.split(rb"^#--- (.*)\n", test, flags=re.M)
        for title, text in zip(pieces[1::2], pieces[2::2], strict=True):
            if re.fullmatch(name, title):
                yield text


def made_by(script: str, suffix: str) -> Seeds:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-B", ROOT / script], cwd=folder, check=True)
        yield from files(f"**/*{suffix}", under=Path(folder))


def output_of_kiln(*words: str | Path) -> bytes:
    return subprocess.run(["kiln", *words], stdout=subprocess.PIPE, check=True).stdout


def without_comments(text: bytes) -> bytes:
    return re.sub(rb"^ *#.*\n", b"", text, flags=re.M)


def specs() -> Seeds:
    whole = files("test/**/*.kiln", "examples/**/*.kiln", "library/*.kiln")
    for text in (*whole, *parts_of_tests(rb".*\.kiln")):
        yield without_comments(text)
        yield from map(without_comments, text.split(b"\n\n"))


def ir_texts() -> Seeds:
    for text in (*files("test/**/*.kir"), *parts_of_tests(rb".*\.kir")):
        yield from re.split(rb"^(?=kernel )", without_comments(text), flags=re.M)
    for name in ("bias_gelu", "heat", "kmeans", "pagerank", "softmax"):
        spec = ROOT / f"examples/specs/{name}.kiln"
        yield output_of_kiln("opt", spec)
        for last in ("place-scalars", "schedule"):
            yield output_of_kiln("opt", spec, "--through", last, "--target", "cuda")


def npy_files() -> Seeds:
    shapes = [(), (3,), (2, 3), (2, 0, 3), (1, 2, 1, 2, 1, 2, 1, 2)]
    types = ["?", "i1", "<i2", ">i4", "<i8", "u1", ">u2", "<u4", ">u8", "<f2", ">f4", "<f8", "<c8"]
    for number, descr in enumerate(types):
        for shape in shapes:
            array = np.arange(np.prod(shape)).reshape(shape).astype(descr)
            for laid_out in (array, array.T):
                file = io.BytesIO()
                np.lib.format.write_array(file, laid_out, (1 + number % 3, 0))
                yield file.getvalue()


def safetensors_files() -> Seeds:
    return made_by("test/onnx/Inputs/weights.py", ".safetensors")


def onnx_models() -> Seeds:
    yield from made_by("test/onnx/Inputs/models.py", ".onnx")
    yield from files("*/model.onnx", under=ONNX_SUITE)


def chips_and_reports() -> Seeds:
    for text in files("chips/*.json", "examples/rdu/*.json", "test/rdu/Inputs/*.json"):
        yield re.sub(rb"\s+", b" ", text)


def records() -> Seeds:
    for text in (*files("test/**/*.jsonl"), *parts_of_tests(rb".*")):
        if text.startswith(b'{"schema_version"'):
            yield text
            yield from re.sub(rb'"cache_key":"\w+",', b"", text).splitlines()


@dataclass(frozen=True)
class Reader:
    seeds: Callable[[], Seeds]
    sources: tuple[str, ...]
    longest: int = 4096  # of an input, in bytes

    def inputs(self) -> set[bytes]:
        return {seed for seed in self.seeds() if 0 < len(seed) <= self.longest}

    def words(self) -> set[str]:
        """The short strings of the reader's source, and numbers at the edges of its types."""
        text = b"".join(files(*self.sources)).decode()
        edges = {str(2**bits + step) for bits in (16, 31, 32, 48, 63, 64) for step in (-1, 0)}
        return {*re.findall(r'"([^"\\% \n]{2,24})"', text), *edges, "1e308", "-1"}


READERS = {
    "spec": Reader(specs, ("frontend/*.c", "frontend/*.def", "ir/types.def"), 2048),
    "ir": Reader(ir_texts, ("ir/parse.c", "ir/syntax.c", "ir/tables.c", "ir/*.def")),
    "onnx": Reader(onnx_models, ("frontend/onnx/*.c", "frontend/onnx/*.def"), 2048),
    "chip": Reader(chips_and_reports, ("backends/rdu/chip.c", "tools/rdu/*.c"), 6144),
    "records": Reader(records, ("tools/store/lines.c", "tools/store/key.c", "tools/store/store.c")),
    "safetensors": Reader(safetensors_files, ("tools/common/tensor_file.c",), 1024),
    "npy": Reader(npy_files, ("tools/common/npy.c",), 1024),
}
