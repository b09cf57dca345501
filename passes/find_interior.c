// Finds what must hold for a step of a loop to need no mask, clamp, wrap or border case. Lowering
// then gives such steps a copy of the body to themselves.
#include "passes/judge.h"
#include "passes/lower.h"

typedef struct {
  Lowering *l;
  Map seen;
  Nodes slacks; // scalars, none of which implies another
  bool has_borders;
  bool wraps; // or clamps a subscript, so that only the interior has whole vectors
} Search;

static void want(Search *in, Node *slack) {
  Ir *ir = in->l->ir;
  slack = extreme_lane(ir, slack, false);
  if (!slack || is_known(in->l, slack)) return;
  in->has_borders = true;
  FOR_EACH (other, in->slacks) {
    Range gap = minus(ir, slack, *other)->range;
    if (gap.hi <= 0) *other = slack;
    if (gap.hi <= 0 || gap.lo >= 0) return;
  }
  PUSH(in->l->arena, in->slacks, slack);
}

static void want_everywhere(Search *in, Node *slack) {
  if (slack->uses || !slack->free_count || !is_bound(in->l, slack) || !is_tame(in->l->ir, slack))
    return;
  Bundle bundle = bundle_of(in->l, slack);
  for (int p = 0; visit_point(in->l, &bundle, p); p++) want(in, lower_value(in->l, slack));
}

// What a clamped subscript is in the interior.
static Node *unclamped(Node *value) {
  bool clamps = (value->op == OP_MIN || value->op == OP_MAX) &&
                !value->args[0]->free_count != !value->args[1]->free_count;
  return clamps ? unclamped(value->args[!value->args[0]->free_count]) : value;
}

static void want_unwrapped(Search *in, Node *node) {
  Ir *ir = in->l->ir;
  Node *a = unclamped(node->args[0]), *b = unclamped(node->args[1]);
  if (!a->free_count == !b->free_count || !is_tame(ir, a) || !is_tame(ir, b)) return;
  if (node->op != OP_MOD) {
    in->wraps = true;
    bool a_is_greater = (node->op == OP_MAX) == (a->free_count > 0);
    want_everywhere(in, a_is_greater ? minus(ir, a, b) : minus(ir, b, a));
    return;
  }
  // A modulus is a border only if the subscript comes near it about once.
  if (b->free_count || guess_value(b) < 64 || guess_value(a) > 2 * guess_value(b)) return;
  in->wraps = true;
  Node *moving, *start;
  split_terms(ir, a, (Nodes){a->free, a->free_count, 0}, &moving, &start);
  if (2 * guess_value(start) >= guess_value(b)) a = minus(ir, a, b);
  want_everywhere(in, a);
  want_everywhere(in, plus_imm(ir, minus(ir, b, a), -1));
}

// The interior is where each condition on the indices takes the arm with much more work in it.
static void find_borders(Search *in, Node *node) {
  Ir *ir = in->l->ir;
  if (!node->free_count || has_trait(node, DECLARED) || map_get(&in->seen, node->id)) return;
  map_put(&in->seen, node->id, node);
  if (node->type == T_I64 && (node->op == OP_MIN || node->op == OP_MAX || node->op == OP_MOD))
    want_unwrapped(in, node);
  if (node->op == OP_SELECT && node->args[0]->op != OP_EQ && node->args[0]->free_count &&
      !(node->args[0]->uses & USES_LOOP)) {
    double then = work_in(ir, node->args[1]), otherwise = work_in(ir, node->args[2]);
    // The arithmetic of the subscripts that both arms use says nothing.
    if (node->args[2]->op == OP_READ && then > otherwise + 4) otherwise = 1;
    // A subscript that is fixed in one arm is so at a border.
    if (node->type == T_I64 && !node->uses) {
      then = node->args[1]->free_count;
      otherwise = node->args[2]->free_count;
    }
    bool truth = then > 2 * otherwise || is_check(node);
    if (truth || otherwise > 2 * then) {
      for (const Facts *fact = assume(ir, NULL, node->args[0], truth); fact; fact = fact->next)
        want_everywhere(in, fact->slack);
      find_borders(in, node->args[0]);
      find_borders(in, node->args[truth ? 1 : 2]);
      return;
    }
  }
  if (node->op != OP_AFTER)
    FOR_ARGS (arg, node, 0) find_borders(in, *arg);
}

Interior find_interior(Lowering *l, const Loop *loop) {
  Search in = {l, {.arena = l->arena}, {0}};
  if (!loop->is_innermost || l->is_cold) return (Interior){0};
  // Threads that work together must take the same path, and registers kept from an earlier fold
  // would be loaded again on a path with other masks.
  FOR_EACH (node, loop->contents)
    if (l->threads > 1 && (*node)->uses & USES_THREAD && (*node)->uses & USES_LOOP)
      return (Interior){0};
  for (Frame *frame = l->frame; frame && !frame->is_boundary; frame = frame->outer) {
    if (!frame->variable || frame->is_exact || frame->is_clamped) continue;
    Bundle bundle = bundle_of(l, frame->variable);
    for (int p = 0; visit_point(l, &bundle, p); p++) {
      Node *slacks[2];
      for (int n = range_slacks(l, frame, slacks); n-- > 0;) want(&in, slacks[n]);
    }
  }
  in.has_borders = false;
  FOR_EACH (node, loop->contents) find_borders(&in, *node);
  // A GPU's masks cost little, and threads that part ways would run both copies in turn.
  if (layout_of(l->ir, loop->index).spread == SPREAD_ONCE && !in.wraps) return (Interior){0};
  FOR_EACH (slack, in.slacks)
    if ((*slack)->range.hi < 0) return (Interior){0}; // there is no interior
  return (Interior){in.slacks, in.has_borders};
}
