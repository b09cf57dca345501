// Schedules a group for a GPU. Neighbouring threads take neighbouring elements, and the threads
// that a short index leaves over go to the next one, so one version serves short rows and long
// ones.
//
// - Members that give one value for each row are kept in the registers of the row's threads.
// - A stencil's members are inlined if that stays small, and else held as tiles in shared memory.
// - Each stage has a version with 16-byte accesses, for sizes and addresses that allow them.
#include "passes/threads.h"

#include <math.h>

// Tuned on an H100.
enum {
  ROW_COPIES = 4,    // vectors that a thread holds of a row
  STREAM_COPIES = 2, // vectors in flight for each thread and input of an elementwise stage
  STENCIL_ROWS = 4,  // rows that share their neighbours' loads
  MIN_ROW_SHIFT = 3, // 8 threads read a whole cache line
  RAGGED_SHIFT = 2,  // 4 threads with 8 terms each take most sparse rows in one step
  RAGGED_COPIES = 8,

  HALO_COLUMNS = 64,
  HALO_ROWS = 16,
};

// The scheduler, with as many threads in a group as this stage is to have.
static Scheduler *with_threads(Scheduler *s, Group *g) {
  Arena *arena = &s->ir->arena;
  Scheduler *own = arena_copy(arena, s, sizeof *s);
  Target *target = arena_copy(arena, s->target, sizeof *target);
  own->target = target;
  g->threads = target->group_threads =
      knob(s->c, "threads", root_of(g)->each, target->group_threads, ONE_OF(64, 128, 512));
  return own;
}

// Each thread computes its own points whole.
static Nodes spread_points(Scheduler *s, Group *g, bool is_wide) {
  s = with_threads(s, g);
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Nodes order = joined(ir, g->laned, (Nodes){0}), rest = innermost_first(ir, m->each);
  FOR_EACH (index, rest)
    if (position_in(order, *index) < 0 && position_in(g->axes, *index) >= 0)
      PUSH(&ir->arena, order, *index);
  bool is_light = !(m->each->uses & USES_LOOP),
       scatters = first_write(m->each)->kind != COMBINE_SET;
  int lanes = is_wide ? widest_lanes(s, accesses_along(ir, m, g->laned)) : 1, copies[2] = {1, 1};
  if (is_light && order.count > 1 && (scatters || has_neighbours(ir, m->each, order.items[1])))
    copies[1] = knob(s->c, "rows", m->each, STENCIL_ROWS, ONE_OF(1, 2, 8));
  else if (is_light && work_in(ir, first_write(m->each)) < 100)
    copies[0] = is_wide ? STREAM_COPIES : 2 * STREAM_COPIES;
  if (is_light) copies[0] = knob(s->c, "vectors", m->each, copies[0], ONE_OF(1, 2, 4));
  FoldSites sites = folds_in(ir, m->each);
  FOR_EACH (site, sites)
    if (!(site->operand->uses & USES_LOOP))
      choose_layout(ir, m, site->chain.items[site->chain.count - 1],
                    register_layout(ir, ROW_COPIES, 1));
  spread_axes(s, g, &(Threads){s, index_const(ir, 0)}, order, lanes, copies);
  if (!g->axes.count) g->threads = 1;
  return one_node(ir, build_stage(s, g));
}

static Nodes spread_wide_points(Scheduler *s, Group *g) { return spread_points(s, g, true); }
static Nodes spread_narrow_points(Scheduler *s, Group *g) { return spread_points(s, g, false); }

static Node *row_length(Scheduler *s, const Group *g) {
  Node *length = index_const(s->ir, 1);
  Nodes all = indices_in(s->ir, root_of(g));
  FOR_EACH (index, g->laned) length = greater(s->ir, length, longest_range(s->ir, *index, all));
  return length;
}

static bool is_ragged(const Group *g) {
  return g->axes.count && !root_of(g)->prelude.count && hi_of(g->laned.items[0])->uses;
}

