// Schedules a statement for a GPU whose neighbouring threads take neighbouring points. Threads that
// the points leave idle share their folds. There is a version with 16-byte accesses, for sizes and
// addresses that allow them.
#include "passes/threads.h"

// Tuned on an H100.
enum {
  STREAM_COPIES = 2, // vectors in flight for each thread and input of an elementwise stage
  STENCIL_ROWS = 4,  // rows that share their neighbours' loads
  JAMMED_POINTS = 4, // that share the loads of an operand; half as many vectors do
  TERM_COPIES = 4,   // of a fold, in flight together
  SQUARE_SIDE = 4,   // of what a thread transposes in its registers
  SQUARE_SHIFT = 4,  // the threads along each side of a transposed tile
  LIGHT_TERM = 24,   // operations, under which a fold waits for its loads
  HEAVY_POINT = 100, // and over which a point does not
  SECTOR_SHIFT = 3,  // 8 threads read a whole sector
};

// An axis along which memory runs in some access, where it does not along the threads; or NULL.
static Node *crossing_axis(Ir *ir, const Group *g, Nodes *accesses) {
  Node *each = root_of(g)->each, *found = NULL;
  Nodes reads = g->laned.count ? nodes_with_op(&ir->arena, each, OP_READ) : (Nodes){0};
  FOR_EACH (read, reads) {
    Node *other = crossing_index(ir, g, each, *read, g->laned.items[0]);
    if (position_in(g->axes, other) < 0 || (found && other != found)) continue;
    found = other;
    PUSH(&ir->arena, *accesses, *read);
  }
  return found;
}

// As many threads as cover the axis, or fewer where the last task would leave many of them idle.
static Node *fitted_shift(Threads *t, Node *axis, int each, int least) {
  Ir *ir = t->s->ir;
  Node *length = length_of(ir, axis), *shift = index_const(ir, least);
  for (int bit = least + 1; bit <= group_shift(t->s); bit++) {
    Node *idle = binary_imm(ir, OP_MOD, times_imm(ir, length, -1), (int64_t)each << bit);
    shift =
        choose(ir, binary(ir, OP_LE, times_imm(ir, idle, 7), length), index_const(ir, bit), shift);
  }
  return lesser(ir, shift, shift_for(t->s, length, each, room_in(t)));
}

static bool has_light_terms(Ir *ir, const Member *m) {
  Nodes folds = nodes_with_op(&ir->arena, everything_in(ir, m), OP_FOLD);
  FOR_EACH (fold, folds)
    if (!((*fold)->args[1]->uses & USES_LOOP) && work_in(ir, (*fold)->args[1]) > LIGHT_TERM)
      return false;
  return true;
}

// Gives the shared indices the group's topmost threads, as many as make the device busy.
static void share_terms(Scheduler *s, Group *g, Threads *t, int points, int lanes) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  int copies = knob(s->c, "column-terms", m->each, TERM_COPIES, ONE_OF(1, 2, 8));
  int busy = knob(s->c, "busy-shift", m->each, BUSY_SHIFT, ONE_OF(16, 17, 19, 20));
  Node *all = index_const(ir, group_shift(s)), *least = index_const(ir, SECTOR_SHIFT);
  if (g->laned.count) least = shift_for(s, length_of(ir, g->laned.items[0]), lanes, least);
  Node *spare = ceil_div(ir, index_const(ir, (int64_t)points << busy), points_of(ir, g->axes));
  t->kept = shift_for(s, longest_of(ir, m, g->shared), copies,
                      shift_for(s, spare, 1, minus(ir, all, least)));
  Layout layout = thread_layout(ir, g->threads, t->kept, minus(ir, all, t->kept), copies, 1);
  layout.spread = SPREAD_MASKED;
  FOR_EACH (index, g->shared) choose_layout(ir, m, *index, layout);
  write_once(ir, g, binary_imm(ir, OP_EQ, layout.offset, 0));
}

