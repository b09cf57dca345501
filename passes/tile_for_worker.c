// Schedules a group for the workers of a megakernel. There a stage is short, and its time is that
// of its slowest thread. So each statement is a stage, spread over as many threads as it can use,
// with all of a thread's loads in flight at once. To keep the whole small, a stage has one version,
// and what that assumes of the sizes goes into the compilation's Residence.
#include "passes/threads.h"

// Tuned on an H100, which runs 132 workers.
enum {
  ALL_THREADS = 1 << 16, // about as many as all the workers have
  MANY_TASKS = 1 << 10,  // past which a launch of its own, with more threads, is faster
  STREAMED_ROW = 256,    // the terms of a row whose loads keep memory busy
  LONG_FOLD = 1 << 13,   // which workers share, rather than each taking all of it
  LONG_ROW = 1 << 16,
  LIGHT_WORK = 12,  // operations
  COLUMN_SHIFT = 3, // 8 threads read a whole sector
  ROW_COPIES = 4,
  THREAD_TERMS = 256, // at most
  RAGGED_SHIFT = 3,
};

static void add_condition(Ir *ir, Node **all, Node *condition) {
  *all = *all ? binary(ir, OP_AND, *all, condition) : condition;
}

// What changes from step to step of a loop cannot be tested before the launch.
void prefer_sizes(Scheduler *s, Node *condition) {
  if (!condition->uses && !condition->free_count)
    add_condition(s->ir, &s->c->residence.prefers, condition);
}

bool assume_of_sizes(Scheduler *s, Node *condition) {
  if (is_const(condition)) return condition->imm;
  if (s->c->residence.is_general || condition->uses || condition->free_count) return false;
  add_condition(s->ir, &s->c->residence.needs, condition);
  return true;
}

// The threads are all handed out, so what is left is the axes and the stage itself.
static Nodes finish(Scheduler *s, Group *g, Threads *t, Nodes order, int copies, Node *streams) {
  Ir *ir = s->ir;
  spread_axes(s, g, t, order, 1, (int[]){copies, 1});
  Node *stage = build_stage(s, g);
  prefer_sizes(s, binary(ir, OP_OR, streams,
                         binary_imm(ir, OP_LE, points_of(ir, indices_of(stage)), MANY_TASKS)));
  return one_node(ir, stage);
}

// Gives the condition for being the first of the threads that now share the folds.
static Node *share_folds(Scheduler *s, Member *m, Nodes indices, Layout layout) {
  Ir *ir = s->ir;
  Node *is_short =
      s->is_whole ? bool_const(ir, true) : binary_imm(ir, OP_LE, weight_of(ir, m), LONG_ROW);
  bool is_bounded = true;
  FOR_EACH (index, indices) is_bounded &= is_exactly_bounded(ir, *index, indices_in(ir, m));
  prefer_sizes(s, is_short);
  layout.spread = is_bounded && assume_of_sizes(s, is_short) ? SPREAD_FEW : SPREAD_STEPS;
  if (is_bounded && longest_of(ir, m, indices)->range.hi <= layout.step->range.lo)
    layout.spread = SPREAD_ONCE;
  FOR_EACH (index, indices) choose_layout(s->ir, m, *index, layout);
  return binary_imm(s->ir, OP_EQ, layout.offset, 0);
}

static Nodes share_points(Scheduler *s, Group *g, Nodes order) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  bool is_light = work_in(ir, first_write(m->each)) <= 4 * LIGHT_WORK;
  int copies = knob(s->c, "vectors", m->each, is_light && order.count > 1 ? 2 : 1, ONE_OF(1, 2, 4));
  if (!g->axes.count) g->threads = 1;
  Threads t = {s, index_const(ir, 0)};
  return finish(s, g, &t, order, copies, bool_const(ir, false));
}

static int assume_lanes(Scheduler *s, Group *g, Nodes folds) {
  Ir *ir = s->ir;
  Nodes accesses = accesses_along(ir, root_of(g), folds);
  int lanes = widest_lanes(s, accesses);
  FOR_EACH (index, folds)
    if (known_divisor(ir, lo_of(*index)) % lanes || hi_of(*index)->uses) return 1;
  return accesses.count && assume_of_sizes(s, are_aligned(s, accesses, lanes)) ? lanes : 1;
}

