// Builds the dataflow graph of a run of tasks. Each task is a stage. What it reads comes from the
// stages that wrote it, or from a load; what outlives the section goes to a store. In a loop that
// stays on the chip, a tensor that every trip uses is loaded once and stored once.
#include "backends/rdu/section.h"
#include <limits.h>
#include <string.h>

// A tensor that is read across its rows, each element once, is turned in tiles of this side.
enum { TURNING_TILE = 64 };

typedef struct {
  Arena *arena;
  const Task *tasks;
  Section *s;
  const Chip *chip;
  double window_limit;
  int *stage_of; // by task, from the section's first
  LIST(Edge) carried;
  bool scatters_to_dram; // the task at hand does
} Graph;

// How one operand comes from DRAM.
typedef struct {
  double window, bytes, dram_bytes;
  bool once, is_shareable;
} Fetch;

static double bytes_of(const Operand *o) { return o->elements * type_bytes(o->tensor->type); }

static int pinned(Pins pins, const char *stage, const char *reader) {
  int value = 0;
  FOR_EACH (pin, pins)
    if (!strcmp(pin->stage, stage) && (!reader || !strcmp(pin->reader, reader))) value = pin->value;
  return value;
}

static int add_stage(Graph *g, Stage stage) {
  stage.pinned_copies = pinned(g->s->design->copies, stage.name, NULL);
  *(stage.once ? &g->s->once_bytes : &g->s->trip_bytes) += stage.dram_bytes;
  if (stage.once) stage.setup_bytes = stage.dram_bytes;
  PUSH(g->arena, g->s->stages, stage);
  return g->s->stages.count - 1;
}

static Edge finished(Graph *g, Edge edge) {
  const Section *s = g->s;
  const Stage *reader = &s->stages.items[edge.to];
  edge.pinned_depth = pinned(s->design->depths, s->stages.items[edge.from].name, reader->name);
  if (edge.operand && edge.operand->stride > 1) // the lanes' words are picked out in a PMU
    edge.window = fmax(edge.window, 2 * vector_bytes(g->chip));
  edge.limit = fmax(edge.limit, edge.window);
  choose_banking(s->design, &edge);
  if (reader->is_systolic) edge.conflict = 1;
  return edge;
}

// ---- Loads ----

// Each vector of a gather or a scatter that misses the chip takes its own bursts.
static double sparse_bytes(const Chip *chip, const Operand *o) {
  double together = o->has_random_lanes || o->stride != 1 ? 1 : chip->lanes;
  double bursts = ceil(together * type_bytes(o->tensor->type) / chip->burst_bytes);
  return ceil(o->visits / together) * o->taps.count * bursts * chip->burst_bytes;
}

static double window_in_dram(const Graph *g, const Task *task, const Operand *o) {
  double bytes = type_bytes(o->tensor->type);
  if (!o->is_indirect && !o->halo && o->visits * o->taps.count <= o->elements)
    return fmin(o->window, TURNING_TILE * TURNING_TILE * bytes);
  if (task->m && g->chip->systolic_rows && o->is_shared)
    return fmax(o->window, fmin(bytes_of(o), g->chip->systolic_rows * task->k * bytes));
  return o->window;
}

// A window over the limit is taken in several passes, and in each, whatever does not follow the
// index that is cut must come again.
static double passes_over(const Graph *g, const Task *task, const Operand *o) {
  double passes = 1;
  FOR_EACH (other, task->inputs) {
    double window = window_in_dram(g, task, other);
    if (other == o || window <= g->window_limit || other->is_indirect || !other->first_loop ||
        operand_uses(g->arena, o, other->first_loop))
      continue;
    passes *= ceil(window / g->window_limit);
  }
  return fmin(passes, fmax(ceil(task->points / o->elements), 1));
}

