"""Calling a kernel: putting arguments in order, choosing a device, and making the results.

The runtime's contexts and instances serve one thread at a time, so each thread makes its own as it
needs them. A thread's kernels share a context, and with it their workers, for each device.
"""

import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _core
from ._arrays import FRAMEWORKS, Place
from ._errors import ArgumentError, Error, suggestion
from ._loader import Code

BACKENDS = {None: 0, "cpu": 1, "vulkan": 2, "cuda": 3}  # KilnBackend
NO_ARRAY = np.empty(0)  # gives NumPy results to a kernel that takes only scalars


class PerThread(threading.local):
    def __init__(self) -> None:
        self.items: dict[object, Any] = {}


CONTEXTS = PerThread()


def context_for(target: str | None, threads: int, place: Place) -> object:
    device, stream = place or (-1, 0)
    key = (BACKENDS["cuda" if place else target], device + 1, threads, stream)
    if key not in CONTEXTS.items:
        CONTEXTS.items[key] = _core.create_context(*key)
    return CONTEXTS.items[key]


@functools.cache
def needs_wait(kind: type) -> bool:
    """Whether a value of this type might be freed under a launch that is still running."""
    try:
        return not FRAMEWORKS[kind].orders_frees
    except TypeError:
        return False


class Kernel:
    """A compiled kernel. Call it with its inputs, by position or by name.

    It gives its result, a tuple if it has several, or None. Results are arrays of the same library
    and device as the first array given. To fill an array of your own, pass it by the result's name.
    """

    def __init__(
        self,
        code: Code,
        target: str | None,
        threads: int,
        cuda_code: Callable[[int], Code] | None = None,
        bound: Mapping[str, Any] | None = None,
    ):
        self.name = code.name
        self._code, self._target, self._threads, self._cuda_code = code, target, threads, cuda_code
        self._bound = bound or {}
        params = code.params
        self._inputs = [p for p in params if p.role != "result" and p.name not in self._bound]
        self._results = {p.name: p for p in params if p.role == "result"}
        self._first_array = next(
            (n for n, p in enumerate(self._inputs) if p.role != "scalar"), None
        )
        self._instances = PerThread()

    def __repr__(self) -> str:
        inputs, results = (
            ", ".join(p.declaration for p in s) for s in (self._inputs, self._results.values())
        )
        return f"<kernel {self.name}({inputs}) -> ({results})>"

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        return self._run(args, named, True)

    def launch(self, /, *args: Any, **named: Any) -> Any:
        """Like a call, but on PyTorch's CUDA tensors it returns as soon as the work is on the
        current stream. A fault is then raised by `wait`, or by a later call."""
        return self._run(args, named, False)

    def wait(self) -> None:
        """Waits for this thread's launches of the kernel."""
        for instance in self._instances.items.values():
            _core.wait(instance)

    def bind(self, /, **residents: Any) -> "Kernel":
        """Gives the kernel without its `resident` inputs, which are then repacked once and not at
        every call. They must not change afterwards."""
        names = [param.name for param in self._inputs if param.role == "resident"]
        if sorted(residents) != sorted(names):
            wanted = ", ".join(names) or "none"
            raise ArgumentError(f"bind takes every resident input of '{self.name}': {wanted}")
        bound = {**self._bound, **residents}
        return Kernel(self._code, self._target, self._threads, self._cuda_code, bound)

    def _arrange(self, args: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """Gives the inputs in order, and leaves only results in `named`."""
        if len(args) > len(self._inputs):
            raise ArgumentError(f"{self!r} takes {len(self._inputs)} arguments, not {len(args)}")
        if len(args) < len(self._inputs):
            args += tuple([named.pop(param.name, None) for param in self._inputs[len(args) :]])
        for name in named:
            if name in self._results:
                continue
            names = [*(param.name for param in self._inputs), *self._results]
            if name in names:
                raise ArgumentError(f"'{name}' is given twice")
            raise ArgumentError(f"{self!r} has no '{name}'{suggestion(name, names)}")
        return args

    def _start(self, place: Place) -> object:
        """Makes this thread's instance for the place."""
        code = self._cuda_code(place[0]) if place and self._cuda_code else self._code
        if [p.declaration for p in code.params] != [p.declaration for p in self._code.params]:
            raise Error(f"the spec of '{self.name}' has changed; compile it again")
        bound = self._bound
        params = tuple(
            (p.name, p.export, p.dtype, p.export(bound[p.name], place) if p.name in bound else None)
            for p in code.params
        )
        context = context_for(self._target, self._threads, place)
        instance = _core.create_instance(context, code.library, code.handle, params)
        self._instances.items[place] = instance
        return instance

    def _run(self, values: tuple[Any, ...], named: dict[str, Any], waits: bool) -> Any:
        if named or len(values) != len(self._inputs):
            values = self._arrange(values, named)
        if self._first_array is None:
            like = next(iter((*self._bound.values(), *named.values())), NO_ARRAY)
        else:
            like = values[self._first_array]
        try:
            framework = FRAMEWORKS[type(like)]
        except TypeError:  # it is no array, which the call will report by name
            like, framework = NO_ARRAY, FRAMEWORKS[np.ndarray]
        place = framework.place(like)
        instance = self._instances.items.get(place) or self._start(place)
        if not waits:
            waits = not framework.orders_frees or any(
                map(needs_wait, map(type, (*values, *named.values())))
            )
        return _core.call(instance, values, named, like, place, framework.hooks, waits)
