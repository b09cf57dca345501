// A mapping as JSON. It is the only result: the text, the page, the comparison with a baseline and
// the legality check all start from it. docs/rdu.md lists the keys.
#include "backends/rdu/rdu.h"
#include "support/map.h"
#include <string.h>

static const char PROVENANCE[] = "MODELED: every figure comes from Kiln's model of the chip, and "
                                 "none was measured on hardware";
static const char *const TERMS[] = {"dram", "systolic", "simd", "recurrence", "banks", "network"};
static const char *const KINDS[] = {"pcu", "pmu", "ag"};

// In the order of the ASSUMES_ bits.
static const char *const ASSUMPTIONS[] = {
    "gather: subscripts are uniformly random; a table that is off the chip costs a burst an access",
    "scatter: subscripts are uniformly random; each copy combines into its own target, and merging "
    "those is free",
    "ragged range: the rows share the dimension that they subscript evenly, or have 16 steps",
    "range that depends on another index: costed at its mean length",
    "loop whose trips depend on data: 16 trips",
    "branch: both arms are laid out and costed",
    "contraction in systolic mode: a multiply-add a cell each cycle for any type up to a word, "
    "with no bank conflicts",
};

static json_t *count_json(double count) { return json_integer(round_up(count)); }

static json_t *ratio_json(Ratio r) {
  return r.denominator == 1 ? json_integer(r.numerator) : json_real(real_of(r));
}

#define SET(object, key, value) json_object_set_new(object, key, value)
#define ADD(array, value) json_array_append_new(array, value)

// ---- The chip ----

static unsigned uses_of(const Section *s) {
  unsigned uses = USED_ALWAYS | (s->design->declared ? USED_IF_DECLARED : 0) |
                  (s->reconfigures ? USED_BY_CUTS : 0);
  FOR_EACH (stage, s->stages) {
    if (stage->task->m) uses |= USED_BY_SYSTOLIC;
    if (stage->task->reduces) uses |= USED_BY_REDUCTIONS;
    if (stage->task->functions) uses |= USED_BY_FUNCTIONS;
  }
  return uses;
}

// A string for each row of sites, from y = -1, whose first letter is at x = -1.
static json_t *layout_json(Arena *arena, const Chip *chip) {
  json_t *rows = json_array();
  char *letters = NEW(arena, char, chip->sites);
  for (int site = 0; site < chip->sites; site++) letters[site] = "CMA."[chip->kinds[site]];
  for (int site = 0; site < chip->sites; site += chip->width)
    ADD(rows, json_stringn(letters + site, (size_t)chip->width));
  return rows;
}

static json_t *assumptions_json(const Mapping *mapping, const Section *s) {
  unsigned assumed = mapping->workload.assumptions;
  FOR_EACH (stage, s->stages)
    assumed |= stage->task->assumptions | (stage->is_systolic ? ASSUMES_SYSTOLIC : 0);
  json_t *list = json_array();
  for (int bit = 0; bit < COUNT_OF(ASSUMPTIONS); bit++)
    if (assumed >> bit & 1) ADD(list, json_string(ASSUMPTIONS[bit]));
  return list;
}

// ---- Stages and edges ----

static json_t *stage_json(const Mapping *mapping, const Section *s, int number) {
  const Stage *stage = &s->stages.items[number];
  const Chip *chip = s->design->chip;
  const char *const ops[] = {stage->task->op, "load", "store"};
  Loc loc = stage->task->loc;
  json_t *row = json_pack("{s:s, s:s, s:i, s:o}", "name", stage->name, "op", ops[stage->kind],
                          "line", loc.line, "ii", ratio_json(stage->ii));
  if (loc.source && loc.source != mapping->kernel->loc.source)
    SET(row, "file", json_string(basename(loc.source->path)));
  for (Term term = 0; term < TERM_COUNT; term++)
    SET(row, TERMS[term], ratio_json(stage->terms[term]));
  json_object_update_new(
      row,
      json_pack("{s:s, s:I, s:I, s:o, s:i, s:i, s:i, s:i, s:o, s:b}", "bound_by",
                TERMS[stage->bound_by], "latency", (json_int_t)stage->latency, "start",
                (json_int_t)stage->start, "elements", count_json(stage->elements), "lanes",
                stage->lanes, "ops", stage->ops, "copies", stage->copies, "bank_conflict",
                stage->conflict, "dram_bytes", count_json(stage->dram_bytes), "once", stage->once));
  json_t *units = json_array();
  FOR_EACH (unit, s->units)
    if (unit->stage == number)
      ADD(units, json_pack("{s:s, s:i, s:i}", "kind", KINDS[unit->kind], "x",
                           site_x(chip, unit->site), "y", site_y(chip, unit->site)));
  SET(row, "units", units);
  return row;
}

