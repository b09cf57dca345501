// Schedules a statement for a GPU whose neighbouring threads take neighbouring terms of its folds,
// or of its scan. The threads that a short row leaves over go to the next rows.
#include "passes/threads.h"

// Tuned on an H100.
enum {
  ROW_COPIES = 4,    // vectors that a thread holds of a row
  MIN_ROW_SHIFT = 3, // 8 threads read a whole cache line
  SHORT_ROW = 32,    // up to which the first cache makes whole lines of neighbouring rows
  SHORT_COPIES = 8,
  RAGGED_SHIFT = 2, // 4 threads with 8 terms each take most sparse rows in one step
  RAGGED_COPIES = 8,
  BLOCK_GRAIN = 8, // which is the most lanes
  LONGEST_BLOCK = 64,
  BLOCK_ROWS = 4, // share the loads of their blocks' other operand
};

typedef enum { ROWS_WIDE, ROWS_SHORT, ROWS_NARROW } Rows;

static bool is_ragged(const Group *g) {
  return g->axes.count && !root_of(g)->prelude.count && hi_of(g->shared.items[0])->uses;
}

static const FoldSite *only_fold(Ir *ir, const Member *m) {
  FoldSites sites = folds_in(ir, m->each);
  return !m->prelude.count && sites.count == 1 ? sites.items : NULL;
}

// A statement's only fold may use threads beyond those of its innermost index, along this one.
static Node *outer_of_chain(Ir *ir, const Member *m) {
  const FoldSite *site = only_fold(ir, m);
  Node *outer = site && site->chain.count > 1 ? site->chain.items[site->chain.count - 2] : NULL;
  return outer && is_rectangular(outer, joined(ir, site->around, site->chain)) ? outer : NULL;
}

// Gives the condition for being the first of those threads.
static Node *spread_chain(Scheduler *s, Group *g, Threads *t) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  const FoldSite *site = only_fold(ir, m);
  if (site && site->chain.count == 1 && hi_of(site->chain.items[0])->uses && g->axes.count == 1 &&
      site->node->op == OP_FOLD)
    m->choices.items[0].layout.spread = SPREAD_BALANCED;
  Node *outer = outer_of_chain(ir, m);
  if (!outer) return bool_const(ir, true);
  Node *most = index_const(ir, g->axes.count ? __builtin_ctz(WARP) : group_shift(s));
  Node *room = clamped(ir, minus(ir, most, t->used), 0, group_shift(s));
  Layout layout = take_threads(
      t, g->axes.count ? shift_for(s, length_of(ir, outer), 1, room) : room, 1, 1, SPREAD_STEPS);
  choose_layout(ir, m, outer, layout);
  return binary_imm(ir, OP_EQ, layout.offset, 0);
}

// Whether a byte holds several terms, as with quantised weights. Such a row is bound by its
// arithmetic.
static bool reads_packed(Ir *ir, const Group *g) {
  Nodes reads = nodes_with_op(&ir->arena, root_of(g)->each, OP_READ);
  FOR_EACH (read, reads) {
    Node *last = (*read)->args[(*read)->count - 1];
    if (type_bytes((*read)->type) == 1 && last->op == OP_DIV && uses_any(last, g->shared))
      return true;
  }
  return false;
}

// The index of a short fold inside each term, along which memory runs, as it does in a block of
// quantised weights; or NULL. A thread then takes whole blocks, each in vectors.
static Node *block_index(Ir *ir, const Group *g) {
  const Member *m = root_of(g);
  FoldSites sites = folds_in(ir, m->each);
  if (m->prelude.count || sites.count != 2) return NULL;
  const FoldSite *inner = &sites.items[1];
  Node *index = inner->chain.items[0], *length = hi_of(index);
  bool is_short = is_int(lo_of(index), 0) && is_const(length) && length->imm > 0 &&
                  length->imm <= LONGEST_BLOCK && length->imm % BLOCK_GRAIN == 0;
  return is_short && inner->node->op == OP_FOLD && inner->chain.count == 1 &&
                 overlap(inner->around, g->shared) &&
                 accesses_along(ir, m, one_node(ir, index)).count
             ? index
             : NULL;
}

// The indices along which a thread's vectors run.
static Nodes laned_terms(Ir *ir, const Group *g) {
  Node *block = block_index(ir, g);
  return block ? one_node(ir, block) : g->shared;
}

