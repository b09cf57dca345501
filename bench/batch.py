"""Gives commands to one long-lived copy of `kiln` or `kiln-run`: see test/fuzz/batch.c."""

import signal
import subprocess
from dataclasses import dataclass

STATUS = "@status "
LAVAPIPE_LOOP_LIMIT = "llvmpipe"  # in the error of a launch that its version 22 cannot finish


@dataclass(frozen=True)
class Ending:
    status: int  # or minus a signal
    output: str

    def says(self, words: str) -> bool:
        return self.status == 1 and words in self.output

    def summary(self) -> str:
        how = signal.Signals(-self.status).name if self.status < 0 else f"status {self.status}"
        lines = self.output.splitlines()
        errors = [line for line in lines if "error" in line.lower()]
        return "\n".join([how, *(line[:300] for line in (errors or lines)[:2] if line)])


class Batch:
    def __init__(self, *command: str) -> None:
        self.command = command
        self.process: subprocess.Popen[str] | None = None

    def __enter__(self) -> "Batch":
        return self

    def __exit__(self, *problem: object) -> None:
        if (ending := self.stop()).status:  # as for a leak, under the sanitizers
            raise SystemExit(f"{self.command[-1]} ended badly: {ending.summary()}")

    def stop(self) -> Ending:
        """The next command starts a new process."""
        process, self.process = self.process, None
        output = process.communicate()[0] if process else ""
        return Ending(process.returncode if process else 0, output)

    def run(self, words: list[str], schedule: int = 0) -> Ending:
        self.process = self.process or subprocess.Popen(
            self.command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )
        assert self.process.stdin and self.process.stdout
        print(schedule or "", *words, sep="\t", file=self.process.stdin, flush=True)
        output = ""
        for line in self.process.stdout:
            if line.startswith(STATUS):
                return Ending(int(line.removeprefix(STATUS)), output)
            output += line
        return Ending(self.stop().status or 1, output)
