// Loops over laid-out indices, and the statements of a stage.
#include "passes/judge.h"
#include "passes/matrix.h"

#include <stdlib.h>

typedef struct {
  Loop loop;
  Layout layout;
  Node *lo, *hi; // over all points
  bool is_ragged;
} Run;

static Node *extreme_of(Ir *ir, Node *value, bool greatest) {
  Node *end = extreme_lane(ir, value, greatest);
  Reduction ends = {1, greatest ? COMBINE_MAX : COMBINE_MIN, NULL};
  return end ? end : merge_lanes(ir, &ends, (Tuple){{value}}).parts[0];
}

static void find_bounds(Lowering *l, Run *run) {
  Node *index = run->loop.index;
  Bundle bundle =
      bundle_of(l, binary(l->ir, OP_SUB, hi_of(index), unary(l->ir, OP_NOT, lo_of(index))));
  for (int p = 0; visit_point(l, &bundle, p); p++) {
    Node *lo = lower_value(l, lo_of(index)), *hi = lower_value(l, hi_of(index));
    run->is_ragged |= lo->lanes > 1 || hi->lanes > 1 || (p && (lo != run->lo || hi != run->hi));
    lo = extreme_of(l->ir, lo, false);
    hi = extreme_of(l->ir, hi, true);
    run->lo = p ? lesser(l->ir, run->lo, lo) : lo;
    run->hi = p ? greater(l->ir, run->hi, hi) : hi;
  }
}

static bool is_bound(Lowering *l, const Node *node) {
  for (int i = 0; i < node->free_count; i++)
    if (!frame_of(l, node->free[i])) return false;
  return true;
}

// LLVM leaves a division where it stands, unless the divisor is a constant.
static bool hoist_division(Lowering *l, Node *node) {
  if ((node->op != OP_DIV && node->op != OP_MOD) || is_float(node->type) || node->uses ||
      is_const(node->args[1]) || l->threads > 1 || !is_bound(l, node))
    return false;
  Bundle bundle = bundle_of(l, node);
  for (int p = 0; visit_point(l, &bundle, p); p++) {
    Node *value = lower_value(l, node);
    if (value->lanes == 1 && (value->op == OP_DIV || value->op == OP_MOD))
      new_variable(l, value, 1); // whose value then lasts to the end of the block
  }
  return true;
}

// Evaluates, before a loop, the loads, folds and divisions in it that need none of its indices.
static void hoist(Lowering *l, Map *seen, const Nodes *stored, Node *node) {
  if (has_trait(node, DECLARED) || map_get(seen, node->id)) return;
  map_put(seen, node->id, node);
  if (!(node->uses & (USES_MEMORY | USES_LOOP))) {
    if (node->free_count && !hoist_division(l, node))
      FOR_ARGS (arg, node, 0) hoist(l, seen, stored, *arg);
    return;
  }
  bool movable = has_trait(node, PURE) && node->type != T_VOID && node->op != OP_AFTER &&
                 !(node->uses & USES_GUARD) && is_bound(l, node) &&
                 !(is_volatile(l, node) && overlap(*stored, tensors_read(l->arena, node)));
  if (!movable) {
    if (node->op != OP_AFTER)
      FOR_ARGS (arg, node, 0) hoist(l, seen, stored, *arg);
    return;
  }
  Bundle bundle = bundle_of(l, node);
  for (int p = 0; visit_point(l, &bundle, p); p++) lower_value(l, node);
}

typedef struct {
  Lowering *l;
  Map seen;
  Nodes slacks; // scalars, none of which implies another
  bool wraps;   // or clamps a subscript, so that only the interior has whole vectors
} Interior;

static void want(Interior *in, Node *slack) {
  Ir *ir = in->l->ir;
  slack = extreme_lane(ir, slack, false);
  if (!slack || is_known(in->l, slack)) return;
  FOR_EACH (other, in->slacks) {
    Range gap = minus(ir, slack, *other)->range;
    if (gap.hi <= 0) *other = slack;
    if (gap.hi <= 0 || gap.lo >= 0) return;
  }
  PUSH(in->l->arena, in->slacks, slack);
}

