#include "frontend/operations.h"

#include "ir/scalar.h"
#include <string.h>

enum { TAKES_BITS = TAKES_INTEGERS | TAKES_BOOL, TAKES_ANY = TAKES_NUMBERS | TAKES_BOOL };

// clang-format off
static const Operation OPERATIONS[] = {
    {"+",     2, OP_ADD,   TAKES_NUMBERS,  FORM_PLAIN},
    {"-",     2, OP_SUB,   TAKES_NUMBERS,  FORM_PLAIN},
    {"*",     2, OP_MUL,   TAKES_NUMBERS,  FORM_PLAIN},
    {"/",     2, OP_DIV,   TAKES_NUMBERS,  FORM_PLAIN},
    {"%",     2, OP_MOD,   TAKES_INTEGERS, FORM_PLAIN},
    {"-",     1, OP_NEG,   TAKES_NUMBERS,  FORM_PLAIN},
    {"~",     1, OP_NOT,   TAKES_INTEGERS, FORM_PLAIN},
    {"&",     2, OP_AND,   TAKES_BITS,     FORM_PLAIN},
    {"|",     2, OP_OR,    TAKES_BITS,     FORM_PLAIN},
    {"^",     2, OP_XOR,   TAKES_BITS,     FORM_PLAIN},
    {"<<",    2, OP_SHL,   TAKES_INTEGERS, FORM_SHIFT},
    {">>",    2, OP_SHR,   TAKES_INTEGERS, FORM_SHIFT},
    {"==",    2, OP_EQ,    TAKES_ANY,      FORM_PLAIN},
    {"!=",    2, OP_NE,    TAKES_ANY,      FORM_PLAIN},
    {"<",     2, OP_LT,    TAKES_NUMBERS,  FORM_PLAIN},
    {"<=",    2, OP_LE,    TAKES_NUMBERS,  FORM_PLAIN},
    {">",     2, OP_LT,    TAKES_NUMBERS,  FORM_SWAPPED},
    {">=",    2, OP_LE,    TAKES_NUMBERS,  FORM_SWAPPED},
    {"not",   1, OP_NOT,   TAKES_BOOL,     FORM_PLAIN},
    {"and",   2, OP_AND,   TAKES_BOOL,     FORM_LAZY},
    {"or",    2, OP_OR,    TAKES_BOOL,     FORM_LAZY},
    {"abs",   1, OP_ABS,   TAKES_NUMBERS,  FORM_PLAIN},
    {"min",   2, OP_MIN,   TAKES_NUMBERS,  FORM_PLAIN},
    {"max",   2, OP_MAX,   TAKES_NUMBERS,  FORM_PLAIN},
    {"clamp", 3, OP_MIN,   TAKES_NUMBERS,  FORM_CLAMP},
    {"floor", 1, OP_FLOOR, TAKES_FLOATS,   FORM_PLAIN},
    {"ceil",  1, OP_CEIL,  TAKES_FLOATS,   FORM_PLAIN},
    {"round", 1, OP_ROUND, TAKES_FLOATS,   FORM_PLAIN},
    {"sqrt",  1, OP_SQRT,  TAKES_FLOATS,   FORM_PLAIN},
    {"rsqrt", 1, OP_RSQRT, TAKES_FLOATS,   FORM_PLAIN},
    {"exp",   1, OP_EXP,   TAKES_FLOATS,   FORM_PLAIN},
    {"log",   1, OP_LOG,   TAKES_FLOATS,   FORM_PLAIN},
    {"pow",   2, OP_POW,   TAKES_FLOATS,   FORM_PLAIN},
    {"sin",   1, OP_SIN,   TAKES_FLOATS,   FORM_PLAIN},
    {"cos",   1, OP_COS,   TAKES_FLOATS,   FORM_PLAIN},
    {"tanh",  1, OP_TANH,  TAKES_FLOATS,   FORM_PLAIN},
    {"erf",   1, OP_ERF,   TAKES_FLOATS,   FORM_PLAIN},
    {"isnan", 1, OP_NE,    TAKES_FLOATS,   FORM_PLAIN}, // its operand is both first and last
};
// clang-format on

const Operation *operation_spelled(const char *spelling, int arity) {
  for (const Operation *row = OPERATIONS; row < OPERATIONS + COUNT_OF(OPERATIONS); row++)
    if ((!arity || row->arity == arity) && strcmp(row->spelling, spelling) == 0) return row;
  return NULL;
}

void offer_operations(Spelling *spelling) {
  for (int n = 0; n < COUNT_OF(OPERATIONS); n++) offer_spelling(spelling, OPERATIONS[n].spelling);
}

// ---- Folding literals --------------------------------------------------------------------------

// Any larger count shifts out as much as this one.
static unsigned exact_count(Exact count) {
  return count >= 0 && count < 127 ? (unsigned)count : 127;
}

static bool shift_left_overflows(Exact a, unsigned count, Exact *result) {
  *result = 0;
  return a && (count > 126 || __builtin_mul_overflow(a, (Exact)1 << count, result));
}