static json_t *edge_json(const Edge *edge) {
  json_t *row = json_pack("{s:i, s:i, s:i, s:I}", "from", edge->from, "to", edge->to, "hops",
                          edge->hops, "forward_latency", (json_int_t)edge->forward);
  if (!edge->is_carried)
    json_object_update_new(row, json_pack("{s:I, s:I, s:I, s:b}", "backward_latency",
                                          (json_int_t)edge->backward, "depth",
                                          (json_int_t)edge->depth, "slack", (json_int_t)edge->slack,
                                          "pinned", edge->pinned_depth > 0));
  json_object_update_new(row, json_pack("{s:s, s:i, s:o, s:i}", "banking",
                                        banking_name(edge->pmus ? edge->banking : BANKING_FIFO),
                                        "bank_conflict", edge->conflict, "bytes",
                                        count_json(edge->held), "pmus", edge->pmus));
  return row;
}

static void add_graph(json_t *report, const Mapping *mapping, const Section *s) {
  json_t *stages = json_array(), *depths = json_array();
  json_t *credits = json_array(), *carried = json_array();
  for (int n = 0; n < s->stages.count; n++) ADD(stages, stage_json(mapping, s, n));
  FOR_EACH (edge, s->edges) {
    ADD(edge->is_carried ? carried : credits, edge_json(edge));
    if (!edge->is_carried && s->stages.items[edge->from].kind == STAGE_COMPUTE &&
        s->stages.items[edge->to].kind == STAGE_COMPUTE)
      ADD(depths, json_pack("[i, i, I]", edge->from, edge->to, (json_int_t)edge->depth));
  }
  SET(report, "stages", stages);
  SET(report, "buffer_depths", depths);
  SET(report, "credit_depths", credits);
  SET(report, "carried", carried);
}

// ---- Routes ----

static json_t *route_json(const Section *s, const Net *net) {
  const Chip *chip = s->design->chip;
  json_t *ends = json_array(), *path = json_array();
  FOR_EACH (end, net->ends) {
    int site = s->units.items[end->unit].site;
    json_t *row = json_pack("{s:i, s:i}", "x", site_x(chip, site), "y", site_y(chip, site));
    if (end->edge >= 0)
      json_object_update_new(row, json_pack("{s:i, s:i}", "edge", end->edge, "leg", end->leg));
    ADD(ends, row);
  }
  FOR_EACH (hop, net->path)
    ADD(path, json_pack("[i, i, i, i, I]", site_x(chip, hop->from), site_y(chip, hop->from),
                        site_x(chip, hop->to), site_y(chip, hop->to), (json_int_t)hop->bytes));
  int hub = s->units.items[net->hub].site;
  return json_pack("{s:{s:i, s:i}, s:b, s:o, s:o}", "hub", "x", site_x(chip, hub), "y",
                   site_y(chip, hub), "inward", net->is_inward, "ends", ends, "path", path);
}

static json_t *utilisation_json(Arena *arena, const Section *s) {
  const Chip *chip = s->design->chip;
  Map used = {.arena = arena};
  FOR_EACH (net, s->nets)
    FOR_EACH (hop, net->path) map_put_int(&used, (uint64_t)hop->from << 32 | (uint64_t)hop->to, 1);
  double sram = 0;
  FOR_EACH (edge, s->edges)
    if (edge->pmus) sram += edge->held * (edge->banking == BANKING_DUPLICATION ? chip->banks : 1);
  int pairs = 2 * chip->columns * chip->rows - chip->columns - chip->rows + chip->ags;
  return json_pack("{s:f, s:f, s:f, s:f, s:f}", "pcu", (double)s->needs[UNIT_PCU] / chip->pcus,
                   "pmu", (double)s->needs[UNIT_PMU] / chip->pmus, "ag",
                   (double)s->needs[UNIT_AG] / chip->ags, "sram",
                   sram / (pmu_bytes(chip) * chip->pmus), "links", used.count / (2.0 * pairs));
}

// ---- Sections ----

// A loop's recurrence is the whole path around it. This is the slowest step on the way, or NULL
// if none takes much of it.
static json_t *slowest_step_json(const Section *s) {
  const Stage *slowest = s->stages.items;
  Term worst = TERM_SIMD;
  FOR_EACH (stage, s->stages)
    for (Term term = 0; term < TERM_COUNT; term++) {
      if (term == TERM_RECURRENCE || (!exceeds(stage->terms[term], slowest->terms[worst]) &&
                                      (term != TERM_DRAM || worst != term || stage->once ||
                                       stage->dram_bytes <= slowest->dram_bytes)))
        continue;
      slowest = stage;
      worst = term;
    }
  if (4 * real_of(slowest->terms[worst]) < real_of(s->ii)) return NULL;
  return json_pack("{s:i, s:s, s:o}", "stage", (int)(slowest - s->stages.items), "term",
                   TERMS[worst], "cycles", ratio_json(slowest->terms[worst]));
}

