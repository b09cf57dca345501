// An *index value* is an i64 that follows from indices, sizes and scalars, and from no data. Sums
// and products of those are right modulo 2^32 however large they get, which is all that the offset
// of an element needs. A comparison, a division or a loop's bound needs its operands whole. A
// stage has those bounded in its final code. A megakernel must know before it is scheduled, so it
// bounds the ones that the user wrote, and the compiler's own are those plus a tile or so.
#include "passes/narrow_indices.h"

#include "passes/statements.h"
#include <math.h>

enum {
  MOST_VALUE = 1 << 28,
  MOST_FINAL_VALUE = 1 << 30,
  SMALL_MASK = (1 << 29) - 1,
  MOST_ELEMENTS = INT32_MAX
};

Node *known_small(Ir *ir, Node *value) {
  return binary_imm(ir, OP_AND, convert(ir, T_I64, value), SMALL_MASK);
}

static bool is_masked(const Node *node) {
  return node->op == OP_AND && node->type == T_I64 && is_const(node->args[1]) &&
         node->range.lo >= 0 && node->range.hi <= SMALL_MASK;
}

static bool wraps_alike(const Node *node) {
  switch (node->op) {
  case OP_ADD:
  case OP_SUB:
  case OP_MUL:
  case OP_NEG:
  case OP_AND:
  case OP_OR:
  case OP_XOR:
  case OP_NOT:
  case OP_SELECT:
  case OP_VECTOR:
  case OP_EXTRACT: return true;
  default: return false;
  }
}

static bool needs_whole_operands(const Node *node) {
  return node->op == OP_INDEX || (has_trait(node, ELEMENTWISE) && !wraps_alike(node) &&
                                  node->op != OP_CAST && node->op != OP_BITCAST);
}

typedef struct {
  Ir *ir;
  Map is_index, narrow, wide;
  Map bounds;
  bool is_final; // the code is LANE, and not INDEX
} Narrower;

// What the host computes is a leaf: a whole expression at INDEX, and an argument at LANE.
static bool is_index_value(Narrower *n, Node *node) {
  if (node->type != T_I64 || has_trait(node, STATEMENT)) return false;
  int64_t known = map_get_int(&n->is_index, node->id);
  if (known) return known > 0;
  bool is_leaf = n->is_final ? !node->count : !node->uses && !node->free_count;
  bool is_index =
      is_leaf || node->op == OP_INDEX || wraps_alike(node) || needs_whole_operands(node);
  // An index that data bounds still has a part that is made of a task's and a thread's numbers.
  int operands = node->op == OP_INDEX && !n->is_final ? 0 : node->count;
  for (int i = node->op == OP_SELECT; is_index && !is_leaf && i < operands; i++)
    is_index = is_index_value(n, node->args[i]);
  // Lowering may find which arm is taken.
  if (node->op == OP_SELECT && !n->is_final)
    is_index = is_index_value(n, node->args[1]) || is_index_value(n, node->args[2]);
  is_index |= is_masked(node);
  map_put_int(&n->is_index, node->id, is_index ? 1 : -1);
  return is_index;
}

static bool is_index_as_unsigned(Narrower *n, const Node *node) {
  if (is_const(node)) return node->type == T_U64 && (uint64_t)node->imm <= INT32_MAX;
  return node->op == OP_CAST && node->type == T_U64 && is_index_value(n, node->args[0]);
}

static Node *bound_of(Narrower *n, Node *node);

static Node *bound_of_operation(Narrower *n, Node *node) {
  Ir *ir = n->ir;
  Node **args = node->args + (node->op == OP_SELECT), *last = node->args[node->count - 1];
  if (node->op == OP_SELECT && is_index_value(n, args[0]) != is_index_value(n, args[1]))
    return bound_of(n, args[!is_index_value(n, args[0])]);
  Node *a = bound_of(n, args[0]);
  if (node->op == OP_SHL)
    return binary(ir, OP_MUL, a,
                  real_const(ir, T_F64,
                             last->range.lo >= 0 && last->range.hi < 63
                                 ? ldexp(1, (int)last->range.hi)
                                 : INFINITY));
  Node *b = node->count > 1 ? bound_of(n, args[1]) : real_const(ir, T_F64, 1);
  if (node->op == OP_MOD) return b;
  bool adds = wraps_alike(node) && node->op != OP_SELECT;
  Node *bound = binary(ir, node->op == OP_MUL ? OP_MUL : adds ? OP_ADD : OP_MAX, a, b);
  return node->op >= OP_AND && node->op <= OP_XOR ? binary(ir, OP_ADD, bound, bound) : bound;
}

