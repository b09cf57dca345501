"""Sends .npy files through a kernel that copies, and judges the files that come out."""

import io
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
KERNELS = {0: "scalar", 1: "vector", 3: "cube"}


def encode(array: Array, version: tuple[int, int] = (1, 0)) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(text: str, data: bytes = b"") -> bytes:
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def run(name: str, rank: int, *words: str, piped: bytes = b"") -> tuple[int, str]:
    command = ["kiln", "run", sys.argv[1], "--target", "ref", "--kernel", KERNELS[rank]]
    command += ["-D", f"T={name}", "--out", "out", *words]
    done = subprocess.run(command, input=piped, capture_output=True, check=False)
    return done.returncode, done.stderr.decode()


def expect(name: str, data: bytes, want: Array) -> None:
    Path("in.npy").write_bytes(data)
    assert run(name, want.ndim, "x=in.npy") == (0, "")
    got = np.load("out/y.npy")
    assert (got.dtype, got.shape) == (want.dtype, want.shape), (got, want)
    np.testing.assert_array_equal(got, want)


def expect_error(name: str, data: bytes, words: str) -> None:
    Path("in.npy").write_bytes(data)
    earlier = Path("out/y.npy").read_bytes()
    status, message = run(name, 1, "x=in.npy")
    assert status == 1 and "in.npy" in message and words in message, (status, message, words)
    assert Path("out/y.npy").read_bytes() == earlier


def test_layouts() -> None:
    cube = np.arange(7 * 40 * 33).reshape(7, 40, 33) - 100  # more than one buffer
    want = cube.astype(np.float32)
    expect("f32", encode(want), want)
    expect("f32", encode(cube.astype(">f4"), (2, 0)), want)
    expect("f32", encode(np.asfortranarray(cube, ">f8"), (3, 0)), want)
    expect("i16", encode(np.asfortranarray(cube, ">i8")), cube.astype(np.int16))
    expect("f32", encode(np.zeros((2, 0, 3))), np.zeros((2, 0, 3), np.float32))
    expect("i32", encode(np.array(-7)), np.array(-7, np.int32))
    expect("u8", encode(np.array([0, 255])), np.array([0, 255], np.uint8))
    expect("u64", encode(np.array([2**64 - 1], ">u8")), np.array([2**64 - 1], np.uint64))
    header = '{"shape":(3L,),"fortran_order":False,"descr":"|b1"}'
    expect("bool", with_header(header, b"\0\1\7"), np.array([False, True, True]))
    assert run("f32", 3, "x=/dev/stdin", piped=encode(cube.astype(float))) == (0, "")
    np.testing.assert_array_equal(np.load("out/y.npy"), want)


def test_rounding() -> None:
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    expect("f64", encode(halves), halves.astype(np.float64))
    exact = np.append(halves[:0x7C00].astype(np.float64), 65536)
    ties = (exact[:-1] + exact[1:]) / 2
    near = np.concatenate([exact, ties, -ties, np.nextafter(ties, 0), np.nextafter(ties, 1e9)])
    near = np.append(near, [np.nan, -np.inf, 1e300, 5e-324])
    expect("f16", encode(near), near.astype(np.float16))

    upper = np.arange(0x7F80, dtype=np.uint32) << 16
    bits = np.concatenate([upper + low for low in (0, 0x7FFF, 0x8000, 0x8001)])
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16
    expect("bf16", encode(-bits.view(np.float32)), -rounded.view(np.float32))
    widened = (np.arange(1 << 16, dtype=np.uint32) << 16).view(np.float32)
    shared = halves[np.isin(halves, widened)]
    expect("bf16", encode(shared), shared.astype(np.float32))


def test_random() -> None:
    for name, low, high, mean in [
        *((name, -1, 1, 0) for name in ("f16", "bf16", "f32", "f64")),
        ("i64", 0, 8, 3.5),
        ("bool", 0, 2, 0.5),
    ]:
        assert run(name, 1, "--random", "-D", "N=50000") == (0, "")
        got = np.load("out/y.npy").astype(float)
        assert low <= got.min() < low + 0.01 and got.max() < high, name
        assert abs(got.mean() - mean) < 0.05, name


def test_refusals() -> None:
    good = encode(np.arange(4.0))
    for length in (0, 7, 9, 40, len(good) - 1):
        expect_error("f32", good[:length], "cut off")
    expect_error("f32", good + b"\0", "too long")
    expect_error("f32", b"1.0, 2.0, 3.0\n", "not a .npy file")
    expect_error("f32", good.replace(b"NUMPY\x01", b"NUMPY\x04"), "version 4.0")
    expect_error("f32", b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "header is longer")
    start = "{'descr': '<f4', 'fortran_order': False"
    expect_error("f32", with_header(start + "}"), "malformed")
    expect_error("f32", with_header(start + ", 'shape': (-1,)}"), "malformed")
    expect_error("f32", with_header(start + f", 'shape': ({10**15},)}}"), "cut off")
    expect_error("f32", with_header(start + f", 'shape': ({2**32}, {2**32})}}"), "too large")
    expect_error("f32", encode(np.zeros([1] * 9)), "more than 8 dimensions")
    expect_error("f32", encode(np.zeros((2, 2))), "has shape [2, 2]")
    expect_error("f32", encode(np.zeros(2, "<c8")), "'<c8' is not supported")
    expect_error("f32", encode(np.zeros(2, "f4,f4")), "records")
    expect_error("f32", encode(np.arange(2)), "it holds i64, but 'x' is f32")
    expect_error("i32", good, "it holds f64, but 'x' is i32")
    expect_error("i32", encode(np.array([0, 2**31])), "x[1] is 2147483648, which does not fit")
    expect_error("u64", encode(np.array([-1])), "x[0] is -1, which does not fit")
    for path, piped, words in [
        ("absent.npy", b"", "absent.npy: error: cannot open it"),
        ("out/", b"", "out/: error: cannot read it"),
        ("/dev/stdin", good[:-1], "cut off"),
    ]:
        status, message = run("f32", 1, f"x={path}", piped=piped)
        assert status == 1 and words in message, message


with np.errstate(all="ignore"):
    test_layouts()
    test_rounding()
    test_random()
    test_refusals()