// A statement's only fold may use threads beyond those of its innermost index. Gives the condition
// for being the first of them.
static Node *spread_chain(Scheduler *s, Group *g, Threads *t) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  FoldSites sites = folds_in(ir, m->each);
  if (m->prelude.count || sites.count != 1) return bool_const(ir, true);
  Nodes chain = sites.items[0].chain;
  if (chain.count == 1 && hi_of(chain.items[0])->uses && g->axes.count == 1 &&
      sites.items[0].node->op == OP_FOLD)
    m->choices.items[0].layout.spread = SPREAD_BALANCED;
  Node *outer = chain.count > 1 ? chain.items[chain.count - 2] : NULL;
  if (!outer || !is_rectangular(outer, joined(ir, sites.items[0].around, chain)))
    return bool_const(ir, true);
  Node *most = index_const(ir, g->axes.count ? __builtin_ctz(WARP) : group_shift(s));
  Node *room = clamped(ir, minus(ir, most, t->used), 0, group_shift(s));
  Layout layout = take_threads(
      t, g->axes.count ? shift_for(s, length_of(ir, outer), 1, room) : room, 1, 1, SPREAD_STEPS);
  choose_layout(ir, m, outer, layout);
  return binary_imm(ir, OP_EQ, layout.offset, 0);
}

static int row_copies(const Scheduler *s, const Member *m, int lanes) {
  int usual = lanes > 4 && m->prelude.count ? ROW_COPIES / 2 : ROW_COPIES;
  return knob(s->c, "row-vectors", m->each, usual, ONE_OF(1, 2, 4, 8));
}

// A row's threads share its folds, and whatever the root computes along it.
static Nodes spread_rows(Scheduler *s, Group *g, bool is_wide) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  Threads t = {s, index_const(ir, 0)};
  int lanes = is_wide ? widest_lanes(s, accesses_along(ir, m, g->laned)) : 1;
  int copies = row_copies(s, m, lanes);
  Node *length = row_length(s, g), *room = room_in(&t);
  Node *shift = greater(ir, shift_for(s, length, copies * lanes, room),
                        shift_for(s, length, lanes, index_const(ir, MIN_ROW_SHIFT)));
  if (is_ragged(g)) {
    shift = index_const(ir, knob(s->c, "ragged-shift", m->each, RAGGED_SHIFT, ONE_OF(1, 3, 4)));
    copies = knob(s->c, "ragged-terms", m->each, RAGGED_COPIES, ONE_OF(2, 4, 16));
  }
  FoldSites sites = folds_in(ir, m->each);
  bool has_outer = sites.count == 1 && sites.items[0].chain.count > 1 &&
                   is_rectangular(sites.items[0].chain.items[sites.items[0].chain.count - 2],
                                  sites.items[0].chain);
  if (!g->axes.count && !has_outer) shift = room;
  Layout along = take_threads(&t, shift, copies, lanes,
                              is_wide && m->prelude.count ? SPREAD_ONCE : SPREAD_STEPS);
  FOR_EACH (index, g->laned) choose_layout(ir, m, *index, along);
  Node *is_first =
      binary(ir, OP_AND, binary_imm(ir, OP_EQ, along.offset, 0), spread_chain(s, g, &t));
  m->prelude = args_from(only_when(ir, block(ir, m->prelude), is_first), 0);
  if (!overlap(g->laned, indices_of(m->each))) m->each = only_when(ir, m->each, is_first);
  spread_axes(s, g, &t, innermost_first(ir, m->each), 1, (int[]){1, 1});
  return one_node(ir, build_stage(s, g));
}

static Nodes spread_wide_rows(Scheduler *s, Group *g) { return spread_rows(s, g, true); }
static Nodes spread_narrow_rows(Scheduler *s, Group *g) { return spread_rows(s, g, false); }

static Nodes tile_rows(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Member *m = root_of(g);
  s = with_threads(s, g);
  if (is_ragged(g)) return spread_narrow_rows(s, g);
  Nodes accesses = accesses_along(ir, m, g->laned);
  int lanes = widest_lanes(s, accesses);
  bool starts_aligned = lanes > 1 && !s->is_fallback;
  FOR_EACH (index, g->laned) starts_aligned &= known_divisor(ir, lo_of(*index)) % lanes == 0;
  Node *is_wide = starts_aligned ? are_aligned(s, accesses, lanes) : bool_const(ir, false);
  if (m->prelude.count) {
    int64_t most = (int64_t)s->target->group_threads * lanes * row_copies(s, m, lanes);
    FOR_EACH (index, g->laned)
      if (lo_of(*index)->uses || hi_of(*index)->uses ||
          !is_exactly_bounded(ir, *index, indices_in(ir, m)))
        is_wide = bool_const(ir, false);
    is_wide = binary(ir, OP_AND, is_wide, binary_imm(ir, OP_LE, row_length(s, g), most));
  }
  return branch_on_sizes(s, g, is_wide,
                         m->prelude.count ? "rows are aligned and fit in registers"
                                          : "rows are aligned",
                         spread_wide_rows, spread_narrow_rows);
}

