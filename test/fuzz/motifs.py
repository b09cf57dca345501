"""The shapes that have schedules of their own, and that chance alone would seldom write. Each has
random operands, producers and consumers, and leaves ranges to be inferred where it can.
"""

from collections.abc import Callable
from typing import Any

from statements import Statements
from terms import (
    EXACT,
    HALVES,
    SMALL,
    TINY,
    Index,
    Number,
    Scope,
    Tensor,
    Value,
    brackets,
    constant,
    limited,
    points,
    ranges,
    rounded,
    shifted,
)

ULP = {"f32": 2.0**-23, "f64": 2.0**-52}
# A call, and its bound in docs/numerics.md, for arguments within 8: in ULP, or None if absolute.
BOUNDS = {
    "{x} / ({y} + 0.3125)": 4,
    "sqrt({x})": 4,
    "rsqrt({x} + 0.03125)": 4,
    "exp({x})": 20,
    "log({x})": 4,
    "tanh({x})": 4,
    "erf({x})": 4,
    "pow({x} + 0.03125, {y})": 16,
    "pow({x}, 2.5)": 16,
    "sin({x} * 1024)": None,
    "cos({x} * 1024)": None,
}
WAVE_ERROR = {"f32": 1e-6, "f64": 1e-14}
# For results that are sums of rounded terms of about 1: the language's defaults, but no less in
# absolute than in relative terms, since such terms cancel.
SUM_ERROR = {"f64": 1e-10, "f32": 1e-4, "f16": 4e-3, "bf16": 2e-2}


def names(scope: Scope) -> str:
    return brackets([index.text for index in scope])


def turned(items: list[Any], by: int) -> list[Any]:
    return items[by:] + items[:by]