// An f64 that the host can compute, and that the index value's magnitude never passes.
static Node *bound_of(Narrower *n, Node *node) {
  enum { SMALL_RANGE = 1 << 16 };
  Ir *ir = n->ir;
  Node *bound = map_get(&n->bounds, node->id);
  if (bound) return bound;
  double range = fmax(-(double)node->range.lo, (double)node->range.hi);
  if (!n->is_final && !node->uses && !node->free_count)
    bound = unary(ir, OP_ABS, convert(ir, T_F64, node));
  else if (range <= SMALL_RANGE || !node->count || is_masked(node) || !is_index_value(n, node))
    bound = real_const(ir, T_F64, range);
  else if (node->op == OP_VECTOR) {
    bound = real_const(ir, T_F64, 0);
    FOR_ARGS (lane, node, 0) bound = binary(ir, OP_MAX, bound, bound_of(n, *lane));
  } else
    bound = bound_of_operation(n, node);
  map_put(&n->bounds, node->id, bound);
  return bound;
}

typedef struct {
  Ir *ir;
  Map tested;
  Node *all;
} Tests;

static void add_test(Tests *t, Node *bound, double most) {
  Node *test = binary(t->ir, OP_LE, bound, real_const(t->ir, T_F64, most));
  if (!map_get(&t->tested, test->id)) t->all = binary(t->ir, OP_AND, t->all, test);
  map_put(&t->tested, test->id, test);
}

static Node *product_of(Narrower *n, Nodes factors) {
  Node *product = real_const(n->ir, T_F64, 1);
  FOR_EACH (factor, factors)
    if (is_index_value(n, *factor)) product = binary(n->ir, OP_MUL, product, bound_of(n, *factor));
  return product;
}

Node *indices_fit(const Kernel *kernel) {
  Ir *ir = kernel->ir;
  Arena scratch = {0};
  Map empty = {.arena = &scratch};
  Narrower n = {ir, empty, .bounds = empty};
  Tests t = {ir, empty, bool_const(ir, true)};
  Nodes nodes = all_nodes(&scratch, kernel->body);
  FOR_EACH (entry, nodes) {
    Node *node = *entry;
    if (node->op == OP_TENSOR) add_test(&t, product_of(&n, args_from(node, 0)), MOST_ELEMENTS);
    if (node->op == OP_EACH) add_test(&t, product_of(&n, indices_of(node)), MOST_VALUE);
    for (int i = 0; node->op == OP_LT && i < 2; i++)
      if (!is_const(node->args[i]) && is_index_as_unsigned(&n, node->args[i]))
        add_test(&t, bound_of(&n, node->args[i]->args[0]), MOST_VALUE);
    bool is_shift = node->op == OP_SHL || node->op == OP_SHR;
    if (is_shift && is_index_value(&n, node) && (node->uses || node->free_count) &&
        (node->args[1]->range.lo < 0 || node->args[1]->range.hi > 30))
      t.all = bool_const(ir, false);
    if (node->op != OP_TENSOR && !(needs_whole_operands(node) && (node->uses || node->free_count)))
      continue;
    // A large constant keeps its operation wide.
    FOR_ARGS (operand, node, 0)
      if (is_index_value(&n, *operand) && !is_const(*operand))
        add_test(&t, bound_of(&n, *operand), MOST_VALUE);
    for (int i = 0; node->op == OP_INDEX && i < 2; i++)
      if (is_const(node->args[i])) add_test(&t, bound_of(&n, node->args[i]), MOST_VALUE);
  }
  arena_free(&scratch);
  return t.all;
}

static Node *wide(Narrower *n, Node *node);

static bool can_narrow_operands(Narrower *n, const Node *node) {
  FOR_ARGS (operand, node, 0)
    if (!is_index_value(n, *operand) ||
        (is_const(*operand) && ((*operand)->imm < -SMALL_MASK || (*operand)->imm > SMALL_MASK)))
      return false;
  return true;
}

Node *routine_indices_fit(Ir *ir, Node *body, Nodes known, Nodes values) {
  Arena scratch = {0};
  Map empty = {.arena = &scratch};
  Narrower n = {ir, empty, .bounds = empty, .is_final = true};
  Tests t = {ir, empty, bool_const(ir, true)};
  for (int i = 0; i < known.count; i++)
    if (known.items[i]->type == T_I64)
      map_put(&n.bounds, known.items[i]->id,
              unary(ir, OP_ABS, convert(ir, T_F64, values.items[i])));
  Nodes nodes = all_nodes(&scratch, body);
  FOR_EACH (entry, nodes) {
    Node *node = *entry, **x = node->args;
    bool is_unsigned =
        node->op == OP_LT && is_index_as_unsigned(&n, x[0]) && is_index_as_unsigned(&n, x[1]);
    if (!is_unsigned && !(needs_whole_operands(node) && can_narrow_operands(&n, node))) continue;
    FOR_ARGS (operand, node, 0)
      if (!is_const(*operand))
        add_test(&t, bound_of(&n, is_unsigned ? (*operand)->args[0] : *operand), MOST_FINAL_VALUE);
    if (node->op == OP_SHL || node->op == OP_SHR)
      add_test(&t, real_const(ir, T_F64, x[1]->range.lo < 0 ? INFINITY : (double)x[1]->range.hi),
               30);
  }
  arena_free(&scratch);
  return t.all;
}

