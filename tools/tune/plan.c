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
  for (int n = 0; n < KEY_COMPONENTS; n++)
    if (key_component(n)->part != OF_WORK) set_component(&wanted, n, get_component(&plan->key, n));
  if (wanted.tolerance && *wanted.tolerance) wanted.tolerance = plan->key.tolerance;
  return describe_differences(plan->driver->arena, &record->key, &wanted, OF_ALL);
}

static bool is_for_target(const Plan *plan, const Record *record) {
  return !strcmp(record->key.backend, plan->target.name);
}

// ---- The oracle ----

static void load_cells(Plan *plan, const char *op) {
  Records records = {0};
  plan->has_failed |= !find_records(plan->driver->evidence, RECORD_COST, op, &records);
  FOR_EACH (record, records) {
    const Key *key = &record->key;
    if (!is_for_target(plan, record)) continue;
    const char *mismatch = mismatch_in(plan, record);
    // The schedule records speak for the cells that were measured with them.
    if (mismatch && strlen(key->revision) <= 1) pass_over(plan, record, mismatch);
    CellKey cell = {op, key->dtype, key->sizes, plan->target.backend, key->schedule, key->revision};
    if (!mismatch) put_cell(&plan->cells, &cell, member_number(record->value, "median_ns"));
  }
}

// A store may hold millions of cells, so an op's are read when the plan first asks about it.
static bool find_cell(Oracle *oracle, const CellKey *key, double *ns) {
  Plan *plan = (Plan *)oracle;
  uint64_t op = hash_text(0, key->op, strlen(key->op));
  if (!plan->has_adapter) return false;
  if (!map_get(&plan->loaded, op)) load_cells(plan, key->op);
  map_put(&plan->loaded, op, plan);
  return plan->cells.oracle.find(&plan->cells.oracle, key, ns);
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

bool is_tuned_for(const Options *options, const Record *record) {
  return options->tuned_for && strcasestr(record->key.name, options->tuned_for);
}

// The adapter of the newest record that `--tuned-for` names; or without that, of all the records.
static json_t *recorded_adapter(Plan *plan, Records schedules) {
  const Options *options = plan->driver->options;
  const Record *newest = NULL;
  FOR_EACH (record, schedules) {
    if (!is_for_target(plan, record) || (options->tuned_for && !is_tuned_for(options, record)))
      continue;
    if (newest && !options->tuned_for && strcmp(newest->key.name, record->key.name) != 0) {
      pass_over(plan, record, "several adapters were tuned, so name one with --tuned-for");
      return NULL;
    }
    if (!newest || record->written_ms > newest->written_ms) newest = record;
  }
  return newest ? json_object_get(newest->value, "adapter") : NULL;
}

static bool find_adapter(Plan *plan, Records schedules) {
  const Driver *driver = plan->driver;
  json_t *reported = json_object_get(driver->evidence->report, "adapter");
  if (!strcmp(member_text(reported, "backend"), plan->target.name))
    return key_for_reported_adapter(driver->arena, reported, &plan->key);
  if (driver->options->tuned_for &&
      key_for_reported_adapter(driver->arena, recorded_adapter(plan, schedules), &plan->key))
    return true;
  return key_for_local_adapter(driver->arena, backend_named(plan->target.name), driver->options,
                               &plan->key) ||
         key_for_reported_adapter(driver->arena, recorded_adapter(plan, schedules), &plan->key);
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
  if (!find_records(plan->driver->evidence, RECORD_CALIBRATION, "", &records)) return false;
  FOR_EACH (record, records) {
    if (mismatch_in(plan, record) || !take_rates(record->value, &plan->rated)) continue;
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

static const Fixed *fixed_size(const Sifter *s, const char *name) {
  FOR_EACH (fixed, s->plan->driver->spec.fixed)
    if (fixed->kernel == s->plan->kernel && !strcmp(fixed->name, name)) return fixed;
  return NULL;
}

// Why the record's sizes are not this build's, or NULL.
static const char *other_class(const Sifter *s, const Record *record) {
  Arena *arena = s->plan->driver->arena;
  json_t *measured = json_object_get(record->value, "sizes");
  int count = s->open->sizes.count;
  int64_t *sizes = NEW(arena, int64_t, count);
  for (int n = 0; n < count; n++) {
    const Fixed *fixed = fixed_size(s, s->open->sizes.items[n]->name);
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
  Diags quiet = {.out = fopen("/dev/null", "we")};
  bool is_known =
      quiet.out &&
      (is_cpu ? llvm_cpu_target_for(plan->driver->arena, options->triple, processor, &quiet, target)
              : llvm_gpu_target(plan->driver->arena, processor, &quiet, target));
  if (quiet.out) fclose(quiet.out);
  return is_known;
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
  return order ? order
               : strcmp(cache_key(&((const Record *)a)->key).hex,
                        cache_key(&((const Record *)b)->key).hex);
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

Plan *make_plan(Driver *driver, const Kernel *kernel, const Target *target) {
  Plan *plan = default_plan(driver, kernel, target);
  if (!driver->evidence || kernel->level != LEVEL_INDEX) return plan;
  Sifter s = {plan,
              with_open_inputs(driver, kernel, &driver->ir),
              spell_fixed(driver, kernel),
              {.arena = driver->arena}};
  KernelIdentity identity = identify_kernel(driver, s.open);
  Records schedules = {0};
  if (!find_records(driver->evidence, RECORD_SCHEDULE, identity.semantic_hash, &schedules))
    return NULL;
  plan->has_adapter = find_adapter(plan, schedules);
  if (!plan->has_adapter) return plan;
  plan->key.tolerance = identity.tolerance;
  plan->open = s.open;
  sift_schedules(&s, schedules);
  return calibrate(plan) && !plan->has_failed ? plan : NULL;
}
