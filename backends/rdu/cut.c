// Cuts a program into sections, and takes each through placement and routing. A run of tasks that
// fits is one section. One that does not is cut by dynamic programming, for the fewest cycles.
// A section that then fails on the real grid is tried with fewer copies, and at last cut again.
#include "backends/rdu/rdu.h"
#include "support/map.h"
#include <string.h>

// These keep the search linear in a long program: it weighs sections up to the first length, and
// past the second only those whose ends are on a coarser grid.
enum { LONGEST_WEIGHED = 96, FINE_CUTS = 40, COARSEST_GRID = 8 };
enum { MOST_REROUTES = 12, ATTEMPTS = 5 };

typedef struct {
  const char *needs, *remedy;
} Shortage;

typedef struct {
  Arena *arena;
  Diags *diags;
  Mapping *mapping;
  const Chip *chip;
  Map refused;        // Shortages, for the runs of tasks that failed on the grid
  const char *reason; // for the next cut
} Cutter;

static const char *const UNIT_NAMES[] = {"PCUs", "PMUs", "AGs"};

static const Task *task_at(const Cutter *c, int n) { return &c->mapping->workload.tasks.items[n]; }
static uint64_t key_of(int first, int end) {
  return (uint64_t)first * (MAX_TASKS + 1) + (uint64_t)end;
}

static Section blank(const Cutter *c, int first, int end, double runs) {
  return (Section){c->mapping->design, first, end, .runs = runs};
}

static Budget whole_chip(const Chip *chip, bool is_rough) {
  return (Budget){{chip->pcus, chip->pmus, chip->ags}, is_rough};
}

static Shortage shortage_of(const Cutter *c, const Section *s) {
  static const char *const REMEDIES[] = {
      "split the statement with 'let', pin fewer --copies, or use a chip with more pcus",
      "use --banking auto, pin smaller --copies or --depth, or use a chip with more or larger pmus",
      "split the statement with 'let' so that it reads fewer tensors, or use a chip with more ags"};
  const UnitKind order[] = {UNIT_PCU, UNIT_AG, UNIT_PMU};
  UnitKind kind = UNIT_PMU;
  for (int n = COUNT_OF(order) - 1; n >= 0; n--)
    if (s->needs[order[n]] > units_on(c->chip, order[n])) kind = order[n];
  return (Shortage){arena_printf(c->arena, "%d %s, and %s has %d", s->needs[kind], UNIT_NAMES[kind],
                                 c->chip->name, units_on(c->chip, kind)),
                    REMEDIES[kind]};
}

// ---- One section, on the grid ----

// Hops decide depths, and a depth may call for a PMU, which must be placed and routed in turn.
static bool lay_out(Cutter *c, Section *s, Shortage *shortage) {
  for (int round = 0; round < MOST_REROUTES; round++) {
    build_netlist(c->arena, s);
    place_greedily(s);
    if (!round) anneal(s);
    int crowded = route_nets(c->arena, s);
    if (crowded >= 0) {
      *shortage = (Shortage){
          arena_printf(c->arena, "more channels to route than the %d of a link at (%d, %d)",
                       c->chip->links * c->chip->link_channels, site_x(c->chip, crowded),
                       site_y(c->chip, crowded)),
          "split the statement with 'let', pin fewer --copies, or use a chip with more links or "
          "link_channels"};
      return false;
    }
    int placed = s->needs[UNIT_PMU];
    cost_section(s);
    if (s->needs[UNIT_PMU] == placed) return true;
    if (s->needs[UNIT_PMU] > c->chip->pmus) break;
  }
  *shortage = shortage_of(c, s);
  return false;
}

static bool add_section(Cutter *c, Section wanted, Shortage *shortage) {
  Budget budget = whole_chip(c->chip, false);
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    Section *s = arena_copy(c->arena, &wanted, sizeof wanted);
    if (!design_section(c->arena, &c->mapping->workload, budget, s)) {
      if (!attempt) *shortage = shortage_of(c, s);
      return false;
    }
    int pcus = s->needs[UNIT_PCU], pmus = s->needs[UNIT_PMU];
    if (lay_out(c, s, shortage)) {
      s->cut_reason = c->reason;
      PUSH(c->arena, c->mapping->sections, s);
      return true;
    }
    int excess = s->needs[UNIT_PMU] - c->chip->pmus;
    if (excess > 0)
      budget.units[UNIT_PMU] = pmus - excess * (attempt + 1);
    else
      budget.units[UNIT_PCU] = pcus / (attempt + 2);
  }
  return false;
}