static int row_lanes(Scheduler *s, const Group *g) {
  int lanes = widest_lanes(s, accesses_along(s->ir, root_of(g), laned_terms(s->ir, g)));
  return reads_packed(s->ir, g) && !block_index(s->ir, g)
             ? knob(s->c, "packed-lanes", root_of(g)->each, 8, ONE_OF(4, 16))
             : lanes;
}

static int row_copies(const Scheduler *s, const Group *g, int lanes) {
  const Member *m = root_of(g);
  int usual =
      lanes > 4 && (m->prelude.count || reads_packed(s->ir, g)) ? ROW_COPIES / 2 : ROW_COPIES;
  return knob(s->c, "row-vectors", m->each, usual, ONE_OF(1, 2, 4, 8));
}

// The rows that a thread takes at once, to load only once an operand that they share.
static int jammed_rows(Scheduler *s, const Group *g, Rows rows) {
  const Member *m = root_of(g);
  Nodes order = innermost_first(s->ir, m->each);
  FOR_EACH (index, g->shared)
    if (!is_rectangular(*index, g->axes)) return 1; // one step would not cover both rows' ranges
  if (rows == ROWS_SHORT) return knob(s->c, "short-rows", m->each, 2, ONE_OF(1));
  int usual = block_index(s->ir, g) ? BLOCK_ROWS : reads_packed(s->ir, g) ? 2 : 1;
  return rows == ROWS_WIDE && !m->prelude.count && shares_operand(s->ir, g, order)
             ? knob(s->c, "jammed-rows", m->each, usual, ONE_OF(1, 2, 4, 8))
             : 1;
}

// A row's threads share its folds, and whatever the root computes along it.
static Nodes share(Scheduler *s, Group *g, Rows rows) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Threads t = {s, index_const(ir, 0)};
  int lanes = rows == ROWS_WIDE ? row_lanes(s, g) : 1;
  int copies = rows == ROWS_SHORT ? knob(s->c, "short-terms", m->each, SHORT_COPIES, ONE_OF(4, 16))
                                  : row_copies(s, g, lanes);
  Node *block = rows == ROWS_WIDE ? block_index(ir, g) : NULL;
  if (block) {
    Layout whole = register_layout(ir, (int)hi_of(block)->imm / lanes, lanes);
    whole.spread = SPREAD_ONCE;
    choose_layout(ir, m, block, whole);
    lanes = copies = 1;
  }
  Node *length = longest_of(ir, m, g->shared), *room = room_in(&t);
  if (rows == ROWS_SHORT) length = lesser(ir, length, index_const(ir, SHORT_ROW));
  Node *shift = shift_for(s, length, copies * lanes, room);
  if (rows != ROWS_SHORT)
    shift = greater(ir, shift, shift_for(s, length, lanes, index_const(ir, MIN_ROW_SHIFT)));
  // Where rows are many, a subgroup takes each, and needs no barrier.
  if (!m->prelude.count && rows != ROWS_SHORT && !g->chunk) {
    Node *spare = ceil_div(
        ir,
        index_const(ir, 1 << knob(s->c, "busy-shift", m->each, BUSY_SHIFT + 1, ONE_OF(17, 18, 30))),
        points_of(ir, g->axes));
    shift = lesser(ir, shift,
                   greater(ir, shift_for(s, spare, 1, room), index_const(ir, __builtin_ctz(WARP))));
  }
  if (is_ragged(g)) {
    shift = index_const(ir, knob(s->c, "ragged-shift", m->each, RAGGED_SHIFT, ONE_OF(1, 3, 4)));
    copies = knob(s->c, "ragged-terms", m->each, RAGGED_COPIES, ONE_OF(2, 4, 16));
  }
  if (!g->axes.count && !outer_of_chain(ir, m)) shift = room;
  bool is_held = rows == ROWS_SHORT || (rows == ROWS_WIDE && m->prelude.count);
  Layout along = take_threads(&t, shift, copies, lanes,
                              is_held     ? SPREAD_ONCE
                              : lanes > 1 ? SPREAD_STEPS
                                          : SPREAD_MASKED);
  FOR_EACH (index, g->shared) choose_layout(ir, m, *index, along);
  int jammed = jammed_rows(s, g, rows);
  g->wants_narrow = rows == ROWS_SHORT || jammed > 1;
  write_once(ir, g,
             binary(ir, OP_AND, binary_imm(ir, OP_EQ, along.offset, 0), spread_chain(s, g, &t)));
  spread_axes(s, g, &t, innermost_first(ir, m->each), 1, (int[]){jammed, 1});
  return one_node(ir, build_stage(s, g));
}

