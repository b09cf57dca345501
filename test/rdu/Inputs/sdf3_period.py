"""Prints the period in cycles of an SDF3 graph whose rates are all 1, by running it."""

import re
import sys
from graphlib import TopologicalSorter
from pathlib import Path
from xml.etree import ElementTree

FIRINGS = 2400

text = Path(sys.argv[1]).read_text()
scale = int(re.findall(r"Time units in a cycle: (\d+)", text)[0])
root = ElementTree.fromstring(text)
times = {
    actor.attrib["actor"]: int(time.attrib["time"])
    for actor in root.iter("actorProperties")
    for time in actor.iter("executionTime")
}
ports = {
    (actor.attrib["name"], port.attrib["name"], port.attrib["type"])
    for actor in root.iter("actor")
    for port in actor
}
inputs: dict[str, list[tuple[str, int]]] = {actor: [] for actor in times}
for channel in (element.attrib for element in root.iter("channel")):
    ports.remove((channel["srcActor"], channel["srcPort"], "out"))
    ports.remove((channel["dstActor"], channel["dstPort"], "in"))
    inputs[channel["dstActor"]].append((channel["srcActor"], int(channel["initialTokens"])))
assert not ports, "a port has no channel"

waits = {actor: [source for source, tokens in inputs[actor] if not tokens] for actor in times}
order = list(TopologicalSorter(waits).static_order())
ends: dict[str, list[int]] = {actor: [] for actor in times}
for firing in range(2 * FIRINGS + 1):
    for actor in order:
        ready = [ends[source][firing - n] for source, n in inputs[actor] if firing >= n]
        ends[actor].append(max(ready, default=0) + times[actor])
period = max(end[-1] - end[FIRINGS] for end in ends.values()) / FIRINGS / scale
print(f"period {period:g}")