static Nodes tile_alone(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each;
  if (each->imm) return tile_scatter(s, g);
  Nodes stages = s->is_fallback ? (Nodes){0} : tile_contraction(s, g);
  if (stages.count) return stages;
  g->laned = choose_lanes(ir, g, each, WARP);
  bool along_folds = !overlap(g->laned, indices_of(each)) &&
                     g->axes.count == indices_of(each).count && !running_index(ir, each);
  Nodes shared = along_folds ? shared_folds(ir, each) : (Nodes){0};
  if (shared.count) {
    g->laned = shared;
    return tile_rows(s, g);
  }
  if (!overlap(g->laned, g->axes)) g->laned = (Nodes){0};
  Nodes accesses = accesses_along(ir, root_of(g), g->laned);
  int lanes = widest_lanes(s, accesses);
  bool can_widen =
      g->laned.count && lanes > 1 && !s->is_fallback && first_write(each)->kind == COMBINE_SET &&
      known_divisor(ir, lo_of(g->laned.items[0])) % lanes == 0 && !(each->uses & USES_LOOP);
  return branch_on_sizes(s, g, can_widen ? are_aligned(s, accesses, lanes) : bool_const(ir, false),
                         "rows are aligned", spread_wide_points, spread_narrow_points);
}

// Makes one member of statements that each give a value for each row, and the root that reads them.
static bool keep_rows(Scheduler *s, Group *g, Nodes statements) {
  Ir *ir = s->ir;
  Node *root = statements.items[statements.count - 1];
  Member kept = {.each = root, .ties = root_of(g)->ties};
  Map values = {.arena = &ir->arena};
  Nodes laned = {0};
  if (first_write(root)->kind != COMBINE_SET || running_index(ir, root) ||
      indices_of(root).count > g->axes.count + 1)
    return false;
  FOR_EACH (statement, statements) {
    const Member *m = g->members.items;
    while (m < root_of(g) && !same_nodes(indices_of(m->each), indices_of(*statement))) m++;
    Node *each = *statement, *writes = each->args[0];
    Nodes axes = {0};
    FOR_ARGS (index, each, 1) PUSH(&ir->arena, axes, tie_of(m, *index).axis);
    if (each != root && (position_in(axes, NULL) >= 0 || axes.count != g->axes.count)) return false;
    // Every thread of the row reads the old value, and might do so after the first has stored.
    if (each != root && overlap(tensors_read(&ir->arena, each), tensors_written(&ir->arena, each)))
      return false;
    if (each != root) writes = substitute(ir, writes, axes.count, each->args + 1, axes.items);
    Nodes reads = nodes_with_op(&ir->arena, writes, OP_READ);
    Map inlined = {.arena = &ir->arena};
    FOR_EACH (read, reads) {
      Node *write = map_get(&values, tensor_of(*read)->id);
      if (write && !same_nodes(subscripts_of(write), subscripts_of(*read))) return false;
      if (write) map_put(&inlined, (*read)->id, value_of(write));
    }
    Nodes own = shared_folds(
        ir, new_each(ir, each == root ? indices_of(root) : axes, args_from(writes, 0), each->loc));
    if (each == root && own.count && indices_of(root).count > g->axes.count) return false;
    laned = joined(ir, laned, own);
    writes = rewrite_with(ir, writes, &inlined, NULL, NULL);
    if (each == root) kept.each = with_arg(ir, root, 0, writes);
    for (int n = 0; each != root && n < writes->count; n++) {
      Node *write = writes->args[n];
      map_put(&values, tensor_of(write)->id, write);
      PUSH(&ir->arena, kept.prelude, make(ir, (Node){.op = OP_KEEP, ARGS(value_of(write))}));
      if (position_in(g->locals, tensor_of(write)) < 0) PUSH(&ir->arena, kept.prelude, write);
    }
  }
  FOR_ARGS (index, root, 1)
    if (position_in(g->axes, *index) < 0) PUSH(&ir->arena, laned, *index);
  Group rows = {.axes = g->axes,
                .threads = g->threads,
                .laned = laned,
                .fused = statements_of(ir, g),
                .fused_locals = g->locals};
  PUSH(&ir->arena, rows.members, kept);
  // Threads run along the rows only if memory does.
  if (!laned.count || !accesses_along(ir, &kept, laned).count) return false;
  *g = rows;
  return true;
}

