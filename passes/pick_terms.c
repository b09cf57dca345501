// A fold whose terms all count for nothing but one, as under a one-hot mask, becomes that term.
// This follows inlining, since a tensor that is read at a place that data picks would have to be
// stored.
#include "passes/pipeline.h"
#include "passes/statements.h"

static Node *pick(void *ir, Node *node) {
  if (node->op != OP_FOLD || node->kind >= COMBINE_ARGMAX || node->args[1]->op != OP_SELECT)
    return node;
  Node *index = node->args[0], *test = node->args[1]->args[0], *term = node->args[1]->args[1],
       *nothing = identity_of(ir, node->kind, node->type);
  int side = test->op == OP_EQ ? position_in(args_from(test, 0), index) : -1;
  if (side < 0 || node->args[1]->args[2] != nothing) return node;
  Node *place = test->args[!side];
  if (depends_on(place, index) || place->uses & (USES_GUARD | USES_LOOP)) return node;
  Nodes inner = nodes_with_op(&((Ir *)ir)->arena, term, OP_INDEX);
  FOR_EACH (other, inner)
    if (*other != index && depends_on(*other, index)) return node;
  Node *is_inside = binary(ir, OP_AND, binary(ir, OP_LE, lo_of(index), place),
                           binary(ir, OP_LT, place, hi_of(index)));
  return choose(ir, is_inside,
                replace(ir, guard_reads(ir, term, one_node(ir, index)), index, place), nothing);
}

bool pick_terms(Compilation *c) {
  return set_body(c, rewrite(c->kernel->ir, c->kernel->body, pick, c->kernel->ir));
}