static Fetch plan_fetch(Graph *g, const Task *task, const Operand *o, bool is_carried) {
  Section *s = g->s;
  if (s->loop && !o->moves && (is_carried || bytes_of(o) <= g->window_limit)) {
    if (!is_carried) s->largest_window = fmax(s->largest_window, bytes_of(o));
    return (Fetch){bytes_of(o), 0, o->dram_bytes, .once = true, .is_shareable = true};
  }
  double window = window_in_dram(g, task, o), passes = passes_over(g, task, o);
  s->largest_window = fmax(s->largest_window, fmin(window, g->window_limit));
  if (o->is_indirect && (window > g->window_limit || sparse_bytes(g->chip, o) < o->dram_bytes))
    return (Fetch){0, o->visits * type_bytes(o->tensor->type), sparse_bytes(g->chip, o)};
  if (window > g->window_limit && o->halo) passes *= o->taps.count;
  return (Fetch){fmin(window, g->window_limit), bytes_of(o) * passes, o->dram_bytes * passes,
                 .is_shareable = passes == 1 && window >= o->window};
}

static int find_load(Graph *g, const Task *task, const Operand *o, Fetch fetch) {
  uint64_t region = fetch.is_shareable ? o->region | 1 : 0;
  const char *name = arena_printf(g->arena, "%s.load", o->tensor->name);
  int namesakes = 0;
  FOR_EACH (stage, g->s->stages) {
    if (stage->kind != STAGE_LOAD) continue;
    if (region && stage->region == region && stage->once == fetch.once &&
        stage->dram_bytes == fetch.dram_bytes)
      return (int)(stage - g->s->stages.items);
    namesakes += !strncmp(stage->name, name, strlen(name));
  }
  if (namesakes) name = arena_printf(g->arena, "%s.%d", name, namesakes + 1);
  return add_stage(
      g, (Stage){name, STAGE_LOAD, task, fetch.bytes, fetch.dram_bytes, fetch.once, region});
}

// ---- Edges between tasks ----

// Whether both stay within a slice that the loop's counter picks, as `cache[layer]` does.
static bool stay_in_trip(const Task *task, const Operand *read, const Operand *write) {
  for (int axis = 0; axis < read->tensor->count && read->taps.count == 1; axis++) {
    const Node *subscript = read->taps.items[0].items[axis];
    bool is_counter = subscript->op == OP_INDEX && subscript == write->taps.items[0].items[axis];
    FOR_EACH (loop, task->loops) is_counter &= loop->index != subscript;
    if (is_counter) return true;
  }
  return false;
}

// The last task that leaves, for the next trip, what that task reads; or -1.
static int carrier_of(const Graph *g, int reader, const Operand *o) {
  for (int n = g->s->end - 1; g->s->loop && n >= reader; n--) {
    const Operand *written = &g->tasks[n].output;
    if (written->tensor == o->tensor && !stay_in_trip(&g->tasks[reader], o, written)) return n;
  }
  return -1;
}

static Edge edge_from_task(Graph *g, int writer, const Operand *o) {
  const Task *task = &g->tasks[writer];
  const Operand *written = &task->output;
  Edge edge = {g->stage_of[writer - g->s->first],
               .operand = o,
               .bytes = bytes_of(written),
               .pieces = o->pieces,
               .halo = o->halo,
               .window = o->window};
  edge.limit = edge.bytes * (trips_of(g->s) > 1 ? 2 : 1);
  if (written->window || !task->covers_output) {
    // The writer goes in another order, so its piece must be whole first.
    edge.pieces = task->covers_output ? fmin(o->pieces, written->pieces) : 1;
    edge.window = fmax(edge.window, edge.bytes / edge.pieces);
  }
  edge.window = fmin(edge.window, edge.bytes);
  if (task->is_fill) edge.pieces = INFINITY; // a constant is ready in any order
  g->s->most_firings = fmin(g->s->most_firings, edge.pieces);
  return edge;
}

