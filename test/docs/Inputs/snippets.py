"""Runs the fenced blocks of the manual. Usage: snippets.py ROOT BUILD WORK [PAGE...]

A page's blocks run in order, in a folder that holds the example specs, `examples`, `chips`,
`library`, `cmake` and `build`. Kiln is installed in WORK/prefix, and `import kiln` works.

    kiln      must pass `kiln check`
    sh        runs in bash, and stops at the first failure
    console   `$ command` lines, each followed by what it prints; `...` matches anything
    python    runs after the page's earlier Python blocks, in their process
    json      must parse
    text      is not run

After the language, `file=NAME` saves the block for later commands, and `skip="why"` leaves it out.
A block in any other language needs one of those.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FENCE = re.compile(r"^( *)```(.*)\n((?:.*\n)*?)\1```$", re.M)
TIMEOUT_S = 300  # only to end a hang
# Runs each line of its input, a block as JSON, in one namespace, and answers each with a line.
PYTHON_SERVER = """
import json, os, sys
answers, names = os.fdopen(os.dup(1), "w", buffering=1), {"__name__": "__main__"}
os.dup2(2, 1)
for line in sys.stdin:
    exec(json.loads(line), names)
    print("done", file=answers)
"""


class Failure(Exception):
    pass


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    settings: dict[str, str]
    text: str


def read_blocks(page: Path) -> Iterator[Block]:
    text = page.read_text()
    for match in FENCE.finditer(text):
        language, *words = shlex.split(match[2]) or [""]
        settings = dict(word.partition("=")[::2] for word in words)
        body = re.sub(f"(?m)^{match[1]}", "", match[3])
        yield Block(text.count("\n", 0, match.start()) + 1, language, settings, body)


def matches(wanted: str, got: str) -> bool:
    """Compares words, so that the manual may wrap a line."""
    parts = [re.escape(" ".join(part.split())) for part in wanted.split("...")]
    return bool(re.fullmatch(".*".join(parts), " ".join(got.split())))


class Page:
    def __init__(self, folder: Path):
        self.folder = folder
        self.python: subprocess.Popen[str] | None = None

    def shell(self, script: str, may_fail: bool = False) -> str:
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=TIMEOUT_S,
        )
        if done.returncode and not (may_fail and done.returncode in (1, 2)):
            raise Failure(f"status {done.returncode}: {done.stdout}")
        return done.stdout

    def run_console(self, text: str) -> None:
        before, *steps = re.split(r"(?m)^\$ ((?:.*\\\n)*.*)\n", text)
        if before:
            raise Failure("a console block starts with '$ '")
        for command, wanted in zip(steps[::2], steps[1::2], strict=True):
            got = self.shell(command, may_fail=bool(re.search("error|fail", wanted, re.I)))
            if not matches(wanted, got):
                raise Failure(f"`{command}` printed\n{got}")

    def run_python(self, text: str) -> None:
        pipe = subprocess.PIPE
        self.python = self.python or subprocess.Popen(
            [sys.executable, "-c", PYTHON_SERVER],
            cwd=self.folder,
            stdin=pipe,
            stdout=pipe,
            text=True,
        )
        assert self.python.stdin and self.python.stdout
        print(json.dumps(text), file=self.python.stdin, flush=True)
        if not self.python.stdout.readline():
            raise Failure(f"status {self.python.wait()}")

    def run(self, block: Block) -> None:
        name = block.settings.get("file")
        if name or block.language == "kiln":
            path = self.folder / (name or "snippet.kiln")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text)
        if block.language == "kiln":
            self.shell(shlex.join(["kiln", "check", name or "snippet.kiln"]))
        elif block.language == "json":
            json.loads(block.text)
        elif name or block.language == "text":
            return
        elif block.language == "sh":
            self.shell(block.text)
        elif block.language == "console":
            self.run_console(block.text)
        elif block.language == "python":
            self.run_python(block.text)
        else:
            raise Failure('a block needs a language that can be run, file=NAME or skip="why"')


def make_folder(root: Path, build: Path, folder: Path) -> Path:
    shutil.copytree(root / "examples/specs", folder)
    for name in ("examples", "chips", "library", "cmake"):
        if (root / name).exists():
            shutil.copytree(root / name, folder / name)
    (folder / "build").mkdir()
    for name in ("bin", "lib", "include", "python", "test"):
        (folder / "build" / name).symlink_to(build / name)
    return folder


def check_page(path: Path, page: Page) -> bool:
    for block in read_blocks(path):
        if why := block.settings.get("skip"):
            print(f"skip {path.name}:{block.line}: {why}")
            continue
        try:
            page.run(block)
        except (Failure, ValueError) as failure:
            print(f"FAIL {path.name}:{block.line}: {failure}")
            return False
    return True


def main() -> int:
    root, build, work, *pages = (Path(word).absolute() for word in sys.argv[1:])
    prefix = work / "prefix"
    os.environ.update(
        PATH=os.pathsep.join(
            [f"{prefix}/bin", str(Path(sys.executable).parent), os.environ["PATH"]]
        ),
        PKG_CONFIG_PATH=f"{prefix}/lib/pkgconfig",
        PYTHONPATH=f"{build}/python",
        XDG_CACHE_HOME=f"{work}/cache",
        XDG_DATA_HOME=f"{work}/data",
    )
    passed = True
    for path in pages or [root / "README.md", *sorted(root.glob("docs/**/*.md"))]:
        page = Page(make_folder(root, build, work / path.stem))
        passed &= check_page(path, page)
        if page.python:
            page.python.communicate()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
