#include "frontend/values.h"

#include "ir/scalar.h"
#include <math.h>

Value typed_value(Node *node, Loc loc) {
  return (Value){.kind = node ? VALUE_TYPED : VALUE_ERROR, .loc = loc, .node = node};
}

Value integer_value(Exact integer, Loc loc) {
  return (Value){.kind = VALUE_INTEGER, .loc = loc, .integer = integer};
}

Value real_value(double real, Loc loc) {
  return (Value){.kind = VALUE_REAL, .fractional = true, .loc = loc, .real = real};
}

bool is_literal(Value value) { return value.kind == VALUE_INTEGER || value.kind == VALUE_REAL; }

static Type computing_type(Type type) { return type == T_F16 || type == T_BF16 ? T_F32 : type; }

Type type_alone(Value value) {
  if (value.kind == VALUE_TYPED) return value.node->type;
  return value.fractional ? T_F32 : T_I64;
}

const char *value_description(Value value) {
  if (value.kind == VALUE_TYPED) return type_name(value.node->type);
  return value.fractional ? "a float literal" : "an integer literal";
}

static void report_wrong_class(Typing t, const char *what, unsigned takes, Value operand) {
  const char *wanted = takes == TAKES_BOOL ? "bool" : "numbers";
  const char *remedy =
      takes == TAKES_BOOL ? "compare it, as in 'x != 0'" : "cast it, as in 'i32(x)'";
  if (takes == TAKES_FLOATS) wanted = "floats", remedy = "cast it, as in 'f32(x)'";
  if ((takes & TAKES_NUMBERS) == TAKES_INTEGERS) wanted = "integers";
  complain(t.problems, operand.loc, "'%s' works on %s, but this is %s", what, wanted,
           value_description(operand));
  advise(t.problems, "%s", remedy);
}

static bool suits(unsigned takes, Value operand) {
  bool may_become_float = operand.kind != VALUE_TYPED && (takes & TAKES_FLOATS);
  return may_become_float || (takes & 1u << type_class(type_alone(operand)));
}

// Whether the value may take the type's kind without a cast.
static bool has_kind_of(Value value, Type type) {
  if (value.kind == VALUE_TYPED) return type_class(value.node->type) == type_class(type);
  return is_float(type) || (is_integer(type) && !value.fractional);
}

Type common_type(Typing t, const char *what, unsigned takes, const Value *operands, int count,
                 Loc loc) {
  for (int n = 0; n < count; n++)
    if (operands[n].kind == VALUE_ERROR) return T_VOID;
  const Value *widest = NULL;
  bool fractional = takes == TAKES_FLOATS;
  for (const Value *operand = operands; operand < operands + count; operand++) {
    if (!suits(takes, *operand)) {
      report_wrong_class(t, what, takes, *operand);
      return T_VOID;
    }
    fractional |= operand->fractional;
    if (operand->kind == VALUE_TYPED &&
        (!widest || type_bytes(operand->node->type) > type_bytes(widest->node->type)))
      widest = operand;
  }
  if (!widest) return fractional ? T_F32 : T_I64;
  Type type = computing_type(widest->node->type);
  for (const Value *other = operands; other < operands + count; other++) {
    if (has_kind_of(*other, type)) continue;
    complain(t.problems, loc, "'%s' cannot mix %s and %s", what,
             value_description(other < widest ? *other : *widest),
             value_description(other < widest ? *widest : *other));
    Type to = is_float(type) || type_alone(*other) == T_BOOL ? type : type_alone(*other);
    advise(t.problems, "cast one side, as in '%s(x)'", type_name(computing_type(to)));
    return T_VOID;
  }
  return type;
}

static const char *exact_text(Arena *arena, Exact value) {
  unsigned __int128 rest = value < 0 ? -(unsigned __int128)value : (unsigned __int128)value;
  char digits[48] = {0}, *at = digits + sizeof digits - 1;
  do *--at = (char)('0' + (int)(rest % 10));
  while (rest /= 10);
  return arena_printf(arena, "%s%s", value < 0 ? "-" : "", at);
}

