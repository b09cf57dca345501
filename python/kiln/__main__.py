"""The commands `kiln` and `kiln-run`, as a wheel installs them. `python -m kiln` is the first."""

import os
import signal
import sys

from ._compiler import PROGRAMS


def become(name: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    os.execv(PROGRAMS / name, [name, *sys.argv[1:]])


def main() -> None:
    become("kiln")


def run() -> None:
    become("kiln-run")


if __name__ == "__main__":
    main()
