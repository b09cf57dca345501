"""Tells lit that each .kiln file here is a test, whose `# RUN:` lines are its commands."""

import os
from pathlib import Path

import lit.formats

here = Path(__file__).parent
config.name = "specs"
config.test_format = lit.formats.ShTest()
config.suffixes = [".kiln"]
config.excludes = ["helpers.kiln"]  # it is only imported
config.test_source_root = str(here)
config.test_exec_root = lit_config.params.get("output", str(here.parent / "build/lit"))
config.environment["PATH"] += os.pathsep + "/usr/lib/llvm-22/bin"  # Debian keeps FileCheck there
