// Sifts the records of a kernel. They are about the kernel with all its sizes and scalars open, and
// about the builds that `-D` fixed while it was tuned. A build takes those about itself if there
// are any, and else those about the open kernel in its size class.
#include "tools/tune/plan.h"

#include "ir/print.h"
#include "tools/common/errors.h"
#include "tools/common/json.h"
#include "tools/store/identify.h"
#include <math.h>
#include <stdlib.h>
#include <string.h>

// Each is a copy of the kernel's code.
enum { MAX_CLASSES = 8, MAX_REASONS = 16 };
// Of a PCIe 4 link, from pageable memory.
static const double USUAL_TRANSFER_BYTES_PER_NS = 10;

static void pass_over(Plan *plan, const Record *record, const char *reason) {
  Arena *arena = plan->driver->arena;
  const char *sizes = record->key.sizes ? record->key.sizes : "";
  if (plan->passed_over.count < MAX_REASONS)
    add_phrase(arena, &plan->passed_over,
               arena_printf(arena, "a %s record%s%s: %s", record_kind_name(record->kind),
                            *sizes ? " for sizes " : "", sizes, reason));
}

// How the record's adapter, tools or tolerance differ from the plan's, or NULL.
static const char *mismatch_in(const Plan *plan, const Record *record) {
  Key wanted = record->key;
  copy_parts(&wanted, &plan->key, OF_ADAPTER | OF_TOOLS);
  if (wanted.tolerance && *wanted.tolerance) wanted.tolerance = plan->key.tolerance;
  return describe_differences(plan->driver->arena, &record->key, &wanted, OF_ALL);
}

static bool is_for_target(const Plan *plan, const Record *record) {
  return !strcmp(record->key.backend, plan->target.name);
}

// ---- The oracle ----

// The schedule records speak for the cells that were measured with them.
static void explain_missed_cells(Plan *plan, const char *op) {
  Records records = {0};
  plan->has_failed |=
      !find_records(plan->driver->evidence, RECORD_COST, &(Key){.op = op}, REACH_SAMPLE, &records);
  FOR_EACH (record, records) {
    if (!is_for_target(plan, record) || strlen(record->key.revision) > 1) continue;
    const char *mismatch = mismatch_in(plan, record);
    if (mismatch) pass_over(plan, record, mismatch);
  }
}

// A record may leave out the tolerance, and an untracked one has either of two revisions.
static void load_cell(Plan *plan, const CellKey *cell, Key key) {
  const char *tolerances[] = {"", plan->key.tolerance}, *revisions[] = {key.revision, ""};
  bool is_untracked = !*key.revision || !strcmp(key.revision, "0");
  if (is_untracked) revisions[0] = "0";
  Records records = {0};
  for (int n = 0; n < (is_untracked ? 4 : 2); n++) {
    key.tolerance = tolerances[n % 2];
    key.revision = revisions[n / 2];
    plan->has_failed |=
        !find_records(plan->driver->evidence, RECORD_COST, &key, REACH_EXACT, &records);
  }
  const Record *last = NULL;
  FOR_EACH (record, records)
    if (!last || record->written_ms >= last->written_ms) last = record;
  if (last) put_cell(&plan->cells, cell, member_number(last->value, "median_ns"));
}

static bool is_first_time(Plan *plan, const char *name) {
  uint64_t hash = hash_text(0, name, strlen(name));
  bool is_first = !map_get(&plan->loaded, hash);
  map_put(&plan->loaded, hash, plan);
  return is_first;
}

// A store may hold millions of cells, so each is read by its key when the plan first asks for it.
static bool find_cell(Oracle *oracle, const CellKey *cell, double *ns) {
  Plan *plan = (Plan *)oracle;
  if (!plan->has_adapter) return false;
  Key key = plan->key;
  key.op = cell->op;
  key.dtype = cell->dtype;
  key.sizes = cell->size_class;
  key.schedule = cell->source;
  key.revision = cell->revision ? cell->revision : "";
  if (is_first_time(plan, cell->op)) explain_missed_cells(plan, cell->op);
  if (is_first_time(plan, cache_key(&key).hex)) load_cell(plan, cell, key);
  return plan->cells.oracle.find(&plan->cells.oracle, cell, ns);
}

Plan *default_plan(Driver *driver, const Kernel *kernel, const Target *target) {
  Plan plan = {.oracle = {find_cell},
               .driver = driver,
               .kernel = kernel,
               .target = *target,
               .rated = *target,
               .transfer_bytes_per_ns = USUAL_TRANSFER_BYTES_PER_NS,
               .cells = new_oracle_map(driver->arena),
               .loaded = {.arena = driver->arena}};
  return arena_copy(driver->arena, &plan, sizeof plan);
}

Plan *scheduled_plan(Driver *driver, const Kernel *kernel, const Target *target,
                     Schedule schedule) {
  Plan *plan = default_plan(driver, kernel, target);
  PUSH(driver->arena, plan->tuned, (Tuned){schedule, NULL});
  return plan;
}

// ---- The adapter ----

