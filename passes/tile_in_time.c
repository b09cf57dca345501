// Schedules a stencil loop as rounds of several steps. In a round, a task loads a tile of each
// carried tensor, takes it through the steps, and stores its core to a twin of the tensor. The
// twins then swap. The rounds are even in number, so every tensor ends in its own memory.
//
// A CPU sweeps the tile through its caches, and a GPU holds it in registers. Tiles overlap by two
// halos, and the first and the last need none on their outer sides. Where reads go around the edge
// they do: such a tile covers places outside the tensor, which stand for those on its far side.
#include "passes/stencil.h"

// Tuned on a five-point stencil: for AVX2 cores, and for the 128 registers of 512 threads.
enum { CPU_ROWS = 144, CPU_COLUMNS = 1024, CPU_LINE = 4096 };
enum { CPU_PADDING = 8 }; // columns, at each end of a row
enum { GPU_THREAD_ROWS = 6, GPU_LANES = 4, GPU_COLUMN_SHIFT = 5 };
enum { CACHED_WORDS = 2 << 20 };
enum { PLANE_HALO = 8, LINE_HALO = 64 };

typedef struct {
  Node *extent, *limit; // of the tensor, and the end of the places that tiles cover
  Node *origin, *end;   // of the tile, with its halos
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
} Tiler;

static int carried_words(const Stencil *st) {
  int words = 0;
  FOR_EACH (tensor, st->carried) words += (type_bytes((*tensor)->type) + 3) / 4;
  if (!words) bug("schedule", "a stencil carries nothing");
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
    int copies = knob(c, "time-rows", site, GPU_THREAD_ROWS, ONE_OF(4, 8));
    rows->layout = in_runs(ir, thread_layout(ir, threads, index_const(ir, all - across),
                                             index_const(ir, across), copies, 1));
    columns->layout = thread_layout(ir, threads, index_const(ir, across), zero, 1, GPU_LANES);
    for (Axis *axis = rows; axis <= columns; axis++) {
      axis->layout.spread = SPREAD_ONCE;
      axis->size = axis->layout.step->imm;
    }
  } else {
    rows->layout = register_layout(ir, 1, 1);
    rows->size = knob(c, "time-rows", site, CPU_ROWS, ONE_OF(80, 144, 272));
    columns->layout =
        vector_layout(t->s, site, subscripts_of(first_write(site)).items[t->rank - 1]);
    columns->size =
        (t->rank > 1 ? knob(c, "time-columns", site, CPU_COLUMNS, ONE_OF(512, 1024, 2048))
                     : CPU_LINE) /
        (words > 2 ? 4 : words);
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
    bool wraps = t->st.wraps[d];
    Node *count =
        greater(ir, ceil_div(ir, plus_imm(ir, axis->extent, wraps ? 0 : -2 * axis->halo), core),
                clamped(ir, axis->extent, 0, 1));
    Node *task =
        new_index(ir, arena_printf(&ir->arena, "%s_tile", names.items[d]->name), zero, count);
    PUSH(&ir->arena, t->tasks, task);
    axis->origin = plus_imm(ir, times(ir, task, core), wraps ? -axis->halo : 0);
    axis->limit = plus_imm(ir, axis->extent, wraps ? axis->halo : 0);
    Node *full = plus_imm(ir, axis->origin, axis->size), *one = index_const(ir, 1);
    axis->end = lesser(ir, full, axis->limit);
    Node *has_last = wraps ? one : clamped(ir, task, 0, 1);
    Node *has_next = wraps ? one : clamped(ir, plus_imm(ir, minus(ir, count, task), -1), 0, 1);
    axis->core_start = plus(ir, axis->origin, times_imm(ir, has_last, axis->halo));
    axis->core_end = minus(ir, full, times_imm(ir, has_next, axis->halo));
    if (wraps) axis->core_end = lesser(ir, axis->core_end, axis->extent);
  }
}

static Nodes point_of(const Tiler *t) {
  return subscripts_of(first_write(t->st.statements.items[0]));
}

// An index over part of the tile along an axis.
static Node *index_along(Tiler *t, int d, Node *lo, Node *hi) {
  return laid_out(t->ir, point_of(t).items[d], lo, hi, t->axes[d].layout);
}

