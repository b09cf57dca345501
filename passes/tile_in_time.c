// Schedules a stencil loop as rounds of several steps. In a round, a task loads a tile of each
// carried tensor, takes it through the steps, and stores its core to a twin of the tensor. The
// twins then swap. The rounds are even in number, so every tensor ends in its own memory.
//
// A CPU keeps the tile in its second cache, and a GPU in registers. Tiles overlap by two halos, and
// the first and the last need none on their outer sides.
#include "passes/stencil.h"

// Tuned on a five-point stencil: for a 512 KiB cache, and for the 128 registers of 512 threads.
enum { CPU_ROWS = 80, CPU_COLUMNS = 512, CPU_LINE = 4096 };
enum { GPU_THREAD_ROWS = 6, GPU_LANES = 4, GPU_COLUMN_SHIFT = 5 };
enum { PLANE_HALO = 8, LINE_HALO = 64 };

typedef struct {
  Node *extent, *origin, *end; // of the tile, with its halos
  Node *core_start, *core_end;
  int64_t size, halo;
  Layout layout;
} Axis;

typedef struct {
  Scheduler *s;
  Ir *ir;
  Stencil st;
  Loc loc;
  int rank, steps; // in a round, at most
  bool is_gpu;
  Axis axes[MAX_STENCIL_RANK];
  Nodes tasks, kept, twins; // the carried tensors that outlive a step, and where they are stored
  Nodes tiles;              // a task's copy of each carried tensor
} Tiler;

static int carried_words(const Stencil *st) {
  int words = 0;
  FOR_EACH (tensor, st->carried) words += (type_bytes((*tensor)->type) + 3) / 4;
  return words;
}

static void choose_shape(Tiler *t) {
  Ir *ir = t->ir;
  Compilation *c = t->s->c;
  Node *site = t->st.statements.items[0], *zero = index_const(ir, 0);
  int words = carried_words(&t->st), threads = t->s->target->resident_threads;
  Axis *rows = &t->axes[0], *columns = &t->axes[t->rank - 1];
  if (t->is_gpu) {
    int all = __builtin_ctz((unsigned)threads), across = t->rank > 1 ? GPU_COLUMN_SHIFT : all;
    int copies = knob(c, "time-rows", site, words > 2 ? 4 : GPU_THREAD_ROWS, ONE_OF(4, 6, 8));
    rows->layout = in_runs(ir, thread_layout(ir, threads, index_const(ir, all - across),
                                             index_const(ir, across), copies, 1));
    columns->layout = thread_layout(ir, threads, index_const(ir, across), zero, 1, GPU_LANES);
    for (Axis *axis = rows; axis <= columns; axis++) {
      axis->layout.spread = SPREAD_ONCE;
      axis->size = axis->layout.step->imm;
    }
  } else {
    rows->layout = register_layout(ir, 1, 1);
    rows->size = knob(c, "time-rows", site, CPU_ROWS, ONE_OF(48, 80, 144));
    columns->layout =
        vector_layout(t->s, site, subscripts_of(first_write(site)).items[t->rank - 1]);
    columns->size = (t->rank > 1 ? CPU_COLUMNS : CPU_LINE) / (words > 2 ? 4 : words);
  }
  int halo = t->rank > 1 ? knob(c, "time-halo", site, PLANE_HALO, ONE_OF(4, 8, 12, 16)) : LINE_HALO;
  int64_t radius = 1;
  for (int d = 0; d < t->rank; d++) {
    t->axes[d].halo = t->st.radius.along[d] ? halo : 0;
    if (t->st.radius.along[d] > radius) radius = t->st.radius.along[d];
  }
  t->steps = halo / (int)radius;
}

