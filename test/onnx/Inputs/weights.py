"""Writes the safetensors files of weights.test into the current folder."""

import json
from pathlib import Path
from typing import Any

import numpy as np


def write(name: str, header: object, data: bytes, padding: int = 8) -> None:
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    text += b" " * (-len(text) % 8 + padding)
    Path(f"{name}.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)


def entry(dtype: str, shape: list[Any], begin: int, end: int) -> dict[str, object]:
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


w = np.array([[1, 2], [3, 4]], np.float32).tobytes()
bias = np.array([10, 20], np.float16).tobytes()
matrix = entry("F32", [2, 2], 0, 16)
both = {"__metadata__": {"format": "pt"}, "fc.w": matrix, "bias": entry("F16", [2], 16, 20)}

write("good", {**both, "spare": entry("F8_E4M3", [3], 20, 23)}, w + bias + b"abc")
write("misaligned", both, w + bias, padding=1)
write("first", {"fc_w": matrix}, w)
write("second", {"bias": entry("F16", [2], 0, 4)}, bias)
write("state", {"seen": entry("I64", [], 0, 8)}, np.int64(41).tobytes())
write("unrelated", {"other": matrix}, w)
write("rank", {"fc_w": entry("F32", [4], 0, 16)}, w)
write("kind", {"fc_w": entry("I32", [2, 2], 0, 16)}, w)
write("eight", {"fc_w": entry("F8_E4M3", [4, 4], 0, 16)}, w)
write("wide", {"seen": entry("I64", [], 0, 8)}, np.int64(2**40).tobytes())

write("size", {"fc_w": entry("F32", [2, 3], 0, 16)}, w)
write("cut", {"fc_w": matrix}, w[:12])
write("overlap", {"fc_w": matrix, "bias": entry("F32", [2], 8, 16)}, w)
write("gap", {"fc_w": entry("F32", [1, 2], 8, 16)}, w)
write("tail", {"fc_w": matrix}, w + b"xx")
write("backwards", {"fc_w": entry("F32", [0], 16, 0)}, w)
write("wraps", {"fc_w": entry("F32", [2**62 + 1, 4], 0, 16)}, w)
write("negative", {"fc_w": entry("F32", [-2, -2], 0, 16)}, w)
write("fields", {"fc_w": {"dtype": "F32"}}, w)
write("twice", b'{"a": {}, "a": {}}', b"")
Path("header.safetensors").write_bytes((2**63).to_bytes(8, "little") + b"{}")
Path("empty.safetensors").write_bytes(b"")