// A statement's only fold may spread its last two indices. Gives the outer of those, or NULL.
static Node *outer_index(Ir *ir, Node *each) {
  FoldSites sites = folds_in(ir, each);
  Nodes chain = sites.items[0].chain;
  Node *outer = sites.count == 1 && chain.count > 1 ? chain.items[chain.count - 2] : NULL;
  bool is_plain = outer && !lo_of(outer)->uses && !hi_of(outer)->uses &&
                  is_rectangular(chain.items[chain.count - 1], chain);
  return is_plain ? outer : NULL;
}

// All of a worker's threads share the folds of one scalar, or of one chunk of it; or, where those
// are as few as chunks are, each subgroup takes them all, and needs no barrier.
static Nodes share_scalar(Scheduler *s, Group *g, Nodes folds) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Node *outer = outer_index(ir, m->each), *all = index_const(ir, group_shift(s)),
       *none = index_const(ir, 0);
  int copies = work_in(ir, folds_in(ir, m->each).items[0].operand) <= LIGHT_WORK ? 4 : 2;
  Node *length = longest_of(ir, m, folds);
  Node *shift = outer ? shift_for(s, length, 1, all) : all;
  bool is_few = !g->axes.count && !outer && length->range.hi <= (int64_t)copies * WARP;
  if (is_few) shift = index_const(ir, __builtin_ctz(WARP));
  if (outer) copies = 2;
  share_folds(s, m, folds, thread_layout(ir, g->threads, shift, none, outer ? 1 : copies, 1));
  if (outer)
    share_folds(
        s, m, one_node(ir, outer),
        in_runs(ir, thread_layout(ir, g->threads, minus(ir, all, shift), shift, copies, 1)));
  Node *thread = thread_number(ir, g->threads);
  m->each = only_when(ir, m->each, binary_imm(ir, OP_EQ, thread, 0));
  return finish(s, g, &(Threads){s, all}, g->axes, 1, bool_const(ir, false));
}

// Memory runs along the folds. A row gets a subgroup at most, unless the rows are too few for that
// to keep the workers busy.
static Nodes share_rows(Scheduler *s, Group *g, Nodes folds) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Node *outer = outer_index(ir, m->each);
  int lanes = assume_lanes(s, g, folds), sums = folds_in(ir, m->each).count;
  int rows = lanes > 1 && shares_operand(ir, g, innermost_first(ir, m->each))
                 ? knob(s->c, "jammed-rows", m->each, 1, ONE_OF(1, 2, 4))
                 : 1;
  int copies = knob(s->c, "row-vectors", m->each, ROW_COPIES / rows, ONE_OF(1, 2, 4));
  int terms = knob(s->c, "row-terms", m->each, THREAD_TERMS, ONE_OF(32, 64, 128, 256)) / rows /
              (sums > 1 ? 2 : 1);
  Threads t = {s, index_const(ir, 0)};
  Node *spare = floor_div(ir, index_const(ir, (int64_t)ALL_THREADS * rows), points_of(ir, g->axes));
  Node *most =
      greater(ir, shift_for(s, spare, 1, room_in(&t)), index_const(ir, __builtin_ctz(WARP)));
  most = greater(ir, most, shift_for(s, weight_of(ir, m), terms, room_in(&t)));
  Node *length = longest_of(ir, m, folds);
  Node *shift = shift_for(s, length, outer ? lanes : copies * lanes, most);
  if (!outer && lanes > 1)
    shift = greater(ir, shift, shift_for(s, length, lanes, index_const(ir, 3)));
  if (hi_of(folds.items[0])->uses) {
    shift = index_const(ir, RAGGED_SHIFT);
    prefer_sizes(s, bool_const(ir, false)); // one very long row would hold up every worker
  }
  Node *is_first =
      share_folds(s, m, folds, take_threads(&t, shift, outer ? 1 : copies, lanes, SPREAD_STEPS));
  if (outer) {
    Node *room = clamped(ir, minus(ir, most, t.used), 0, group_shift(s));
    Node *lines = longest_of(ir, m, one_node(ir, outer));
    Layout layout = take_threads(&t, shift_for(s, lines, copies, room), copies, 1, SPREAD_STEPS);
    is_first = binary(ir, OP_AND, is_first, share_folds(s, m, one_node(ir, outer), layout));
  }
  m->each = only_when(ir, m->each, is_first);
  Node *streams = binary(ir, OP_LE, index_const(ir, STREAMED_ROW), weight_of(ir, m));
  return finish(s, g, &t, innermost_first(ir, m->each), rows,
                lanes > 1 ? streams : bool_const(ir, false));
}

