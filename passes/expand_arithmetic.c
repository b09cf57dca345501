// Leaves only MACHINE operations. This file walks the routines and expands the arithmetic of
// integers and bools; expand_floats.h lists the expansions for floats and casts. Nothing here
// depends on the number of lanes, so a value has the same bits as a scalar and in a vector.
#include "passes/expand_arithmetic.h"

#include "ir/algebra.h"
#include "ir/walk.h"
#include "passes/expand_floats.h"

// ---- Integers ----------------------------------------------------------------------------------

static int width_of(const Node *x) { return 8 * type_bytes(x->type); }

static bool never_negative(const Node *x) {
  return type_class(x->type) == CLASS_UNSIGNED || range_of(x).lo >= 0;
}

static bool never_zero(const Node *x) { return range_of(x).lo > 0 || range_of(x).hi < 0; }

static bool lies_in(const Node *x, int64_t lo, int64_t hi) {
  return range_of(x).lo >= lo && range_of(x).hi <= hi;
}

// All ones where x is negative, else zero.
static Node *sign_mask(Ir *ir, Node *x) {
  if (never_negative(x)) return int_const(ir, x->type, 0);
  return binary_imm(ir, OP_SHR, x, width_of(x) - 1);
}

// `quotient` or `remainder` of the operands' bits, in the unsigned type `in`. A zero divisor gives
// some value.
static Node *divide_unsigned(Ir *ir, Op op, Type in, Node *a, Node *b) {
  Node *divisor = binary_imm(ir, OP_MAX, convert(ir, in, b), 1);
  return convert(ir, a->type, binary(ir, op, convert(ir, in, a), divisor));
}

// The type to divide in. Many machines divide 32 bits several times faster than 64.
static Type division_type(const Node *a, const Node *b) {
  bool small =
      lies_in(a, -(int64_t)UINT32_MAX, UINT32_MAX) && lies_in(b, -(int64_t)UINT32_MAX, UINT32_MAX);
  return small && width_of(a) == 64 ? T_U32 : unsigned_type(type_bytes(a->type));
}

// A negative quotient rounds down as ~((|a| - 1) / |b|).
static Node *floor_quotient(Ir *ir, Node *a, Node *b) {
  Node *negative = sign_mask(ir, a), *dividend = binary(ir, OP_XOR, a, negative), *divisor = b;
  if (!never_negative(b)) {
    negative = choose(ir, binary_imm(ir, OP_EQ, a, 0), int_const(ir, a->type, 0),
                      sign_mask(ir, binary(ir, OP_XOR, a, b)));
    dividend = binary(ir, OP_ADD, unary(ir, OP_ABS, a), negative);
    divisor = unary(ir, OP_ABS, b);
  }
  Node *quotient = divide_unsigned(ir, OP_QUOTIENT, division_type(a, b), dividend, divisor);
  return binary(ir, OP_XOR, quotient, negative);
}

static Node *expand_division(Ir *ir, Op op, Node *a, Node *b) {
  if (is_const(b) && b->imm > 0 && (b->imm & (b->imm - 1)) == 0)
    return op == OP_DIV ? binary_imm(ir, OP_SHR, a, __builtin_ctzll((uint64_t)b->imm))
                        : binary_imm(ir, OP_AND, a, b->imm - 1);
  Node *result;
  if (op == OP_DIV)
    result = floor_quotient(ir, a, b);
  else if (never_negative(a) && never_negative(b))
    result = divide_unsigned(ir, OP_REMAINDER, division_type(a, b), a, b);
  else
    result = binary(ir, OP_SUB, a, binary(ir, OP_MUL, floor_quotient(ir, a, b), b));
  if (never_zero(b)) return result;
  return choose(ir, binary_imm(ir, OP_EQ, b, 0), int_const(ir, a->type, 0), result);
}

static Node *expand_pair_dot(Ir *ir, Node *node) {
  Node *low[2], *high[2];
  for (int n = 0; n < 2; n++) {
    low[n] = binary_imm(ir, OP_SHR, binary_imm(ir, OP_SHL, node->args[n], 16), 16);
    high[n] = binary_imm(ir, OP_SHR, node->args[n], 16);
  }
  return binary(ir, OP_ADD, binary(ir, OP_MUL, low[0], low[1]),
                binary(ir, OP_MUL, high[0], high[1]));
}

static Node *expand_integer(Ir *ir, Node *node) {
  Node **x = node->args;
  switch (node->op) {
  case OP_DIV:
  case OP_MOD: return expand_division(ir, node->op, x[0], x[1]);
  case OP_SHL:
  case OP_SHR:
    if (lies_in(x[1], 0, width_of(node) - 1)) return node;
    return binary(ir, node->op, x[0], binary_imm(ir, OP_AND, x[1], width_of(node) - 1));
  case OP_ABS: return never_negative(x[0]) ? x[0] : node;
  default: return node;
  }
}

// ---- Bools and floats --------------------------------------------------------------------------

