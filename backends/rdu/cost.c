// The cost model of a section. Given the firings in a trip and the copies of each stage, it finds
// each stage's terms and latency, the PMUs of each buffer, and the cycles of a run. Until there are
// routes, hops are guessed and the network is free.
#include "backends/rdu/section.h"

static const Chip *chip_of(const Section *s) { return s->design->chip; }

// ---- The work of a firing ----

static int tree_levels(int leaves) { return (int)ceil(log2(leaves)); }

static void size_body(const Chip *chip, Stage *stage) {
  const Task *task = stage->task;
  int bytes =
      chip->packs_words ? task->value_bytes : (int)larger(task->value_bytes, chip->word_bytes);
  stage->lanes = (int)larger(vector_bytes(chip) / bytes, 1);
  stage->ops = task->ops + task->functions * chip->function_ops;
  if (task->reduces && !stage->is_systolic) {
    stage->ops += tree_levels((int)larger(stage->lanes / chip->lanes, 1)); // within a word
    stage->ops += chip->folded_reduction ? 1 : tree_levels(chip->lanes) + 1;
  }
  // Each PCU after the first spends an input on the one before it.
  double for_inputs = ceil((stage->inputs - 1.0) / (chip->vector_inputs - 1));
  stage->chain = (int)fmax(1, fmax(ceil((double)stage->ops / chip->stages), for_inputs));
}

static double systolic_tiles(const Chip *chip, const Task *task, double firings) {
  double bands = task->batches * ceil(task->m / chip->systolic_rows);
  return ceil(bands / firings) * ceil(task->n / chip->systolic_columns);
}

void set_firings(Section *s, int64_t firings) {
  const Chip *chip = chip_of(s);
  s->firings = firings;
  Ratio dram = ratio((__int128)round_up(s->trip_bytes) * chip->clock_mhz,
                     (__int128)firings * chip->dram_mb_per_s);
  FOR_EACH (stage, s->stages) {
    for (Term term = 0; term < TERM_COUNT; term++) stage->terms[term] = whole(0);
    stage->copies = stage->conflict = 1;
    stage->piece = stage->halo = 0;
    if (stage->kind == STAGE_COMPUTE) {
      size_body(chip, stage);
      stage->elements = ceil(stage->task->points / (double)firings);
      if (stage->is_systolic) stage->tiles = systolic_tiles(chip, stage->task, (double)firings);
    } else {
      stage->chain = 1;
      stage->lanes = chip->lanes;
      stage->elements = fmax(1, ceil(stage->bytes / chip->word_bytes / (double)firings));
      if (!stage->once) stage->terms[TERM_DRAM] = dram;
    }
  }
  FOR_EACH (edge, s->edges) {
    Stage *writer = &s->stages.items[edge->from], *reader = &s->stages.items[edge->to];
    reader->conflict = (int)larger(reader->conflict, edge->conflict);
    if (edge->is_carried) continue;
    writer->piece = fmax(writer->piece, 1 / fmax(edge->pieces, (double)firings));
    writer->halo = fmax(writer->halo, edge->halo / edge->pieces);
  }
}

// Cycles from one vector to the next that a carried value allows; 0 if there is none. A scatter
// meets an element again after about as many points as its target has elements.
static double recurrence_interval(const Chip *chip, const Stage *stage) {
  const Task *task = stage->task;
  if (stage->kind != STAGE_COMPUTE) return 0;
  if (task->serial_steps) return ceil(task->serial_steps) * (chip->stages + 1);
  if (!task->output.is_indirect) return 0;
  return (chip->stages + 1) / ceil(task->output.elements / stage->lanes);
}

// Enough AGs that a stage's setup is a small part of the run, as far as DRAM can feed them.
static double ags_for_setup(const Section *s, const Stage *stage, double target, int share) {
  const Chip *chip = chip_of(s);
  double allowed = fmax(0.01 * target * (double)s->firings * trips_of(s), 64);
  allowed = fmax(allowed, dram_cycles(chip, stage->setup_bytes));
  return fmin(ceil(stage->setup_bytes / vector_bytes(chip) / allowed), share);
}

