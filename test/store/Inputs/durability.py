"""Puts a store through concurrent writers, kills, full disks and damage.

usage: durability.py writers | refusals | faults SHIM STRIDE
"""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from pathlib import Path


def db(store: str, *words: str, **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["kiln", "db", *words, "--db", store],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
        check=False,
    )


def write_costs(name: str, count: int) -> set[str]:
    ops = [f"{name}-{n}" for n in range(count)]
    lines = [
        {"schema_version": 1, "kind": "cost", "op": op, "value": {"median_ns": 5}} for op in ops
    ]
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return set(ops)


def ops_in(store: str) -> set[str]:
    done = db(store, "export")
    assert done.returncode == 0, done.stderr
    return {json.loads(line)["op"] for line in done.stdout.splitlines()}


def writers() -> None:
    """They race to create the store too, and readers see each batch whole or not at all."""
    batches = [write_costs(f"batch{n}", 200) for n in range(8)]
    jobs = [
        subprocess.Popen(["kiln", "db", "import", f"batch{n}", "--db", "new/shared.db"])
        for n in range(len(batches))
    ]
    for _ in range(3):
        seen = ops_in("new/shared.db")
        assert all(batch <= seen or not batch & seen for batch in batches)
    assert [job.wait() for job in jobs] == [0] * len(jobs)
    assert ops_in("new/shared.db") == set().union(*batches)


def fail_at_each_step(shim: str, stride: int, fault: str, start: bytes, before: set[str]) -> None:
    added = write_costs("added", 20)
    asan = os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    failures = 0
    for step in range(0, 1000, stride):
        Path("faulty.db").write_bytes(start)
        Path("faulty.db-journal").unlink(missing_ok=True)
        environment = {"FAULT": fault, "FAULT_AT": str(step), "ASAN_OPTIONS": asan}
        done = db("faulty.db", "import", "added", LD_PRELOAD=shim, **environment)
        after = ops_in("faulty.db")
        if done.returncode == 0:
            assert after == before | added
            break
        failures += 1
        if fault == "kill":
            assert done.returncode == -signal.SIGKILL, done
            assert after in (before, before | added), step
        else:
            assert done.returncode == 1 and "faulty.db" in done.stderr, done
            assert "full" in done.stderr or "No space" in done.stderr, done
            assert after == before, step
    assert failures > 1 and done.returncode == 0


def faults(shim: str, stride: int) -> None:
    kept = write_costs("kept", 30)
    assert db("start.db", "import", "kept").returncode == 0
    for fault in ("kill", "full"):
        fail_at_each_step(shim, stride, fault, Path("start.db").read_bytes(), kept)
        if stride == 1:
            fail_at_each_step(shim, stride, fault, b"", set())


def changed_by(sound: bytes, sql: str) -> bytes:
    Path("edited.db").write_bytes(sound)
    connection = sqlite3.connect("edited.db")
    connection.executescript(sql)
    connection.close()
    return Path("edited.db").read_bytes()


def refusals() -> None:
    write_costs("rows", 100)
    assert db("sound.db", "import", "rows").returncode == 0
    sound = Path("sound.db").read_bytes()
    stores = [
        (b"not a store, but a note\n", "corrupt"),
        (b"x", "corrupt"),
        (sound[: len(sound) // 2], "corrupt"),
        (sound[:-4096] + b"\xff" * 4096, "corrupt"),
        (changed_by(sound, "DROP TABLE records"), "corrupt"),
        (changed_by(sound, "PRAGMA user_version = 2"), "from a newer Kiln"),
        (changed_by(b"", "CREATE TABLE notes (text)"), "not a Kiln store"),
    ]
    for contents, reason in stores:
        Path("bad.db").write_bytes(contents)
        for words in (["export"], ["import", "rows"]):
            done = db("bad.db", *words)
            assert done.returncode == 1 and "bad.db: error" in done.stderr, done
            assert reason in done.stderr, done
            assert Path("bad.db").read_bytes() == contents
            assert [path.name for path in Path().glob("bad.db*")] == ["bad.db"]
    assert db("sound.db", "merge", "bad.db").returncode == 1
    assert Path("sound.db").read_bytes() == sound


if sys.argv[1] == "faults":
    faults(sys.argv[2], int(sys.argv[3]))
else:
    {"writers": writers, "refusals": refusals}[sys.argv[1]]()
