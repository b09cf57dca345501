"""Opens the shared libraries that `kiln compile --emit shared` makes."""

import itertools
import os
import struct
import tempfile
from dataclasses import dataclass

from . import _core
from ._errors import Error
from ._params import Param

# Of a 64-bit ELF header: the magic, the type, and the offset, size and count of the sections.
ELF_HEADER = struct.Struct("<4s12xH22xQ10xHH")
SHARED_OBJECT = 3
SERIAL_NUMBERS = itertools.count()


@dataclass(frozen=True)
class Code:
    """One compiled kernel."""

    library: object
    handle: object
    name: str
    params: list[Param]
    backends: list[str]


def check_whole(image: bytes, name: str) -> None:
    """The system's loader would crash on a file that is cut off."""
    magic, kind, offset, size, count = ELF_HEADER.unpack(image[: ELF_HEADER.size].ljust(62))
    if magic != b"\x7fELF" or kind != SHARED_OBJECT:
        raise Error(f"{name} is not a shared library; make one with 'kiln compile --emit shared'")
    if offset + size * count > len(image):
        raise Error(f"{name} is cut off")


def load_image(image: bytes, name: str) -> list[Code]:
    """Loads a private copy under a path that is never used again. The system's loader knows a
    library by its path, and would otherwise give the old code of a file that has been rebuilt."""
    check_whole(image, name)
    with open(os.memfd_create("kiln"), "wb") as copy, tempfile.TemporaryDirectory() as folder:
        copy.write(image)
        copy.flush()
        link = f"{folder}/{next(SERIAL_NUMBERS)}.so"
        os.symlink(f"/proc/self/fd/{copy.fileno()}", link)
        try:
            library, kernels, version = _core.open_library(os.fsencode(link))
        except Error as error:
            raise Error(f"cannot load {name}, which may be for another machine: {error}") from None
    if version is None:
        raise Error(f"{name} holds no Kiln kernels")
    if not kernels:
        raise Error(f"{name} has ABI version {version}, and no kernel that this Kiln can read")
    return [
        Code(library, handle, title, [Param(*param) for param in params], backends)
        for handle, title, params, backends in kernels
    ]