// A double that rounds to any narrower float as the integer itself would: inexact results are odd.
static double rounded_to_odd(Exact value) {
  double near = (double)value;
  if (near == 0x1p127) return nextafter(near, 0);
  Exact error = value - (Exact)near;
  bool odd = scalar_to_bits(T_F64, (Scalar){.real = near}) & 1;
  return !error || odd ? near : nextafter(near, error > 0 ? INFINITY : -INFINITY);
}

static Node *cast_literal(Ir *ir, Value value, Type type) {
  if (value.kind == VALUE_REAL) return convert(ir, type, real_const(ir, T_F64, value.real));
  if (type == T_BOOL) return bool_const(ir, value.integer != 0);
  if (type == T_F64) return real_const(ir, type, (double)value.integer);
  if (is_float(type)) return real_const(ir, type, rounded_to_odd(value.integer));
  return int_const(ir, type, (int64_t)value.integer);
}

static bool fits(Value literal, const Node *constant) {
  if (is_float(constant->type))
    return !isinf(constant->real) || (literal.kind == VALUE_REAL && isinf(literal.real));
  if (constant->type == T_U64) return literal.integer == (Exact)(uint64_t)constant->imm;
  return literal.integer == constant->imm;
}

static Node *convert_arms(Typing t, Value choice, Type type,
                          Node *(*convert_arm)(Typing, Value, Type)) {
  Node *then = convert_arm(t, choice.arms[0], type);
  Node *otherwise = then ? convert_arm(t, choice.arms[1], type) : NULL;
  return otherwise ? choose(t.ir, choice.node, then, otherwise) : NULL;
}

Node *cast_value(Typing t, Value value, Type type) {
  if (value.kind == VALUE_ERROR) return NULL;
  if (value.kind == VALUE_CHOICE) return convert_arms(t, value, type, cast_value);
  return is_literal(value) ? cast_literal(t.ir, value, type) : convert(t.ir, type, value.node);
}

Node *value_as(Typing t, Value value, Type type) {
  if (value.kind == VALUE_CHOICE) return convert_arms(t, value, type, value_as);
  Node *node = cast_value(t, value, type);
  if (!is_literal(value) || fits(value, node)) return node;
  Arena *arena = t.problems->arena;
  const char *text = value.kind == VALUE_REAL ? arena_printf(arena, "%g", value.real)
                                              : exact_text(arena, value.integer);
  complain(t.problems, value.loc, "%s does not fit %s", text, type_name(type));
  advise(t.problems, "use a type that holds it, or write '%s(%s)' to %s", type_name(type), text,
         is_float(type) ? "get an infinity" : "wrap it");
  return NULL;
}

Node *value_alone(Typing t, Value value) { return value_as(t, value, type_alone(value)); }

static bool check_store(Typing t, Value value, Type type, const char *place) {
  if (value.kind == VALUE_ERROR) return false;
  bool narrows = value.kind == VALUE_TYPED && is_integer(type) &&
                 type_bytes(value.node->type) > type_bytes(type);
  if (has_kind_of(value, type) && !narrows) return true;
  complain(t.problems, value.loc, "%s is %s, but this is %s", place, type_name(type),
           value_description(value));
  advise(t.problems, "cast it, as in '%s(x)'", type_name(type));
  return false;
}

Node *stored_value(Typing t, Value value, Type type, const char *place) {
  return check_store(t, value, type, place) ? value_as(t, value, type) : NULL;
}

Node *assigned_value(Typing t, Value value, Combiner combiner, Type target, const char *place) {
  if (combiner == COMBINE_SET) return stored_value(t, value, target, place);
  if (target == T_BOOL && value.kind != VALUE_ERROR) {
    complain(t.problems, value.loc, "%s is bool, and only numbers can be combined", place);
    advise(t.problems, "use an integer type, or '=' with 'and' and 'or'");
    return NULL;
  }
  return check_store(t, value, target, place) ? value_as(t, value, computing_type(target)) : NULL;
}
