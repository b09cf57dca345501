// Puts index arithmetic in its one form, decides the conditions that the ranges decide, makes `and`
// and `or` eager where that is safe, moves factors out of sums, and spells a `+=` whose points
// never collide as a plain assignment.
#include "passes/facts.h"
#include "passes/pipeline.h"
#include "passes/statements.h"

static Node *product_of(Ir *ir, Node *a, Node *b) {
  return a && b ? binary(ir, OP_MUL, a, b) : a ? a : b;
}

// Takes the factors that do not use the index out of a product, and gives the rest as they were
// grouped. Either may be NULL.
static Node *take_factors(Ir *ir, Node *node, Node *index, Node **taken, int depth) {
  if (node->op == OP_MUL && depends_on(node, index) && depth < 4) {
    Node *left = take_factors(ir, node->args[0], index, taken, depth + 1);
    return product_of(ir, left, take_factors(ir, node->args[1], index, taken, depth + 1));
  }
  if (depends_on(node, index) || node->uses & USES_GUARD) return node;
  *taken = product_of(ir, *taken, node);
  return NULL;
}

// Only a factor from memory is worth moving, as a softmax's total is: the rest of the product may
// then be a contraction. An inner sum keeps its factors, so that it stays one chain with the outer.
Node *move_factors(void *ir, Node *sum) {
  if (sum->op != OP_FOLD || sum->kind != COMBINE_SUM || !is_float(sum->type)) return sum;
  Node *index = sum->args[0], *taken = NULL,
       *rest = take_factors(ir, sum->args[1], index, &taken, 0);
  if (!taken || !rest || rest->op != OP_MUL || !(taken->uses & USES_MEMORY)) return sum;
  // An empty sum is zero even if the factor is not finite. The fold stays outside the choice, where
  // threads can share it.
  Node *factor = choose(ir, is_nonempty(ir, index), taken, int_const(ir, sum->type, 0));
  return binary(ir, OP_MUL, fold(ir, COMBINE_SUM, index, rest), factor);
}

// A window of fixed length that slides with an outer index is counted from zero.
static Node *anchor_window(Ir *ir, Node *node) {
  Node *index = node->args[0], *start = lo_of(index), *length = minus(ir, hi_of(index), start);
  if (!start->free_count || start->uses || length->free_count || !is_exact(ir, length) ||
      !is_exact(ir, start) || node->kind >= COMBINE_ARGMAX)
    return node;
  Node *step = new_index(ir, index->name, index_const(ir, 0), length);
  return fold(ir, node->kind, step, replace(ir, node->args[1], index, plus(ir, start, step)));
}

static Node *simplify_select(Ir *ir, Node *node) {
  Node *condition = node->args[0], *then = node->args[1], *otherwise = node->args[2];
  if (condition->op == OP_NOT) return choose(ir, condition->args[0], otherwise, then);
  if (node->type != T_BOOL || (then->uses | otherwise->uses) & USES_GUARD) return node;
  if (is_int(otherwise, 0)) return binary(ir, OP_AND, condition, then);
  return is_int(then, 1) ? binary(ir, OP_OR, condition, otherwise) : node;
}

static Node *assign_plainly(Ir *ir, Node *each) {
  Node *write = first_write(each), *tensor = tensor_of(write);
  if (write->kind == COMBINE_SET || !is_int(write->args[2], 1)) return each;
  FOR_ARGS (index, each, 1)
    if (!owns_index(ir, each, write, *index)) return each;
  Node *old = read_tensor(ir, tensor, subscripts_of(write).items, (Safety)write->imm);
  Node *value = combine(ir, write->kind, convert(ir, value_of(write)->type, old), value_of(write));
  Node plain = *with_arg(ir, write, 1, convert(ir, tensor->type, value));
  plain.kind = COMBINE_SET;
  return with_arg(ir, each, 0, block(ir, one_node(ir, make(ir, plain))));
}

static Node *simplify_node(void *context, Node *node) {
  Ir *ir = context;
  switch (node->op) {
  case OP_LT:
  case OP_LE:
    if (provably(ir, NULL, node, true)) return bool_const(ir, true);
    return provably(ir, NULL, node, false) ? bool_const(ir, false) : node;
  case OP_SELECT: return simplify_select(ir, node);
  case OP_FOLD:
    if (is_int(is_nonempty(ir, node->args[0]), 0))
      return node->kind >= COMBINE_ARGMAX ? index_const(ir, -1)
                                          : identity_of(ir, node->kind, node->type);
    return move_factors(ir, anchor_window(ir, node));
  case OP_EACH: return assign_plainly(ir, node);
  default: return canonical(ir, node);
  }
}

bool simplify(Compilation *c) {
  Kernel *kernel = c->kernel;
  Arena scratch = {0};
  Map kept = {.arena = &scratch};
  FOR_EACH (param, kernel->params) map_put(&kept, (*param)->id, *param);
  Node *body = rewrite_with(kernel->ir, kernel->body, &kept, simplify_node, kernel->ir);
  arena_free(&scratch);
  return set_body(c, body);
}
