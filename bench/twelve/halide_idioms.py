"""The two stencils in Halide, under written schedules and under its autoschedulers."""

import math
from functools import partial
from typing import Any

import halide as hl
import numpy as np

from bench.arrays import Array, Values
from bench.peers import Idiom, Run
from bench.peers.halide_peer import THREADS, compile_pipeline, image_like

x, y, strip = hl.Var("x"), hl.Var("y"), hl.Var("strip")
LANES = 2 * hl.get_host_target().natural_vector_size(hl.Float(32))


def function(value: Any) -> Any:
    defined = hl.Func()
    defined[x, y] = value
    return defined


def slide(result: Any, stages: list[Any], shape: tuple[int, ...], rows: int) -> None:
    """Strips of rows run in parallel. In each, a stage keeps only the few rows still needed."""
    lanes, rows = min(LANES, shape[1]), min(rows, math.ceil(shape[0] / THREADS))
    result.split(y, strip, y, rows).parallel(strip).vectorize(x, lanes)
    for stage in stages:
        stage.store_at(result, strip).compute_at(result, y).vectorize(x, lanes)


def harris(image: Array, autoscheduler: str = "", stored: str = "") -> Run:
    source = image_like(image)
    across = function(source[x + 2, y] - source[x, y])
    down = function(source[x, y + 2] - source[x, y])
    dx = function((across[x, y] + 2 * across[x, y + 1] + across[x, y + 2]) * hl.f32(1 / 12))
    dy = function((down[x, y] + 2 * down[x + 1, y] + down[x + 2, y]) * hl.f32(1 / 12))
    products = [function(a[x, y] * b[x, y]) for a, b in ((dx, dx), (dy, dy), (dx, dy))]
    columns = [function(p[x, y] + p[x, y + 1] + p[x, y + 2]) for p in products]
    xx, yy, xy = (c[x, y] + c[x + 1, y] + c[x + 2, y] for c in columns)
    result = function(xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy))

    response = np.empty((image.shape[0] - 4, image.shape[1] - 4), np.float32)
    if not autoscheduler:
        stages = [dx, dy, *columns] if stored == "columns" else [dx, dy]
        slide(result, stages, response.shape, rows=64)
        dx.compute_with(dy, x)
        if stored == "columns":
            columns[0].compute_with(columns[2], x)
            columns[1].compute_with(columns[2], x)
    compiled = compile_pipeline(result, source, response.shape, autoscheduler)
    buffers = hl.Buffer(image), hl.Buffer(response)

    def run() -> Values:
        compiled(*buffers)
        return {"response": response}

    return run


def heat(start: Array, rate: float, steps: int, together: int, autoscheduler: str = "") -> Run:
    """A call takes several steps. A margin around the grid lets each read past the border, where a
    rate of 0 hides what it finds."""
    together = math.gcd(steps, together)
    height, width = start.shape
    margin = LANES * math.ceil((together + LANES) / LANES)
    grids = [np.pad(start, margin) for _ in range(2)]
    source = image_like(grids[0])
    inside = (x > 0) & (x < width - 1) & (y > 0) & (y < height - 1)
    stages = [function(source[x + margin, y + margin])]
    for _ in range(together):
        u = stages[-1]
        change = u[x, y - 1] + u[x, y + 1] + u[x - 1, y] + u[x + 1, y] - 4 * u[x, y]
        stages.append(
            function(hl.select(inside, hl.likely(u[x, y] + hl.f32(rate) * change), u[x, y]))
        )
    if not autoscheduler:
        slide(stages[-1], stages[1:-1], start.shape, rows=128)
    compiled = compile_pipeline(stages[-1], source, start.shape, autoscheduler)
    middles = [grid[margin:-margin, margin:-margin] for grid in grids]
    first = hl.Buffer(np.pad(start, margin))
    sources, results = [hl.Buffer(g) for g in grids], [hl.Buffer(m) for m in middles]
    calls = steps // together

    def run() -> Values:
        for call in range(calls):
            compiled(sources[(call - 1) % 2] if call else first, results[call % 2])
        return {"u": middles[(calls - 1) % 2]}

    return run


IDIOMS = [
    Idiom("harris", harris, "gradients stored"),
    Idiom("harris", partial(harris, stored="columns"), "columns stored"),
    Idiom("harris", partial(harris, autoscheduler="Adams2019"), "Adams2019"),
    Idiom("harris", partial(harris, autoscheduler="Mullapudi2016"), "Mullapudi2016"),
    Idiom("heat", partial(heat, together=1), "1 step"),
    Idiom("heat", partial(heat, together=4), "4 steps"),
    Idiom("heat", partial(heat, together=10), "10 steps"),
    Idiom("heat", partial(heat, together=4, autoscheduler="Adams2019"), "Adams2019"),
]