void set_copies(Section *s, double target) {
  const Chip *chip = chip_of(s);
  int transfers = s->stages.count - (s->end - s->first), share = chip->ags / (transfers + 1);
  FOR_EACH (stage, s->stages) {
    double steps = stage->is_systolic ? stage->tiles : ceil(stage->elements / stage->lanes);
    double each = stage->is_systolic ? stage->task->k
                                     : fmax(stage->conflict, recurrence_interval(chip, stage));
    double allowed = fmax(target, real_of(stage->terms[TERM_DRAM]));
    double copies = fmin(ceil(steps / fmax(1, floor(allowed / each))), 1 << 16);
    if (stage->setup_bytes) copies = fmax(copies, ags_for_setup(s, stage, target, share));
    stage->copies = stage->pinned_copies ? stage->pinned_copies : (int)copies;
  }
}

// ---- Terms ----

static void bind(Stage *stage) {
  stage->bound_by = 0;
  for (Term term = 1; term < TERM_COUNT; term++)
    if (exceeds(stage->terms[term], stage->terms[stage->bound_by])) stage->bound_by = term;
  stage->ii = stage->terms[stage->bound_by];
}

static void raise_term(Stage *stage, Term term, double cycles) {
  if (exceeds(whole(cycles), stage->terms[term])) stage->terms[term] = whole(cycles);
}

static double issue_cycles(const Stage *stage) {
  if (stage->is_systolic) return ceil(stage->tiles / stage->copies) * stage->task->k;
  return ceil(stage->elements / ((double)stage->lanes * stage->copies));
}

static void find_streams(const Section *s, Edge *edge) {
  const Chip *chip = chip_of(s);
  const Stage *reader = &s->stages.items[edge->to];
  const Operand *o = edge->operand;
  edge->streams = reader->copies;
  edge->stream = issue_cycles(reader);
  if (!o) return;
  double sharers = reader->task->split_length;
  if (reader->is_systolic) {
    int side = o->is_shared ? chip->systolic_rows : chip->systolic_columns;
    edge->stream *= fmin(1, (double)side * type_bytes(o->tensor->type) / vector_bytes(chip));
    sharers = ceil(sharers / chip->systolic_columns);
  } else {
    edge->stream = fmin(edge->stream, ceil(o->visits / (double)s->firings / reader->lanes /
                                           (o->is_shared && !o->stride ? 1 : reader->copies)));
  }
  if (o->is_shared) edge->streams = (int)ceil(reader->copies / fmax(sharers, 1));
}

static void find_terms(Section *s) {
  FOR_EACH (stage, s->stages) {
    double issue = issue_cycles(stage);
    bool reduces = stage->kind == STAGE_COMPUTE && stage->task->reduces;
    stage->terms[stage->is_systolic ? TERM_SYSTOLIC : TERM_SIMD] = whole(issue);
    stage->terms[TERM_RECURRENCE] =
        whole(fmax(reduces, issue * recurrence_interval(chip_of(s), stage)));
    stage->terms[TERM_BANKS] = whole(0);
    stage->has_combiner = reduces && !stage->is_systolic &&
                          stage->copies > ceil(stage->task->output.elements / (double)s->firings);
  }
  FOR_EACH (edge, s->edges) {
    find_streams(s, edge);
    if (edge->operand)
      raise_term(&s->stages.items[edge->to], TERM_BANKS, edge->stream * edge->conflict);
  }
  s->stage_ii = whole(1);
  FOR_EACH (stage, s->stages) {
    bind(stage);
    if (exceeds(stage->ii, s->stage_ii)) s->stage_ii = stage->ii;
  }
}

// ---- Latencies ----

static void guess_hops(Section *s) {
  FOR_EACH (stage, s->stages) {
    stage->chain_hops = 2;
    stage->combine_hops = stage->has_combiner ? (int)(2 * sqrt(stage->copies)) : 0;
  }
  FOR_EACH (edge, s->edges) {
    int copies = s->stages.items[edge->from].copies + s->stages.items[edge->to].copies;
    edge->hops = edge->from == edge->to && !edge->pmus ? 0 : 1 + (int)(2 * sqrt(copies));
  }
}