// Each member spreads its own region of the tile over the whole group.
static Nodes share_tiles(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Nodes order = innermost_first(ir, root_of(g)->each), inner = {0};
  g->tiles = NEW(&ir->arena, Node *, g->axes.count);
  FOR_EACH (axis, order) {
    if (position_in(g->axes, *axis) < 0) continue;
    int64_t size = inner.count > 1     ? 1
                   : inner.count       ? HALO_ROWS
                   : g->axes.count > 1 ? HALO_COLUMNS
                                       : HALO_COLUMNS * HALO_ROWS;
    g->tiles[position_in(g->axes, *axis)] = index_const(ir, size);
    PUSH(&ir->arena, inner, *axis);
  }
  double bytes = 0;
  FOR_EACH (m, g->members) {
    Threads t = {s, index_const(ir, 0)};
    double elements = 1;
    for (int n = 0; n < inner.count; n++) {
      FOR_ARGS (index, m->each, 1) {
        Tie tie = tie_of(m, *index);
        if (tie.axis != inner.items[n]) continue;
        elements *=
            (double)(g->tiles[position_in(g->axes, tie.axis)]->imm + tie.after - tie.before);
        Node *shift = n || inner.count == 1 ? room_in(&t) : index_const(ir, __builtin_ctz(WARP));
        if (n < 2) choose_layout(ir, m, *index, take_threads(&t, shift, 1, 1, SPREAD_STEPS));
      }
    }
    FOR_ARGS (index, m->each, 1) {
      Node *length = length_of(ir, *index);
      if (!tie_of(m, *index).axis && m != root_of(g))
        elements *= is_const(length) ? (double)length->imm : INFINITY;
    }
    FOR_ARGS (write, m->each->args[0], 0)
      if (position_in(g->locals, tensor_of(*write)) >= 0)
        bytes += elements * type_bytes(tensor_of(*write)->type) + 16;
  }
  return bytes <= (double)s->target->near_bytes ? one_node(ir, build_stage(s, g)) : (Nodes){0};
}

// Neighbouring points in one thread share much of a cheap producer, but not enough of a costly one.
static bool has_costly_local(Ir *ir, const Group *g) {
  FOR_EACH (m, g->members) {
    Nodes nodes = m == root_of(g) ? (Nodes){0} : all_nodes(&ir->arena, m->each);
    FOR_EACH (node, nodes)
      if (has_trait(*node, MATH) && (*node)->free_count) return true;
  }
  return false;
}

static void report_apart(Scheduler *s, Nodes statements) {
  Arena *arena = &s->ir->arena;
  FOR_EACH (reader, statements) {
    Nodes read = tensors_read(arena, *reader);
    FOR_EACH (producer, statements)
      FOR_ARGS (write, (*producer)->args[0], 0)
        if (producer < reader && position_in(read, tensor_of(*write)) >= 0)
          overrule(s->c, tensor_of(*write), tensor_of(first_write(*reader)),
                   "a tile of it fits neither registers nor shared memory");
  }
}

Nodes tile_for_gpu(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  g->threads = s->target->group_threads;
  Nodes stages = s->is_fallback ? (Nodes){0} : tile_matrices(s, g);
  if (stages.count) return stages;
  if (g->members.count == 1) return tile_alone(s, g);
  Nodes statements = inline_plain_locals(ir, g);
  bool shares =
      has_halo(g) && switch_knob(s->c, "shared-tiles", root_of(g)->each, has_costly_local(ir, g));
  if (shares) stages = share_tiles(s, g);
  if (stages.count) return stages;
  if (statements.count == 1) {
    Group alone = single_group(s->c, statements.items[0]);
    alone.fused = statements_of(ir, g);
    alone.fused_locals = g->locals;
    return tile_for_gpu(s, &alone);
  }
  if (has_halo(g) && !shares) stages = share_tiles(s, g);
  if (!has_halo(g) && keep_rows(s, g, statements)) stages = tile_rows(s, g);
  if (stages.count) return stages;
  statements = merge_softmax_in(s->c, statements);
  report_apart(s, statements);
  return schedule_apart(s, statements);
}

Nodes tile_without(Scheduler *s, Group *g, Rule rule) {
  unsigned excluded = s->excluded;
  s->excluded |= rule;
  Nodes stages = tile_for_gpu(s, g);
  s->excluded = excluded;
  return stages;
}