static void cut_into_tiles(Tiler *t) {
  Ir *ir = t->ir;
  Nodes names = subscripts_of(first_write(t->st.statements.items[0]));
  for (int d = 0; d < t->rank; d++) {
    Axis *axis = &t->axes[d];
    Node *core = index_const(ir, axis->size - 2 * axis->halo), *zero = index_const(ir, 0);
    axis->extent = t->st.carried.items[0]->args[d];
    Node *count = greater(ir, ceil_div(ir, plus_imm(ir, axis->extent, -2 * axis->halo), core),
                          clamped(ir, axis->extent, 0, 1));
    Node *task =
        new_index(ir, arena_printf(&ir->arena, "%s_tile", names.items[d]->name), zero, count);
    PUSH(&ir->arena, t->tasks, task);
    axis->origin = times(ir, task, core);
    Node *full = plus_imm(ir, axis->origin, axis->size);
    axis->end = lesser(ir, full, axis->extent);
    axis->core_start = plus(ir, axis->origin, times_imm(ir, clamped(ir, task, 0, 1), axis->halo));
    Node *has_next = clamped(ir, plus_imm(ir, minus(ir, count, task), -1), 0, 1);
    axis->core_end = minus(ir, full, times_imm(ir, has_next, axis->halo));
  }
}

// A CPU's tile has a spare row at each end, since a step reads a little past what it needs.
static Node *new_tile(Tiler *t, const Node *tensor) {
  Nodes extents = {0};
  for (int d = 0; d < t->rank; d++)
    PUSH(&t->ir->arena, extents,
         index_const(t->ir, t->axes[d].size + (t->is_gpu || d ? 0 : 2 * MAX_STENCIL_RADIUS)));
  return new_tensor(t->ir, tensor->name, tensor->type, t->is_gpu ? ROLE_HELD : ROLE_LOCAL, extents,
                    tensor->loc);
}

static Nodes in_tile(Tiler *t, Nodes subscripts) {
  Nodes places = {0};
  for (int d = 0; d < t->rank && !t->is_gpu; d++)
    PUSH(&t->ir->arena, places,
         plus_imm(t->ir, minus(t->ir, subscripts.items[d], t->axes[d].origin),
                  d ? 0 : MAX_STENCIL_RADIUS));
  return t->is_gpu ? subscripts : places;
}

static Node *tile_of(const Tiler *t, const Node *tensor) {
  return t->tiles.items[position_in(t->st.carried, tensor)];
}

static Node *read_tile(void *context, Node *node) {
  Tiler *t = context;
  if (node->op != OP_READ || position_in(t->st.carried, tensor_of(node)) < 0) return node;
  return read_tensor(t->ir, tile_of(t, tensor_of(node)), in_tile(t, subscripts_of(node)).items,
                     SAFE);
}

// Indices over the tile, or over its core and `beyond` more rows each way.
static Nodes indices_in(Tiler *t, Node *beyond) {
  Ir *ir = t->ir;
  Nodes names = subscripts_of(first_write(t->st.statements.items[0])), indices = {0};
  for (int d = 0; d < t->rank; d++) {
    const Axis *axis = &t->axes[d];
    Node *lo = axis->origin, *hi = t->is_gpu ? axis->extent : axis->end;
    if (beyond && (d < t->rank - 1 || is_int(beyond, 0))) {
      lo = greater(ir, lo, minus(ir, axis->core_start, beyond));
      hi = lesser(ir, hi, plus(ir, axis->core_end, beyond));
    }
    PUSH(&ir->arena, indices, laid_out(ir, names.items[d], lo, hi, axis->layout));
  }
  return indices;
}

static Node *loop_over(Ir *ir, Node *index, Nodes body) {
  return make(ir, (Node){.op = OP_FOR, ARGS(index, block(ir, body), index_const(ir, 1))});
}

static Node *nest(Ir *ir, Nodes indices, Nodes body) {
  for (int d = indices.count - 1; d >= 0; d--)
    body = one_node(ir, loop_over(ir, indices.items[d], body));
  return body.items[0];
}

static Nodes load_tiles(Tiler *t, Nodes indices) {
  Nodes writes = {0};
  FOR_EACH (tensor, t->kept)
    PUSH(&t->ir->arena, writes,
         new_write(t->ir, tile_of(t, *tensor), read_tensor(t->ir, *tensor, indices.items, SAFE),
                   in_tile(t, indices), t->loc));
  return writes;
}

static Nodes store_tiles(Tiler *t, Nodes indices) {
  Nodes writes = {0};
  for (int n = 0; n < t->kept.count; n++) {
    Node *value = read_tile(t, read_tensor(t->ir, t->kept.items[n], indices.items, SAFE));
    PUSH(&t->ir->arena, writes, new_write(t->ir, t->twins.items[n], value, indices, t->loc));
  }
  return writes;
}