static Node *expand_bool(Ir *ir, Node *node) {
  Node **x = node->args;
  switch (node->op) {
  case OP_MIN: return binary(ir, OP_AND, x[0], x[1]);
  case OP_MAX: return binary(ir, OP_OR, x[0], x[1]);
  case OP_NE: return binary(ir, OP_XOR, x[0], x[1]);
  case OP_EQ: return unary(ir, OP_NOT, binary(ir, OP_XOR, x[0], x[1]));
  case OP_LT: return binary(ir, OP_AND, unary(ir, OP_NOT, x[0]), x[1]);
  case OP_LE: return binary(ir, OP_OR, unary(ir, OP_NOT, x[0]), x[1]);
  default: return node;
  }
}

static Node *expand_float(const Floats *f, Node *node) {
  Node **x = node->args;
  switch (node->op) {
  case OP_MIN:
  case OP_MAX: return expand_min_max(f, node->op, x[0], x[1]);
  case OP_DIV: return expand_divide(f, x[0], x[1]);
  case OP_SQRT: return expand_sqrt(f, x[0]);
  case OP_RSQRT: return expand_rsqrt(f, x[0]);
  case OP_EXP: return expand_exp(f, x[0]);
  case OP_LOG: return expand_log(f, x[0]);
  case OP_POW: return expand_pow(f, x[0], x[1]);
  case OP_SIN:
  case OP_COS: return expand_sin_cos(f, node->op, x[0]);
  case OP_TANH: return expand_tanh(f, x[0]);
  case OP_ERF: return expand_erf(f, x[0]);
  default: return node;
  }
}

// ---- Narrow integers on a GPU -------------------------------------------------------------------

static bool is_narrow(Type type) { return is_integer(type) && type_bytes(type) < 4; }

static Node *in_word(Ir *ir, Node *value) {
  Node *word = value->op == OP_CAST ? value->args[0] : NULL;
  bool is_whole = word && word->type == T_I32 && word->range.lo == value->range.lo &&
                  word->range.hi == value->range.hi;
  return is_whole ? word : convert(ir, T_I32, value);
}

// A GPU's registers are words, and it would cut each narrow result down again. So this computes in
// words, and cuts only the results that may wrap.
static Node *widen_narrow(void *ir, Node *node) {
  if (!has_trait(node, ELEMENTWISE) || !is_narrow(node->args[0]->type)) return node;
  Node *a = in_word(ir, node->args[0]), *b = node->args[node->count - 1];
  switch (node->op) {
  case OP_CAST: return convert(ir, node->type, a);
  case OP_NEG:
  case OP_ABS: return convert(ir, node->type, unary(ir, node->op, a));
  case OP_SHL:
  case OP_SHR:
    if (b->range.lo < 0 || b->range.hi >= 8 * type_bytes(node->type)) return node;
    __attribute__((fallthrough));
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_MIN:
  case OP_MAX:
  case OP_AND: return convert(ir, node->type, binary(ir, node->op, a, in_word(ir, b)));
  default: return node;
  }
}

// ---- The walk ----------------------------------------------------------------------------------

typedef struct {
  Ir *ir;
  const Target *target;
  Map done;
} Expander;

static Node *expand_op(const Expander *e, Node *node) {
  Type type = node->args[0]->type;
  if (node->op == OP_CAST) return expand_cast(e->ir, e->target, node->type, node->args[0]);
  if (type == T_BOOL) return expand_bool(e->ir, node);
  if (node->op == OP_PAIR_DOT && !e->target->has_pair_dot) return expand_pair_dot(e->ir, node);
  if (is_integer(type)) return expand_integer(e->ir, node);
  if (type != T_F32 && type != T_F64) return node;
  Floats f = floats_of(e->ir, e->target, type);
  return expand_float(&f, node);
}

static Node *expand_node(void *context, Node *node) {
  const Expander *e = context;
  if (!has_trait(node, ELEMENTWISE)) return node;
  Node *result = expand_op(e, node);
  if (result->lanes == node->lanes) return result;
  // The vector operand dropped out, as in pow(x, 0).
  return make(e->ir,
              (Node){.op = OP_VECTOR, .type = node->type, .lanes = node->lanes, ARGS(result)});
}

static Node *expand_tree(Expander *e, Node *root) {
  return rewrite_with(e->ir, root, &e->done, expand_node, e);
}

Node *expand_for_target(Ir *ir, const Target *target, Node *root) {
  return rewrite(ir, root, expand_node, &(Expander){.ir = ir, .target = target});
}

bool expand_arithmetic(Compilation *c) {
  static const Target plain_cpu = {.has_exact_divide = true};
  Kernel *kernel = c->kernel;
  Arena scratch = {0};
  // The host and a stage may share an expression, and yet expand it differently.
  Expander device = {kernel->ir, c->target, {.arena = &scratch}};
  Expander host = {kernel->ir, &plain_cpu, {.arena = &scratch}};
  Nodes stages = stages_of(kernel);
  FOR_EACH (stage, stages) {
    Node *code = c->target->group_threads > 1
                     ? rewrite(kernel->ir, *stage, widen_narrow, kernel->ir)
                     : *stage;
    map_put(&host.done, (*stage)->id, expand_tree(&device, code));
  }

  bool changed = false;
  Node **routines[] = {&kernel->body, &kernel->prepare, &kernel->shapes};
  for (int i = 0; i < COUNT_OF(routines); i++) {
    if (!*routines[i]) continue;
    Node *expanded = expand_tree(&host, *routines[i]);
    changed |= expanded != *routines[i];
    *routines[i] = expanded;
  }
  arena_free(&scratch);
  return changed;
}
