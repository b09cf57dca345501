"""Tests the Python package with NumPy arrays."""

import ctypes
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import kiln
import numpy as np
from numpy.testing import assert_array_equal

SPEC = """
@meta(id = "scale")
kernel scale(x: f32[N], by: f32) -> (y: f32[N]) { y[i] = x[i] * by }
@meta(id = "stats")
kernel stats(x: f32[N]) -> (total: f32, best: i64) {
  total = sum[i](x[i])
  best = argmax[i](x[i])
}
@meta(id = "bump")
kernel bump(inout x: f32[N]) { x[i] += 1.0 }
@meta(id = "dot")
kernel dot(x: f32[K], resident w: f32[N, K]) -> (y: f32[N]) { y[j] = sum[k](x[k] * w[j, k]) }
@meta(id = "scalars")
kernel scalars(a: u8, b: bool, c: f16, d: bf16, e: i64) -> (y: f64[5]) {
  y[0] = f64(a)
  y[1] = f64(b)
  y[2] = f64(c)
  y[3] = f64(d)
  y[4] = f64(e)
}
kernel unexported(n: i32) -> (y: i64[n]) { y[i] = i }
@meta(id = "pick")
kernel pick(x: f32[N], at: i32[M]) -> (y: f32[M]) { y[i] = x[at[i]] }
"""
LIBRARY = kiln.compile(SPEC)


def floats(*values: Any) -> Any:
    return np.array(values, np.float32)


class Elsewhere:
    """An array that says that it is on an OpenCL device."""

    def __init__(self, array: Any):
        self.array = array

    def __dlpack_device__(self) -> tuple[int, int]:
        return 4, 0

    def __dlpack__(self, stream: None) -> object:
        capsule = self.array.__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_int.from_address(tensor + 8).value = 4
        return capsule