static Node *loop_over(Ir *ir, Node *index, Nodes body) {
  return make(ir, (Node){.op = OP_FOR, ARGS(index, block(ir, body), index_const(ir, 1))});
}

static Node *nest(Ir *ir, Nodes indices, Nodes body) {
  for (int d = indices.count - 1; d >= 0; d--)
    body = one_node(ir, loop_over(ir, indices.items[d], body));
  if (!body.items) bug("schedule", "a nest of loops is empty");
  return body.items[0];
}

// Where a task keeps a value of a carried tensor: in a tensor of its own, and on a CPU at a level.
typedef struct {
  Node *tensor, *level;
} Home;

// The homes of the carried tensors' current values.
typedef struct {
  Tiler *t;
  Home *homes;
} Values;

static Home *home_of(const Values *v, const Node *tensor) {
  return &v->homes[position_in(v->t->st.carried, tensor)];
}

// A CPU's level is a ring of rows, with spare columns that a step reads and the core never sees.
static Nodes place_in(Tiler *t, const Home *home, Nodes subscripts) {
  Ir *ir = t->ir;
  if (t->is_gpu || !subscripts.items) return subscripts;
  Node *column = minus(ir, subscripts.items[t->rank - 1], t->axes[t->rank - 1].origin);
  Node *places[] = {t->rank > 1 ? home->level : binary_imm(ir, OP_AND, home->level, 1),
                    binary_imm(ir, OP_AND, subscripts.items[0], home->tensor->args[1]->imm - 1),
                    plus_imm(ir, column, CPU_PADDING)};
  return joined(ir, (Nodes){places, COUNT_OF(places), 0}, (Nodes){0});
}

static Node *read_home(const Values *v, Node *node) {
  const Home *home = home_of(v, tensor_of(node));
  return read_tensor(v->t->ir, home->tensor, place_in(v->t, home, subscripts_of(node)).items, SAFE);
}

static Node *write_home(Values *v, const Node *tensor, Node *value, Nodes indices) {
  const Home *home = home_of(v, tensor);
  return new_write(v->t->ir, home->tensor, value, place_in(v->t, home, indices), v->t->loc);
}

// The element that a place of a tile stands for.
static Nodes wrapped(const Tiler *t, Nodes indices) {
  Nodes point = joined(t->ir, indices, (Nodes){0});
  for (int d = 0; d < point.count; d++)
    if (t->st.wraps[d]) point.items[d] = binary(t->ir, OP_MOD, point.items[d], t->axes[d].extent);
  return point;
}

static Nodes load_tiles(Values *v, Nodes indices) {
  Ir *ir = v->t->ir;
  Nodes writes = {0};
  FOR_EACH (tensor, v->t->kept)
    PUSH(&ir->arena, writes,
         write_home(v, *tensor, read_tensor(ir, *tensor, wrapped(v->t, indices).items, SAFE),
                    indices));
  return writes;
}

static Nodes store_tiles(Values *v, Nodes indices) {
  Tiler *t = v->t;
  Nodes writes = {0};
  for (int n = 0; n < t->kept.count; n++) {
    Node *value = read_home(v, read_tensor(t->ir, t->kept.items[n], indices.items, SAFE));
    PUSH(&t->ir->arena, writes, new_write(t->ir, t->twins.items[n], value, indices, t->loc));
  }
  return writes;
}

// The statement's writes at those indices, from the values in one set of homes to another.
static Nodes step_tiles(Values *from, Values *to, Node *each, Nodes indices) {
  Ir *ir = from->t->ir;
  Nodes writes = {0}, own = subscripts_of(first_write(each)),
        reads = nodes_with_op(&ir->arena, each, OP_READ);
  Nodes old = joined(ir, own, (Nodes){0}), new = wrapped(from->t, indices);
  FOR_EACH (read, reads) {
    if (position_in(from->t->st.carried, tensor_of(*read)) < 0) continue;
    Node *place = *read;
    for (int d = 0; d < indices.count; d++) {
      int64_t offset;
      is_stencil_subscript(ir, (*read)->args[1 + d], own.items[d], tensor_of(*read)->args[d],
                           &offset);
      place = with_arg(ir, place, 1 + d, plus_imm(ir, indices.items[d], offset));
    }
    PUSH(&ir->arena, old, *read);
    PUSH(&ir->arena, new, read_home(from, place));
  }
  FOR_ARGS (write, each->args[0], 0) {
    Node *value = substitute(ir, value_of(*write), old.count, old.items, new.items);
    PUSH(&ir->arena, writes, write_home(to, tensor_of(*write), value, indices));
  }
  return writes;
}

