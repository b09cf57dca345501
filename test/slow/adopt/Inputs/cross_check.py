"""Compiles specs or cases with the options given, and checks them with the `kiln-run` on the PATH.

Usage: cross_check.py specs|cases FOLDER OPTION...
"""

import sys
from pathlib import Path

from bench.check import Runner, compile_checks
from bench.suite import list_checks

suite, work, *options = sys.argv[1:]
checks = list_checks([suite], Path(work))
failures = compile_checks(checks, Path(work), "cpu", options)
assert not failures, "\n".join(failures)
assert Runner("cpu", Path(work)).run(checks, jobs=1)