class Calls(unittest.TestCase):
    def test_results(self) -> None:
        assert_array_equal(LIBRARY.scale(floats(1, 2), 3), floats(3, 6), strict=True)
        assert_array_equal(LIBRARY["scale"](by=2, x=floats()), floats(), strict=True)
        self.assertEqual(LIBRARY.stats(floats(1, 5, 2)), (8, 1))
        assert_array_equal(LIBRARY(floats(7, 8), np.int32([1])), [8])
        assert_array_equal(LIBRARY.unexported(3), [0, 1, 2])

    def test_nothing_is_copied_or_kept(self) -> None:
        x, y = floats(1, 2, 3), floats(0, 0)
        counts = sys.getrefcount(x), sys.getrefcount(y)
        self.assertIsNone(LIBRARY.bump(x[1:]))
        self.assertIs(LIBRARY.scale(x[1:], 2, y=y), y)
        assert_array_equal(y, [6, 8])
        self.assertRaises(kiln.ArgumentError, LIBRARY.scale, x, 2, y=y)
        self.assertEqual((sys.getrefcount(x), sys.getrefcount(y)), counts)

    def test_scalars(self) -> None:
        y = LIBRARY.scalars(255, True, 0.1, 1 + 2**-8 + 2**-40, np.int8(-3))
        assert_array_equal(y, [255, 1, np.float16(0.1), 1 + 2**-7, -3])

    def test_residents(self) -> None:
        x, w = floats(1, 1), floats([1, 2], [3, 4])
        assert_array_equal(LIBRARY.dot(x, w), [3, 7])
        w += 1
        assert_array_equal(LIBRARY.dot(x, w), [5, 9])
        assert_array_equal(LIBRARY.dot.bind(w=w * 2)(x), [10, 18])

    def test_bad_arguments(self) -> None:
        x, frozen = floats(1, 2, 3, 4), floats(1)
        frozen.flags.writeable = False
        assert_array_equal(LIBRARY.scale(frozen, 2), [2])
        scale = LIBRARY.scale
        for message, call in {
            "'x'.*f32": lambda: scale(np.ones(2), 1),
            "not contiguous": lambda: scale(x[::2], 1),
            "got a list": lambda: scale([1.0], 1),
            "mask": lambda: scale(np.ma.array(x), 1),
            "'by: f32': it is missing": lambda: scale(x),
            "takes 2 arguments": lambda: scale(x, 1, 2),
            "did you mean 'by'": lambda: scale(x, bye=1),
            "given twice": lambda: scale(x, 1, x=x),
            "overlap": lambda: scale(x, 1, y=x),
            "read-only": lambda: LIBRARY.bump(frozen),
            "'a: u8'": lambda: LIBRARY.scalars(256, True, 0, 0, 0),
            "'e: i64'": lambda: LIBRARY.scalars(0, True, 0, 0, 1.5),
            "negative": lambda: LIBRARY.unexported(-1),
        }.items():
            with self.subTest(message), self.assertRaisesRegex(kiln.ArgumentError, message):
                call()
        with self.assertRaisesRegex(AttributeError, "did you mean 'scale'"):
            LIBRARY.scael(x, 1)

    def test_layouts(self) -> None:
        """Each is refused by name, in any role, and nothing is written."""
        memory = np.zeros(64, np.float32)
        good, w = floats(1, 2, 3, 4), np.ones((4, 4), np.float32)
        for problem, bad in [
            ("not contiguous", memory[:8:2]),
            ("not contiguous", memory[3::-1]),
            ("not contiguous", np.lib.stride_tricks.as_strided(memory, (4,), (0,))),
            ("not aligned", memory.view(np.uint8)[1:17].view(np.float32)),
            ("stride", np.lib.stride_tricks.as_strided(memory, (4,), (6,))),
            ("byte order", memory[:4].view(">f4")),
            ("host memory", Elsewhere(memory[:4])),
        ]:
            for name, kernel, args, named in [
                ("x", LIBRARY.scale, (bad, 2), {}),
                ("y", LIBRARY.scale, (good, 2), {"y": bad}),
                ("x", LIBRARY.bump, (bad,), {}),
            ]:
                with self.assertRaisesRegex(kiln.ArgumentError, rf"\b{name}[':].*{problem}"):
                    kernel(*args, **named)
        self.assertRaisesRegex(kiln.ArgumentError, "'w' is not contig", LIBRARY.dot, good, w.T)
        with self.assertRaisesRegex(kiln.ArgumentError, "'y' is written.*overlap 'x'"):
            LIBRARY.scale(memory[:4], 2, y=memory[3:7])
        self.assertFalse(memory.any())

    def test_any_offset_of_whole_elements(self) -> None:
        """The last length is large enough for stores that bypass the caches."""
        for length in (7, 64, 1000, 9_000_000):
            x, memory = np.arange(length + 3, dtype=np.float32), np.empty(length + 9, np.float32)
            for start, to in [(0, 1), (1, 4), (3, 2)]:
                memory.fill(-1)
                y = LIBRARY.scale(x[start : start + length], 2, y=memory[to : to + length])
                self.assertTrue(np.array_equal(y, 2 * x[start : start + length]))
                assert_array_equal(memory[[to - 1, to + length]], [-1, -1])

    def test_fault(self) -> None:
        with self.assertRaisesRegex(kiln.FaultError, r"<stdin>:\d+:\d+: .*'x'"):
            LIBRARY.pick(floats(1), np.int32([1]))
        assert_array_equal(LIBRARY.pick(floats(1), np.int32([0])), [1])

    def test_threads(self) -> None:
        x = np.ones(100_000, np.float32)
        with ThreadPoolExecutor(4) as pool:
            sums = pool.map(lambda n: LIBRARY.scale(x, n).sum(), range(100))
        self.assertEqual(list(sums), [100_000 * n for n in range(100)])

    def test_other_threads_run_during_a_call(self) -> None:
        # With no forced switches, the other thread runs only if this one gives up the lock.
        self.addCleanup(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(1000)
        x, go, done = floats(0), threading.Event(), threading.Event()
        LIBRARY.bump(x)
        other = threading.Thread(target=lambda: go.wait() and done.set())
        other.start()
        go.set()
        while not done.is_set() and x[0] < 2**24:
            LIBRARY.bump(x)
        self.assertTrue(done.is_set())

    def test_vulkan(self) -> None:
        scale = kiln.compile(SPEC, kernel="scale", target="vulkan", defines={"by": 4})
        assert_array_equal(scale(floats(1, 2)), [4, 8])


class Files(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory(suffix=" é#$")
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(folder.name)
        self.text = 'import "a b.kiln"\nkernel k() -> (y: i32) { y = VALUE }\n'
        self.write("k.kiln", self.text)
        self.write("a b.kiln", "const VALUE = 1")

    def write(self, name: str, text: str) -> None:
        Path(name).write_text(text)
        os.utime(name, (0, 0))

    def test_cache(self) -> None:
        with mock.patch("subprocess.run", wraps=subprocess.run) as run:
            for source in (Path("k.kiln").absolute(), self.text):
                self.write("a b.kiln", "const VALUE = 1")
                run.reset_mock()
                self.assertEqual([kiln.compile(source)() for _ in range(2)], [1, 1])
                self.assertEqual(run.call_count, 1)
                self.write("a b.kiln", "const VALUE = 2")
                self.assertEqual(kiln.compile(source)(), 2)

    def test_damaged_or_unwritable_cache(self) -> None:
        with mock.patch.dict(os.environ, KILN_CACHE_DIR="cache"):
            kiln.compile("k.kiln")
            [entry] = Path("cache").iterdir()
            entry.write_bytes(entry.read_bytes()[:-100])
            self.assertEqual(kiln.compile("k.kiln")(), 1)
        with mock.patch.dict(os.environ, KILN_CACHE_DIR="k.kiln/cache"):
            self.assertEqual(kiln.compile("k.kiln")(), 1)

    def test_compile_error(self) -> None:
        with self.assertRaisesRegex(kiln.CompileError, "1:30: error: unknown name 'z'"):
            kiln.compile("kernel k() -> (y: i32) { y = z }")
        self.assertRaisesRegex(kiln.CompileError, "none.kiln", kiln.compile, "none.kiln")

    def test_load(self) -> None:
        libraries = []
        for value in (5, 6):
            words = ["compile", "k.kiln", f"-DVALUE={value}", "--emit=shared", "-ok"]
            subprocess.run([Path(kiln.__file__).parent / "bin/kiln", *words], check=True)
            libraries.append(kiln.load("k.so"))
        self.assertEqual([library.k() for library in libraries], [5, 6])
        Path("cut.so").write_bytes(Path("k.so").read_bytes()[:5000])
        self.assertRaisesRegex(kiln.Error, "cut off", kiln.load, "cut.so")
        self.assertRaisesRegex(kiln.Error, "not a shared library", kiln.load, "k.kiln")

    def test_another_abi_version(self) -> None:
        self.write("later.c", "const int kiln_library = 2;")
        subprocess.run(["cc", "-shared", "later.c", "-o", "later.so"], check=True)
        self.assertRaisesRegex(kiln.Error, "later.so has ABI version 2", kiln.load, "later.so")


unittest.main()