static json_t *bottleneck_json(const Section *s) {
  const Stage *slowest = s->stages.items;
  FOR_EACH (stage, s->stages)
    if (exceeds(stage->ii, slowest->ii) ||
        (!exceeds(slowest->ii, stage->ii) && stage->bound_by == slowest->bound_by &&
         stage->dram_bytes > slowest->dram_bytes))
      slowest = stage;
  const char *term = TERMS[slowest->bound_by];
  double shortest = INFINITY;
  FOR_EACH (edge, s->edges) {
    if (!edge->pinned_depth || edge->is_carried || !exceeds(s->ii, s->stage_ii)) continue;
    double share = (double)edge->depth / (double)(edge->forward + edge->slack + edge->backward);
    if (share >= shortest) continue;
    shortest = share;
    slowest = &s->stages.items[edge->to];
    term = "depth";
  }
  bool is_loop = has_carried_edges(s) && term == TERMS[TERM_RECURRENCE];
  return json_pack("{s:i, s:s, s:o*}", "stage", (int)(slowest - s->stages.items), "term", term,
                   "slowest_step", is_loop ? slowest_step_json(s) : NULL);
}

static void add_timing(Arena *arena, json_t *report, const Section *s) {
  double bytes = s->runs * (s->trip_bytes * trips_of(s) + s->once_bytes);
  SET(report, "pipeline_ii", ratio_json(s->ii));
  SET(report, "pipeline_ii_exact",
      json_string(arena_printf(arena, "%lld/%lld", (long long)s->ii.numerator,
                               (long long)s->ii.denominator)));
  SET(report, "slowest_stage_ii", ratio_json(s->stage_ii));
  SET(report, "bottleneck", bottleneck_json(s));
  SET(report, "firings", json_integer(s->firings));
  SET(report, "loop",
      s->loop ? json_pack("{s:i, s:o, s:o}", "line", s->loop->loc.line, "trips",
                          count_json(s->loop->trips), "cycles_per_trip", count_json(s->trip_cycles))
              : json_null());
  SET(report, "runs", count_json(s->runs));
  SET(report, "steady_cycles", count_json(s->runs * s->steady_cycles));
  SET(report, "fill_cycles", count_json(s->runs * s->fill_cycles));
  SET(report, "reconfigure_cycles", count_json(total_cycles_of(s) - s->runs * s->cycles));
  SET(report, "cycles", count_json(total_cycles_of(s)));
  SET(report, "dram_bytes", count_json(bytes));
  SET(report, "dram_cycles", count_json(dram_cycles(s->design->chip, bytes)));
}

static json_t *section_json(Arena *arena, const Mapping *mapping, const Section *s) {
  const Design *design = s->design;
  json_t *report = json_pack("{s:s, s:s, s:s, s:s, s:b, s:s?}", "provenance", PROVENANCE, "chip",
                             design->chip->name, "program", mapping->kernel->name, "banking",
                             banking_name(design->banking), "credit_declared", design->declared,
                             "cut_reason", s->cut_reason);
  add_timing(arena, report, s);
  SET(report, "utilisation", utilisation_json(arena, s));
  SET(report, "wire",
      json_pack("{s:I, s:I, s:I}", "greedy", (json_int_t)s->greedy_wire, "annealed",
                (json_int_t)s->annealed_wire, "lower_bound", (json_int_t)s->least_wire));
  SET(report, "assumptions", assumptions_json(mapping, s));
  SET(report, "assumed", assumed_figures_json(design->chip, uses_of(s)));
  SET(report, "unit_model", figures_json(design->chip));
  SET(report, "layout", layout_json(arena, design->chip));
  add_graph(report, mapping, s);
  json_t *routes = json_array();
  FOR_EACH (net, s->nets) ADD(routes, route_json(s, net));
  SET(report, "routes", routes);
  return report;
}

void report_mapping(Arena *arena, const Mapping *mapping, bool simulates, json_t *report) {
  const Chip *chip = mapping->design->chip;
  json_t *sections = json_array();
  double cycles = 0;
  FOR_EACH (s, mapping->sections) {
    json_t *section = section_json(arena, mapping, *s);
    if (simulates) {
      Simulation run = simulate_section(*s);
      SET(section, "simulation",
          json_pack("{s:f, s:I, s:I}", "ii", run.ii, "firings", (json_int_t)run.firings, "cycles",
                    (json_int_t)run.cycles));
    }
    ADD(sections, section);
    cycles += total_cycles_of(*s);
  }
  json_object_update_new(report, json_pack("{s:s, s:s, s:s, s:s, s:o, s:f, s:o}", "provenance",
                                           PROVENANCE, "program", mapping->kernel->name, "chip",
                                           chip->name, "chip_source", chip->source, "total_cycles",
                                           count_json(cycles), "total_seconds",
                                           cycles / (1e6 * chip->clock_mhz), "sections", sections));
}