static int64_t transit_of(const Section *s, const Stage *stage) {
  const Chip *chip = chip_of(s);
  if (stage->kind == STAGE_STORE) return 0;
  if (stage->kind == STAGE_LOAD) return s->design->declared ? chip->fetch_cycles : 0;
  if (stage->is_systolic) return chip->systolic_rows + chip->systolic_columns;
  int64_t hops = (int64_t)(stage->chain - 1) * stage->chain_hops + stage->combine_hops;
  int64_t cycles = (int64_t)stage->chain * chip->stages + hops * chip->hop_cycles;
  if (stage->task->reduces && chip->folded_reduction) cycles += tree_levels(chip->lanes);
  if (stage->has_combiner) cycles += (int64_t)chip->stages + tree_levels(stage->copies);
  return cycles;
}

// The cycles, past its first, for which a stage runs before every reader has a piece to start on.
static int64_t wait_for(const Section *s, const Stage *stage) {
  double span = (double)stage->span, pace = s->firings > 1 ? real_of(s->stage_ii) : span;
  double cycles = (double)s->firings * (span * stage->piece + pace * stage->halo);
  return round_up(fmax(cycles - 1e-6, stage->is_systolic ? stage->task->k : 1)) - 1;
}

// How long a stage works on one tile. DRAM and links are shared over the whole II, so only its own
// bytes count here; but DRAM serves the loads of a firing in the order of their first use.
static double busy_cycles(const Section *s, const Stage *stage, double *loaded) {
  double bytes = stage->once ? 0 : stage->dram_bytes / (double)s->firings;
  if (stage->kind == STAGE_LOAD && !stage->once) bytes = *loaded += bytes;
  double cycles = fmax(dram_cycles(chip_of(s), bytes), stage->sending_cycles);
  for (Term term = 0; term < TERM_COUNT; term++)
    if (term != TERM_DRAM && term != TERM_NETWORK)
      cycles = fmax(cycles, real_of(stage->terms[term]));
  return cycles;
}

// A stage cannot finish its tile before the stages that feed it have finished theirs.
static void find_latencies(Section *s) {
  double loaded = 0;
  for (int n = 0, e = 0; n < s->stages.count; n++) {
    Stage *stage = &s->stages.items[n];
    int64_t last_input = stage->start = stage->path = 0;
    for (; e < s->forward_edges && s->edges.items[e].to == n; e++) {
      const Edge *edge = &s->edges.items[e];
      const Stage *writer = &s->stages.items[edge->from];
      int64_t travel = (int64_t)edge->hops * chip_of(s)->hop_cycles,
              arrival = writer->start + travel;
      stage->path = larger(stage->path, writer->path + writer->transit + travel);
      stage->start = round_up((double)larger(stage->start, arrival + writer->latency));
      last_input = larger(last_input, arrival + writer->transit + writer->span);
    }
    stage->span = larger(round_up(busy_cycles(s, stage, &loaded)), last_input - stage->start);
    stage->transit = transit_of(s, stage);
    stage->latency = stage->transit + wait_for(s, stage);
  }
}

// When a trip is one firing, what it carries to the next is a recurrence of distance 1.
static void close_loop(Section *s) {
  for (int n = s->forward_edges; n < timed_edges(s); n++) {
    Edge *edge = &s->edges.items[n];
    Stage *writer = &s->stages.items[edge->from];
    edge->forward = writer->transit + writer->span - 1 +
                    larger((int64_t)edge->hops * chip_of(s)->hop_cycles, 1);
    raise_term(writer, TERM_RECURRENCE,
               (double)(writer->start + edge->forward - s->stages.items[edge->to].start));
    bind(writer);
  }
}

// ---- Buffers ----