// Every thread keeps its points from the load to the store, so the steps stand inside the nest.
static Nodes run_in_registers(Tiler *t, Node *step) {
  Ir *ir = t->ir;
  Values v = {t, NEW(&ir->arena, Home, t->st.carried.count)};
  Nodes indices = {0}, extents = {0}, steps = {0};
  Node *is_core = bool_const(ir, true);
  for (int d = 0; d < t->rank; d++) {
    const Axis *axis = &t->axes[d];
    Node *index = index_along(t, d, axis->origin, axis->limit);
    PUSH(&ir->arena, indices, index);
    PUSH(&ir->arena, extents, index_const(ir, axis->size));
    is_core = binary(ir, OP_AND, is_core,
                     binary(ir, OP_AND, binary(ir, OP_LE, axis->core_start, index),
                            binary(ir, OP_LT, index, axis->core_end)));
  }
  FOR_EACH (tensor, t->st.carried)
    home_of(&v, *tensor)->tensor =
        new_tensor(ir, (*tensor)->name, (*tensor)->type, ROLE_HELD, extents, t->loc);
  FOR_EACH (each, t->st.statements)
    PUSH(&ir->arena, steps, block(ir, step_tiles(&v, &v, *each, indices)));
  Nodes body = load_tiles(&v, indices);
  PUSH(&ir->arena, body, loop_over(ir, step, steps));
  PUSH(&ir->arena, body, only_when(ir, block(ir, store_tiles(&v, indices)), is_core));
  return one_node(ir, nest(ir, indices, body));
}

// A value is read from its own row's turn until three radii later at most.
static Node *new_levels(Tiler *t, const Node *tensor) {
  Ir *ir = t->ir;
  int64_t ring = 1;
  while (t->rank > 1 && ring <= 3 * t->st.radius.along[0]) ring *= 2;
  Node *extents[] = {index_const(ir, t->rank > 1 ? t->steps + 1 : 2), index_const(ir, ring),
                     index_const(ir, t->axes[t->rank - 1].size + 2 * (int64_t)CPU_PADDING)};
  return new_tensor(ir, tensor->name, tensor->type, ROLE_LOCAL,
                    (Nodes){extents, COUNT_OF(extents), 0}, t->loc);
}

// The columns of the tile, or of its core, in the row that lies `lag` behind the front. There is no
// such row unless it is within `reach` of the core.
static Nodes row_behind(Tiler *t, Node *front, Node *lag, Node *reach, bool is_core) {
  Ir *ir = t->ir;
  const Axis *rows = &t->axes[0], *columns = &t->axes[t->rank - 1];
  Nodes indices = {0};
  if (t->rank > 1) {
    Node *row = minus(ir, front, lag);
    Node *lo = greater(ir, rows->origin, minus(ir, rows->core_start, reach)),
         *hi = lesser(ir, rows->end, plus(ir, rows->core_end, reach));
    PUSH(&ir->arena, indices,
         index_along(t, 0, greater(ir, row, lo), lesser(ir, plus_imm(ir, row, 1), hi)));
  }
  PUSH(&ir->arena, indices,
       index_along(t, t->rank - 1, is_core ? columns->core_start : columns->origin,
                   is_core ? lesser(ir, columns->core_end, columns->end) : columns->end));
  return indices;
}

static Values copy_values(const Values *v) {
  size_t bytes = sizeof *v->homes * (size_t)v->t->st.carried.count;
  return (Values){v->t, arena_copy(&v->t->ir->arena, v->homes, bytes)};
}

