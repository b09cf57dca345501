"""Checks the timelines of the routes, on the target that the arguments name."""

import json
import sys
from collections import Counter, defaultdict
from pathlib import Path

from routes import LOOPS, report

target, *routes = sys.argv[1:]
kernel = [LOOPS, "--kernel", "counted", "-D", "N=70001", "--target", target]
for route in routes:
    timing = ["--random", "steps=4", "--repeat", "1", "--threads", "3", "--trace", "out.json"]
    report("kiln", "bench", *kernel, "--route", route, *timing)
    trace = json.loads(Path("out.json").read_text())
    assert trace["otherData"]["route"] == route and not trace["otherData"]["dropped_tasks"]

    named = {event["tid"] for event in trace["traceEvents"] if event["name"] == "thread_name"}
    spans = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    ends: dict[int, float] = defaultdict(float)
    for span in spans:  # tasks and waits fill each worker's time, and never overlap
        assert span["tid"] in named and span["dur"] >= 0, span
        assert abs(span["ts"] - ends[span["tid"]]) < 1e-4, span
        ends[span["tid"]] = span["ts"] + span["dur"]
    assert {span["cat"] for span in spans} == {"task", "wait"}

    runs = Counter((s["name"], s["args"]["task"]) for s in spans if s["cat"] == "task")
    if route != "fused":  # every task of every stage is there, as often as it ran
        stages = report("kiln", "explain", *kernel, "--route", route)["stages"]
        assert {name for name, _ in runs} <= {stage["name"] for stage in stages}
        assert set(runs.values()) == {1, 4}, runs
        assert all(task == 0 or runs[name, task - 1] == n for (name, task), n in runs.items())
