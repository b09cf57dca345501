// Schedules a group for a GPU. Its members become one statement if they can: those that give a
// value for each row are kept in the registers of the row's threads, and a stencil's are inlined if
// that stays small. Otherwise a stencil's members are held as tiles in shared memory.
#include "passes/threads.h"

#include <math.h>

enum { HALO_COLUMNS = 64, HALO_ROWS = 16 }; // tuned on an H100

// Whether memory runs along the shared indices, in a tensor that has a row for each point.
static bool reads_along_rows(Ir *ir, const Group *g) {
  Nodes accesses = accesses_along(ir, root_of(g), g->shared);
  FOR_EACH (access, accesses)
    FOR_EACH (axis, g->axes)
      if (*axis != g->chunk && depends_on(*access, *axis)) return true;
  return false;
}

static Nodes tile_alone(Scheduler *s, Group *g) {
  Ir *ir = s->ir;
  Node *each = root_of(g)->each, *scanned = running_index(ir, each);
  if (each->imm) return tile_scatter(s, g);
  Nodes stages = s->is_fallback && !g->chunk ? (Nodes){0} : tile_contraction(s, g);
  if (stages.count) return stages;
  if (scanned && is_written_along(ir, each, scanned) && !folds_in(ir, each).count &&
      g->axes.count + 1 == indices_of(each).count) {
    g->shared = one_node(ir, scanned);
    return spread_scan(s, g);
  }
  each = root_of(g)->each = with_sums_together(ir, each);
  g->laned = choose_lanes(ir, g, each, WARP);
  if (g->axes.count == indices_of(each).count) g->shared = shared_folds(ir, each);
  // A guess at the sizes says nothing of how long a chunk is.
  if (g->chunk && position_in(g->laned, g->chunk) >= 0) g->laned = (Nodes){0};
  bool along_folds =
      g->shared.count && (!overlap(g->laned, g->axes) || (g->chunk && reads_along_rows(ir, g)));
  return (along_folds ? spread_rows : spread_points)(s, g);
}

// Makes one member of statements that each give a value for each row, and the root that reads them.
static bool keep_rows(Scheduler *s, Group *g, Nodes statements) {
  Ir *ir = s->ir;
  Node *root = statements.items[statements.count - 1];
  Member kept = {.each = root, .ties = root_of(g)->ties};
  Map values = {.arena = &ir->arena};
  Nodes shared = {0};
  if (first_write(root)->kind != COMBINE_SET || running_index(ir, root) ||
      indices_of(root).count > g->axes.count + 1)
    return false;
  // A range is needed before the row's values are there.
  Nodes produced =
      tensors_written(&ir->arena, block(ir, (Nodes){statements.items, statements.count - 1, 0}));
  FOR_ARGS (index, root, 1)
    if (overlap(tensors_read(&ir->arena, *index), produced)) return false;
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
    shared = joined(ir, shared, own);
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
    if (position_in(g->axes, *index) < 0) PUSH(&ir->arena, shared, *index);
  Group rows = {.axes = g->axes, .has_atomics = true, .threads = g->threads, .shared = shared};
  stand_in_for(ir, &rows, g);
  PUSH(&ir->arena, rows.members, kept);
  if (shared.count) *g = rows;
  return shared.count;
}

static Nodes tile_kept(Scheduler *s, Group *g) {
  if (!g->axes.count || reads_along_rows(s->ir, g)) return spread_rows(s, g);
  g->laned = one_node(s->ir, order_of_axes(s->ir, g).items[0]);
  return spread_points(s, g);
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
    stand_in_for(ir, &alone, g);
    bool has_new_rows = !s->is_fallback && folds_along_row(g, root_of(g)->each);
    return (has_new_rows ? tile_by_rows : tile_for_gpu)(s, &alone);
  }
  if (has_halo(g) && !shares) stages = share_tiles(s, g);
  if (!has_halo(g) && keep_rows(s, g, statements)) stages = tile_kept(s, g);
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