static void want_everywhere(Interior *in, Node *slack) {
  if (slack->uses || !slack->free_count || !is_bound(in->l, slack) || !is_tame(in->l->ir, slack))
    return;
  Bundle bundle = bundle_of(in->l, slack);
  for (int p = 0; visit_point(in->l, &bundle, p); p++) want(in, lower_value(in->l, slack));
}

static void want_unwrapped(Interior *in, Node *node) {
  Ir *ir = in->l->ir;
  Node *a = node->args[0], *b = node->args[1];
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
  if (guess_value(a) >= guess_value(b)) a = minus(ir, a, b);
  want_everywhere(in, a);
  want_everywhere(in, plus_imm(ir, minus(ir, b, a), -1));
}

// The interior is where each condition on the indices takes the arm with much more work in it.
static void find_borders(Interior *in, Node *node) {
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
    bool truth = then > 2 * otherwise || node->args[2]->op == OP_FAIL;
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

static Nodes interior_of(Lowering *l, const Run *run) {
  Interior in = {l, {.arena = l->arena}, {0}};
  if (!run->loop.is_innermost || l->is_cold) return in.slacks;
  // Threads that work together must take the same path, and registers kept from an earlier fold
  // would be loaded again on a path with other masks.
  FOR_EACH (node, run->loop.contents)
    if (l->threads > 1 && (*node)->uses & USES_THREAD && (*node)->uses & USES_LOOP)
      return in.slacks;
  for (Frame *frame = l->frame; frame && !frame->is_boundary; frame = frame->outer) {
    if (!frame->variable || frame->is_exact || frame->is_clamped) continue;
    Bundle bundle = bundle_of(l, frame->variable);
    for (int p = 0; visit_point(l, &bundle, p); p++) {
      Node *slacks[2];
      for (int n = range_slacks(l, frame, slacks); n-- > 0;) want(&in, slacks[n]);
    }
  }
  FOR_EACH (node, run->loop.contents) find_borders(&in, *node);
  // A GPU's masks cost little, and threads that part ways would run both copies in turn.
  if (run->layout.spread == SPREAD_ONCE && !in.wraps) return (Nodes){0};
  FOR_EACH (slack, in.slacks)
    if ((*slack)->range.hi < 0) return (Nodes){0}; // there is no interior
  return in.slacks;
}

static void know(Lowering *l, Node *slack) {
  l->scope->facts = arena_copy(l->arena, &(Facts){slack, l->scope->facts}, sizeof(Facts));
  l->stamp++;
}

static void bind_index(Lowering *l, const Run *run, Node *start, int copies) {
  Ir *ir = l->ir;
  const Layout *layout = &run->layout;
  int lanes = run->loop.is_scalar ? 1 : layout->lanes, split = layout->lanes / lanes;
  if (run->loop.interleaves) lanes *= copies, copies = 1;
  Frame frame = {run->loop.index, .start = start, .copies = copies * split, .lanes = lanes,
                 .is_ragged = run->is_ragged};
  frame.is_clamped = lanes == 1 && !run->is_ragged && layout->spread == SPREAD_STEPS;
  frame.unclamped = NEW(l->arena, Node *, frame.copies);
  frame.values = NEW(l->arena, Node *, frame.copies);
  frame.is_exact = !run->is_ragged;
  Node *first = plus(ir, start, lower_value(l, layout->offset)), *last = plus_imm(ir, run->hi, -1);
  for (int n = 0; n < frame.copies; n++) {
    Node *place = plus_imm(ir, times_imm(ir, lower_value(l, layout->stride), n / split), n % split);
    Node *value = frame.unclamped[n] = plus(ir, plus(ir, first, place), iota(ir, T_I64, lanes));
    bool is_inside = is_known(l, minus(ir, last, value));
    frame.values[n] = is_inside || !frame.is_clamped ? value : lesser(ir, value, last);
    frame.is_exact &= is_inside;
  }
  push_frame(l, frame);
}

static Node *open_counted(Lowering *l, Node *lo, Node *hi) {
  Node *counter = new_index(l->ir, "step", lo, hi);
  open_scope(l);
  return counter;
}

static void close_counted(Lowering *l, Node *counter) {
  Node *body = close_scope(l);
  append(l, (Node){.op = OP_FOR, ARGS(counter, body, index_const(l->ir, 1))});
}

// The general copy of a step. On a CPU it takes one vector at a time, and stops at the end.
static void run_cold_step(Lowering *l, const Run *run, Node *start) {
  Ir *ir = l->ir;
  const Layout *layout = &run->layout;
  bool was_cold = l->is_cold,
       one_by_one = l->threads == 1 && layout->lanes > 1 && layout->copies > 1;
  l->is_cold = true;
  Node *counter = NULL;
  if (one_by_one) {
    Node *left = ceil_div(ir, minus(ir, run->hi, start), layout->stride);
    counter =
        open_counted(l, index_const(ir, 0), lesser(ir, left, index_const(ir, layout->copies)));
    start = plus(ir, start, times(ir, counter, layout->stride));
  }
  bind_index(l, run, start, one_by_one ? 1 : layout->copies);
  run->loop.step(l, run->loop.context);
  pop_frame(l);
  if (one_by_one) close_counted(l, counter);
  l->is_cold = was_cold;
}

static void run_step(Lowering *l, const Run *run, Node *start) {
  Ir *ir = l->ir;
  bind_index(l, run, start, run->layout.copies);
  Nodes slacks = interior_of(l, run);
  if (!slacks.count) {
    run->loop.step(l, run->loop.context);
    pop_frame(l);
    return;
  }
  Node *is_inside = bool_const(ir, true);
  open_scope(l);
  FOR_EACH (slack, slacks) {
    is_inside = binary(ir, OP_AND, is_inside, binary(ir, OP_LE, index_const(ir, 0), *slack));
    know(l, *slack);
  }
  run->loop.step(l, run->loop.context);
  pop_frame(l);
  Node *fast = close_scope(l);
  open_scope(l);
  run_cold_step(l, run, start);
  Node *general = close_scope(l);
  append(l, (Node){.op = OP_IF, .imm = IS_LIKELY, ARGS(is_inside, fast, general)});
}

void run_one_step(Lowering *l, Loop loop, Node *start, Node *hi) {
  run_step(l, &(Run){loop, layout_of(l->ir, loop.index), start, hi, true}, start);
}

// The places, counted in vectors from the start of the range, at which a step has an interior.
typedef struct {
  Node *first, *last;
} Stretch;

// Narrows the stretch to where a slack holds, given as it is for a step at `place`.
static bool narrow_stretch(Ir *ir, Stretch *s, Node *slack, Node *place) {
  Linear form;
  if (!linear_in(ir, slack, place, &form) || !is_const(form.coefficient)) return false;
  int64_t rise = form.coefficient->imm;
  Node *bound = floor_div(ir, form.rest, index_const(ir, rise ? llabs(rise) : 1));
  if (rise > 0) s->first = greater(ir, s->first, times_imm(ir, bound, -1));
  if (rise < 0) s->last = lesser(ir, s->last, bound);
  if (!rise)
    s->last =
        choose(ir, binary(ir, OP_LE, index_const(ir, 0), slack), s->last, index_const(ir, -1));
  return true;
}

// Runs the vectors from `from` to `to` in the general copy of the body.
static void run_borders(Lowering *l, const Run *run, Node *from, Node *to) {
  Ir *ir = l->ir;
  Run single = *run;
  single.layout.copies = 1;
  Node *place = open_counted(l, from, to);
  Node *start = plus(ir, run->lo, times(ir, place, run->layout.stride));
  know(l, plus_imm(ir, minus(ir, run->hi, start), -1));
  run_cold_step(l, &single, start);
  close_counted(l, place);
}

static void run_interior(Lowering *l, const Run *run, Node *first, Node *steps, Nodes slacks,
                         Node *place) {
  Ir *ir = l->ir;
  Node *counter = open_counted(l, index_const(ir, 0), steps);
  Node *at = plus(ir, first, times_imm(ir, counter, run->layout.copies));
  FOR_EACH (slack, slacks) know(l, canonical(ir, replace(ir, *slack, place, at)));
  bind_index(l, run, plus(ir, run->lo, times(ir, at, run->layout.stride)), run->layout.copies);
  run->loop.step(l, run->loop.context);
  pop_frame(l);
  close_counted(l, counter);
}

// A CPU's loop works out where its interior lies, and runs that without any test. One
// copy of the general body serves the borders on both sides.
static bool run_split(Lowering *l, const Run *run, Node *from, Node *to) {
  Ir *ir = l->ir;
  int copies = run->layout.copies;
  bool is_vector = run->layout.lanes > 1;
  if (l->threads > 1 || (is_vector ? run->loop.is_scalar : copies > 1)) return false;
  Node *zero = index_const(ir, 0), *begin = times_imm(ir, from, copies);
  Node *span = greater(ir, minus(ir, run->hi, run->lo), zero);
  Node *end = lesser(ir, times_imm(ir, to, copies), ceil_div(ir, span, run->layout.stride));
  Node *place = new_index(ir, "place", zero, end);
  Node *start = plus(ir, run->lo, times(ir, place, run->layout.stride));
  bool is_whole = known_divisor(ir, span) % run->layout.step->imm == 0;
  const Facts *facts = l->scope->facts;
  if (is_whole) know(l, minus(ir, minus(ir, run->hi, start), run->layout.step));
  bind_index(l, run, start, copies);
  Nodes slacks = interior_of(l, run);
  pop_frame(l);
  l->scope->facts = facts;
  l->stamp++;
  if (!slacks.count || !is_tame(ir, minus(ir, run->hi, run->lo))) return false;
  if (is_whole) PUSH(l->arena, slacks, minus(ir, minus(ir, run->hi, start), run->layout.step));
  Stretch stretch = {begin, plus_imm(ir, end, -copies)};
  FOR_EACH (slack, slacks)
    if (!narrow_stretch(ir, &stretch, *slack, place)) return false;
  Node *first = stretch.first == begin ? begin : lesser(ir, stretch.first, end);
  Node *steps = greater(
      ir, plus_imm(ir, floor_div(ir, minus(ir, stretch.last, first), index_const(ir, copies)), 1),
      zero);
  Node *rest = plus(ir, first, times_imm(ir, steps, copies));
  if (first == begin) {
    run_interior(l, run, first, steps, slacks, place);
    run_borders(l, run, rest, end);
    return true;
  }
  Node *side = open_counted(l, zero, index_const(ir, 2)), *is_left = binary_imm(ir, OP_EQ, side, 0);
  run_borders(l, run, choose(ir, is_left, begin, rest), choose(ir, is_left, first, end));
  run_interior(l, run, first, choose(ir, is_left, steps, zero), slacks, place);
  close_counted(l, side);
  return true;
}

static void run_steps(Lowering *l, const Run *run, Node *from, Node *to) {
  Ir *ir = l->ir;
  if (run_split(l, run, from, to)) return;
  Node *step = lower_value(l, run->layout.step), *counter = open_counted(l, from, to);
  Node *start = plus(ir, run->lo, times(ir, counter, step));
  // A range of whole steps has no tail.
  bool is_whole = is_const(step) && known_divisor(ir, minus(ir, run->hi, run->lo)) % step->imm == 0;
  know(l, minus(ir, minus(ir, run->hi, start), is_whole ? step : index_const(ir, 1)));
  run_step(l, run, start);
  close_counted(l, counter);
}

// A size-fitted number of threads is a power of two, which spares each task a long division.
static Node *steps_over(Lowering *l, Layout layout, Node *span) {
  Ir *ir = l->ir;
  int each = layout.copies * layout.lanes;
  if (layout.threads->op != OP_SHL || layout.step != times_imm(ir, layout.threads, each))
    return ceil_div(ir, span, lower_value(l, layout.step));
  Node *rounded = plus_imm(ir, plus(ir, span, lower_value(l, layout.threads)), -1);
  return ceil_div(ir, binary(ir, OP_SHR, rounded, lower_value(l, layout.threads->args[1])),
                  index_const(ir, each));
}

void run_loop(Lowering *l, Loop loop) {
  Ir *ir = l->ir;
  Run run = {loop, layout_of(ir, loop.index), NULL, NULL, false};
  find_bounds(l, &run);
  Map seen = {.arena = l->arena};
  Nodes stored = tensors_written(l->arena, block(ir, loop.contents));
  FOR_EACH (node, loop.contents) hoist(l, &seen, &stored, *node);
  if (run.layout.spread == SPREAD_ONCE) {
    run_step(l, &run, run.lo);
    return;
  }
  Node *zero = index_const(ir, 0), *size = index_const(ir, BLOCK_STEPS);
  Node *span = is_tame(ir, minus(ir, run.hi, run.lo))
                   ? greater(ir, minus(ir, run.hi, run.lo), zero)
                   : minus(ir, greater(ir, run.hi, run.lo), run.lo);
  Node *steps = steps_over(l, run.layout, span);
  if (!loop.end_block || steps->range.hi <= BLOCK_STEPS) {
    run_steps(l, &run, zero, steps);
    if (loop.end_block) loop.end_block(l, loop.context, steps);
    return;
  }
  Node *counter = open_counted(l, zero, ceil_div(ir, steps, size));
  Node *from = times(ir, counter, size), *to = lesser(ir, plus(ir, from, size), steps);
  run_steps(l, &run, from, to);
  loop.end_block(l, loop.context, minus(ir, to, from));
  close_counted(l, counter);
}

// Names the variable that carries a `running` at the current copy of the indices around its loop.
static uint64_t running_key(Lowering *l, const Node *running, const Frame *outer) {
  uint64_t key = running->id;
  for (; outer; outer = outer->outer)
    if (outer->copies > 1) key = pair_key(l, key, (uint64_t)outer->at);
  return key;
}

static void start_running(Lowering *l, Node *loop) {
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

// A failed read gives zero, on which a `while` may never end. So in a stage each one counts its
// rounds, and now and then looks whether the launch has failed.
static Node *count_rounds(Lowering *l) {
  return l->host && l->can_fail && !l->alive ? new_variable(l, int_const(l->ir, T_U32, 0), 1)
                                             : NULL;
}

static Node *unless_failed(Lowering *l, Node *rounds, Node *condition) {
  enum { ROUNDS_PER_LOOK = 1 << 14 }; // a GPU takes microseconds to look
  Ir *ir = l->ir;
  if (l->alive) return binary(ir, OP_AND, condition, get(l, l->alive));
  if (!rounds) return condition;
  Node *round = binary_imm(ir, OP_ADD, get(l, rounds), 1), *goes_on = new_variable(l, condition, 1);
  set(l, rounds, round);
  open_scope(l);
  Node *failed = append(l, (Node){.op = OP_FAULTED, .type = T_BOOL});
  set(l, goes_on, binary(ir, OP_AND, condition, unary(ir, OP_NOT, failed)));
  close_branch(l, binary_imm(ir, OP_EQ, binary_imm(ir, OP_AND, round, ROUNDS_PER_LOOK - 1), 0));
  return get(l, goes_on);
}

// Lanes whose condition fails keep their states, and so go on failing it.
Node *lower_loop(Lowering *l, Node *pick) {
  Ir *ir = l->ir;
  Node *loop = pick->args[0];
  int count = loop->count / 2, lanes = bundle_of(l, loop).lanes;
  Node **variables = NEW(l->arena, Node *, count), **next = NEW(l->arena, Node *, count);
  for (int n = 0; n < count; n++)
    variables[n] = new_variable(l, lower_value(l, loop->args[1 + n]->args[0]), lanes);
  Node *blocks[2], *active = NULL, *rounds = count_rounds(l);
  for (int part = 0; part < 2; part++) {
    open_scope(l);
    for (int n = 0; n < count; n++) push_value(l, loop->args[1 + n], get(l, variables[n]));
    Node *condition = binary(ir, OP_AND, mask_at(l, l->frame), lower_value(l, loop->args[0]));
    if (part == 0) active = unless_failed(l, rounds, any_lane(ir, condition));
    push_frame(l, (Frame){.condition = loop->args[0], .truth = true});
    for (int n = 0; part == 1 && n < count; n++)
      next[n] = choose(ir, condition, lower_value(l, loop->args[1 + count + n]),
                       lower_value(l, loop->args[1 + n]));
    for (int n = 0; part == 1 && n < count; n++) set(l, variables[n], next[n]);
    for (int n = 0; n <= count; n++) pop_frame(l);
    blocks[part] = close_scope(l);
  }
  append(l, (Node){.op = OP_WHILE, ARGS(blocks[0], active, blocks[1])});
  for (int n = 0; n < count; n++) {
    next[n] = get(l, variables[n]);
    remember(l, make(ir, (Node){.op = OP_PICK, .type = next[n]->type, .imm = n, ARGS(loop)}),
             next[n]);
  }
  return next[pick->imm];
}

static void lower_body(Lowering *l, void *body) { lower_statements(l, body); }

static Node *lower_block(Lowering *l, Node *statements) {
  open_scope(l);
  lower_statements(l, statements);
  return close_scope(l);
}

// A `for` of the program itself, whose steps must follow each other.
static void lower_sequence(Lowering *l, Node *loop) {
  Node *index = loop->args[0], *lo = lower_value(l, lo_of(index));
  Node *counter = new_index(l->ir, index->name, lo, lower_value(l, hi_of(index)));
  if (!l->host) map_put(&l->host_nodes, counter->id, counter);
  push_value(l, index, counter);
  l->epoch++;
  Node *body = lower_block(l, loop->args[1]);
  pop_frame(l);
  append(l, (Node){.op = OP_FOR, ARGS(counter, body, loop->args[2])});
}

// A math function is a long chain of dependent instructions, and a CPU overlaps the chains of
// several copies only if their instructions alternate. Narrow integers fill a register only
// together.
static bool should_interleave(Lowering *l, Node *loop) {
  if (l->threads > 1 || l->is_cold || loop->uses & USES_LOOP ||
      layout_of(l->ir, loop->args[0]).lanes == 1)
    return false;
  for (const Frame *frame = l->frame; frame; frame = frame->outer)
    if (frame->copies > MAX_NEAR_SPACING) return false; // squares are transposed vector by vector
  Nodes nodes = all_nodes(l->arena, loop);
  FOR_EACH (node, nodes)
    if (has_trait(*node, MATH) && depends_on(*node, loop->args[0])) return true;
  return has_narrow_data(l->arena, loop->args[1], loop->args[0]);
}

static void lower_statement(Lowering *l, Node *node) {
  Node **args = node->args;
  if (node->op == OP_FOR && args[0]->count < 3) {
    lower_sequence(l, node);
  } else if (node->op == OP_FOR) {
    bool is_innermost = true;
    FOR_ARGS (inner, args[1], 0) is_innermost &= (*inner)->op != OP_FOR && (*inner)->op != OP_KEEP;
    start_running(l, node);
    bool interleaves = is_innermost && should_interleave(l, node);
    run_loop(l, (Loop){args[0], args_from(args[1], 0), is_innermost, .interleaves = interleaves,
                       .step = lower_body, .context = args[1]});
  } else if (node->op == OP_WHILE) {
    Node *rounds = count_rounds(l);
    l->epoch++;
    open_scope(l);
    lower_statements(l, args[0]);
    Node *condition = unless_failed(l, rounds, lower_value(l, args[1]));
    Node *head = close_scope(l), *body = lower_block(l, args[2]);
    append(l, (Node){.op = OP_WHILE, ARGS(head, condition, body)});
  } else if (node->op == OP_IF) {
    Node *condition = lower_value(l, args[0]), *then = lower_knowing(l, args[0], args[1]),
         *otherwise = lower_block(l, args[2]);
    append(l, (Node){.op = OP_IF, ARGS(condition, then, otherwise)});
  } else if (node->op == OP_KEEP) {
    Bundle bundle = bundle_of(l, args[0]);
    for (int p = 0; visit_point(l, &bundle, p); p++) lower_value(l, args[0]);
  } else if (node->op == OP_EXPECT) {
    prefetch_read(l, args[0]);
  } else if (node->op == OP_DESCRIBE) {
    lower_describe(l, node);
  } else if (node->op == OP_BARRIER) {
    append(l, (Node){.op = OP_BARRIER});
  } else if (node->op == OP_BLOCK) {
    lower_statements(l, node);
  } else {
    lower_host_statement(l, node);
  }
}

// Writes that stand together are one statement of the program.
void lower_statements(Lowering *l, Node *statements) {
  for (int at = 0, end; at < statements->count; at = end) {
    for (end = at; end < statements->count && statements->args[end]->op == OP_WRITE;) end++;
    if (end > at) lower_writes(l, (Nodes){statements->args + at, end - at, end - at});
    if (end == at) lower_statement(l, statements->args[end++]);
  }
}
