"""Random statements: definitions, updates in place, scatters, loops, branches and calls."""

from dataclasses import replace

from draft import Draft, Function
from expressions import Expressions
from terms import (
    EXACT,
    FLOATS,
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
    elements,
    limited,
    points,
    ranges,
    rounded,
)


class Statements(Expressions):
    def __init__(self, draft: Draft, extents: list[Number]) -> None:
        super().__init__(draft, extents)
        self.lines: list[str] = []
        self.results: list[Tensor] = []
        self.changed: list[Tensor] = []
        self.counters: Scope = []
        self.nesting = 0
        self.may_call = bool(extents)

    def say(self, line: str) -> None:
        self.lines.append("  " * (1 + self.nesting) + line)

    def some_value(self, type: str, scope: Scope, bound: int) -> Value:
        value = self.value(type, self.counters + scope, self.pick(0, 1, 1, 1, 2, 2, 3))
        return limited(value, type, bound)

    def bind(self, type: str, shape: list[Number], left: str, value: Value, word: str) -> Tensor:
        value = rounded(value, type) if type in HALVES else value
        bound = max(value.bound, SMALL) if word == "var" else value.bound
        tensor = Tensor(self.draft.name("t"), type, shape, bound, word == "var")
        self.say(f"{word} {tensor.name}{left} = {value.text}")
        self.visible.append(tensor)
        return tensor

    def define(self, type: str, shape: list[Number], bound: int, word: str = "let") -> Tensor:
        scope = self.indices(shape)
        return self.bind(type, shape, ranges(scope), self.some_value(type, scope, bound), word)

    def operand(self, type: str, shape: list[Number], bound: int = TINY) -> Tensor:
        """An input, an earlier tensor, or a producer that is written for the purpose."""
        alike = [t for t in self.visible if (t.type, t.shape) == (type, shape)]
        alike = [t for t in alike if t.bound <= bound or type not in FLOATS]
        if alike and self.chance(0.4):
            return self.pick(*alike)
        return (
            self.define(type, shape, bound) if self.chance(0.2) else self.plain_input(type, shape)
        )

    def new_result(self, type: str, shape: list[Number]) -> Tensor:
        self.results.append(Tensor(self.draft.name("y"), type, shape, SMALL, True))
        return self.results[-1]

    def update(self, tensor: Tensor, places: list[str], scope: Scope, hits: int | None) -> None:
        """`hits` is how often an element may be written, if more than once."""
        is_float = tensor.type in FLOATS
        # A bound cannot grow in a loop, since earlier statements have relied on it.
        may_grow = not self.nesting and tensor.bound <= EXACT // 2 and tensor.type not in HALVES
        ops = ["max=", "min=", *["+="] * 3 * (may_grow or not is_float)]
        op = "=" if tensor.type == "bool" else self.pick(*ops, *["="] * 7 * (hits is None))
        bound = EXACT // 2 // (hits or 1) if op == "+=" else EXACT if may_grow else SMALL
        value = self.some_value(tensor.type, scope, bound)
        if is_float and op == "+=":
            tensor.bound += value.bound * (hits or 1)
        elif is_float:
            tensor.bound = max(tensor.bound, value.bound)
        self.say(f"{tensor.at(*places)} {op} {value.text}")
        self.changed.append(tensor)
        self.visible.append(tensor)  # again, so that the next statements are likely to read it

    def assign(self, tensor: Tensor) -> None:
        margins = self.pick([0], [0], [0], [0, 1], [1], [0, 1, 2])
        scope = [self.index(e, self.pick(*margins), self.pick(*margins)) for e in tensor.shape]
        places = [index.range for index in scope]
        axis = self.draft.random.randrange(len(scope) or 1)
        if scope and tensor.shape[axis].lo and self.chance(0.15):
            at = self.position(self.counters, "")
            places[axis] = f"i64({self.subscript(at, tensor.shape[axis], None)})"
            del scope[axis]
        elif len(scope) == 2 and scope[0].hi < tensor.shape[1].lo and self.chance(0.2):
            outer, name = scope[0], scope[1].text
            places[1] = f"{name} < {outer.text} + 1"
            scope[1] = Index(name, 0, outer.hi, scope[1].size, "", outer.hi + 1)
        self.update(tensor, places, scope, None)

    def scatter(self, tensor: Tensor) -> None:
        rulers = self.draft.random.sample(self.rulers, self.pick(1, 1, 2)) if tensor.shape else []
        own = [self.index(ruler.shape[0]) for ruler in rulers]
        is_possible = tensor.type != "bool" and all(extent.lo for extent in tensor.shape)
        if not own or not is_possible or points(own) > self.draft.max_points:
            self.assign(tensor)
            return
        scope = [replace(index, text=f"({index.text} + 0)") for index in own]
        places = [self.subscript(self.position(scope, e.size), e, None) for e in tensor.shape]
        # An index takes its range from the one place where it stands alone.
        for ruler, index in zip(rulers, own, strict=True):
            places[0] += f" + 0 * i64({ruler.at(index)})"
        self.update(tensor, places, scope, points(scope))

    def result(self) -> None:
        tensor = self.new_result(self.draft.some_type(), self.some_shape())
        (self.scatter if self.chance(0.2) else self.assign)(tensor)

    def expose(self, tensor: Tensor) -> None:
        """Makes a result depend on every element."""
        result, scope = self.new_result(tensor.type, tensor.shape), self.indices(tensor.shape)
        result.bound = max(tensor.bound, SMALL)
        self.say(f"{result.at(*scope)} = {tensor.at(*scope)}")

    # ---- Control ----

    def nested(self, head: str, first: str = "", counter: Index | None = None) -> None:
        outer, counters = list(self.visible), self.counters
        self.say(head + " {")
        self.nesting += 1
        self.counters = [*counters, counter] if counter else counters
        if first:
            self.say(first)
        self.block(self.pick(1, 1, 2, 3), 0.7)
        self.nesting -= 1
        self.visible = [t for t in self.visible if t in outer or t in self.inputs]
        self.counters = counters

    def control(self) -> None:
        name, rounds = self.draft.name("c"), self.pick(0, 1, 2, 3, 3, 5, 9)
        rounds = min(rounds, 2) if self.draft.max_points > 20_000 or self.nesting else rounds
        kind = self.pick("for", "for", "if", "while")
        by_data = f"i64({self.value('i32', self.counters, 1).text}) % {rounds + 1}"
        if kind == "for":
            first = self.pick(0, 0, 0, 1, -1)
            end = self.pick(rounds, by_data, *(f"min({e.text}, {rounds})" for e in self.extents))
            counter = Index(name, first, rounds - 1, count=rounds - first)
            self.nested(f"for {name} in {first}..{end}", counter=counter)
        elif kind == "while":
            self.say(f"var {name} = {by_data}")
            self.nested(f"while {name} > 0", f"{name} = {name} - 1", Index(name, 0, rounds))
        else:
            self.nested(f"if {self.condition(self.counters, 1)}")
            if self.chance(0.25):
                self.nested(f"}} else if {self.condition(self.counters, 0)}")
            if self.chance(0.4):
                self.nested("} else")
        self.say("}")

    # ---- Calls ----

    def argument(self, param: Tensor) -> tuple[str, Tensor | None]:
        """Its text, and for an `inout` the tensor that changes."""
        if param.name[0] == "w":  # it takes anything
            return self.add_input(replace(param, name=self.draft.name("w"))).name, None
        if not param.shape and not param.is_mutable:
            return rounded(self.some_value(param.type, [], TINY), param.type).text, None
        is_slice = self.chance(0.25) and len(param.shape) < 8
        shape = [constant(2)] * is_slice + param.shape
        if param.is_mutable:
            tensor = self.define(param.type, shape, SMALL, "var")
            self.visible.pop()  # until after the call, since no other argument may overlap it
        else:
            tensor = self.operand(param.type, shape)
        at = self.subscript(self.position(self.counters, ""), constant(2), None)
        return tensor.at(*[at] * is_slice), tensor if param.is_mutable else None

    def call_kernel(self) -> None:
        callee, name = Statements(self.draft, self.extents), self.draft.name("part")
        callee.may_call = self.chance(0.1)
        callee.block(self.pick(0, 0, 1, 2))
        callee.result()
        self.draft.declarations.append(callee.kernel_text(name))
        arguments = [self.argument(param) for param in callee.inputs]
        for param, (_, changed) in zip(callee.inputs, arguments, strict=True):
            if changed:
                changed.bound = param.bound
                self.visible.append(changed)
        call = f"{name}({', '.join(text for text, _ in arguments)})"
        word = self.pick("let", "let", "var")
        got = [
            replace(r, name=self.draft.name("t"), is_mutable=word == "var") for r in callee.results
        ]
        if self.chance(0.1):
            self.say(call)
        elif len(got) == 1 and len(got[0].shape) < 8 and self.chance(0.3):
            rows = self.pick([], [constant(2)])
            target = self.new_result(got[0].type, rows + got[0].shape)
            target.bound = got[0].bound
            self.say(f"{target.at(*['1'] * len(rows))} = {call}")
        else:
            names = ", ".join(tensor.name for tensor in got)
            self.say(f"{word} {f'({names})' if len(got) > 1 else names} = {call}")
            self.visible += got

    def block(self, count: int, updates: float = 0.25) -> None:
        for _ in range(count):
            mutable = [tensor for tensor in self.visible if tensor.is_mutable]
            if mutable and self.chance(updates):
                (self.scatter if self.chance(0.25) else self.assign)(self.pick(*mutable))
            elif mutable and self.nesting < 2 and self.chance(0.25):
                self.control()
            elif self.may_call and self.chance(0.08):
                self.call_kernel()
            elif self.extents and self.chance(0.15):
                self.result()
            else:
                word = self.pick("let", "let", "var")
                self.define(self.draft.some_type(), self.some_shape(), EXACT, word)

    def finish(self) -> None:
        """Keeps some of the statements that nothing reads alive."""
        text = "\n".join(self.lines) + "\n"
        for tensor in dict.fromkeys(self.visible):
            uses = sum(text.count(tensor.name + after) for after in "[ ),\n")
            is_unread = tensor.name[0] == "t" and (uses == 1 or tensor.is_mutable)
            if is_unread and elements(tensor.shape) and self.chance(0.7):
                self.expose(tensor)

    def parameter(self, tensor: Tensor) -> str:
        role = "inout " if tensor.is_mutable else self.pick("", "", "resident ")
        type = self.draft.declare("type", tensor.type) if self.chance(0.03) else tensor.type
        extents = brackets([extent.text for extent in tensor.shape])
        return f"  {role if tensor in self.inputs else ''}{tensor.name}: {type}{extents},"

    def kernel_text(self, name: str) -> str:
        """Each parameter has a line, for the reducer."""
        results = [") -> (", *map(self.parameter, self.results)] if self.results else []
        head = [f"kernel {name}(", *map(self.parameter, self.inputs), *results, ") {"]
        return "\n".join([*head, *self.lines, "}"])


def declare_function(draft: Draft) -> None:
    body, name, type = Statements(draft, []), draft.name("fun"), draft.some_type()
    params = [Tensor(draft.name("p"), draft.some_type(), []) for _ in range(draft.pick(1, 2, 3))]
    body.visible += params
    head = f"fn {name}({', '.join(f'{p.name}: {p.type}' for p in params)}) -> {type}"
    outer_points, draft.max_points = draft.max_points, 8  # it is called at every point
    if draft.chance(0.5):
        body.define(type, [], SMALL, "var")
        body.nesting = 1  # which keeps its loops short
        body.control()
    value = body.some_value(type, [], SMALL)
    draft.max_points = outer_points
    block = "\n".join([" {", *body.lines, f"  return {value.text}", "}"])
    draft.declarations.append(head + (block if body.lines else f" = {value.text}"))
    draft.functions.append(Function(name, [param.type for param in params], type, value.bound))