// ---- A run of tasks ----

// A rough count of the cycles of first..end as one section; infinite if that does not fit.
static double weigh(Cutter *c, int first, int end, double runs, Shortage *shortage) {
  const Shortage *refusal = map_get(&c->refused, key_of(first, end));
  if (refusal && shortage) *shortage = *refusal;
  if (refusal) return INFINITY;
  Arena scratch = {0};
  Section s = blank(c, first, end, runs);
  bool fits = design_section(&scratch, &c->mapping->workload, whole_chip(c->chip, true), &s);
  if (!fits && shortage) *shortage = shortage_of(c, &s);
  arena_free(&scratch);
  return fits ? s.cycles + c->chip->reconfigure_cycles : INFINITY;
}

// For each position, where its section ends on the best way to `end`. A single task is always
// allowed, so that its own error is the one reported.
static int *choose_cuts(Cutter *c, int first, int end, double runs) {
  int count = end - first, grid = (int)smaller((count - 1) / FINE_CUTS + 1, COARSEST_GRID);
  double *cycles = NEW(c->arena, double, count + 1);
  int *ends = NEW(c->arena, int, count);
  for (int from = count - 1; from >= 0; from--) {
    cycles[from] = INFINITY;
    for (int to = from + 1; to <= count && to - from <= LONGEST_WEIGHED; to++) {
      if (to - from > grid && (from % grid || (to % grid && to < count))) continue;
      double own = weigh(c, first + from, first + to, runs, NULL);
      if (to == from + 1) own = fmin(own, MAX_COUNT);
      if (isinf(own) && to - from > c->chip->pcus) break;
      if (own + cycles[to] > cycles[from]) continue;
      cycles[from] = own + cycles[to];
      ends[from] = first + to;
    }
  }
  return ends;
}

static const char *explain_cut(Cutter *c, int first, int end, double runs, Shortage whole) {
  Shortage joined = {0};
  weigh(c, first, end, runs, &joined);
  if (joined.needs)
    return arena_printf(c->arena, "joined to the section before, it would need %s", joined.needs);
  return arena_printf(c->arena, "uncut, the code needs %s; a cut here costs the fewest cycles",
                      whole.needs);
}

static bool refuse(Cutter *c, int first, int end, Shortage shortage) {
  map_put(&c->refused, key_of(first, end), arena_copy(c->arena, &shortage, sizeof shortage));
  if (end - first > 1) return true;
  diag_error(c->diags, task_at(c, first)->loc, "stage '%s' does not fit: it needs %s",
             task_at(c, first)->name, shortage.needs);
  diag_note(c->diags, (Loc){0}, "%s", shortage.remedy);
  return false;
}

static bool map_run(Cutter *c, int first, int end, double runs) {
  Shortage whole, part;
  if (first == end || add_section(c, blank(c, first, end, runs), &whole)) return true;
  if (!refuse(c, first, end, whole)) return false;
  int *ends = choose_cuts(c, first, end, runs);
  for (int at = first, previous = -1; at < end;) {
    int stop = ends[at - first];
    if (previous >= 0) c->reason = explain_cut(c, previous, stop, runs, whole);
    if (!add_section(c, blank(c, at, stop, runs), &part)) {
      if (!refuse(c, at, stop, part)) return false;
      int reach = (int)smaller(end, at + LONGEST_WEIGHED);
      memcpy(ends + (at - first), choose_cuts(c, at, reach, runs),
             sizeof *ends * (size_t)(reach - at));
      continue;
    }
    previous = at;
    at = stop;
  }
  return true;
}

static bool is_cut_after(const Cutter *c, int task) {
  FOR_EACH (pin, c->mapping->design->cuts)
    if (!strcmp(pin->stage, task_at(c, task)->name)) return true;
  return false;
}

static bool map_between_loops(Cutter *c, int first, int end, double runs) {
  for (int n = first; n + 1 < end; n++) {
    if (!is_cut_after(c, n)) continue;
    if (!map_run(c, first, n + 1, runs)) return false;
    c->reason = arena_printf(c->arena, "--cut %s asks for it", task_at(c, n)->name);
    first = n + 1;
  }
  return map_run(c, first, end, runs);
}

// ---- Loops ----

static bool map_region(Cutter *c, const Region *region, double runs);