// Memory runs across the folds. A few threads take neighbouring columns, and the rest their terms.
static Nodes share_columns(Scheduler *s, Group *g, int shift) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Threads t = {s, index_const(ir, 0), index_const(ir, group_shift(s) - shift)};
  Layout along = thread_layout(ir, g->threads, t.kept, index_const(ir, shift),
                               ROW_COPIES << (shift - COLUMN_SHIFT), 1);
  m->each = only_when(ir, m->each, share_folds(s, m, shared_folds(ir, m->each), along));
  return finish(s, g, &t, order_of_axes(ir, g), 1, bool_const(ir, false));
}

static Nodes share_few_columns(Scheduler *s, Group *g) { return share_columns(s, g, COLUMN_SHIFT); }
static Nodes share_many_columns(Scheduler *s, Group *g) {
  return share_columns(s, g, COLUMN_SHIFT + 1);
}

static Nodes tile_columns(Scheduler *s, Group *g) {
  int few = ALL_THREADS / g->threads << COLUMN_SHIFT;
  return branch_on_sizes(s, g, binary_imm(s->ir, OP_LE, points_of(s->ir, g->axes), few),
                         arena_printf(&s->ir->arena, "there are at most %d columns", few),
                         share_few_columns, share_many_columns);
}

static Nodes tile_statement(Scheduler *s, Node *each) {
  Ir *ir = s->ir;
  each = with_sums_together(ir, each);
  Group g = single_group(s->c, each);
  g.threads = s->target->group_threads;
  if (find_contraction(ir, each, g.axes, &(Contraction){0})) prefer_sizes(s, bool_const(ir, false));
  Nodes laned = choose_lanes(ir, &g, each, WARP);
  bool is_across = overlap(laned, g.axes);
  if (is_across) g.laned = laned;
  bool can_share = g.axes.count == indices_of(each).count && !running_index(ir, each);
  Nodes folds = can_share ? shared_folds(ir, each) : (Nodes){0};
  if (folds.count && (s->is_fallback || !g.axes.count)) return share_scalar(s, &g, folds);
  if (folds.count && !is_across) return share_rows(s, &g, folds);
  // The threads of a fold must take the same steps, or be of one subgroup.
  FOR_EACH (index, folds)
    can_share &= is_rectangular(*index, g.axes) && guess_length(ir, *index) >= WARP;
  if (folds.count && can_share) return tile_columns(s, &g);
  if (each->uses & USES_LOOP || g.axes.count < indices_of(each).count)
    prefer_sizes(s, binary_imm(ir, OP_LE, weight_of(ir, root_of(&g)), STREAMED_ROW));
  return share_points(s, &g, order_of_axes(ir, &g));
}

static Nodes tile_all(Scheduler *s, Nodes statements) {
  Nodes stages = {0};
  FOR_EACH (each, statements) stages = joined(s->ir, stages, tile_statement(s, *each));
  return stages;
}

static Nodes tile_whole(Scheduler *s, Group *g) {
  Scheduler whole = *s;
  whole.is_whole = true;
  return tile_statement(&whole, root_of(g)->each);
}

static Nodes tile_in_chunks(Scheduler *s, Group *g) {
  return tile_all(s, split_folds(s, root_of(g)->each));
}

static Nodes tile_scalar(Scheduler *s, Node *each) {
  Ir *ir = s->ir;
  Group g = single_group(s->c, each);
  Scheduler scalar = *s;
  scalar.is_fallback = true;
  Node *is_long = binary(ir, OP_LT, index_const(ir, LONG_FOLD), weight_of(ir, root_of(&g)));
  return branch_on_sizes(&scalar, &g, is_long,
                         arena_printf(&ir->arena, "there are over %d terms", LONG_FOLD),
                         tile_in_chunks, tile_whole);
}

// A softmax that ends the group is one online fold, which spares the waits for its peak and total.
static Nodes with_online_root(Ir *ir, const Group *g) {
  Nodes statements = statements_of(ir, g);
  for (int first = g->members.count - 2; first >= 0; first--) {
    Group tail = *g;
    tail.members.items += first;
    tail.members.count -= first;
    Node *online = fold_online(ir, &tail);
    if (online) return joined(ir, (Nodes){statements.items, first, 0}, one_node(ir, online));
  }
  return statements;
}

Nodes tile_for_worker(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Nodes statements = merge_softmax_in(s->c, with_online_root(ir, g)), stages = {0};
  FOR_EACH (each, statements) {
    bool is_scalar = !indices_of(*each).count && split_folds(s, *each).count > 1;
    stages = joined(ir, stages, (is_scalar ? tile_scalar : tile_statement)(s, *each));
  }
  return stages;
}
