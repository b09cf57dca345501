"""Calling a kernel: putting arguments in order, choosing a device, and making the results.

The runtime's contexts and instances serve one thread at a time, so each thread makes its own as it
needs them. A thread's kernels share a context, and with it their workers, for each device.
"""

import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import _core
from ._arrays import FRAMEWORKS, Place
from ._errors import ArgumentError, suggestion
from ._loader import Code
from ._params import Param

BACKENDS = {None: 0, "cpu": 1, "vulkan": 2, "cuda": 3}  # KilnBackend
NO_ARRAY = np.empty(0)  # gives NumPy results to a kernel that takes only scalars
REFUSALS = (TypeError, ValueError, BufferError, RuntimeError, OverflowError, struct.error)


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


def refusal(param: Param, reason: object) -> ArgumentError:
    return ArgumentError(f"cannot pass '{param.declaration}': {reason}")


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
        self._results = [p for p in params if p.role == "result"]
        self._residents = [p for p in self._inputs if p.role == "resident"]
        self._first_array = next((n for n, p in enumerate(self._inputs) if not p.pack), None)
        self._instances = PerThread()

    def __repr__(self) -> str:
        inputs, results = (
            ", ".join(p.declaration for p in s) for s in (self._inputs, self._results)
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
        for instance, _ in self._instances.items.values():
            _core.wait(instance)

    def bind(self, /, **residents: Any) -> "Kernel":
        """Gives the kernel without its `resident` inputs, which are then repacked once and not at
        every call. They must not change afterwards."""
        names = [param.name for param in self._residents]
        if sorted(residents) != sorted(names):
            wanted = ", ".join(names) or "none"
            raise ArgumentError(f"bind takes every resident input of '{self.name}': {wanted}")
        bound = {**self._bound, **residents}
        return Kernel(self._code, self._target, self._threads, self._cuda_code, bound)

    def _arrange(self, args: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        """Gives the inputs in order, and leaves only results in `named`."""
        inputs = self._inputs
        if len(args) > len(inputs):
            raise ArgumentError(f"{self!r} takes {len(inputs)} arguments, but got {len(args)}")
        values = [*args, *[named.pop(param.name, None) for param in inputs[len(args) :]]]
        for name in named:
            if not any(name == param.name for param in self._results):
                names = [param.name for param in (*inputs, *self._results)]
                if name in names:
                    raise ArgumentError(f"'{name}' is given twice")
                raise ArgumentError(f"{self!r} has no '{name}'{suggestion(name, names)}")
        return values

    def _start(self, place: Place, items: list[object]) -> object:
        code = self._cuda_code(place[0]) if place and self._cuda_code else self._code
        context = context_for(self._target, self._threads, place)
        return _core.create_instance(context, code.library, code.handle, items)

    def _prepare(self, place: Place) -> tuple[object, list[object]]:
        """Gives this thread's instance for the place, and the arguments that every call shares."""
        items: list[object] = [None] * len(self._code.params)
        if self._residents:
            return None, items
        params = [param for param in self._code.params if param.name in self._bound]
        export(params, [self._bound[param.name] for param in params], place, items)
        prepared = self._instances.items[place] = self._start(place, items), items
        return prepared

    def _run(self, values: Sequence[Any], named: dict[str, Any], waits: bool) -> Any:
        if named or len(values) != len(self._inputs):
            values = self._arrange(values, named)
        if self._first_array is None:
            like = next(iter((*self._bound.values(), *named.values())), NO_ARRAY)
        else:
            like = values[self._first_array]
        try:
            framework = FRAMEWORKS[type(like)]
        except TypeError:
            like, framework = NO_ARRAY, FRAMEWORKS[np.ndarray]  # `export` names the culprit
        place = framework.place(like)
        instance, shared = self._instances.items.get(place) or self._prepare(place)
        items = shared.copy()
        may_outlast = export(self._inputs, values, place, items)
        if instance is None:
            instance, waits = self._start(place, items), True

        results = []
        for param in self._results:
            result = named.get(param.name)
            if result is None:
                shape = _core.result_shape(instance, items, param.index)
                try:
                    result = framework.allocate(like, shape, param.dtype)
                except TypeError as reason:
                    raise refusal(param, reason) from None
                items[param.index] = FRAMEWORKS[type(result)].export(result, place)
            else:
                may_outlast &= export((param,), (result,), place, items)
            results.append(result)
        _core.launch(instance, items, waits or not (may_outlast and framework.orders_frees))
        return results[0] if len(results) == 1 else tuple(results) or None


def export(
    params: Sequence[Param], values: Sequence[Any], place: Place, items: list[object]
) -> bool:
    """Puts each value's capsule or bytes in `items`. Returns whether a launch may outlast them."""
    may_outlast = True
    try:
        for n, param in enumerate(params):
            value = values[n]
            if param.pack:
                items[param.index] = param.pack(value)
                continue
            framework = FRAMEWORKS[type(value)]
            if param.is_written and not framework.writable:
                raise TypeError("it is written, but arrays of this library cannot change")
            may_outlast &= framework.orders_frees
            items[param.index] = framework.export(value, place)
    except REFUSALS as reason:
        raise refusal(param, "it is missing" if value is None else reason) from None
    return may_outlast
