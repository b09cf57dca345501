// Random integer expressions in two sizes, five scalars and two indices, each with its value at a
// set of points. Half of the points are small, so that they meet the edges of conditions, and the
// rest have values at which arithmetic wraps. TRIAL_SCALE in the environment multiplies the trials.
#ifndef KILN_TEST_IR_SAMPLES_H
#define KILN_TEST_IR_SAMPLES_H

#include "ir/algebra.h"
#include "ir/scalar.h"
#include "ir/walk.h"
#include "test/ir/harness.h"

enum { POINTS = 64, SMALL_POINTS = POINTS / 2 };
enum { N, M, FIRST_SCALAR, I = FIRST_SCALAR + 5, J, VARIABLES };

// The values are worked out without the builder.
typedef struct {
  Node *node;
  int64_t at[POINTS];
} Sample;

typedef struct {
  Ir *ir;
  uint64_t seed;
  Sample variables[VARIABLES];
  int usable;              // the first so many variables
  bool is_inside[POINTS];  // the indices' ranges are not empty there
  bool is_endless[POINTS]; // or one is longer than its reach
} Generator;

static inline int trials(int usual) {
  const char *scale = getenv("TRIAL_SCALE");
  return usual * (scale ? (int)strtol(scale, NULL, 10) : 1);
}

static inline int below(Generator *g, int count) { return (int)(next_random(&g->seed) % count); }
#define ANY_OF(g, items) (items)[below(g, COUNT_OF(items))]

// Beside a power of two, of either sign.
static inline int64_t edge_value(Generator *g) {
  static const int POWERS[] = {7, 8, 15, 16, 19, 20, 30, 31, 31, 32, 32, 47, 48, 61, 62, 63, 63};
  uint64_t value = ((uint64_t)1 << ANY_OF(g, POWERS)) + (uint64_t)below(g, 4) - 2;
  return (int64_t)(below(g, 3) ? value : -value);
}

static inline Sample constant_sample(Generator *g, Type type, int64_t value) {
  Sample sample = {.node = int_const(g->ir, type, value)};
  for (int point = 0; point < POINTS; point++) sample.at[point] = wrap_integer(type, value);
  return sample;
}

// Takes as many of the operands as the op has.
static inline Sample apply_to(Generator *g, Op op, Type type, const Sample *operands) {
  int count = op_info(op)->max_args;
  Node *args[3];
  for (int n = 0; n < count; n++) args[n] = operands[n].node;
  Sample sample = {make(g->ir, (Node){.op = op, .type = type, .args = args, .count = count})};
  for (int point = 0; point < POINTS; point++) {
    Scalar values[3];
    for (int n = 0; n < count; n++) values[n].imm = operands[n].at[point];
    sample.at[point] = apply_op(op, type, operands[count - 1].node->type, values).imm;
  }
  return sample;
}

static inline Sample join(Generator *g, Op op, Sample a, Sample b) {
  return apply_to(g, op, op_info(op)->traits & COMPARES ? T_BOOL : a.node->type, (Sample[]){a, b});
}

static inline Sample random_sample(Generator *g, Type type, int depth);

static inline Type random_type(Generator *g) { return (Type)(T_I8 + below(g, T_U64 - T_I8 + 1)); }

static inline Sample random_condition(Generator *g, int depth) {
  static const Op COMPARISONS[] = {OP_LT, OP_LT, OP_LT, OP_LE, OP_LE, OP_LE, OP_EQ, OP_NE};
  static const Op JOINS[] = {OP_AND, OP_AND, OP_OR, OP_NOT, OP_SELECT};
  if (!depth || below(g, 4)) {
    Type type = below(g, 5) ? T_I64 : random_type(g);
    Sample a = random_sample(g, type, depth), b = random_sample(g, type, below(g, depth + 1));
    return below(g, 2) ? join(g, ANY_OF(g, COMPARISONS), a, b)
                       : join(g, ANY_OF(g, COMPARISONS), b, a);
  }
  Sample parts[3];
  for (int n = 0; n < 3; n++) parts[n] = random_condition(g, depth - 1);
  Op op = ANY_OF(g, JOINS);
  int lazy_side = below(g, 2);
  if (op == OP_SELECT) parts[2 - lazy_side] = constant_sample(g, T_BOOL, lazy_side);
  return apply_to(g, op, T_BOOL, parts);
}

static inline Sample random_leaf(Generator *g, Type type) {
  static const int USUAL[] = {N, N, M, I, I, J};
  int variable = below(g, 2) ? ANY_OF(g, USUAL) : below(g, VARIABLES);
  if (below(g, 3)) return apply_to(g, OP_CAST, type, &g->variables[variable % g->usable]);
  return constant_sample(g, type, below(g, 4) ? below(g, 13) - 4 : edge_value(g));
}

