"""Shrinks a failing case: its options, statements, parameters, expressions and sizes.

It edits text and knows no types. An edit that makes the spec invalid changes the kind of failure,
and so is dropped like any other that loses the fault.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from cases import Case

Edits = Callable[[Case], Iterator[Case]]
# The start of a bracketed operation, a call, a reduction or an access.
TERM_START = re.compile(r"\b(?!(?:if|then|else|and|or|not|in)\b)[a-zA-Z]\w*|\(")


def simpler_options(case: Case) -> Iterator[Case]:
    yield replace(case, schedule=0)
    yield replace(case, route="dispatch")
    yield replace(case, threads=1)
    if case.target == "cpu" and case.processor != "x86-64-v3":
        yield replace(case, processor="x86-64-v3")
    for name in sorted(case.sizes.keys() - case.fixed):
        yield replace(case, fixed=[*case.fixed, name])


def smaller_sizes(case: Case) -> Iterator[Case]:
    for name, size in case.sizes.items():
        for smaller in sorted({1, 2, 3, size // 8, size // 2, size // 2 + 1, size * 7 // 8}):
            if 0 < smaller < size:
                yield replace(case, sizes=case.sizes | {name: smaller})


def block_end(lines: list[str], start: int) -> int:
    """The last line of what this one opens."""
    if not lines[start].endswith(("{\n", "(\n")) or lines[start].lstrip()[0] in "})":
        return start
    closing = " " * (len(lines[start]) - len(lines[start].lstrip())) + "}\n"
    return lines.index(closing, start) if closing in lines[start:] else start


def fewer_lines(case: Case) -> Iterator[Case]:
    lines = case.text.splitlines(keepends=True)
    for start in reversed(range(len(lines))):
        line, end = lines[start], block_end(lines, start)
        if line.startswith(("@", "kernel fuzz", ")")) or line.strip() == "}":
            continue
        yield replace(case, text="".join(lines[:start] + lines[end + 1 :]))
        if end > start and line.startswith(" "):
            body = [inner[2:] for inner in lines[start + 1 : end]]
            yield replace(case, text="".join(lines[:start] + body + lines[end + 1 :]))


def term_end(text: str, start: int) -> int:
    depth = 0
    for at in range(start, len(text)):
        if not depth and not (text[at].isalnum() or text[at] in "_(["):
            return at
        depth += (text[at] in "([") - (text[at] in ")]")
    return len(text)


def terms_in(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    for match in TERM_START.finditer(text, start, end):
        if match[0] != "(" or not re.match(r"[\w\]]", text[match.start() - 1]):
            yield match.start(), term_end(text, match.start())


def smaller_terms(case: Case) -> Iterator[Case]:
    """Puts a literal, or one of its own parts, in the place of a term."""
    text = case.text
    for line in re.finditer(r"^(?:  |fn .*? = )(?!.*,$).*$", text, re.M):
        for start, end in terms_in(text, line.start(), line.end()):
            inner = [text[a:b] for a, b in terms_in(text, start + 1, end)]
            parts = sorted(dict.fromkeys(inner), key=len, reverse=True)
            for smaller in dict.fromkeys(["1", "true", *parts[:4], *parts[-2:]]):
                if len(smaller) < end - start and not text[start:end].isalnum():
                    yield replace(case, text=text[:start] + smaller + text[end:])


def plainer_parameters(case: Case) -> Iterator[Case]:
    for role in re.finditer(r"resident |inout ", case.text):
        yield replace(case, text=case.text[: role.start()] + case.text[role.end() :])


EDITS: list[Edits] = [
    fewer_lines,
    simpler_options,
    smaller_sizes,
    smaller_terms,
    plainer_parameters,
]


def reduce_by(edits: Edits, case: Case, still_fails: Callable[[Case], bool]) -> Case:
    """After an edit that is kept, goes on from the same place in the new list of edits."""
    place, candidates = 0, list(edits(case))
    while place < len(candidates):
        if candidates[place] != case and still_fails(candidates[place]):
            case = candidates[place]
            candidates = list(edits(case))
        else:
            place += 1
    return case


def reduce_case(case: Case, still_fails: Callable[[Case], bool]) -> Case:
    while True:
        before = case
        for edits in EDITS:
            case = reduce_by(edits, case, still_fails)
        if case == before:
            return case
