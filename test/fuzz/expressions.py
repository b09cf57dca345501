"""Random expressions of any type. Every operation stands in brackets, for the reducer."""

import math
from collections.abc import Callable

from accesses import Accesses
from terms import (
    ANY,
    EXACT,
    FACTOR,
    FLOATS,
    HALVES,
    SIGNED,
    SMALL,
    TINY,
    TYPES,
    UNSIGNED,
    Index,
    Scope,
    Tensor,
    Value,
    bits_of,
    limited,
    limits_of,
    narrower,
    points,
    ranges,
    rounded,
)

# Of a whole number, where they have a real value.
CURVES: dict[str, Callable[[float], float]] = {
    "exp({})": math.exp,
    "log({})": math.log,
    "sqrt({})": math.sqrt,
    "rsqrt({} + 0.5)": lambda x: 1 / math.sqrt(x + 0.5),
    "sin({})": math.sin,
    "cos({})": math.cos,
    "tanh({})": math.tanh,
    "erf({})": math.erf,
    "pow({}, 3.0)": lambda x: x**3,
    "pow({}, 1.5)": lambda x: math.pow(x, 1.5),
    "pow(1.7, {})": lambda x: 1.7**x,
}
# A file of the bundled library, a call, its type, and those of its arguments.
IMPORTED = [
    ("nn.kiln", "relu({})", "f32", ["f32"]),
    ("nn.kiln", "leaky_relu({}, -1.0)", "f32", ["f32"]),
    ("random.kiln", "rotate_left({}, {})", "u32", ["u32", "u32"]),
]


def safe_scale(curve: Callable[[float], float]) -> tuple[int, int]:
    """A factor that puts none of the curve's values near a tie, so that rounding them gives the
    same on every target; and the bound of the products."""
    values = []
    for x in range(-TINY, TINY + 1):
        try:
            values.append(curve(x))
        except ValueError:
            continue
    scale = next(s for s in range(5, 99) if all(abs(v * s % 1 - 0.5) > 0.02 for v in values))
    return scale, math.ceil(scale * max(map(abs, values)))


SCALES = {call: safe_scale(curve) for call, curve in CURVES.items()}


def converted(value: Value, source: str, type: str) -> Value:
    if source == type:
        return value
    if source in FLOATS or type not in FLOATS:
        return rounded(value, type)
    return Value(f"{type}({value.text})", 1 if source == "bool" else 1 << bits_of(source))