// A buffer holds its reader's window, and all that is written while a credit is away.
static void size_buffer(Section *s, Edge *edge) {
  const Chip *chip = chip_of(s);
  const Stage *writer = &s->stages.items[edge->from];
  Stage *reader = &s->stages.items[edge->to];
  double token = edge->bytes / (double)s->firings, tokens = (double)edge->depth;
  double away = (double)(edge->forward + edge->slack + edge->backward);
  double pace =
      s->firings > 1 && writer->kind == STAGE_LOAD ? real_of(writer->ii) : (double)writer->span;
  if (!edge->pinned_depth) tokens = fmin(tokens, away / pace);
  edge->held = ceil(fmin(edge->window + tokens * token, edge->limit));
  double fifos = (double)larger(writer->copies, reader->copies);
  bool fits_fifo = edge->window < 2 * vector_bytes(chip) && edge->depth <= chip->fifo_depth &&
                   edge->held - edge->window <= fifos * chip->fifo_depth * vector_bytes(chip) &&
                   !(edge->operand && edge->operand->is_indirect && edge->window);
  if (fits_fifo && !edge->units.count) {
    edge->pmus = 0;
    return;
  }
  // Streams share a PMU's port as far as they can without slowing the stage.
  double taps =
      edge->operand && edge->banking != BANKING_LINE_BUFFER ? edge->operand->taps.count : 1;
  double streams = edge->streams * taps, cycles = edge->stream * edge->conflict;
  double ports = ceil(streams / fmax(1, floor(issue_cycles(reader) * reader->conflict / cycles)));
  double pmus = pmus_to_hold(chip, edge, edge->held);
  if (edge->operand && edge->operand->is_indirect) pmus *= ports; // any port may need any element
  edge->pmus = (int)fmin(fmax(fmax(pmus, ports), edge->units.count), 1 << 20);
}

// ---- The whole ----

static void count_units(Section *s) {
  double needs[UNIT_KINDS] = {0};
  FOR_EACH (stage, s->stages)
    needs[stage->kind == STAGE_COMPUTE ? UNIT_PCU : UNIT_AG] +=
        (double)stage->copies * stage->chain + stage->has_combiner;
  FOR_EACH (edge, s->edges) needs[UNIT_PMU] += edge->pmus;
  for (UnitKind kind = 0; kind < UNIT_KINDS; kind++) s->needs[kind] = (int)fmin(needs[kind], 1e9);
}

// The time for the setup bytes of the stages that run `once`, or else of the others.
static double setup_cycles(const Section *s, bool once) {
  double bytes = 0, slowest = 0;
  FOR_EACH (stage, s->stages) {
    if (stage->once != once) continue;
    bytes += stage->setup_bytes;
    slowest = fmax(slowest, stage->setup_bytes / vector_bytes(chip_of(s)) / stage->copies);
  }
  return ceil(fmax(dram_cycles(chip_of(s), bytes), slowest));
}

// The first windows must come from DRAM before any stage can start. That costs time only as far as
// the section is not bound by DRAM anyway.
static double preload_cycles(const Section *s) {
  double busiest = 0;
  FOR_EACH (stage, s->stages)
    if (stage->kind == STAGE_COMPUTE) busiest = fmax(busiest, real_of(stage->ii));
  double idle = (real_of(s->ii) - busiest) * (double)s->firings * trips_of(s);
  return ceil(fmax(0, setup_cycles(s, false) - idle));
}

static void count_cycles(Section *s) {
  double fill = 0, trips = trips_of(s);
  FOR_EACH (stage, s->stages) {
    double beyond_ii = (double)(stage->start + stage->span) - ceil(real_of(s->ii));
    if (!stage->once)
      fill = fmax(fill, (double)stage->transit + fmax(beyond_ii, (double)stage->path));
  }
  bool drains = has_carried_edges(s) && s->firings > 1;
  s->trip_cycles = ceil_times(s->firings, s->ii) + (drains ? fill : 0);
  s->steady_cycles = ceil_times(round_up((double)s->firings * trips), s->ii);
  s->fill_cycles = fill * (drains ? trips : 1) + preload_cycles(s) + setup_cycles(s, true);
  s->cycles = s->steady_cycles + s->fill_cycles;
}

void cost_section(Section *s) {
  find_terms(s);
  if (!s->is_routed) guess_hops(s);
  find_latencies(s);
  find_starts(s);
  close_loop(s);
  find_depths(s);
  FOR_EACH (edge, s->edges) size_buffer(s, edge);
  count_units(s);
  count_cycles(s);
}