Node *tensors_fit(Ir *ir, Node *stage) {
  Arena scratch = {0};
  Tests t = {ir, {.arena = &scratch}, bool_const(ir, true)};
  Nodes tensors = nodes_with_op(&scratch, stage, OP_TENSOR);
  FOR_EACH (tensor, tensors) {
    Node *elements = real_const(ir, T_F64, 1);
    FOR_ARGS (extent, *tensor, 0)
      elements = binary(ir, OP_MUL, elements, convert(ir, T_F64, *extent));
    add_test(&t, elements, MOST_ELEMENTS);
  }
  arena_free(&scratch);
  return t.all;
}

static Node *as_unsigned(Ir *ir, Node *value) { return convert(ir, T_U32, value); }

// The low half of an index value.
static Node *narrow(Narrower *n, Node *node) {
  Ir *ir = n->ir;
  Node *result = map_get(&n->narrow, node->id);
  if (result) return result;
  bool is_parameter =
      node->op == OP_AND && node->args[0]->op == OP_PARAM && is_const(node->args[1]);
  if (node->op == OP_IOTA) {
    result = make(ir, (Node){.op = OP_IOTA, .type = T_I32, .lanes = node->lanes});
  } else if (is_parameter) {
    result = convert(ir, T_I32, node->args[0]); // whose mask only tells its range
  } else if (!node->count) {
    result = convert(ir, T_I32, node);
  } else if (is_masked(node) && !is_index_value(n, node->args[0])) {
    result = binary_imm(ir, OP_AND, convert(ir, T_I32, wide(n, node->args[0])), node->args[1]->imm);
  } else if (!wraps_alike(node) && !can_narrow_operands(n, node)) {
    result = convert(ir, T_I32, wide(n, node));
  } else {
    Node half = *node, **args = NEW(&ir->arena, Node *, node->count);
    for (int i = 0; i < node->count; i++)
      args[i] = (node->op == OP_SELECT && !i ? wide : narrow)(n, node->args[i]);
    half.type = T_I32;
    half.args = args;
    bool is_plain = (node->op == OP_DIV || node->op == OP_MOD) && !is_const(args[1]) &&
                    node->args[0]->range.lo >= 0 && node->args[1]->range.lo > 0;
    result = !is_plain ? make(ir, half)
                       : convert(ir, T_I32,
                                 binary(ir, node->op == OP_DIV ? OP_QUOTIENT : OP_REMAINDER,
                                        as_unsigned(ir, args[0]), as_unsigned(ir, args[1])));
  }
  map_put(&n->narrow, node->id, result);
  return result;
}

static Node *unsigned_half(Narrower *n, Node *node) {
  return as_unsigned(n->ir, is_const(node) ? node : narrow(n, node->args[0]));
}

// The node, of its own type, with whatever under it can be narrow.
static Node *rebuilt(Narrower *n, Node *node) {
  Ir *ir = n->ir;
  Node **x = node->args;
  if (needs_whole_operands(node) && node->count && can_narrow_operands(n, node)) {
    if (has_trait(node, COMPARES)) return binary(ir, node->op, narrow(n, x[0]), narrow(n, x[1]));
    if (node->op != OP_SHL) return convert(ir, T_I64, narrow(n, node));
  }
  if (node->op == OP_LT && is_index_as_unsigned(n, x[0]) && is_index_as_unsigned(n, x[1]))
    return binary(ir, OP_LT, unsigned_half(n, x[0]), unsigned_half(n, x[1]));
  if (node->op == OP_CAST && is_integer(node->type) && type_bytes(node->type) <= 4 &&
      is_index_value(n, x[0]))
    return convert(ir, node->type, narrow(n, x[0]));
  bool is_access = node->op == OP_LOAD || node->op == OP_STORE || node->op == OP_ATOMIC ||
                   node->op == OP_EXCHANGE || node->op == OP_OBSERVE || node->op == OP_PREFETCH;
  bool counts = node->op == OP_FOR && can_narrow_operands(n, x[0]);
  Node **args = NEW(&ir->arena, Node *, node->count);
  for (int i = 0; i < node->count; i++) {
    if (counts && i == 2)
      args[i] = convert(ir, T_I32, wide(n, x[i]));
    else if ((counts && i == 0) || (is_access && i == 1 && is_index_value(n, x[i])))
      args[i] = narrow(n, x[i]);
    else
      args[i] = wide(n, x[i]);
  }
  return remake(ir, node, args);
}

static Node *wide(Narrower *n, Node *node) {
  Node *result = map_get(&n->wide, node->id);
  if (!result) map_put(&n->wide, node->id, result = rebuilt(n, node));
  return result;
}

Node *narrow_indices(Ir *ir, Node *body) {
  Arena scratch = {0};
  Map empty = {.arena = &scratch};
  body = wide(&(Narrower){ir, empty, empty, empty, .is_final = true}, body);
  arena_free(&scratch);
  return body;
}
