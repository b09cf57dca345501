"""What the tests of the routes share."""

import json
import subprocess
from pathlib import Path
from typing import Any

INPUTS = Path(__file__).parent
LOOPS = INPUTS / "loops.kiln"


def attempt(*words: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([str(word) for word in words], capture_output=True, text=True)


def report(*words: object) -> Any:
    done = attempt(*words, "--json")
    assert not done.returncode, (words, done.stderr)
    return json.loads(done.stdout)


def refuses(status: int, message: str, *words: object) -> None:
    done = attempt(*words)
    assert done.returncode == status and message in done.stderr, (words, done)