class Expressions(Accesses):
    def element(self, tensor: Tensor, type: str, scope: Scope) -> Value:
        guards: list[str] = []
        places = [self.subscript(self.position(scope, e.size), e, guards) for e in tensor.shape]
        value = converted(Value(tensor.at(*places), tensor.bound), tensor.type, type)
        if not guards:
            return value
        other = "false" if type == "bool" else self.pick("0", "0", "1")
        return Value(f"(if {' and '.join(guards)} then {value.text} else {other})", value.bound)

    def read(self, type: str, scope: Scope) -> Value:
        return self.element(self.some_tensor(scope), type, scope)

    def literal(self, type: str) -> Value:
        """It has no type, so it must stand beside something that has."""
        number = self.pick(0, 1, 1, 2, 2, 3, 4, 7, 8, 31, 100)
        if type in FLOATS:
            number *= self.pick(1, 1, -1)
            text = self.pick(f"{number}", f"{number}.0", f"{number * 10}e-1", f"{2 * number} / 2")
            text = self.pick("inf", "-inf", "nan") if self.chance(0.02) else text
        else:
            lowest, highest = limits_of(type)
            power = 1 << self.draft.random.randrange(bits_of(type) - 1)
            edges = [lowest, highest, power, power - 1, max(lowest, -1), max(lowest, -number)]
            number = self.pick(*edges) if self.chance(0.4) else number
            text = hex(number) if self.chance(0.1) else str(number)
        if self.chance(0.1):
            text = self.draft.declare("const", text)
        return Value(text if text.isalnum() else f"({text})", max(abs(number), 1))

    def condition(self, scope: Scope, depth: int) -> str:
        compare, type = self.pick("<", "<=", ">", ">=", "==", "!="), self.draft.some_type()
        if self.chance(0.2):
            join = self.pick("and", "and", "or", "and not", "&", "|", "^", "==", "!=")
            return f"({self.condition(scope, 0)} {join} {self.condition(scope, depth - 1)})"
        if scope and self.chance(0.5):
            other = self.pick(self.position(scope, ""), *self.extents)
            return f"({self.pick(*scope).text} {compare} {other.text})"
        if type == "bool":
            return self.pick("{}", "(not {})").format(self.read(type, scope).text)
        left = self.value(type, scope, depth).text
        if type in FLOATS and self.chance(0.1):
            return f"isnan({left})"
        return f"({left} {compare} {self.pick('1', '0', self.read(type, scope).text)})"

    def forgetting(self, scope: Scope) -> Scope:
        """Drops some indices. A nameless one keeps the count of points."""
        kept = [index for index in scope if self.chance(0.65)]
        share = points(scope) // points(kept)
        return [Index("i64(0)", 0, 0, count=share), *kept] if share > 1 else kept

    def fold(self, type: str, scope: Scope, depth: int) -> Value:
        kinds = [*["sum"] * 7, "prod", "max", "max", "min", "argmax", "argmin", "any", "all"]
        kind = self.pick(*(kinds[-2:] if type == "bool" else kinds))
        depth -= self.chance(0.5)
        own = [self.fold_index(scope)]
        if not kind.startswith("arg") and self.chance(0.25):
            own.append(self.fold_index(scope + own))
        head = kind + ranges(own)
        # Leaving outer indices out makes scans and contractions.
        inner, left, right = (self.forgetting(scope) + own for _ in range(3))
        if kind in ("any", "all"):
            return converted(Value(f"{head}({self.condition(inner, depth)})"), "bool", type)
        if kind == "sum" and self.chance(0.5):
            a, b = (limited(self.value(type, s, depth // 2), type, 30) for s in (left, right))
            term = Value(f"({a.text} * {b.text})", a.bound * b.bound)
        elif kind == "prod" and type in FLOATS:
            return Value(f"{type}({head}((if {self.condition(inner, depth)} then -1.0 else 1)))", 1)
        else:
            term = self.value(type, inner, depth)
        if kind.startswith("arg"):
            return rounded(Value(f"{head}({term.text})", abs(own[0].hi) + 9), type)
        if kind == "sum":
            term = limited(term, type, EXACT // points(own))
            term = Value(term.text, term.bound * points(own))
        return rounded(Value(f"{head}({term.text})", term.bound), type)

    def choice(self, type: str, scope: Scope, depth: int) -> Value:
        a = self.value(type, scope, depth)
        is_literal = type != "bool" and self.chance(0.5)
        b = self.pick(Value("0", 0), self.literal(type)) if is_literal else self.read(type, scope)
        a, b = (b, a) if self.chance(0.25) else (a, b)
        text = f"(if {self.condition(scope, depth)} then {a.text} else {b.text})"
        return Value(text, max(a.bound, b.bound))

    def operands(self, type: str, scope: Scope, depth: int) -> tuple[Value, Value]:
        other = type if self.chance(0.85) else self.pick(*narrower(type))
        a = self.value(type, scope, depth)
        b = self.literal(type) if self.chance(0.25) else self.value(other, scope, depth)
        return (b, a) if self.chance(0.25) else (a, b)

    def integer_operation(self, type: str, scope: Scope, depth: int) -> Value:
        if self.chance(0.25):
            a = self.value(type, scope, depth).text
            count = self.pick(self.read(self.pick(*SIGNED, *UNSIGNED), scope).text, "1", "3", "7")
            forms = [f"({a} << {count})", f"({a} >> {count})"] * 2 + [f"clamp({a}, 1, 99)"]
            return Value(self.pick(*forms, f"(-{a})", f"(~{a})", f"abs({a})"))
        left, right = (operand.text for operand in self.operands(type, scope, depth))
        op = self.pick("+", "+", "+", "-", "-", "*", "*", "/", "%", "&", "|", "^", "max", "min")
        return Value(f"{op}({left}, {right})" if op.isalpha() else f"({left} {op} {right})")

    def float_function(self, type: str, scope: Scope, depth: int) -> Value:
        a, kind = self.value(type, scope, depth), self.pick("plain", "whole", "curve", "quotient")
        if kind == "plain":
            form = self.pick("(-{})", "abs({})", "clamp({}, -2, 3)")
            return Value(form.format(a.text), max(a.bound, TINY))
        if kind == "whole":
            text = a.text if a.bound >= ANY else f"({a.text} * {self.pick(0.25, 0.5)})"
            return Value(f"{self.pick('floor', 'ceil', 'round')}({text})", a.bound)
        if kind == "curve":
            call = self.pick(*SCALES)
            scale, bound = SCALES[call]
            return Value(f"round({call.format(limited(a, type, TINY).text)} * {scale})", bound)
        # An odd divisor leaves no tie.
        a, b = limited(a, type, FACTOR), limited(self.read(type, scope), type, TINY)
        return Value(f"round({a.text} / {self.pick(3, f'(2 * {b.text} + 1)')})", a.bound)

    def float_operation(self, type: str, scope: Scope, depth: int) -> Value:
        if self.chance(0.25):
            return self.float_function(type, scope, depth)
        op = self.pick("+", "+", "-", "*", "*", "max", "min")
        a, b = self.operands(type, scope, depth)
        if op.isalpha():
            return Value(f"{op}({a.text}, {b.text})", max(a.bound, b.bound))
        a, b = (limited(operand, type, FACTOR if op == "*" else EXACT // 2) for operand in (a, b))
        bound = a.bound * b.bound if op == "*" else a.bound + b.bound
        return Value(f"({a.text} {op} {b.text})", bound)

    def operation(self, type: str, scope: Scope, depth: int) -> Value:
        if type == "bool":
            return Value(self.condition(scope, depth))
        if type not in FLOATS:
            return self.integer_operation(type, scope, depth)
        value = self.float_operation(type, scope, depth)
        return rounded(value, type) if type in HALVES else value

    def cast(self, type: str, scope: Scope, depth: int) -> Value:
        if self.chance(0.4):
            at = self.pick(self.position(scope, ""), self.position(scope, ""), *self.extents[:1])
            return rounded(Value(at.text, max(-at.lo, at.hi, 1)), type)
        source = self.pick(*TYPES)
        return converted(self.value(source, scope, depth), source, type)

    def call(self, type: str, scope: Scope, depth: int) -> Value:
        if self.draft.functions and self.chance(0.8):
            function = self.pick(*self.draft.functions)
            params, result, bound = function.params, function.type, function.bound
            call = f"{function.name}({', '.join(['{}'] * len(params))})"
        else:
            (file, call, result, params), bound = self.pick(*IMPORTED), SMALL
            self.draft.need(file)
        arguments = [limited(self.value(param, scope, depth - 1), param, SMALL) for param in params]
        return converted(Value(call.format(*(a.text for a in arguments)), bound), result, type)

    def value(self, type: str, scope: Scope, depth: int) -> Value:
        """For a half, its type may be f32."""
        if depth <= 0 or self.chance(0.1):
            return self.read(type, scope)
        makers = [self.fold] * 3 + [self.operation] * 5 + [self.choice]
        if not self.chance(self.draft.tidiness / 2):
            makers += [self.cast, self.call]
        return self.pick(*makers)(type, scope, depth - 1)