static void connect_input(Graph *g, int reader, const Operand *o, int *port) {
  Section *s = g->s;
  for (int n = reader - 1; n >= s->first; n--) {
    if (g->tasks[n].output.tensor != o->tensor) continue;
    Edge edge = edge_from_task(g, n, o);
    edge.port = (*port)++;
    PUSH(g->arena, s->edges, edge);
    if (g->tasks[n].covers_output) return;
  }
  int carrier = carrier_of(g, reader, o);
  Fetch fetch = plan_fetch(g, &g->tasks[reader], o, carrier >= 0);
  Edge edge = {find_load(g, &g->tasks[reader], o, fetch),
               .operand = o,
               .port = (*port)++,
               .bytes = fetch.bytes,
               .pieces = INFINITY,
               .window = fetch.window};
  Stage *load = &s->stages.items[edge.from];
  load->setup_bytes = fmax(load->setup_bytes, fmin(fetch.window, fetch.bytes));
  if (o->updates && o->is_indirect && !fetch.window) g->scatters_to_dram = true;
  edge.limit = fetch.once ? 0 : fetch.bytes * fmin(trips_of(s), MAX_COUNT);
  PUSH(g->arena, s->edges, edge);
  if (carrier < 0) return;
  // Tasks stand for the two stages until all have one. This buffer and the load's take turns.
  PUSH(g->arena, g->carried,
       (Edge){carrier, reader, o, edge.port, true, bytes_of(&g->tasks[carrier].output), 1,
              .window = bytes_of(o)});
}

// ---- Stages ----

static bool must_store(const Section *s, const Task *task) {
  Role role = task->output.tensor->kind;
  bool is_result = role == ROLE_RESULT || role == ROLE_INOUT;
  return task->overwriter >= s->end &&
         (task->last_reader >= s->end || (is_result && task->overwriter == INT_MAX) ||
          (is_result && s->runs > 1));
}

static void add_store(Graph *g, const Task *task, int writer) {
  Section *s = g->s;
  const Operand *o = &task->output;
  bool once = s->loop && !o->moves && !g->scatters_to_dram;
  Stage store = {arena_printf(g->arena, "%s.store", task->name),
                 STAGE_STORE,
                 task,
                 once ? 0 : bytes_of(o),
                 o->dram_bytes,
                 once};
  if (g->scatters_to_dram) {
    store.bytes = o->visits * type_bytes(o->tensor->type);
    store.dram_bytes = sparse_bytes(g->chip, o);
  }
  Edge edge = {writer, add_stage(g, store), .bytes = store.bytes, .pieces = o->pieces};
  edge.limit = store.bytes * fmin(trips_of(s), MAX_COUNT);
  PUSH(g->arena, s->edges, finished(g, edge));
}

static void add_task(Graph *g, int n) {
  Section *s = g->s;
  const Task *task = &g->tasks[n];
  const Chip *chip = g->chip;
  int first_edge = s->edges.count;
  g->scatters_to_dram = false;
  Stage stage = {task->name, STAGE_COMPUTE, task};
  FOR_EACH (input, task->inputs) connect_input(g, n, input, &stage.inputs);
  stage.is_systolic = task->m && chip->systolic_rows && task->value_bytes <= chip->word_bytes &&
                      stage.inputs <= chip->vector_inputs;
  if (stage.is_systolic)
    s->most_firings = fmin(s->most_firings, task->batches * ceil(task->m / chip->systolic_rows));
  int index = g->stage_of[n - s->first] = add_stage(g, stage);
  for (int e = first_edge; e < s->edges.count; e++) {
    s->edges.items[e].to = index;
    s->edges.items[e] = finished(g, s->edges.items[e]);
  }
  if (must_store(s, task) || g->scatters_to_dram) add_store(g, task, index);
}

void build_graph(Arena *arena, const Workload *workload, double window_limit, Section *s) {
  Graph g = {arena,           workload->tasks.items, s,
             s->design->chip, window_limit,          NEW(arena, int, s->end - s->first)};
  s->stages.count = s->edges.count = 0;
  s->trip_bytes = s->once_bytes = s->largest_window = s->most_firings = 0;
  for (int n = s->first; n < s->end; n++)
    s->most_firings = fmax(s->most_firings, ceil(g.tasks[n].points / g.chip->lanes));
  for (int n = s->first; n < s->end; n++) add_task(&g, n);
  s->forward_edges = s->edges.count;
  FOR_EACH (edge, g.carried) {
    edge->from = g.stage_of[edge->from - s->first];
    edge->to = g.stage_of[edge->to - s->first];
    PUSH(arena, s->edges, finished(&g, *edge));
  }
}