static inline Sample random_sample(Generator *g, Type type, int depth) {
  static const Op USUAL[] = {OP_ADD, OP_ADD, OP_ADD, OP_SUB, OP_SUB, OP_MUL,
                             OP_MUL, OP_MUL, OP_DIV, OP_MOD, OP_MIN, OP_MAX};
  static const Op RARE[] = {OP_NEG, OP_ABS, OP_NOT, OP_AND,  OP_OR,    OP_XOR,
                            OP_SHL, OP_SHR, OP_SHR, OP_CAST, OP_SELECT};
  if (!depth || !below(g, 6)) return random_leaf(g, type);
  Op op = below(g, 4) ? ANY_OF(g, USUAL) : ANY_OF(g, RARE);
  Sample operands[3];
  for (int n = 0; n < COUNT_OF(operands); n++)
    operands[n] = n && n >= op_info(op)->max_args ? operands[0]
                  : op == OP_SELECT && !n         ? random_condition(g, depth - 1)
                  : op == OP_CAST                 ? random_sample(g, random_type(g), depth - 1)
                                  : random_sample(g, type, n ? below(g, depth) : depth - 1);
  return apply_to(g, op, type, operands);
}

// An index stays within `reach` of its start, since no loop gets further than its time allows.
static inline void add_index(Generator *g, const char *name, int64_t reach) {
  Sample lo = below(g, 3) ? constant_sample(g, T_I64, 0) : random_sample(g, T_I64, 1);
  Sample hi = below(g, 2) ? g->variables[below(g, 2)] : random_sample(g, T_I64, 1);
  Sample *index = &g->variables[g->usable++];
  index->node = new_index(g->ir, name, lo.node, hi.node);
  for (int point = 0; point < POINTS; point++) {
    g->is_inside[point] &= lo.at[point] < hi.at[point];
    uint64_t last = (uint64_t)hi.at[point] - (uint64_t)lo.at[point] - 1;
    g->is_endless[point] |= last > (uint64_t)reach;
    if (last > (uint64_t)reach) last = (uint64_t)reach;
    uint64_t steps[] = {0, last, next_random(&g->seed) % (last + 1)};
    index->at[point] = (int64_t)((uint64_t)lo.at[point] + ANY_OF(g, steps));
  }
}

// Empties the Ir, and draws new variables and points. No size passes `largest`.
static inline void start_trial(Generator *g, int64_t largest) {
  static const Type TYPES[] = {T_I64, T_I64, T_U8, T_I32, T_U32, T_I64, T_U64};
  static const char *const NAMES[] = {"N", "M", "u8", "i32", "u32", "i64", "u64"};
  arena_free(&g->ir->arena);
  *g->ir = (Ir){0};
  for (g->usable = 0; g->usable < I; g->usable++) {
    int n = g->usable;
    Op op = n < FIRST_SCALAR ? OP_SIZE : OP_SCALAR;
    g->variables[n].node = make(g->ir, (Node){.op = op, .type = TYPES[n], .name = NAMES[n]});
    for (int point = 0; point < POINTS; point++) {
      bool is_small = point < SMALL_POINTS || !below(g, 4);
      int64_t size = is_small ? below(g, 7) : (largest >> below(g, 2) * below(g, 12)) - below(g, 2);
      int64_t datum = is_small ? below(g, 9) - 2 : edge_value(g);
      g->variables[n].at[point] = op == OP_SIZE ? size : wrap_integer(TYPES[n], datum);
      g->is_inside[point] = true, g->is_endless[point] = false;
    }
  }
  add_index(g, "i", largest);
  add_index(g, "j", largest);
}

#define FOR_POINTS(point, g)                                                                       \
  for (int point = 0; point < POINTS; point++)                                                     \
    if ((g)->is_inside[point])

static inline int64_t evaluate(const Generator *g, const Node *node, int point) {
  if (is_const(node)) return node->imm;
  for (int n = 0; has_trait(node, DECLARED); n++)
    if (node == g->variables[n].node) return g->variables[n].at[point];
  Scalar operands[3] = {0};
  for (int n = 0; n < node->count; n++) operands[n].imm = evaluate(g, node->args[n], point);
  return apply_op(node->op, node->type, node->args[node->count - 1]->type, operands).imm;
}

static inline void require_at(Generator *g, int point, bool holds, const char *what, Node *node) {
  if (holds) return;
  Arena *arena = &g->ir->arena;
  for (const Sample *v = g->variables; v < g->variables + VARIABLES; v++) {
    print_error("%s = %lld", v->node->name, (long long)v->at[point]);
    FOR_ARGS (end, v->node, 0) print_error(" | %s", describe(arena, *end));
    print_error("\n");
  }
  fail_msg("%s, for %s", what, describe(arena, node));
}

#endif