class Motifs(Statements):
    wraps = False  # whether stencils may read around the edge

    def number_type(self, *likely: str) -> str:
        type = self.pick(self.draft.type, *likely)
        return "f32" if type == "bool" else type

    def shuffled(self, scope: Scope) -> Scope:
        return self.draft.random.sample(scope, len(scope)) if self.chance(0.4) else scope

    def shape_of(self, scope: Scope) -> list[Number]:
        return [next(e for e in self.extents if e.size == index.size) for index in scope]

    def factor(self, type: str, scope: Scope) -> str:
        scope = self.shuffled(scope)
        return self.operand(type, self.shape_of(scope)).at(*scope)

    def conclude(self, type: str, scope: Scope, shape: list[Number], value: Value) -> None:
        """Gives the value an epilogue, and makes it a result or a tensor for later statements."""
        if self.chance(0.5):
            other = limited(self.value(type, scope, self.pick(0, 0, 1)), type, SMALL)
            form = self.pick("({} + {})", "max({}, {})", "max(({} - {}), 0)")
            value = Value(form.format(value.text, other.text), value.bound + SMALL)
        tensor = self.bind(type, shape, ranges(scope), rounded(value, type), "let")
        if self.chance(0.7):
            self.expose(tensor)

    def product(self) -> None:
        type = self.number_type("f32", "f32", "f16", "f16", "bf16")
        i, j, k, batch = self.indices(self.extents)
        outer = self.pick([], [], [batch])
        left, right = [*outer, i, k], [*self.pick([], outer), j, k]
        own = [k]
        if not outer and self.chance(0.15):
            left, right, own = [i, batch, k], [j, batch, k], [batch, k]
        elif self.chance(0.15):
            right = [k]
        term = f"({self.factor(type, left)} * {self.factor(type, right)})"
        over = names(own)
        if self.chance(0.15):
            term = f"(if {self.condition([i, k], 0)} then {term} else 0)"
            over = ranges(own)
        elif self.chance(0.1):
            over = f"{over[:-1]} in {self.pick(0, 1, 8)}..C - {self.pick(0, 1, 8)}]"
        scope = [*outer, *self.shuffled([i, j] if j in right else [i])]
        result = self.pick("f32", type) if type in HALVES else type
        total = rounded(Value(f"sum{over}({term})", TINY * TINY * points(own)), result)
        self.conclude(result, scope, self.shape_of(scope), total)

    def pairs(self) -> None:
        """A fold over rows and columns that is not a plain product: another join, another kind of
        fold, narrow integers, or a triangle whose rows lag by one."""
        type = self.pick("f32", "f32", "f64", "i32")
        source = self.pick(type, "i8", "u8", "i16") if type == "i32" else self.pick(type, "f16")
        i, j, k, _ = self.indices(self.extents)
        left, right = (f"{type}({self.factor(source, [index, k])})" for index in (i, j))
        join = self.pick(
            "{0} * {1}", "({0} - {1}) * ({0} - {1})", "({0} + {1}) * 2", "abs({0} - {1})"
        )
        fold = self.pick("sum", "sum", "max", "min")
        if self.chance(0.2):
            rows = self.operand(source, self.shape_of([i, k]))
            result = self.new_result(type, self.shape_of([i, i]))
            lagged, other = (f"{type}({rows.at(at, k)})" for at in (f"{i.text} - 1", j.text))
            left_side = f"{result.name}[{i.range}, {j.text} < {i.text}]"
            self.say(f"{left_side} = {fold}{ranges([k])}({join.format(lagged, other)})")
            return
        scope = self.shuffled([i, j])
        total = f"{fold}{ranges([k])}({join.format(left, right)})"
        self.say(f"{self.new_result(type, self.shape_of(scope)).at(*scope)} = {total}")

    def convolution(self) -> None:
        type, (height, width, channels, filters) = self.number_type("f32", "f32"), self.extents
        stride, side, pad = self.pick(1, 1, 2), constant(self.pick(1, 2, 3, 3)), self.pick(0, 1)
        shape = [filters]
        for extent in (height, width):
            size = max((extent.lo + 2 * pad - side.lo) // stride + 1, 0)
            text = f"max(({extent.text} + {2 * pad - side.lo}) / {stride} + 1, 0)"
            shape.append(Number(text, size, size, extent.size))
        scope, own = self.indices(shape), self.indices([channels, side, side])
        places, guards = [own[0].text], []
        for at, tap, extent in zip(scope[1:], own[1:], (height, width), strict=True):
            places.append(f"{stride} * {at.text} + {tap.text} - {pad}")
            guards += [f"{places[-1]} >= 0 and {places[-1]} < {extent.text}"] * pad
        turn = self.pick(0, 1)  # which puts the channels last
        image = self.operand(type, turned([channels, height, width], turn))
        taps = self.operand(type, [filters, *turned([channels, side, side], turn)])
        pixel, weight = image.at(*turned(places, turn)), taps.at(scope[0], *turned(own, turn))
        term, inside = f"({pixel} * {weight})", " and ".join(guards)
        if guards:
            padded = f"((if {inside} then {pixel} else 0) * {weight})"
            term = self.pick(padded, f"(if {inside} then {term} else 0)")
        total = Value(f"sum{ranges(turned(own, turn))}({term})", TINY * TINY * points(own))
        self.conclude(type, turned(scope, turn), turned(shape, turn), rounded(total, type))

    def rearranged(self, type: str, scope: Scope, shape: list[Number]) -> str:
        """An element of a tensor that lies transposed, reversed, strided, interleaved or alike."""
        axes = [(index.text, extent) for index, extent in zip(scope, shape, strict=True)]
        axis, step = self.draft.random.randrange(len(axes)), self.pick(2, 2, 3, 4, 5)
        (at, extent), part = axes[axis], self.draft.random.randrange(step)
        longer = Number(f"{step} * {extent.text}", step * extent.lo, step * extent.hi, extent.size)
        ways = ["turned", "reversed", "strided", "channel", "broadcast", "packed"]
        match self.pick("alike", "alike", *ways):
            case "packed":
                axes[axis] = f"{at} / {step}", extent
            case "turned":
                axes = turned(axes, 1) if self.chance(0.5) else axes[::-1]
            case "reversed":
                axes[axis] = f"{extent.text} - 1 - {at}", extent
            case "strided":
                axes[axis] = f"{step} * {at} + {part}", longer
            case "channel":
                axes.append((str(part), constant(step)))
            case "broadcast":
                del axes[axis]
        return self.operand(type, [extent for _, extent in axes]).at(*(at for at, _ in axes))

    def layouts(self) -> None:
        """Elementwise work, or a fold of it, whose operands and results lie in different ways."""
        type, shape = self.number_type("f32", "u8"), self.extents[: self.pick(1, 2, 2, 2)]
        shape += self.pick([], [], [self.extents[2]], [constant(self.pick(2, 3, 4))])
        scope = self.indices(shape)
        terms = [self.rearranged(type, scope, shape) for _ in range(self.pick(1, 2, 3))]
        text, kind = f"({' + '.join(terms)})", self.pick("plain", "fold", "channels")
        if kind == "channels":
            count = self.pick(2, 3, 4)
            result = self.new_result(type, [*shape, constant(count)])
            for channel in range(count - self.chance(0.2)):
                left = brackets([*(index.range for index in scope), str(channel)])
                self.say(f"{result.name}{left} = ({self.pick(text, *terms)} + {channel})")
            return
        own = self.shuffled(scope)[-self.pick(1, 1, 2, 3) :] if kind == "fold" else []
        text = f"{self.pick('sum', 'sum', 'max')}{ranges(own)}({text})" if own else text
        shape = [extent for index, extent in zip(scope, shape, strict=True) if index not in own]
        value = rounded(Value(text, 3 * TINY * points(own)), type)
        self.conclude(type, [index for index in scope if index not in own], shape, value)

    def mask(self, score: str, i: Index, j: Index) -> str:
        a, b, reach = i.text, j.text, self.pick(1, 5, 16, 40)
        masks = [f"{b} <= {a}", f"{b} <= {a} + B - A", f"{b} <= {a} and {b} > {a} - {reach}"]
        masks += [f"{b} >= {a}", f"abs({a} - {b}) < {reach}", self.condition([i, j], 0)]
        return f"(if {self.pick(*masks)} then {score} else -inf)" if self.chance(0.6) else score

    def softmax_of(self, score: str, outer: Scope, j: Index) -> tuple[str, str]:
        """Gives a weight, and the total of its row."""
        scores, peak, weight, total = (self.draft.name("s") for _ in range(4))
        row, point = names(outer), names([*outer, j])
        self.say(f"let {scores}{ranges([*outer, j])} = {score}")
        self.say(f"let {peak}{row} = max[{j.text}]({scores}{point})")
        self.say(f"let {weight}{point} = exp(({scores}{point} - {peak}{row}))")
        self.say(f"let {total}{row} = sum[{j.text}]({weight}{point})")
        return weight + point, total + row

    def approximate(self, type: str, scope: Scope, text: str) -> None:
        """Such a result is not exact, so nothing reads it."""
        self.draft.tolerate(SUM_ERROR[type], SUM_ERROR[type])
        self.say(f"{self.new_result(type, self.shape_of(scope)).at(*scope)} = {text}")

    def attention(self) -> None:
        type = self.pick("f32", "f32", "f16", "f16", "bf16")
        i, j, e, head = self.indices(self.extents)
        heads = self.pick([], [head])
        shared = [self.pick(h.text, f"{h.text} / (D / 3 + 1)") for h in heads]
        query = self.operand(type, self.shape_of([*heads, i, e])).at(*heads, i, e)
        key, value = (
            self.operand(type, self.shape_of([*heads, j, e])).at(*shared, j, e) for _ in range(2)
        )
        scale = self.pick("0.125", "rsqrt(f32(C + 1))")
        score = self.mask(f"(sum[{e.text}](({query} * {key})) * {scale})", i, j)
        if heads and self.chance(0.3):
            length = self.operand("i32", self.shape_of(heads)).at(head)
            score = f"(if {j.text} {self.pick('<', '>=')} 9 * {length} then {score} else -inf)"
        weight, total = self.softmax_of(score, [*heads, i], j)
        mean = f"(sum[{j.text}](({type}({weight}) * {value})) / {total})"
        self.approximate(type, [*heads, i, e], mean)

    def softmax(self) -> None:
        type, (i, j) = self.pick("f32", "f32", "f32", "f64"), self.indices(self.extents[:2])
        score = self.mask(self.some_value(type, [i, j], 30).text, i, j)
        weight, total = self.softmax_of(score, [i], j)
        if self.chance(0.3):
            self.approximate(type, [i], f"log({total})")
        else:
            self.approximate(type, self.shuffled([i, j]), f"({weight} / {total})")

    def rows(self) -> None:
        """Folds of a row or a column that feed each other and then its elements, as in a norm."""
        type, scope = self.number_type("f32"), self.indices(self.extents[:2])
        source = self.operand(type, self.extents[:2], SMALL)
        i, j = self.shuffled(scope)
        value = Value(source.at(*scope), SMALL)
        for _ in range(self.pick(1, 2, 2, 3)):
            kind = self.pick("sum", "sum", "max", "min")
            terms = points([j]) if kind == "sum" else 1
            term = limited(value, type, EXACT // terms)
            fold = Value(f"{kind}[{j.range}]({term.text})", term.bound * terms)
            fold = limited(rounded(fold, type), type, SMALL)
            row = self.bind(type, self.shape_of([i]), ranges([i]), fold, "let")
            value = Value(f"({source.at(*scope)} {self.pick('-', '+')} {row.at(i)})", 2 * SMALL)
        self.conclude(type, scope, self.extents[:2], value)

    def moments(self) -> None:
        """The mean and variance of each row or column, or of one long vector."""
        type, scope = (
            self.pick("f32", "f32", "f64"),
            self.indices(self.extents[: self.pick(1, 2, 2)]),
        )
        source, offset = self.operand(type, self.shape_of(scope)), self.pick(0, 50)
        along, *rest = self.shuffled(scope)
        (j,) = self.indices(self.shape_of([along]))
        x = f"({source.at(*scope)} + {offset})"
        term = f"({source.at(*(j if index is along else index for index in scope))} + {offset})"
        mean, count = self.draft.name("s") + names(rest), f"{type}({j.size})"
        self.say(f"let {mean} = sum[{j.text}]({term}) / {count}")
        variance = f"(sum[{j.text}](({term} - {mean}) * ({term} - {mean})) / {count})"
        if self.chance(0.5):
            self.approximate(type, rest, variance)
        else:
            self.approximate(type, scope, f"({x} - {mean}) * rsqrt({variance} + 1)")

    def recurrence(self) -> None:
        """A loop whose points keep to themselves, or one that hands a scalar from step to step."""
        type, (steps, width) = self.pick("f32", "i32", "i64"), self.extents[:2]
        source, result = self.operand(type, [steps, width]), self.new_result(type, [steps, width])
        state, t, d = (
            self.define(type, [width], SMALL, "var"),
            self.draft.name("c"),
            self.index(width),
        )
        total, fresh, kind = self.draft.name("t"), self.draft.name("t"), self.pick(0, 1, 2)
        self.say(f"var {total} = {type}(1)")
        self.say(f"for {t} in {self.pick(0, 0, 1)}..min({steps.text}, {self.pick(3, 40, 70)}) {{")
        self.nesting += 1
        before = (
            f"(if {t} > 0 then {result.at(f'{t} - 1', d)} else 2)" if kind == 1 else state.at(d)
        )
        value = f"{type}(i32({before} + {source.at(t, d)} + {total}) % 50)"
        if kind != 1:
            self.say(f"{state.at(d)} = {value}")
        if kind == 2:
            self.say(f"let {fresh} = {type}(sum[{d.text}](i32({state.at(d)})) % 7)")
        self.say(f"{result.at(t, d)} = {value if kind == 1 else f'{state.at(d)} + {total}'}")
        if kind == 2:
            self.say(f"{total} = {fresh}")
        self.nesting -= 1
        self.say("}")

    def updates(self) -> None:
        """Rows' states that change in place, and consumers of their new values, as in a top-k."""
        type, (rows, columns) = self.number_type("f32", "i32"), self.extents[:2]
        source, is_looping = self.operand(type, [rows, columns]), self.chance(0.5)
        i = self.index(rows)
        cursor = self.bind("i64", [rows], ranges([i]), Value(f"({i.text} % 3 - 1)"), "var")
        states = [self.define(type, [rows], SMALL, "var") for _ in range(self.pick(1, 2))]
        history = self.new_result(type, [rows, constant(3)])
        spread, step = self.new_result(type, [rows, columns]), self.pick("0", "2")
        if is_looping:
            step = self.draft.name("c")
            self.say(f"for {step} in 0..3 {{")
            self.nesting += 1
        for _ in range(self.pick(2, 3, 4, 5, 6)):
            i, j = self.indices([rows, columns])
            at, term = cursor.at(i), source.at(i, j)
            state, other = (self.pick(*states).at(i) for _ in range(2))
            over = self.pick(
                j.range, f"{j.text} in max({at} + 1, 0)..B", f"{j.text} < min({at}, B)"
            )
            chosen = f"(if {at} >= 0 and {at} < B then {source.at(i, at)} else 0)"
            assignments = [
                (at, f"min(min[{over}]((if {term} >= {state} then {j.text} else B)), B)"),
                (at, self.pick(f"argmax[{over}]({term})", f"({at} + 1)")),
                (state, f"{type}(max[{over}]((if {term} < {other} then {term} else 0)))"),
                (state, f"{type}((sum[{over}](i32({term})) + i32({other})) % 50)"),
                (state, self.pick(chosen, f"{type}(i32({other}) % 50 + 1)")),
                (history.at(i, step), self.pick(chosen, state)),
                (spread.at(i, j), f"max({term}, {state})"),
            ]
            self.say(" = ".join(self.pick(*assignments)))
        self.say(f"{history.at(i, step)} max= {self.pick(chosen, state)}")
        if is_looping:
            self.nesting -= 1
            self.say("}")

    def scan(self) -> None:
        type, scope = self.number_type("i32"), self.indices(self.extents[: self.pick(1, 2)])
        source, axis = self.operand(type, self.shape_of(scope)), self.pick(*scope)
        # The reference takes quadratic time.
        if points([*scope, axis]) > 10 * self.draft.max_points:
            self.conclude(type, scope, source.shape, Value(source.at(*scope), TINY))
            return
        j, kind = self.draft.name("j"), self.pick("sum", "sum", "max", "min", "argmax")
        over = self.pick("< {} + 1", "< {}", "in {}.." + axis.size, "in 1..{}").format(axis.text)
        term = source.at(*(j if index is axis else index for index in scope))
        value = Value(f"{kind}[{j} {over}]({term})", TINY * points([axis]))
        self.conclude(type, scope, source.shape, rounded(value, type))

    def sparse(self) -> None:
        type, (vertices, edges) = self.number_type("f32"), self.extents[:2]
        whole = self.pick("i32", "i32", "i64", "u32")
        first = self.add_input(Tensor(self.draft.name("o"), whole, [shifted(vertices, 1)]))
        source = self.add_input(Tensor(self.draft.name("g"), whole, [edges]))
        v, e = self.index(vertices), self.draft.name("j")
        term = self.operand(type, [vertices]).at(source.at(e))
        term = self.pick(term, f"({term} * {self.operand(type, [edges]).at(e)})")
        over = f"{e} in {first.at(v)}..{first.at(shifted(v, 1))}"
        kind = self.pick("sum", "sum", "sum", "max", "argmin")
        value = Value(f"{kind}[{over}]({term})", TINY * TINY * max(edges.lo, 1))
        self.conclude(type, [v], [vertices], rounded(value, type))

    def histogram(self) -> None:
        type, (bins, samples, columns) = self.number_type("i32", "f32"), self.extents[:3]
        where = self.add_input(Tensor(self.draft.name("g"), self.pick("i32", "i64"), [samples]))
        scope = self.indices([samples, *self.pick([], [], [columns])])
        target = self.new_result(type, [bins, *self.shape_of(scope[1:])])
        op = self.pick("max=", "min=", *["+="] * 4 * (type not in HALVES or samples.lo < 64))
        term = self.pick("1", self.factor(type, scope))
        self.say(f"{target.at(where.at(scope[0]), *scope[1:])} {op} {term}")
        target.bound = max(TINY * samples.lo, SMALL)
        self.visible.append(target)

    def strided(self) -> None:
        """Writes with `=` at multiples of an index, forwards or backwards."""
        type, scope = self.number_type(), self.indices(self.extents[:2])
        step, axis = self.pick(1, 2, 3), self.pick(0, 1)
        extent, at = self.extents[axis], scope[axis].text
        shape, places = self.extents[:2], [index.text for index in scope]
        size = step * extent.lo + 1
        shape[axis] = Number(f"{step} * {extent.text} + 1", size, size, extent.size)
        target = self.new_result(type, shape)
        for start in range(self.pick(1, 2)):
            forms = [f"{step} * {at} + {start}", f"{step} * {extent.text} - {step} * {at}"]
            places[axis] = self.pick(*forms)
            self.say(f"{target.at(*places)} = {self.factor(type, scope)}")
        self.visible.append(target)

    def neighbour(self, tensor: Tensor, scope: Scope, reach: int) -> str:
        guards: list[str] = []
        places, edge = [], self.pick("clamp", "clamp", "guard", *["wrap"] * 4 * self.wraps)
        for index, extent in zip(scope, tensor.shape, strict=True):
            at = shifted(index, self.pick(0, self.draft.random.randint(-reach, reach)))
            if at.text == index.text or index.lo:
                places.append(at.text)
            elif edge == "wrap":
                places.append(f"({at.text}) % {extent.text}")
            elif edge == "clamp":
                places.append(f"clamp({at.text}, 0, {extent.text} - 1)")
            else:
                places.append(at.text)
                guards.append(f"{at.text} >= 0 and {at.text} < {extent.text}")
        read = tensor.at(*places)
        return f"(if {' and '.join(guards)} then {read} else 0)" if guards else read

    def sweep(self, sources: list[Tensor], scope: Scope, reach: int) -> Value:
        type, text = sources[0].type, self.neighbour(sources[-1], scope, reach)
        for _ in range(self.pick(1, 2, 3, 4)):
            term = self.neighbour(self.pick(*sources), scope, reach)
            text = f"({text} {self.pick('+', '-')} {term})"
        if self.chance(0.3):
            text = f"({text} + {self.plain_input(type, sources[0].shape).at(*scope)})"
        if self.counters and self.chance(0.2):
            text = f"({text} + {type}({self.counters[-1].text}))"
        return limited(Value(text, 6 * SMALL), "f32" if type == "f64" else type, SMALL)

    def pipeline(self) -> None:
        """A chain of stencils, whose stages are fused with halos."""
        shape = self.extents[:2]
        stages = [self.operand(self.number_type("f32"), shape, SMALL)]
        for _ in range(self.pick(2, 2, 3, 4)):
            scope, type = self.indices(shape), stages[0].type
            value = rounded(self.sweep(stages[-2:], scope, self.pick(1, 1, 2)), type)
            stages.append(self.bind(type, shape, ranges(scope), value, "let"))
        self.expose(stages[-1])

    def stencil_loop(self) -> None:
        type, shape = self.number_type("f32", "i32"), self.extents[: self.pick(1, 2, 2)]
        carried = [self.define(type, shape, SMALL, "var") for _ in range(self.pick(1, 1, 2))]
        steps = self.pick(0, 1, 2, 3, 4, 5, 7, 8, 9, *[15, 17, 33] * (self.draft.max_points < 1e5))
        counter, end, self.wraps = self.draft.name("c"), str(steps), self.chance(0.3)
        if self.chance(0.6):
            end = self.add_input(Tensor(self.draft.name("n"), "i32", [])).name
            self.draft.sizes[end] = steps
        self.say(f"for {counter} in {self.pick(0, 0, 1)}..{end} {{")
        self.nesting, self.counters = 1, [Index(counter, 0, steps)]
        for target in carried * self.pick(1, 1, 2):
            reach, sources = self.pick(1, 1, 1, 2), self.draft.random.sample(carried, len(carried))
            if self.chance(0.2):
                scope = self.indices(shape)
                value = rounded(self.sweep(sources, scope, 1), type)
                sources.append(self.bind(type, shape, ranges(scope), value, "let"))
                self.visible.pop()
            border = self.pick(0, reach)
            scope = [self.index(extent, border, border) for extent in shape]
            self.say(f"{target.name}{ranges(scope)} = {self.sweep(sources, scope, reach).text}")
        self.nesting, self.counters = 0, []
        self.say("}")
        self.expose(carried[-1])

    def function(self) -> None:
        """One function of exact arguments, held to its documented bound."""
        type, call, shape = self.pick("f32", "f32", "f64"), self.pick(*BOUNDS), self.some_shape()
        scope = self.indices(shape)
        x = f"({type}(i32({self.some_value('i32', scope, SMALL).text}) % 255 - 127) * 0.0625)"
        y = limited(self.read(type, scope), type, TINY).text
        ulps = BOUNDS[call]
        # The reference is itself rounded, by up to one more.
        self.draft.tolerate(*((0, (ulps + 1) * ULP[type]) if ulps else (WAVE_ERROR[type], 0)))
        self.say(f"{self.new_result(type, shape).name}{ranges(scope)} = {call.format(x=x, y=y)}")

    def library(self) -> None:
        rows, columns, depth = self.extents[:3]
        shapes = [[rows, depth], [columns, depth], [columns]]
        arguments = ", ".join(self.operand("f32", shape).name for shape in shapes)
        result = Tensor(self.draft.name("t"), "f32", [rows, columns], 9 * depth.lo + TINY)
        self.draft.need("nn.kiln")
        self.say(f"let {result.name} = linear({arguments})")
        self.visible.append(result)
        self.expose(result)


# Each with the sizes whose product is its work, and how often it is drawn.
MOTIFS: list[tuple[Callable[[Motifs], None], str, int]] = [
    (Motifs.product, "ABC", 8),
    (Motifs.pairs, "ABC", 3),
    (Motifs.convolution, "ABC", 2),
    (Motifs.attention, "ABC", 4),
    (Motifs.softmax, "AB", 2),
    (Motifs.layouts, "AB", 7),
    (Motifs.rows, "AB", 3),
    (Motifs.moments, "AB", 2),
    (Motifs.recurrence, "AB", 2),
    (Motifs.updates, "AB", 5),
    (Motifs.scan, "AB", 2),
    (Motifs.sparse, "AB", 2),
    (Motifs.histogram, "AB", 2),
    (Motifs.strided, "AB", 3),
    (Motifs.pipeline, "AB", 3),
    (Motifs.stencil_loop, "AB", 5),
    (Motifs.function, "ABC", 3),
    (Motifs.library, "ABC", 1),
]
