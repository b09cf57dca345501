"""The exceptions, and which of them each status of the runtime becomes."""

import difflib
from collections.abc import Iterable

INVALID_ARGUMENT, FAULT = 1, 2  # of KilnStatus


class Error(Exception):
    """Any failure of Kiln, such as a missing device or a file that is not a library."""


class CompileError(Error):
    """The compiler refused a spec or an option. The text is the compiler's own."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument does not suit the kernel. Nothing ran."""


class FaultError(Error):
    """A check in the kernel failed, such as a subscript's. Its outputs are unspecified."""


def error_for(status: int, message: bytes) -> Error:
    kind = {INVALID_ARGUMENT: ArgumentError, FAULT: FaultError}.get(status, Error)
    return kind(message.decode(errors="replace"))


def suggestion(typed: str, names: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    near = difflib.get_close_matches(typed, list(names), n=1)
    return f"; did you mean '{near[0]}'?" if near else ""