// The adapter of the newest record that `--tuned-for` names; or without that, of all the records.
// Its tools are today's, but for CUDA's version, which is its driver's.
static bool recorded_adapter(Plan *plan, RecordKind kind, const char *op) {
  const Options *options = plan->driver->options;
  Records records = {0};
  Key wanted = {.op = op, .backend = plan->target.name};
  plan->has_failed |= !find_records(plan->driver->evidence, kind, &wanted, REACH_ALIKE, &records);
  const Record *newest = NULL;
  FOR_EACH (record, records) {
    if (options->tuned_for && !is_tuned_for(options, record->key.name)) continue;
    if (newest && !options->tuned_for && strcmp(newest->key.name, record->key.name) != 0) {
      pass_over(plan, record, "several adapters were tuned, so name one with --tuned-for");
      return false;
    }
    if (!newest || record->written_ms > newest->written_ms) newest = record;
  }
  if (!newest) return false;
  plan->key = key_for_backend(plan->driver->arena, backend_named(plan->target.name));
  copy_parts(&plan->key, &newest->key, OF_ADAPTER);
  plan->key.cuda = newest->key.cuda;
  return true;
}

// An adapter that `--tuned-for` names lends its rates even to a kernel that it has not tuned.
static bool find_adapter(Plan *plan, const char *op) {
  const Driver *driver = plan->driver;
  json_t *reported = json_object_get(driver->evidence->report, "adapter");
  if (!strcmp(member_text(reported, "backend"), plan->target.name))
    return key_for_reported_adapter(driver->arena, reported, &plan->key);
  if (driver->options->tuned_for && (recorded_adapter(plan, RECORD_SCHEDULE, op) ||
                                     recorded_adapter(plan, RECORD_CALIBRATION, "")))
    return true;
  return key_for_local_adapter(driver->arena, backend_named(plan->target.name), driver->options,
                               &plan->key) ||
         recorded_adapter(plan, RECORD_SCHEDULE, op);
}

bool take_rates(json_t *rates, Target *target) {
  Target rated = *target;
  rated.bytes_per_ns = member_number(rates, "bytes_per_ns");
  rated.ops_per_ns = member_number(rates, "ops_per_ns");
  rated.launch_ns = member_number(rates, "launch_ns");
  rated.workers = (int)fmin(fmax(member_number(rates, "workers"), 0), INT16_MAX);
  bool are_whole =
      rated.bytes_per_ns > 0 && rated.ops_per_ns > 0 && rated.launch_ns > 0 && rated.workers;
  if (are_whole) *target = rated;
  return are_whole;
}

static bool calibrate(Plan *plan) {
  Records records = {0};
  Key key = key_parts(plan->key, OF_ADAPTER | OF_TOOLS);
  if (!find_records(plan->driver->evidence, RECORD_CALIBRATION, &key, REACH_EXACT, &records))
    return false;
  FOR_EACH (record, records) {
    if (!take_rates(record->value, &plan->rated)) continue;
    double transfer = member_number(record->value, "transfer_bytes_per_ns");
    if (transfer > 0) plan->transfer_bytes_per_ns = transfer;
    plan->is_calibrated = true;
  }
  return true;
}

// ---- Schedules ----

const char *spell_fixed(const Driver *driver, const Kernel *kernel) {
  const char *text = "";
  FOR_EACH (fixed, driver->spec.fixed)
    if (fixed->kernel == kernel)
      text = arena_printf(driver->arena, "%s%s%s", text, *text ? "," : "",
                          describe(driver->arena, fixed->value));
  return text;
}

typedef struct {
  Plan *plan;
  const Kernel *open;
  const char *fixed;
  Map revisions; // by the hash of what they follow from
} Sifter;

// Why the record's sizes are not this build's, or NULL.
static const char *other_class(const Sifter *s, const Record *record) {
  Arena *arena = s->plan->driver->arena;
  json_t *measured = json_object_get(record->value, "sizes");
  int count = s->open->sizes.count;
  int64_t *sizes = NEW(arena, int64_t, count);
  for (int n = 0; n < count; n++) {
    const Fixed *fixed =
        find_fixed(s->plan->driver, s->plan->kernel, s->open->sizes.items[n]->name);
    sizes[n] = fixed ? fixed->value->imm : json_integer_value(json_array_get(measured, (size_t)n));
  }
  const char *class = spell_size_class(arena, sizes, count);
  return strcmp(class, record->key.sizes) ? arena_printf(arena, "the size class here is %s", class)
                                          : NULL;
}

// The first schedule decides the processor, unless the command names one.
static bool target_of(const Sifter *s, const Record *record, Target *target) {
  const Plan *plan = s->plan;
  const Options *options = plan->driver->options;
  const char *processor = member_text(record->value, "processor");
  bool is_cpu = target->backend == BACKEND_CPU;
  if (plan->tuned.count || !*processor ||
      (is_cpu ? options->cpu || options->cpus.count : options->gpus.count))
    return true;
  Arena *arena = plan->driver->arena;
  Diags quiet = {0};
  return is_cpu ? llvm_cpu_target_for(arena, options->triple, processor, &quiet, target)
                : llvm_gpu_target(arena, processor, &quiet, target);
}

