// Prefix reductions: a variable carries the total from step to step, and lanes and threads
// scan among themselves.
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

// Of the threads that share a scan, what those before this one hold, and what all do. Both are
// variables.
typedef struct {
  Combiner combiner;
  Node *thread, *before, *all;
} Sweep;

static void scan_subgroup(Lowering *l, const Sweep *s, Node *span) {
  Ir *ir = l->ir;
  for (int64_t bit = 1; bit < MAX_SUBGROUP && bit < span->range.hi; bit *= 2) {
    open_scope(l);
    Node *distance = index_const(ir, bit), *own = get(l, s->all), *before = get(l, s->before);
    Node *other = append(l, (Node){.op = OP_SHUFFLE, .type = own->type, ARGS(own, distance)});
    Node *is_later = binary_imm(ir, OP_NE, binary(ir, OP_AND, s->thread, distance), 0);
    set(l, s->before, choose(ir, is_later, combine(ir, s->combiner, other, before), before));
    set(l, s->all, combine(ir, s->combiner, own, other));
    close_branch(l, binary(ir, OP_LT, distance, span));
  }
}

static void scan_group(Lowering *l, const Sweep *s, Node *subgroup, Node *span, Node *identity) {
  Ir *ir = l->ir;
  Node *memory = shared_array(l, identity->type, l->threads, 0), *always = bool_const(ir, true);
  append(l, (Node){.op = OP_STORE, ARGS(memory, s->thread, always, get(l, s->all))});
  append(l, (Node){.op = OP_BARRIER});
  Node *first = binary(ir, OP_AND, s->thread, unary(ir, OP_NEG, span));
  Node *own = binary(ir, OP_AND, s->thread, minus(ir, span, subgroup));
  Node *earlier = new_variable(l, identity, 1),
       *other = new_index(ir, "other", index_const(ir, 0), span);
  set(l, s->all, identity);
  open_scope(l);
  Node *so_far = get(l, s->all);
  set(l, earlier, choose(ir, binary(ir, OP_EQ, other, own), so_far, get(l, earlier)));
  Node *next = append(
      l,
      (Node){.op = OP_LOAD, .type = identity->type, ARGS(memory, plus(ir, first, other), always)});
  set(l, s->all, combine(ir, s->combiner, so_far, next));
  Node *body = close_scope(l);
  append(l, (Node){.op = OP_FOR, ARGS(other, body, subgroup)});
  append(l, (Node){.op = OP_BARRIER});
  Node *outside = get(l, earlier);
  set(l, s->before, combine(ir, s->combiner, outside, get(l, s->before)));
}

// Gives what the threads before this one hold, and makes `*total` that of them all.
static Node *scan_threads(Lowering *l, Combiner combiner, Node *span, Node **total,
                          Node *identity) {
  Ir *ir = l->ir;
  Node *subgroup = subgroup_size(l);
  Sweep s = {combiner, thread_number(ir, l->threads), new_variable(l, identity, 1)};
  s.all = new_variable(l, *total, 1);
  scan_subgroup(l, &s, lesser(ir, span, subgroup));
  open_scope(l);
  scan_group(l, &s, subgroup, span, identity);
  close_branch(l, binary(ir, OP_LT, subgroup, span));
  *total = get(l, s.all);
  return get(l, s.before);
}

Node *lower_running(Lowering *l, Node *running) {
  Ir *ir = l->ir;
  Frame *frame = frame_of(l, running->args[0]);
  Node *threads = layout_of(ir, running->args[0]).threads;
  Node *variable = map_get(&l->runs, running_key(l, running, frame->outer)),
       *old = get(l, variable), *term = lower_value(l, running->args[1]);
  if (frame->lanes == 1 && is_int(threads, 1)) {
    Node *next = combine(ir, running->kind, old, term);
    set(l, variable, choose(ir, in_range(l, frame), next, old));
    return next;
  }
  Node *identity = identity_of(ir, running->kind, running->type);
  term = in_all_lanes(ir, choose(ir, in_range(l, frame), term, identity), frame->lanes);
  term = scan_lanes(l, running->kind, term, identity);
  Node *total = one_lane(ir, term, frame->lanes - 1), *before = old;
  if (!is_int(threads, 1))
    before = combine(ir, running->kind, old,
                     scan_threads(l, running->kind, lower_value(l, threads), &total, identity));
  set(l, variable, combine(ir, running->kind, old, total));
  return combine(ir, running->kind, before, term);
}

// All of a step's loads start before its first barrier.
void advance_scans(Lowering *l, Nodes writes) {
  if (l->threads == 1 || !(writes.items[0]->uses & USES_LOOP)) return;
  Nodes all = nodes_with_op(l->arena, writes.items[0], OP_RUNNING);
  Bundle bundle = bundle_of(l, NULL);
  FOR_EACH (running, all) {
    for (int p = 0; visit_point(l, &bundle, p); p++) lower_value(l, (*running)->args[1]);
    for (int p = 0; visit_point(l, &bundle, p); p++) lower_value(l, *running);
  }
}
