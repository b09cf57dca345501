"""Checks the interpreter route on the target that the arguments name."""

import sys

from routes import LOOPS, refuses, report

run = ["kiln", "run", LOOPS, "--route", "interpreter", "--check", *sys.argv[1:], "--kernel"]


def passes(*words: str) -> None:
    found = report(*run, *words)
    assert found["route"] == "interpreter" and found["check"]["passed"], found


passes("counted", "--random", "-D", "N=70001", "steps=3")
passes("halving", "x=[1,-37,5]")
passes("scalars", "x=[1,2]", "a=-3", "b=65535", "c=0.5", "d=1e100", "e=true")
refuses(1, "'next'", *run, "chasing", "next=[1,2,9]", "steps=5")
if "vulkan" not in sys.argv:  # a queue that must go in parts
    passes("chasing", "next=[1,2,3,4,5,6,0]", "steps=30000")