static const char *revision_of(Sifter *s, const Kernel *kernel, const Target *target,
                               Schedule schedule) {
  Driver *driver = s->plan->driver;
  const char *basis = arena_printf(driver->arena, "%d %s %s", kernel == s->open,
                                   target->processor ? target->processor : "",
                                   spell_schedule(driver->arena, schedule));
  uint64_t hash = hash_text(0, basis, strlen(basis));
  Variants variants = {0};
  if (!map_get(&s->revisions, hash) &&
      compile_variants(scheduled_plan(driver, kernel, target, schedule), &variants))
    map_put(&s->revisions, hash, source_hash(driver->arena, variants, target->backend));
  s->plan->has_failed |= !map_get(&s->revisions, hash);
  return s->plan->has_failed ? "" : map_get(&s->revisions, hash);
}

// Gives why it cannot be used, or NULL.
static const char *take_schedule(Sifter *s, const Record *record) {
  Plan *plan = s->plan;
  Arena *arena = plan->driver->arena;
  const char *reason = mismatch_in(plan, record),
             *processor = member_text(record->value, "processor");
  if (reason || (reason = other_class(s, record))) return reason;
  Target target = plan->target;
  Tuned tuned = {.record = record};
  if (!parse_schedule(arena, record->key.schedule, &tuned.schedule) ||
      !target_of(s, record, &target))
    return "it names a move or a processor that this Kiln does not know";
  if (plan->tuned.count == MAX_CLASSES) return "too many other size classes gain more";
  const Kernel *kernel = *member_text(record->value, "fixed") ? plan->kernel : s->open;
  // The gain was over the default of that time, so the default must be the same too.
  if (strcmp(revision_of(s, kernel, &target, tuned.schedule), record->key.revision) != 0 ||
      strcmp(revision_of(s, kernel, &target, (Schedule){0}),
             member_text(record->value, "default_revision")) != 0)
    return arena_printf(arena, "the emitted source has changed since it was measured%s%s",
                        *processor ? ", for the processor " : "", processor);
  plan->rated = plan->target = target;
  PUSH(arena, plan->tuned, tuned);
  return NULL;
}

// Those about a fixed build come before those about the open kernel, and then the fastest.
static int best_first(const void *a, const void *b) {
  json_t *first = ((const Record *)a)->value, *second = ((const Record *)b)->value;
  int order = !*member_text(first, "fixed") - !*member_text(second, "fixed");
  double gap = member_number(second, "speedup") - member_number(first, "speedup");
  if (!order) order = (gap > 0) - (gap < 0);
  for (int n = 0; !order && n < KEY_COMPONENTS; n++)
    order = strcmp(get_component(&((const Record *)a)->key, n),
                   get_component(&((const Record *)b)->key, n));
  return order;
}

static void sift_schedules(Sifter *s, Records records) {
  Plan *plan = s->plan;
  if (records.count) qsort(records.items, (size_t)records.count, sizeof(Record), best_first);
  FOR_EACH (record, records) {
    const char *fixed = member_text(record->value, "fixed");
    bool is_beaten = false;
    FOR_EACH (tuned, plan->tuned) is_beaten |= !strcmp(tuned->record->key.sizes, record->key.sizes);
    if (is_beaten || !is_for_target(plan, record) || (*fixed && strcmp(fixed, s->fixed) != 0))
      continue;
    const char *reason = take_schedule(s, record);
    if (reason) pass_over(plan, record, reason);
  }
}

// Those that the plan may use, and a few others, to say why they were passed over.
static bool find_schedules(const Plan *plan, const char *op, Records *schedules) {
  const Evidence *evidence = plan->driver->evidence;
  Key wanted = plan->key;
  wanted.op = op;
  Records sample = {0};
  if (!find_records(evidence, RECORD_SCHEDULE, &wanted, REACH_ALIKE, schedules) ||
      !find_records(evidence, RECORD_SCHEDULE, &wanted, REACH_SAMPLE, &sample))
    return false;
  FOR_EACH (record, sample)
    if (mismatch_in(plan, record)) PUSH(plan->driver->arena, *schedules, *record);
  return true;
}

Plan *make_plan(Driver *driver, const Kernel *kernel, const Target *target) {
  Plan *plan = default_plan(driver, kernel, target);
  if (!driver->evidence || kernel->level != LEVEL_INDEX) return plan;
  Sifter s = {plan,
              with_open_inputs(driver, kernel, &driver->ir),
              spell_fixed(driver, kernel),
              {.arena = driver->arena}};
  KernelIdentity identity = identify_kernel(driver, s.open);
  plan->has_adapter = find_adapter(plan, identity.semantic_hash);
  if (!plan->has_adapter) return plan->has_failed ? NULL : plan;
  plan->key.tolerance = identity.tolerance;
  plan->open = s.open;
  Records schedules = {0};
  if (!find_schedules(plan, identity.semantic_hash, &schedules)) return NULL;
  sift_schedules(&s, schedules);
  return calibrate(plan) && !plan->has_failed ? plan : NULL;
}
