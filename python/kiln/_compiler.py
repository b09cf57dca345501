"""Runs the `kiln` program of this package, and keeps what it makes.

An entry of the cache is a line of JSON and then the library. Its name is a hash of the compiler,
the processor and the command. The JSON has a hash of each file that was read, so editing an import
is a miss. An entry that cannot be read or written is only a miss too.
"""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ._errors import CompileError

PROGRAMS = Path(__file__).parent / "bin"
CACHE_VERSION = 1


@dataclass(frozen=True)
class Spec:
    """A file, or with the path "-" a text. Relative paths start from `folder`."""

    folder: Path
    path: str
    text: str = ""


def cache_folder() -> Path:
    if own := os.environ.get("KILN_CACHE_DIR"):
        return Path(own)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kiln/python")


def processor() -> list[str]:
    """What `--cpu host` depends on, since machines may share a home folder."""
    with open("/proc/cpuinfo", errors="replace") as file:
        return re.findall(
            r"^(?:model|cpu family|flags)\b.*", file.read(8192).split("\n\n")[0], re.M
        )


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str | None:
    return digest(path.read_bytes()) if path.exists() else None


def entry_path(spec: Spec, options: Sequence[str]) -> Path:
    compiler = (PROGRAMS / "kiln").stat()
    identity = [str(PROGRAMS), compiler.st_size, compiler.st_mtime_ns, processor()]
    key = [CACHE_VERSION, identity, str(spec.folder), spec.path, spec.text, options]
    return cache_folder() / digest(json.dumps(key).encode())


def read_entry(entry: Path) -> tuple[bytes, str] | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        line, image = entry.read_bytes().split(b"\n", 1)
        facts = json.loads(line)
        is_fresh = all(file_digest(Path(path)) == known for path, known in facts["files"])
        if is_fresh and facts["image"] == digest(image):
            return image, facts["warnings"]
    return None


def write_entry(entry: Path, files: list[Path], image: bytes, notes: str, started: float) -> None:
    with contextlib.suppress(OSError):
        hashes = [(str(path), file_digest(path)) for path in files]
        if any(path.exists() and path.stat().st_mtime > started for path in files):
            return  # it may have changed after the compiler read it
        facts = {"files": hashes, "image": digest(image), "warnings": notes}
        entry.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=entry.parent) as folder:
            Path(folder, "entry").write_bytes(json.dumps(facts).encode() + b"\n" + image)
            Path(folder, "entry").replace(entry)


def files_read(spec: Spec, depfile: Path) -> Iterator[Path]:
    """Each source, and each place where a new file would hide one of the bundled library."""
    rules = re.findall(r"^(\S.*):$", os.fsdecode(depfile.read_bytes()), re.M)
    paths = [spec.folder / re.sub(r"\\(.)|\$(\$)", r"\1\2", rule) for rule in rules]
    folders = {(spec.folder / spec.path).parent, *(path.parent for path in paths)}
    for path in paths:
        yield path
        _, is_bundled, name = str(path).rpartition("/library/")
        yield from (folder / name for folder in folders if is_bundled)


def run_compiler(spec: Spec, options: Sequence[str], entry: Path) -> tuple[bytes, str]:
    with tempfile.TemporaryDirectory() as folder:
        library, depfile = Path(folder, "spec.so"), Path(folder, "spec.d")
        outputs = ["--emit=shared", f"--output={library}", f"--depfile={depfile}"]
        started = time.time()
        done = subprocess.run(
            [str(PROGRAMS / "kiln"), "compile", *options, *outputs, "--", spec.path],
            cwd=spec.folder,
            input=spec.text.encode(errors="surrogateescape"),
            capture_output=True,
        )
        notes = done.stderr.decode(errors="replace").rstrip()
        if done.returncode:
            raise CompileError(notes or f"the compiler ended with status {done.returncode}")
        image = library.read_bytes()
        write_entry(entry, list(files_read(spec, depfile)), image, notes, started)
    return image, notes


def compile_image(spec: Spec, options: Sequence[str]) -> bytes:
    entry = entry_path(spec, options)
    image, notes = read_entry(entry) or run_compiler(spec, options, entry)
    if notes:
        warnings.warn(notes, stacklevel=4)
    return image