// The statement's writes, on the tiles, at those indices.
static Nodes step_tiles(Tiler *t, Node *each, Nodes indices) {
  Ir *ir = t->ir;
  Nodes writes = {0}, own = subscripts_of(first_write(each));
  FOR_ARGS (write, each->args[0], 0) {
    Node *value = substitute(ir, value_of(*write), own.count, own.items, indices.items);
    PUSH(&ir->arena, writes,
         new_write(ir, tile_of(t, tensor_of(*write)), rewrite(ir, value, read_tile, t),
                   in_tile(t, indices), (*write)->loc));
  }
  return writes;
}

// Every thread keeps its points from the load to the store, so the steps stand inside the nest.
static Nodes run_in_registers(Tiler *t, Node *step) {
  Ir *ir = t->ir;
  Nodes indices = indices_in(t, NULL), steps = {0};
  FOR_EACH (each, t->st.statements)
    PUSH(&ir->arena, steps, block(ir, step_tiles(t, *each, indices)));
  Node *stores = block(ir, store_tiles(t, indices));
  for (int d = 0; d < t->rank; d++)
    stores =
        only_when(ir, stores,
                  binary(ir, OP_AND, binary(ir, OP_LE, t->axes[d].core_start, indices.items[d]),
                         binary(ir, OP_LT, indices.items[d], t->axes[d].core_end)));
  Nodes body = load_tiles(t, indices);
  PUSH(&ir->arena, body, loop_over(ir, step, steps));
  PUSH(&ir->arena, body, stores);
  return one_node(ir, nest(ir, indices, body));
}

static Node *swap(Ir *ir, Node *a, Node *b) { return make(ir, (Node){.op = OP_SWAP, ARGS(a, b)}); }

// A statement computes only the rows that the steps still to come can carry into the core.
static Nodes run_in_cache(Tiler *t, Node *step) {
  Ir *ir = t->ir;
  Nodes whole = indices_in(t, NULL), core = indices_in(t, index_const(ir, 0)), steps = {0};
  Node *reach = times_imm(ir, minus(ir, hi_of(step), step), t->st.radius.along[0]);
  for (int n = 0; n < t->st.statements.count; n++) {
    Node *each = t->st.statements.items[n];
    Nodes indices = indices_in(t, t->rank > 1 && t->st.radius.along[0]
                                      ? plus_imm(ir, reach, -t->st.margins[n].along[0])
                                      : NULL);
    Nodes writes = step_tiles(t, each, indices), swaps = {0};
    for (int w = 0; w < writes.count; w++) {
      if (!has_hazard(ir, each, writes_of(each).items[w])) continue;
      Node *tile = tensor_of(writes.items[w]), *next = new_tile(t, tile);
      writes.items[w] = with_arg(ir, writes.items[w], 0, next);
      PUSH(&ir->arena, swaps, swap(ir, tile, next));
    }
    PUSH(&ir->arena, steps, nest(ir, indices, writes));
    steps = joined(ir, steps, swaps);
  }
  Nodes body = one_node(ir, nest(ir, whole, load_tiles(t, whole)));
  PUSH(&ir->arena, body, loop_over(ir, step, steps));
  PUSH(&ir->arena, body, nest(ir, core, store_tiles(t, core)));
  return body;
}

static const char *report_round(Tiler *t) {
  Ir *ir = t->ir;
  Work work = work_of_statements(ir, t->st.statements, (Nodes){0});
  work.operations *= t->steps;
  for (int d = 0; d < t->rank; d++)
    work.operations *= (double)t->axes[d].size / (double)(t->axes[d].size - t->axes[d].halo);
  StageReport stage = {.loc = t->loc, .cost = price(t->s->c, work)};
  const char *shape = arena_printf(&ir->arena, "%d", (int)t->axes[0].size);
  if (t->rank > 1) shape = arena_printf(&ir->arena, "%s x %d", shape, (int)t->axes[1].size);
  add_phrase(&ir->arena, &stage.moves,
             arena_printf(&ir->arena, "tile in time: %d steps on overlapping tiles of %s, in %s",
                          t->steps, shape, t->is_gpu ? "registers" : "the cache"));
  return note_stage(t->s->c, t->st.carried.items[0]->name, stage, t->st.carried);
}

