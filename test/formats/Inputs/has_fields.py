"""Fails unless the JSON on standard input has every field of a stored one, with its type."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path


def fields(value: object, path: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        for key, member in value.items():
            yield from fields(member, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields(item, f"{path}[]")
    elif value is not None:
        yield f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}"


stored = json.loads(Path(sys.argv[1]).read_text())
missing = set(fields(stored)) - set(fields(json.load(sys.stdin)))
sys.exit(f"missing: {sorted(missing)}" if missing else 0)