// Gives whether the result needs more than 128 bits. A comparison gives 0 or 1.
static bool exact_overflows(Op op, Exact a, Exact b, Exact *result) {
  if (op == OP_NEG || (op == OP_ABS && a < 0) || (op == OP_DIV && b == -1))
    return __builtin_sub_overflow((Exact)0, a, result);
  Exact remainder = b && b != -1 ? a % b : 0;
  bool rounded_up = remainder && (remainder < 0) != (b < 0);
  switch (op) {
  case OP_ADD: return __builtin_add_overflow(a, b, result);
  case OP_SUB: return __builtin_sub_overflow(a, b, result);
  case OP_MUL: return __builtin_mul_overflow(a, b, result);
  case OP_SHL: return shift_left_overflows(a, exact_count(b), result);
  case OP_SHR: *result = a >> exact_count(b); break;
  case OP_DIV: *result = b ? a / b - rounded_up : 0; break;
  case OP_MOD: *result = rounded_up ? remainder + b : remainder; break;
  case OP_ABS: *result = a; break;
  case OP_MIN: *result = a < b ? a : b; break;
  case OP_MAX: *result = a < b ? b : a; break;
  case OP_AND: *result = a & b; break;
  case OP_OR: *result = a | b; break;
  case OP_XOR: *result = a ^ b; break;
  case OP_NOT: *result = ~a; break;
  case OP_EQ: *result = a == b; break;
  case OP_NE: *result = a != b; break;
  case OP_LT: *result = a < b; break;
  case OP_LE: *result = a <= b; break;
  default: bug("operations", "'%s' has no meaning on integers", op_info(op)->spelling);
  }
  return false;
}

static Scalar as_f64(Value literal) {
  return (Scalar){.real = literal.kind == VALUE_REAL ? literal.real : (double)literal.integer};
}

// A unary op ignores `b`.
static Value fold_literals(Typing t, Op op, Type type, Value a, Value b, Loc loc) {
  bool compares = op_info(op)->traits & COMPARES;
  if (is_float(type)) {
    Scalar result =
        apply_op(op, compares ? T_BOOL : T_F64, T_F64, (Scalar[]){as_f64(a), as_f64(b)});
    return compares ? typed_value(bool_const(t.ir, result.imm), loc) : real_value(result.real, loc);
  }
  Exact result;
  if (exact_overflows(op, a.integer, b.integer, &result)) {
    complain(t.problems, loc, "this integer needs more than 128 bits");
    advise(t.problems, "use floats, or cast an operand so that the arithmetic wraps");
    return typed_value(NULL, loc);
  }
  return compares ? typed_value(bool_const(t.ir, result != 0), loc) : integer_value(result, loc);
}

// ---- Operands with types -----------------------------------------------------------------------

static Value apply_plain(Typing t, Op op, Type type, Value a, Value b, bool folds, Loc loc) {
  if (folds) return fold_literals(t, op, type, a, b, loc);
  Node *left = value_as(t, a, type);
  if (!left) return typed_value(NULL, loc);
  if (op_info(op)->min_args == 1) {
    bool is_identity = op == OP_ABS && type_class(type) == CLASS_UNSIGNED;
    return typed_value(is_identity ? left : unary(t.ir, op, left), loc);
  }
  Node *right = value_as(t, b, type);
  return typed_value(right ? binary(t.ir, op, left, right) : NULL, loc);
}

static Value apply_shift(Typing t, const Operation *shift, const Value *operands, Loc loc) {
  Value value = operands[0], count = operands[1];
  Type type = common_type(t, shift->spelling, shift->takes, &value, 1, loc);
  if (!type || !common_type(t, shift->spelling, shift->takes, &count, 1, loc))
    return typed_value(NULL, loc);
  bool folds = is_literal(value) && is_literal(count);
  if (folds && count.integer < 0) {
    complain(t.problems, count.loc,
             "a literal has no width, so its shift count cannot be negative");
    advise(t.problems, "cast the value that is shifted, as in 'i32(1)'");
    return typed_value(NULL, loc);
  }
  if (!folds) count = typed_value(cast_value(t, count, type), loc);
  return apply_plain(t, shift->op, type, value, count, folds, loc);
}

static Node *apply_lazy(Ir *ir, Op op, Node *a, Node *b) {
  return op == OP_AND ? choose(ir, a, b, bool_const(ir, false))
                      : choose(ir, a, bool_const(ir, true), b);
}

Value apply_operation(Typing t, const Operation *operation, const Value *operands, Loc loc) {
  if (operation->form == FORM_SHIFT) return apply_shift(t, operation, operands, loc);
  int count = operation->arity;
  Type type = common_type(t, operation->spelling, operation->takes, operands, count, loc);
  if (!type) return typed_value(NULL, loc);
  bool folds = true;
  for (int n = 0; n < count; n++) folds &= is_literal(operands[n]);
  Value first = operands[0], last = operands[count - 1];
  switch (operation->form) {
  case FORM_LAZY: return typed_value(apply_lazy(t.ir, operation->op, first.node, last.node), loc);
  case FORM_SWAPPED: return apply_plain(t, operation->op, type, last, first, folds, loc);
  case FORM_CLAMP: first = apply_plain(t, OP_MAX, type, first, operands[1], folds, loc); break;
  default: break;
  }
  return apply_plain(t, operation->op, type, first, last, folds, loc);
}

Value apply_choice(Typing t, Node *condition, const Value arms[2], Loc loc) {
  Type type = common_type(t, "if", TAKES_ANY, arms, 2, loc);
  if (!type || !condition) return typed_value(NULL, loc);
  if (is_const(condition) && is_literal(arms[0]) && is_literal(arms[1])) {
    Value taken = arms[condition->imm ? 0 : 1];
    return is_float(type) ? real_value(as_f64(taken).real, taken.loc) : taken;
  }
  Value choice = {
      .kind = VALUE_CHOICE, .fractional = is_float(type), .loc = loc, .node = condition};
  choice.arms = arena_copy(t.problems->arena, arms, 2 * sizeof *arms);
  bool has_type = arms[0].kind == VALUE_TYPED || arms[1].kind == VALUE_TYPED;
  return has_type ? typed_value(value_as(t, choice, type), loc) : choice;
}