static Nodes new_stage(Tiler *t, Nodes args) {
  return one_node(t->ir, make(t->ir, (Node){.op = OP_STAGE,
                                            .imm = t->is_gpu ? t->s->target->resident_threads : 1,
                                            .args = args.items,
                                            .count = args.count,
                                            .name = report_round(t),
                                            .loc = t->loc}));
}

// The versions are one stage. Lowering makes whole vectors of its accesses where it knows it may.
static Nodes versions_of(Tiler *t, Nodes args) {
  Ir *ir = t->ir;
  Nodes nodes = all_nodes(&ir->arena, args.items[0]), accesses = {0};
  FOR_EACH (node, nodes)
    if (((*node)->op == OP_READ || (*node)->op == OP_WRITE) && tensor_of(*node)->count == t->rank &&
        tensor_of(*node)->kind != ROLE_HELD)
      PUSH(&ir->arena, accesses, *node);
  Node *is_wide = t->is_gpu ? are_aligned(t->s, accesses, GPU_LANES) : bool_const(ir, false);
  if (t->s->c->is_resident) assume_of_sizes(t->s, is_wide);
  if (t->s->c->is_resident || is_int(is_wide, 0)) return new_stage(t, args);
  note_versions(t->s->c, is_wide, "rows are aligned", true);
  Nodes wide = new_stage(t, args);
  return one_node(ir, new_if(ir, is_wide, wide, new_stage(t, args)));
}

static bool is_used_elsewhere(Flow *flow, const Node *tensor, int position) {
  Positions readers = usage_of(flow, tensor)->readers;
  return !is_private(flow, tensor) || any_between(readers, -1, position) ||
         any_between(readers, position, flow->statements.count);
}

Nodes tile_in_time(Scheduler *s, Flow *flow, int position) {
  Ir *ir = s->ir;
  Node *loop = flow->statements.items[position], *counter = loop->args[0];
  Tiler t = {s, ir, .loc = loop->loc, .is_gpu = s->target->group_threads > 1};
  if (!analyse_stencil(ir, loop, &t.st)) bug("schedule", "a marked loop is no stencil");
  t.rank = t.st.carried.items[0]->count;
  choose_shape(&t);
  cut_into_tiles(&t);
  Nodes swaps = {0};
  FOR_EACH (tensor, t.st.carried) {
    PUSH(&ir->arena, t.tiles, new_tile(&t, *tensor));
    if (position_in(t.st.live, *tensor) < 0 && !is_used_elsewhere(flow, *tensor, position))
      continue;
    Node *twin = temporary_like(ir, *tensor, "next");
    PUSH(&ir->arena, t.kept, *tensor);
    PUSH(&ir->arena, t.twins, twin);
    PUSH(&ir->arena, swaps, swap(ir, *tensor, twin));
  }

  // The steps are shared out evenly, and the last round may get none.
  Node *zero = index_const(ir, 0), *trips = greater(ir, length_of(ir, counter), zero);
  Node *rounds = times_imm(ir, ceil_div(ir, trips, index_const(ir, 2 * (int64_t)t.steps)), 2);
  Node *round = new_index(ir, "round", zero, rounds);
  Node *share =
      clamped(ir, ceil_div(ir, trips, greater(ir, rounds, index_const(ir, 1))), 0, t.steps);
  Node *first = plus(ir, lo_of(counter), times(ir, round, share));
  Node *step =
      new_index(ir, counter->name, first, lesser(ir, plus(ir, first, share), hi_of(counter)));
  t.st.statements = args_from(replace(ir, loop->args[1], counter, step), 0);

  Nodes args = joined(
      ir, one_node(ir, block(ir, (t.is_gpu ? run_in_registers : run_in_cache)(&t, step))), t.tasks);
  Node rounds_loop = *loop_over(ir, round, joined(ir, versions_of(&t, args), swaps));
  rounds_loop.imm = t.steps;
  return one_node(ir, make(ir, rounds_loop));
}
