"""The types of the native module. Its handles are capsules, which only it can read."""

from typing import Any

version: str

def open_library(
    path: bytes, /
) -> tuple[
    object, list[tuple[object, str, list[tuple[str, int, int, int, str]], list[str]]], int | None
]: ...
def create_context(backend: int, adapter: int, threads: int, stream: int, /) -> object: ...
def list_adapters(context: object, /) -> list[tuple[str, int, str]]: ...
def create_instance(
    context: object, library: object, kernel: object, params: tuple[object, ...], /
) -> object:
    """Each parameter is its name, its `export`, its dtype, and its bound capsule or None."""

def call(
    instance: object,
    values: tuple[Any, ...],
    results: dict[str, Any],
    like: Any,
    place: object,
    hooks: object,
    waits: bool,
    /,
) -> Any:
    """Launches on the inputs that are not bound. `hooks` are those of the framework of `like`."""

def wait(instance: object, /) -> None: ...