static void choose_copies(Scheduler *s, const Group *g, Nodes order, int lanes, int copies[2]) {
  Ir *ir = s->ir;
  const Member *m = root_of(g);
  bool scatters = first_write(m->each)->kind != COMBINE_SET;
  copies[0] = copies[1] = 1;
  if (everything_in(ir, m)->uses & USES_LOOP) {
    int jammed = lanes > 1;
    Nodes along = {order.items + jammed, order.count - jammed, 0};
    if (!s->is_fallback && !g->chunk && shares_operand(ir, g, along))
      copies[jammed] =
          knob(s->c, "jammed-points", m->each, JAMMED_POINTS >> jammed, ONE_OF(1, 2, 4));
    return;
  }
  if (g->sequence) return;
  // With few bytes for each point, more of them must share the arithmetic on indices.
  bool is_slight = lanes == 1 ? work_in(ir, first_write(m->each)) < LIGHT_TERM
                              : lanes == 4 && order.count > 1 &&
                                    has_narrow_data(&ir->arena, m->each, order.items[0]);
  if (order.count > 1 && (scatters || has_neighbours(ir, m->each, order.items[1])))
    copies[1] =
        knob(s->c, "rows", m->each, STENCIL_ROWS << (is_slight && !scatters), ONE_OF(1, 2, 4, 8));
  else if (work_in(ir, first_write(m->each)) < HEAVY_POINT)
    copies[0] = lanes > 1 ? STREAM_COPIES : 2 * STREAM_COPIES;
  copies[0] = knob(s->c, "vectors", m->each, copies[0], ONE_OF(1, 2, 4));
}

static Layout unrolled(Ir *ir, int copies) {
  Layout layout = register_layout(ir, copies, 1);
  layout.spread = SPREAD_MASKED;
  return layout;
}

static Nodes without(Ir *ir, Nodes list, const Node *node) {
  Nodes rest = {0};
  FOR_EACH (item, list)
    if (*item != node) PUSH(&ir->arena, rest, *item);
  return rest;
}

static int lanes_of(Scheduler *s, const Group *g) {
  int lanes = widest_lanes(s, accesses_along(s->ir, root_of(g), g->laned));
  bool is_square = crossing_axis(s->ir, g, &(Nodes){0});
  return lanes > SQUARE_SIDE && (is_square || g->shared.count) ? SQUARE_SIDE : lanes;
}

static Nodes spread(Scheduler *s, Group *g, bool is_wide) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Nodes order = order_of_axes(ir, g);
  // A stencil's threads have many registers, and a loop's may be few. Small groups pack better.
  bool is_stencil = order.count > 1 && !(m->each->uses & USES_LOOP) &&
                    has_neighbours(ir, m->each, order.items[1]);
  s = with_threads(s, g, s->target->group_threads >> (is_stencil || g->sequence));
  Threads t = {s, index_const(ir, 0)};
  // A thread takes all of a short last index, whose values then share their work.
  Node *channel = g->laned.count ? channel_of(ir, m->each) : NULL;
  if (position_in(order, channel) < 1) channel = NULL;
  order = without(ir, order, channel);
  int lanes = is_wide ? lanes_of(s, g) : 1, copies[2];
  choose_copies(s, g, order, lanes, copies);
  int points = lanes * copies[0] * copies[1] * (channel ? (int)length_of(ir, channel)->imm : 1);
  if (g->shared.count) share_terms(s, g, &t, points, lanes * copies[0]);
  FoldSites sites = folds_in(ir, m->each);
  FOR_EACH (site, sites)
    if (!(site->operand->uses & USES_LOOP))
      choose_layout(ir, m, site->chain.items[site->chain.count - 1], unrolled(ir, TERM_COPIES));
  Node *scanned = running_index(ir, m->each), *crossing = crossing_axis(ir, g, &(Nodes){0});
  if (scanned) choose_layout(ir, m, scanned, unrolled(ir, 8));
  if (crossing && crossing != channel) {
    order = joined(ir, joined(ir, g->laned, one_node(ir, crossing)),
                   without(ir, without(ir, order, crossing), g->laned.items[0]));
    copies[0] = SQUARE_SIDE / lanes;
    copies[1] = SQUARE_SIDE;
    Node *most = index_const(ir, knob(s->c, "square-shift", m->each, SQUARE_SHIFT, ONE_OF(3, 5)));
    Node *left =
        minus(ir, room_in(&t),
              shift_for(s, length_of(ir, crossing), SQUARE_SIDE, lesser(ir, most, room_in(&t))));
    t.first = shift_for(s, length_of(ir, order.items[0]), SQUARE_SIDE, left);
  } else if (order.count > 1 && !s->is_fallback) {
    t.first = fitted_shift(&t, order.items[0], lanes * copies[0],
                           lanes > 1 ? SECTOR_SHIFT : __builtin_ctz(WARP));
  }
  g->wants_narrow = (!s->is_fallback || g->chunk) && g->axes.count &&
                    (copies[1] > 1 || g->sequence || everything_in(ir, m)->uses & USES_LOOP);
  spread_axes(s, g, &t, order, lanes, copies);
  if (channel) {
    Layout whole = register_layout(ir, (int)length_of(ir, channel)->imm, 1);
    whole.spread = SPREAD_ONCE;
    g->tiles[position_in(g->axes, channel)] = whole.step;
    choose_layout(ir, m, channel, whole);
  }
  if (!g->axes.count) g->threads = 1;
  return one_node(ir, build_stage(s, g));
}