static Nodes share_wide(Scheduler *s, Group *g) { return share(s, g, ROWS_WIDE); }
static Nodes share_short(Scheduler *s, Group *g) { return share(s, g, ROWS_SHORT); }
static Nodes share_narrow(Scheduler *s, Group *g) { return share(s, g, ROWS_NARROW); }

// The condition for no row to have more elements than that.
static Node *fits_in(Ir *ir, const Group *g, int64_t most) {
  const Member *m = root_of(g);
  FOR_EACH (index, g->shared)
    if (lo_of(*index)->uses || hi_of(*index)->uses ||
        !is_exactly_bounded(ir, *index, indices_in(ir, m)))
      return bool_const(ir, false);
  return binary_imm(ir, OP_LE, longest_of(ir, m, g->shared), most);
}

static Nodes share_unaligned(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  if (s->is_fallback || !g->axes.count || g->chunk) return share_narrow(s, g);
  return branch_on_rare_sizes(s, g, fits_in(ir, g, SHORT_ROW),
                              arena_printf(&ir->arena, "rows have at most %d terms", SHORT_ROW),
                              share_short, share_narrow);
}

static Node *are_rows_aligned(Scheduler *s, const Group *g, int lanes) {
  Nodes laned = laned_terms(s->ir, g);
  bool can = lanes > 1 && !s->is_fallback;
  FOR_EACH (index, laned) can &= known_divisor(s->ir, lo_of(*index)) % lanes == 0;
  return can ? are_aligned_along(s, root_of(g), laned, lanes) : bool_const(s->ir, false);
}

Nodes spread_rows(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  s = with_threads(s, g, s->target->group_threads);
  if (is_ragged(g)) return share_narrow(s, g);
  int lanes = row_lanes(s, g);
  Node *is_wide = are_rows_aligned(s, g, lanes);
  if (m->prelude.count)
    is_wide = binary(ir, OP_AND, is_wide,
                     fits_in(ir, g, (int64_t)g->threads * lanes * row_copies(s, g, lanes)));
  return branch_on_sizes(s, g, is_wide,
                         m->prelude.count ? "rows are aligned and fit in registers"
                                          : "rows are aligned",
                         share_wide, share_unaligned);
}

// All of a group's threads must take the same steps, so an axis that the range follows gets none.
static Nodes scan(Scheduler *s, Group *g, int lanes) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Threads t = {s, index_const(ir, 0)};
  Nodes order = {0}, all = innermost_first(ir, m->each);
  FOR_EACH (axis, all)
    if (position_in(g->axes, *axis) >= 0 && !depends_on(g->shared.items[0], *axis))
      PUSH(&ir->arena, order, *axis);
  int copies = knob(s->c, "scan-vectors", m->each, lanes > 1 ? 2 : ROW_COPIES, ONE_OF(1, 2, 4));
  Node *shift = room_in(&t);
  if (order.count) shift = shift_for(s, longest_of(ir, m, g->shared), copies * lanes, shift);
  choose_layout(ir, m, g->shared.items[0], take_threads(&t, shift, copies, lanes, SPREAD_MASKED));
  g->wants_narrow = lanes > 1;
  spread_axes(s, g, &t, order, 1, (int[]){1, 1});
  return one_node(ir, build_stage(s, g));
}

static Nodes scan_wide(Scheduler *s, Group *g) {
  return scan(s, g, widest_lanes(s, accesses_along(s->ir, root_of(g), g->shared)));
}

static Nodes scan_narrow(Scheduler *s, Group *g) { return scan(s, g, 1); }

Nodes spread_scan(Scheduler *s, Group *g) {
  s = with_threads(s, g, s->target->group_threads);
  int lanes = widest_lanes(s, accesses_along(s->ir, root_of(g), g->shared));
  return branch_on_sizes(s, g, are_rows_aligned(s, g, lanes), "rows are aligned", scan_wide,
                         scan_narrow);
}