// Why the loop cannot stay on the chip; or NULL, once it has been added as one section.
static const char *keep_on_chip(Cutter *c, const Region *loop, double runs) {
  if (loop->loops.count) return "it holds another loop";
  for (int n = loop->first; n + 1 < loop->end; n++)
    if (is_cut_after(c, n)) return "--cut divides it";
  Section wanted = blank(c, loop->first, loop->end, runs);
  wanted.loop = loop;
  Shortage shortage;
  if (add_section(c, wanted, &shortage)) return NULL;
  return arena_printf(c->arena, "it would need %s", shortage.needs);
}

static bool map_loop(Cutter *c, const Region *loop, double runs) {
  if (c->mapping->sections.count)
    c->reason = arena_printf(c->arena, "the loop at line %d begins", loop->loc.line);
  const char *obstacle = keep_on_chip(c, loop, runs);
  if (obstacle) {
    c->reason = arena_printf(c->arena, "the loop at line %d goes through DRAM on each trip: %s",
                             loop->loc.line, obstacle);
    if (!map_region(c, loop, runs * loop->trips)) return false;
  }
  c->reason = arena_printf(c->arena, "the loop at line %d ends", loop->loc.line);
  return true;
}

static bool map_region(Cutter *c, const Region *region, double runs) {
  int next = region->first;
  FOR_EACH (loop, region->loops) {
    if (!map_between_loops(c, next, (*loop)->first, runs) || !map_loop(c, *loop, runs))
      return false;
    next = (*loop)->end;
  }
  return map_between_loops(c, next, region->end, runs);
}

// ---- The whole ----

static bool has_pinned(const Section *s, const Pin *pin) {
  FOR_EACH (stage, s->stages)
    if (!pin->reader && !strcmp(stage->name, pin->stage)) return true;
  for (int n = 0; pin->reader && n < s->forward_edges; n++) {
    const Edge *edge = &s->edges.items[n];
    if (!strcmp(s->stages.items[edge->from].name, pin->stage) &&
        !strcmp(s->stages.items[edge->to].name, pin->reader))
      return true;
  }
  return false;
}

static bool check_pins(const Cutter *c, Pins pins, const char *flag, bool names_task) {
  FOR_EACH (pin, pins) {
    bool found = false;
    FOR_EACH (task, c->mapping->workload.tasks)
      found |= !pin->reader && !strcmp(task->name, pin->stage);
    FOR_EACH (s, c->mapping->sections) found |= !names_task && has_pinned(*s, pin);
    if (found) continue;
    if (pin->reader)
      diag_error(c->diags, (Loc){0}, "%s: no section has an edge from '%s' to '%s'", flag,
                 pin->stage, pin->reader);
    else
      diag_error(c->diags, (Loc){0}, "%s: there is no %sstage '%s'", flag,
                 names_task ? "compute " : "", pin->stage);
    diag_note(c->diags, (Loc){0}, "the report without %s lists the stages and edges", flag);
    return false;
  }
  return true;
}

double total_cycles_of(const Section *s) {
  return s->runs * (s->cycles + (s->reconfigures ? s->design->chip->reconfigure_cycles : 0));
}

bool map_kernel(Arena *arena, const Kernel *kernel, const Design *design, Diags *diags,
                Mapping *mapping) {
  *mapping = (Mapping){kernel, design};
  Cutter c = {arena, diags, mapping, design->chip, {.arena = arena}};
  if (!find_tasks(arena, kernel, c.chip->burst_bytes, diags, &mapping->workload) ||
      !map_region(&c, &mapping->workload.whole, 1) ||
      !check_pins(&c, design->copies, "--copies", false) ||
      !check_pins(&c, design->depths, "--depth", false) ||
      !check_pins(&c, design->cuts, "--cut", true))
    return false;
  double cycles = 0, bytes = 0;
  FOR_EACH (item, mapping->sections) {
    Section *s = *item;
    s->reconfigures =
        mapping->sections.count > 1 && (item > mapping->sections.items || s->runs > 1);
    cycles += total_cycles_of(s);
    bytes += s->runs * (s->trip_bytes * trips_of(s) + s->once_bytes);
  }
  if (cycles < MAX_COUNT && bytes < MAX_COUNT) return true;
  diag_error(diags, kernel->loc, "the RDU model counts at most 2^52 cycles and bytes of DRAM");
  diag_note(diags, (Loc){0}, "map smaller sizes or fewer steps");
  return false;
}