static Values at_level(const Values *v, Node *level) {
  Values moved = copy_values(v);
  for (int n = 0; n < v->t->st.carried.count; n++) moved.homes[n].level = level;
  return moved;
}

// A front sweeps down the tile. It loads a row, each step follows a radius behind the one before,
// and the store comes last. So only a few rows of each step are live, and stay in the first cache.
// Every write has levels of its own: one for each step, after one for what is loaded.
static Nodes run_as_wavefront(Tiler *t, Node *step) {
  Ir *ir = t->ir;
  int64_t radius = t->rank > 1 ? t->st.radius.along[0] : 0;
  Node *zero = index_const(ir, 0), *done = minus(ir, step, lo_of(step)),
       *count = greater(ir, length_of(ir, step), zero);
  Node *depth = times_imm(ir, count, radius);
  Node *front = new_index(ir, "front", t->axes[0].origin, plus(ir, t->axes[0].end, depth));
  Values last = {t, NEW(&ir->arena, Home, t->st.carried.count)};
  Nodes levels = {0}, steps = {0};
  FOR_EACH (each, t->st.statements)
    FOR_ARGS (write, (*each)->args[0], 0)
      PUSH(&ir->arena, levels,
           home_of(&last, tensor_of(*write))->tensor = new_levels(t, tensor_of(*write)));
  if (!levels.items) bug("schedule", "a stencil writes nothing");
  Values now = at_level(&last, done);
  for (int n = 0, used = 0; n < t->st.statements.count; n++) {
    Node *each = t->st.statements.items[n];
    Values next = copy_values(&now);
    FOR_ARGS (write, each->args[0], 0)
      *home_of(&next, tensor_of(*write)) = (Home){levels.items[used++], plus_imm(ir, done, 1)};
    Node *lag = plus_imm(ir, times_imm(ir, done, radius), t->st.margins[n].along[0]);
    Nodes indices = row_behind(t, front, lag, minus(ir, depth, lag), false);
    PUSH(&ir->arena, steps, nest(ir, indices, step_tiles(&now, &next, each, indices)));
    now = next;
  }
  Values loaded = at_level(&last, zero), stored = at_level(&last, count);
  Nodes first = row_behind(t, front, zero, depth, false),
        core = row_behind(t, front, depth, zero, true);
  Nodes body = one_node(ir, nest(ir, first, load_tiles(&loaded, first)));
  PUSH(&ir->arena, body, loop_over(ir, step, steps));
  PUSH(&ir->arena, body, nest(ir, core, store_tiles(&stored, core)));
  return t->rank > 1 ? one_node(ir, loop_over(ir, front, body)) : body;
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
                          t->steps, shape, t->is_gpu ? "registers" : "a wavefront"));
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

// While its last cache holds the tensors, a CPU is bound by its loads, which tiles only add to.
static void prefer_large(Tiler *t) {
  Ir *ir = t->ir;
  Node *points = index_const(ir, 1);
  for (int d = 0; d < t->rank; d++)
    points = times(ir, points, clamped(ir, t->axes[d].extent, 0, 1 << 30));
  prefer_sizes(t->s,
               binary(ir, OP_LT, index_const(ir, CACHED_WORDS / carried_words(&t->st)), points));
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
  if (!t.is_gpu) prefer_large(&t);
  Nodes swaps = {0};
  FOR_EACH (tensor, t.st.carried) {
    if (position_in(t.st.live, *tensor) < 0 && !is_used_elsewhere(flow, *tensor, position))
      continue;
    Node *twin = temporary_like(ir, *tensor, "next");
    PUSH(&ir->arena, t.kept, *tensor);
    PUSH(&ir->arena, t.twins, twin);
    PUSH(&ir->arena, swaps, make(ir, (Node){.op = OP_SWAP, ARGS(*tensor, twin)}));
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
      ir, one_node(ir, block(ir, (t.is_gpu ? run_in_registers : run_as_wavefront)(&t, step))),
      t.tasks);
  Node rounds_loop = *loop_over(ir, round, joined(ir, versions_of(&t, args), swaps));
  rounds_loop.imm = t.steps;
  return one_node(ir, make(ir, rounds_loop));
}
