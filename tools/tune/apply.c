// Compiles a kernel as its plan says, and prices the result.
#include "ir/isolate.h"
#include "tools/common/json.h"
#include "tools/tune/join.h"
#include "tools/tune/plan.h"
#include <string.h>

Assumptions assumptions_in(Arena *arena, const Kernel *open, json_t *head) {
  Assumptions assumed = {0};
  json_t *sizes = json_object_get(head, "sizes"), *scalars = json_object_get(head, "scalars");
  for (int n = 0; n < open->sizes.count; n++) {
    int64_t size = json_integer_value(json_array_get(sizes, (size_t)n));
    if (size >= 0 && size <= MAX_SIZE)
      PUSH(arena, assumed, (Assumption){open->sizes.items[n]->name, size});
  }
  for (int n = 0; n < open->params.count; n++) {
    json_t *scalar = json_array_get(scalars, (size_t)n);
    if (json_is_integer(scalar))
      PUSH(arena, assumed, (Assumption){open->params.items[n]->name, json_integer_value(scalar)});
  }
  return assumed;
}

static const Record *first_record(const Plan *plan) {
  return plan->tuned.count ? plan->tuned.items[0].record : NULL;
}

Assumptions assumptions_of(const Plan *plan) {
  const Record *record = first_record(plan);
  return record ? assumptions_in(plan->driver->arena, plan->open, record->value) : (Assumptions){0};
}

Cost stage_cost(Plan *plan, const StageForecast *stage) {
  const Record *record = first_record(plan);
  CellKey tracked = stage->cell;
  if (record) {
    tracked.source = record->key.schedule;
    tracked.revision = record->key.revision;
  }
  Cost cost = {0, "measured"};
  if (plan->oracle.find(&plan->oracle, &tracked, &cost.ns) ||
      plan->oracle.find(&plan->oracle, &stage->cell, &cost.ns))
    return cost;
  return price(&(Compilation){.target = &plan->rated}, stage->written);
}

// A measured schedule is compiled just as it was then. Otherwise the passes get the adapter's rates
// and the oracle.
static Compilation *compile_version(Plan *plan, const Target *target, const Schedule *schedule) {
  Arena *arena = plan->driver->arena;
  Compilation *c = NEW(arena, Compilation, 1);
  *c = start_compilation(plan->driver, plan->kernel, target);
  if (schedule) {
    c->tuning = arena_copy(arena, &(Tuning){.forced = *schedule}, sizeof(Tuning));
  } else if (plan->has_adapter) {
    Target *rated = arena_copy(arena, &plan->rated, sizeof *rated);
    rated->matrix_unit = target->matrix_unit;
    c->target = rated;
    c->oracle = &plan->oracle;
  }
  return finish_compilation(c) && !plan->has_failed ? c : NULL;
}

static void price_variant(Plan *plan, const Compilation *c, Variant *variant) {
  if (plan->kernel->level == LEVEL_LANE) return;
  Forecast forecast = forecast_launch(c, &plan->rated, assumptions_of(plan));
  const Record *record = first_record(plan);
  VariantCost cost = {forecast.ns, 0, forecast.moved_bytes,
                      plan->is_calibrated ? plan->key.name : NULL};
  if (record) {
    const Key *key = &record->key;
    CellKey whole = {key->op,       key->dtype,   key->sizes, c->target->backend,
                     key->schedule, key->revision};
    plan->is_timed = plan->oracle.find(&plan->oracle, &whole, &cost.ns);
    if (plan->is_timed) cost.adapter = plan->key.name;
  }
  if (c->target->backend != BACKEND_CPU)
    cost.transfer_ns = (double)cost.bytes / plan->transfer_bytes_per_ns + 2 * plan->rated.launch_ns;
  variant->cost = cost;
}

static ClassVersion class_version(const Plan *plan, const Tuned *tuned, const Kernel *lowered) {
  Arena *arena = plan->driver->arena;
  Assumptions assumed = assumptions_in(arena, plan->open, tuned->record->value);
  int64_t *sizes = NEW(arena, int64_t, lowered->sizes.count);
  for (int n = 0; n < lowered->sizes.count; n++)
    FOR_EACH (given, assumed)
      if (!strcmp(given->name, lowered->sizes.items[n]->name)) sizes[n] = given->value;
  return (ClassVersion){lowered, sizes};
}

// `*joined` is the first schedule's compilation, and becomes the one that holds them all.
static bool add_other_classes(Plan *plan, const Target *target, Compilation *joined,
                              Variant *variant) {
  Arena *arena = plan->driver->arena;
  Compilation *general = compile_version(plan, target, &(Schedule){0});
  LIST(ClassVersion) versions = {0};
  variant->schedule = "";
  FOR_EACH (tuned, plan->tuned) {
    if (!tuned->schedule.count) continue;
    Compilation *c =
        tuned == plan->tuned.items ? joined : compile_version(plan, target, &tuned->schedule);
    if (!c || !general) return false;
    // The runtime gives a whole variant to the interpreter of descriptors, or none of it.
    if ((c->route == ROUTE_INTERPRETER) != (general->route == ROUTE_INTERPRETER)) {
      add_phrase(arena, &plan->passed_over,
                 "a schedule that changes the route needs -D for every size");
      continue;
    }
    PUSH(arena, versions,
         class_version(plan, tuned, isolate_kernel(general->kernel->ir, c->kernel)));
    variant->schedule =
        arena_printf(arena, "%s%s%s: %s", variant->schedule, *variant->schedule ? "; " : "",
                     tuned->record->key.sizes, tuned->record->key.schedule);
  }
  if (versions.count) join_versions(general->kernel, versions.items, versions.count);
  if (general) *joined = *general;
  return general;
}

bool compile_plan(Plan *plan, const Target *target, Compilation *compilation, Variant *variant) {
  const Schedule *schedule = plan->tuned.count ? &plan->tuned.items[0].schedule : NULL;
  Compilation *first = compile_version(plan, target, schedule);
  if (!first) return false;
  if (!plan->shown) plan->shown = first;
  *compilation = *first;
  price_variant(plan, first, variant);
  if (schedule) variant->schedule = spell_schedule(plan->driver->arena, *schedule);

  bool is_only_default = schedule && plan->tuned.count == 1 && !schedule->count;
  if (!first_record(plan) || is_only_default || !plan->kernel->sizes.count) return true;
  return add_other_classes(plan, target, compilation, variant);
}