static Nodes spread_wide(Scheduler *s, Group *g) { return spread(s, g, true); }
static Nodes spread_narrow(Scheduler *s, Group *g) { return spread(s, g, false); }

// Whether the lanes of a vector take the same terms, and find them side by side.
static bool folds_vectors(Ir *ir, const Group *g) {
  const Member *m = root_of(g);
  Nodes accesses = accesses_along(ir, m, g->laned), indices = indices_in(ir, m);
  bool has_vectors = false;
  FOR_EACH (access, accesses)
    has_vectors |= (*access)->op == OP_READ && uses_any(*access, g->shared);
  FOR_EACH (index, indices)
    if (*index != g->laned.items[0] && depends_on(*index, g->laned.items[0])) return false;
  return has_vectors && !m->prelude.count && has_light_terms(ir, m) &&
         !nodes_with_op(&ir->arena, m->each, OP_LOOP).count;
}

static Node *can_widen(Scheduler *s, const Group *g) {
  Ir *ir = s->ir;
  const Member *m = root_of(g);
  int lanes = lanes_of(s, g);
  if (!g->laned.count || lanes == 1 || (s->is_fallback && !g->chunk) ||
      first_write(m->each)->kind != COMBINE_SET ||
      known_divisor(ir, lo_of(g->laned.items[0])) % lanes ||
      (everything_in(ir, m)->uses & USES_LOOP && !folds_vectors(ir, g)))
    return bool_const(ir, false);
  Nodes crossing = {0};
  crossing_axis(ir, g, &crossing);
  Node *can =
      binary(ir, OP_AND, are_aligned_along(s, m, g->laned, lanes), are_aligned(s, crossing, lanes));
  // A loop's steps wait for each other, so it takes every thread that the points can keep busy.
  Node *is_busy =
      binary(ir, OP_LE, index_const(ir, (int64_t)lanes << BUSY_SHIFT), points_of(ir, g->axes));
  return g->sequence ? binary(ir, OP_AND, can, is_busy) : can;
}

Nodes spread_points(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each;
  if (!overlap(g->laned, g->axes)) g->laned = (Nodes){0};
  // Of a transpose's two sides, the threads follow the one that is written.
  Node *written =
      g->laned.count ? crossing_index(ir, g, each, first_write(each), g->laned.items[0]) : NULL;
  if (position_in(g->axes, written) >= 0) g->laned = one_node(ir, written);
  if (!g->axes.count) g->shared = (Nodes){0};
  return branch_on_sizes(s, g, can_widen(s, g),
                         g->sequence ? "rows are aligned, and many" : "rows are aligned",
                         spread_wide, spread_narrow);
}
