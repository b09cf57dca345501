"""`compile` and `load`, and the libraries of kernels that they give."""

import functools
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from . import _core
from ._compiler import Spec, compile_image
from ._errors import CompileError, Error, suggestion
from ._kernel import BACKENDS, Kernel, context_for
from ._loader import Code, load_image

Target = Literal["cpu", "vulkan", "cuda"]
Value = int | float | bool | str


class Library:
    """The kernels of one spec or file, as `library.NAME` or `library["NAME"]`. A call, `launch`,
    `wait` and `bind` go to the last of them, so the library of one kernel serves as that kernel."""

    def __init__(
        self,
        codes: list[Code],
        target: Target | None,
        threads: int,
        build: Callable[[str, int | None], Code] | None = None,
    ):
        self._build, self._target, self._threads = build, target, threads
        self.kernels = {code.name: self._wrap(code) for code in codes}
        last = self.kernels[codes[-1].name]
        self._run, self.launch, self.wait, self.bind = last._run, last.launch, last.wait, last.bind

    def _wrap(self, code: Code) -> Kernel:
        cuda_code = None
        if self._build and self._target in (None, "cuda"):
            cuda_code = functools.cache(functools.partial(self._build, code.name))
        is_for_host = not self._target and "cpu" in code.backends
        return Kernel(code, "cpu" if is_for_host else self._target, self._threads, cuda_code)

    def __repr__(self) -> str:
        return f"<library of {', '.join(map(repr, self.kernels.values()))}>"

    def __call__(self, /, *args: Any, **named: Any) -> Any:
        return self._run(args, named, True)

    def __iter__(self) -> Iterator[str]:
        return iter(self.kernels)

    def __getitem__(self, name: str) -> Kernel:
        """Compiles a kernel of the spec that was not exported, such as an imported one."""
        if name not in self.kernels:
            if not self._build:
                raise KeyError(f"there is no kernel '{name}'{suggestion(name, self.kernels)}")
            try:
                self.kernels[name] = self._wrap(self._build(name, None))
            except CompileError as error:
                raise KeyError(str(error)) from None
        return self.kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("_"):
            raise AttributeError(name)
        try:
            kernel = self.__dict__[name] = self[name]
        except KeyError as error:
            raise AttributeError(*error.args) from None
        return kernel


def architecture(device: int) -> str:
    """The name for `--gpu` of a CUDA device."""
    adapters = _core.list_adapters(context_for("cuda", 0, (device, 0)))
    info = next(info for *adapter, info in adapters if adapter == ["cuda", device + 1])
    name = info[info.index("sm_") :]
    return "sm_90a" if name == "sm_90" else name


def target_options(target: Target | None, device: int | None) -> list[str]:
    if target == "cuda" or device is not None:
        return ["--target=cuda", f"--gpu={architecture(device or 0)}"]
    return ["--target=vulkan"] if target == "vulkan" else ["--cpu=host"]


def check_target(target: str | None) -> None:
    if target not in list(BACKENDS):
        raise Error(f"the target must be 'cpu', 'vulkan' or 'cuda', not {target!r}")


def spec_of(source: str | os.PathLike[str]) -> Spec:
    is_text = isinstance(source, str) and not (
        (source.endswith(".kiln") and "\n" not in source) or os.path.isfile(source)
    )
    return Spec(Path.cwd(), "-", str(source)) if is_text else Spec(Path.cwd(), os.fsdecode(source))


def compile(
    source: str | os.PathLike[str],
    *,
    target: Target | None = None,
    kernel: str | None = None,
    defines: Mapping[str, Value] | None = None,
    threads: int = 0,
) -> Library:
    """Compiles a spec, given as its text or its path, for this machine. Compiles are cached.

    With no `target`, host arrays run on the CPU, and the first CUDA tensor brings a compile for its
    device. `kernel`, `defines` and `threads` are the command line's `--kernel`, `-D`, `--threads`.
    """
    check_target(target)
    spec = spec_of(source)
    settings = [
        f"-D{name}={str(value).lower() if isinstance(value, bool) else value}"
        for name, value in (defines or {}).items()
    ]

    def build(name: str | None, device: int | None) -> list[Code]:
        options = [*target_options(target, device), *settings]
        image = compile_image(spec, [*options, f"--kernel={name}"] if name else options)
        return load_image(image, spec.path)

    return Library(build(kernel, None), target, threads, lambda *choice: build(*choice)[0])


def load(
    path: str | os.PathLike[str], *, target: Target | None = None, threads: int = 0
) -> Library:
    """Loads a library that `kiln compile --emit shared` made. It needs no compiler.

    With no `target`, CUDA tensors run on their device, and host arrays on the CPU, or on the best
    GPU if there is no CPU code.
    """
    check_target(target)
    return Library(load_image(Path(path).read_bytes(), os.fspath(path)), target, threads)
