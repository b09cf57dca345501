"""Other ways of writing the motifs, which the compiler turns into the usual ones."""

from collections.abc import Callable
from typing import Any

from motifs import Motifs, names
from terms import HALVES, SMALL, TINY, Number, Value, constant, points, ranges, rounded, shifted


class Spellings(Motifs):
    def attention_in_steps(self) -> None:
        """With ranges in place of a mask, normalised before it is rounded, or with no values."""
        type = self.pick("f32", "f16", "f16", "bf16")
        i, j, e, head = self.indices(self.extents)
        heads = self.pick([], [head])
        query, key, value = (
            self.operand(type, self.shape_of([*heads, at, e])).at(*heads, at, e) for at in (i, j, j)
        )
        score = f"(sum[{e.text}](({query} * {key})) {self.pick('* 0.125', '/ sqrt(f32(C + 9))')})"
        a, reach = i.text, self.pick(1, 5, 16, 40)
        spans = [f"< min({a} + 1, B)", f"in max({a} - {reach}, 0)..min({a} + 1, B)", f"in {a}..B"]
        over = f"{j.text} {self.pick(*spans, f'in 1..B - {reach}')}"
        if self.chance(0.4):
            over, score = j.text, self.mask(score, i, j)
        scores, peak, total = (self.draft.name("s") for _ in range(3))
        row, point = names([*heads, i]), names([*heads, i, j])
        weight = f"exp(({scores}{point} - {peak}{row}))"
        self.say(f"let {scores}{ranges([*heads, i, j])} = {score}")
        self.say(f"let {peak}{row} = max[{over}]({scores}{point})")
        self.say(f"let {total}{row} = sum[{over}]({weight})")
        if self.chance(0.2):
            self.approximate("f32", [*heads, i], f"({peak}{row} + log({total}{row}))")
            return
        early = f"sum[{over}](({type}({weight} / {total}{row}) * {value}))"
        late = f"(sum[{over}](({type}({weight}) * {value})) / {total}{row})"
        self.approximate(type, [*heads, i, e], self.pick(early, early, late))

    def two_products(self) -> None:
        type = self.pick("f32", "f16", "bf16")
        i, j, e, few = self.indices(self.extents)
        # The interpreter takes the inner product again for each column.
        (f,) = self.indices(self.shape_of([e])) if e.count <= 128 else (few,)
        inner = f"sum[{e.text}](({self.factor(type, [i, e])} * {self.factor(type, [j, e])}))"
        weight = f"{type}(clamp({inner} + {self.factor('f32', [self.pick(i, j)])}, -3, 3))"
        over = self.pick(j.text, f"{j.text} < min({i.text} + 1, B)", f"{j.text} in {i.text}..B")
        total = Value(f"sum[{over}](({weight} * {self.factor(type, [j, f])}))", 9 * points([j]))
        result = self.pick("f32", type) if type in HALVES else type
        self.conclude(result, [i, f], self.shape_of([i, f]), rounded(total, result))

    def nearest(self) -> None:
        """A fold over the rows of a table of distances."""
        type, (i, j, k, _) = self.pick("f32", "f32", "f64", "i32"), self.indices(self.extents)
        gap = f"({self.factor(type, [i, k])} - {self.factor(type, [j, k])})"
        distance = f"{self.pick('sum', 'max')}{ranges([k])}({self.pick(f'{gap} * ', 'abs')}{gap})"
        fold = self.pick("argmin", "min", "max")
        result = self.new_result("i64" if fold == "argmin" else type, self.shape_of([i]))
        self.say(f"{result.name}{ranges([i])} = {fold}{ranges([j])}({distance})")

    def components(self) -> None:
        """Several sums of one costly factor."""
        i, j = self.indices(self.extents[:2])
        both = f"({self.factor('f32', [i])} - {self.factor('f32', self.pick([j], [i, j]))})"
        shared = Value(f"round(sqrt({both} * {both}))", 2 * TINY)
        factor = self.bind("f32", self.shape_of([i, j]), ranges([i, j]), shared, "let")
        count = self.pick(2, 3)
        result = self.new_result("f32", [self.extents[0], constant(count)])
        for n in range(count):
            term = f"({factor.at(i, j)} * {self.factor('f32', [j])})"
            self.say(f"{result.at(i, str(n))} = sum[{j.text}]({term})")

    def blocks(self) -> None:
        """A row in blocks that each have a scale, as quantised weights are."""
        (rows, groups), length = self.extents[:2], self.pick(8, 16, 24)
        source, (i, g) = self.pick("f32", "f16", "i8"), self.indices([rows, groups])
        (b,) = self.indices([constant(length)])
        if self.chance(0.5):
            weight = self.operand(source, [rows, groups, constant(length)]).at(i, g, b)
        else:
            size = length * groups.lo
            flat = Number(f"{length} * {groups.text}", size, size, groups.size)
            weight = self.operand(source, [rows, flat]).at(i, f"{length} * {g.text} + {b.text}")
        other = self.operand("f32", [groups, constant(length)]).at(g, b)
        term = f"(f32(i32({weight}) % 4) * {other})"
        total = f"sum{ranges([g])}(({self.factor('f32', [i, g])} * sum{ranges([b])}({term})))"
        self.conclude("f32", [i], [rows], Value(total, 27 * points([g, b])))

    def one_hot(self) -> None:
        type, (i, j) = self.number_type("f32"), self.indices(self.extents[:2])
        label = self.pick(self.factor("i32", [i]), f"{i.text} - 1", "2")
        term = self.some_value(type, [i, j], SMALL)
        total = f"sum{ranges([j])}((if {j.text} == {label} then {term.text} else 0))"
        self.conclude(type, [i], self.shape_of([i]), rounded(Value(total, SMALL), type))

    def padding(self) -> None:
        """A constant, with a block assigned in it."""
        type, shape = self.number_type("f32"), self.extents[: self.pick(1, 2)]
        wider = [shifted(extent, 2) for extent in shape]
        fill = Value(f"{type}({self.pick(0, 0, 1)})", TINY)
        padded = self.bind(type, wider, ranges(self.indices(wider)), fill, "var")
        scope = self.indices(shape)
        places = (f"{index.text} + {self.pick(0, 1, 1, 2)}" for index in scope)
        self.say(f"{padded.at(*places)} = {self.factor(type, scope)}")
        reads = [padded.at(*(f"{at.text} + {self.pick(0, 1, 2)}" for at in scope)) for _ in "ab"]
        self.conclude(type, scope, shape, rounded(Value(f"({' + '.join(reads)})", 2 * TINY), type))

    def batch_loop(self) -> None:
        """A loop over slices, whose rounds now and then depend on each other after all."""
        type, (width, _, rounds) = self.pick("f32", "i32"), self.extents[:3]
        source, result = self.operand(type, [rounds, width]), self.new_result(type, [rounds, width])
        b, level, centred, d = (*(self.draft.name(letter) for letter in "css"), self.index(width))
        first = self.pick(0, 0, 1)
        own = [source.at(b, d), source.at(f"{b} - {first}", d), result.at(b, d)]
        others = [result.at(f"{b} - {first}", d), result.at(b, f"{width.text} - 1 - {d.text}")]
        self.say(f"for {b} in {first}..{self.pick(rounds.text, f'min({rounds.text}, 3)')} {{")
        self.nesting += 1
        self.say(f"let {level} = {self.pick('max', 'sum')}{ranges([d])}({source.at(b, d)})")
        self.say(f"var {centred}{ranges([d])} = ({self.pick(*own)} - {level})")
        if self.chance(0.3):
            self.say(f"{centred}[{d.text}] = {centred}[{width.text} - 1 - {d.text}] + {type}({b})")
        value = f"{type}(i32({centred}[{d.text}] + {self.pick(*own, *others)}) % 50)"
        self.say(f"{result.at(b, d)} {self.pick('=', '=', '+=')} {value}")
        self.nesting -= 1
        self.say("}")


# As in MOTIFS.
SPELLINGS: list[tuple[Callable[[Any], None], str, int]] = [
    (Spellings.attention_in_steps, "ABC", 4),
    (Spellings.two_products, "ABC", 2),
    (Spellings.nearest, "ABC", 2),
    (Spellings.components, "AB", 1),
    (Spellings.blocks, "AB", 1),
    (Spellings.one_hot, "AB", 1),
    (Spellings.padding, "AB", 1),
    (Spellings.batch_loop, "AC", 2),
]
