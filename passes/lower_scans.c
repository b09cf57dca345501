// Prefix reductions: a variable carries the total from step to step, and lanes scan among
// themselves.
#include "passes/lower.h"

// Names the variable that carries a `running` at the current copy of the indices around its loop.
static uint64_t running_key(Lowering *l, const Node *running, const Frame *outer) {
  uint64_t key = running->id;
  for (; outer; outer = outer->outer)
    if (outer->copies > 1) key = pair_key(l, key, (uint64_t)outer->at);
  return key;
}

void start_running(Lowering *l, Node *loop) {
  Nodes all = loop->uses & USES_LOOP ? nodes_with_op(l->arena, loop, OP_RUNNING) : (Nodes){0};
  FOR_EACH (running, all) {
    if ((*running)->args[0] != loop->args[0]) continue;
    Bundle bundle = bundle_of(l, NULL);
    Node *identity = identity_of(l->ir, (*running)->kind, (*running)->type);
    for (int p = 0; visit_point(l, &bundle, p); p++)
      map_put(&l->runs, running_key(l, *running, l->frame),
              new_variable(l, identity, bundle.lanes));
  }
}

// Combines into each lane those before it, doubling the distance in each round.
static Node *scan_lanes(Lowering *l, Combiner combiner, Node *terms, Node *identity) {
  int lanes = terms->lanes, *numbers = NEW(l->arena, int, lanes);
  for (int bit = 1; bit < lanes; bit *= 2) {
    for (int n = 0; n < lanes; n++) numbers[n] = n & bit ? (n & -bit) - 1 : lanes + n;
    Nodes pair = {(Node *[]){terms, in_all_lanes(l->ir, identity, lanes)}, 2, 2};
    terms = combine(l->ir, combiner, mix_lanes(l->ir, pair, numbers, lanes), terms);
  }
  return terms;
}

Node *lower_running(Lowering *l, Node *running) {
  Ir *ir = l->ir;
  Frame *frame = frame_of(l, running->args[0]);
  Node *variable = map_get(&l->runs, running_key(l, running, frame->outer)),
       *old = get(l, variable), *term = lower_value(l, running->args[1]);
  if (frame->lanes == 1) {
    Node *next = combine(ir, running->kind, old, term);
    set(l, variable, choose(ir, in_range(l, frame), next, old));
    return next;
  }
  Node *identity = identity_of(ir, running->kind, running->type);
  term = in_all_lanes(ir, choose(ir, in_range(l, frame), term, identity), frame->lanes);
  term = scan_lanes(l, running->kind, term, identity);
  set(l, variable, combine(ir, running->kind, old, one_lane(ir, term, frame->lanes - 1)));
  return combine(ir, running->kind, old, term);
}
