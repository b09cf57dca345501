// Loops over laid-out indices: their bounds, their steps, and the borders around their interior.
#include "passes/lower.h"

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
    if (node->op != OP_AFTER && node->op != OP_EXPECT)
      FOR_ARGS (arg, node, 0) hoist(l, seen, stored, *arg);
    return;
  }
  Bundle bundle = bundle_of(l, node);
  for (int p = 0; visit_point(l, &bundle, p); p++) lower_value(l, node);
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
  Interior interior = find_interior(l, &run->loop);
  l->frame->has_borders = interior.has_borders;
  if (!interior.slacks.count) {
    meet_step(l, &run->loop);
    run->loop.step(l, run->loop.context);
    pop_frame(l);
    return;
  }
  Node *is_inside = bool_const(ir, true);
  open_scope(l);
  FOR_EACH (slack, interior.slacks) {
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

static void run_interior(Lowering *l, const Run *run, Node *first, Node *steps, Interior interior,
                         Node *place) {
  Ir *ir = l->ir;
  Node *counter = open_counted(l, index_const(ir, 0), steps);
  Node *at = plus(ir, first, times_imm(ir, counter, run->layout.copies));
  FOR_EACH (slack, interior.slacks) know(l, canonical(ir, replace(ir, *slack, place, at)));
  bind_index(l, run, plus(ir, run->lo, times(ir, at, run->layout.stride)), run->layout.copies);
  l->frame->has_borders = interior.has_borders;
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
  Interior interior = find_interior(l, &run->loop);
  pop_frame(l);
  l->scope->facts = facts;
  l->stamp++;
  if (!interior.slacks.count || !is_tame(ir, minus(ir, run->hi, run->lo))) return false;
  if (is_whole)
    PUSH(l->arena, interior.slacks, minus(ir, minus(ir, run->hi, start), run->layout.step));
  Stretch stretch = {begin, plus_imm(ir, end, -copies)};
  FOR_EACH (slack, interior.slacks)
    if (!narrow_stretch(ir, &stretch, *slack, place)) return false;
  Node *first = stretch.first == begin ? begin : lesser(ir, stretch.first, end);
  Node *steps = greater(
      ir, plus_imm(ir, floor_div(ir, minus(ir, stretch.last, first), index_const(ir, copies)), 1),
      zero);
  Node *rest = plus(ir, first, times_imm(ir, steps, copies));
  if (first == begin) {
    run_interior(l, run, first, steps, interior, place);
    run_borders(l, run, rest, end);
    return true;
  }
  Node *side = open_counted(l, zero, index_const(ir, 2)), *is_left = binary_imm(ir, OP_EQ, side, 0);
  run_borders(l, run, choose(ir, is_left, begin, rest), choose(ir, is_left, first, end));
  run_interior(l, run, first, choose(ir, is_left, steps, zero), interior, place);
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
  FOR_EACH (node, loop.contents)
    if (!l->gate.write) hoist(l, &seen, &stored, *node);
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
