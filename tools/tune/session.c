// The compiler runs in workers too, as a schedule may be one that it cannot compile.
#include "tools/tune/session.h"

#include "ir/scalar.h"
#include "tools/common/errors.h"
#include "tools/signature.h"
#include "tools/store/identify.h"
#include "tools/targets.h"
#include "tools/tune/expect.h"
#include "tools/tune/gauges.h"
#include <inttypes.h>
#include <math.h>
#include <string.h>

// The passes hang if they take this long.
static const double PLANNER_PATIENCE_NS = 120e9;

// ---- In the workers ----

static Plan *plan_of(Session *s, const char *text) {
  Schedule schedule = {0};
  parse_schedule(s->driver->arena, text, &schedule);
  return scheduled_plan(s->driver, s->kernel, &s->target, schedule);
}

bool compile_schedule(Session *s, const char *schedule, Variants *variants) {
  return compile_variants(plan_of(s, schedule), variants);
}

static const KilnKernel *load_plan(Plan *plan) {
  Artifact artifact = {.is_library = true};
  Variants variants = {0};
  if (!compile_variants(plan, &variants)) return NULL;
  PUSH(plan->driver->arena, artifact.kernels, variants);
  LlvmJit *jit = llvm_jit(&artifact, &plan->driver->diags); // it lasts as long as the worker
  return jit ? llvm_jit_library(jit)->kernels[0] : NULL;
}

static const KilnKernel *load_candidate(Stand *stand, json_t *candidate) {
  Session *s = (Session *)stand;
  const char *schedule = member_text(candidate, "schedule");
  uint64_t hash = hash_text(0, schedule, strlen(schedule));
  if (!map_get(&s->loaded, hash)) map_put(&s->loaded, hash, load_plan(plan_of(s, schedule)));
  return map_get(&s->loaded, hash);
}

static const KilnKernel *load_gauge(Stand *stand, Gauge gauge) {
  Session *s = (Session *)stand;
  return load_plan(default_plan(s->driver, gauge_kernel(&s->driver->ir, gauge), &s->target));
}

static json_t *stages_json(Forecast forecast) {
  json_t *stages = json_array();
  FOR_EACH (stage, forecast.stages) {
    json_array_append_new(stages, json_pack("{s:i, s:s, s:s, s:s}", "number", stage->number, "op",
                                            stage->cell.op, "dtype", stage->cell.dtype,
                                            "size_class", stage->cell.size_class));
  }
  return stages;
}

// Every move that would change one knob.
static json_t *moves_json(Arena *arena, const Tuning *tuning) {
  json_t *moves = json_object();
  FOR_EACH (knob, tuning->met) {
    for (int n = -1; n < knob->values.count; n++) {
      Move move = {knob->move.knob, knob->move.site, n < 0 ? knob->usual : knob->values.items[n]};
      if (move.value != knob->move.value)
        json_object_set_new(moves, spell_schedule(arena, (Schedule){&move, 1, 1}), json_true());
    }
  }
  return moves;
}

static json_t *serve_sketch(Session *s, Plan *plan, Variants variants) {
  Arena *arena = s->driver->arena;
  Forecast forecast =
      forecast_launch(plan->shown, &s->rated, assumptions_in(arena, s->open, s->head));
  return json_pack("{s:s, s:s, s:o, s:o, s:o}", "schedule",
                   spell_schedule(arena, moves_taken(arena, plan->shown->tuning)), "signature",
                   arena_printf(arena, "%016" PRIx64,
                                hash_mix(forecast.signature, (uint64_t)variants.items[0].route)),
                   "modeled_ns", real_json(round(forecast.ns)), "stages", stages_json(forecast),
                   "moves", moves_json(arena, plan->shown->tuning));
}

// Each request leaves the memory as it found it, since there may be thousands.
static json_t *serve_planner(void *context, json_t *request) {
  Session own = *(Session *)context;
  Driver driver = *own.driver;
  Arena arena = {0};
  driver.arena = &arena;
  driver.compiled.count = driver.compiled.capacity = 0;
  own.driver = &driver;
  Plan *plan = plan_of(&own, member_text(request, "schedule"));
  Variants variants = {0};
  json_t *answer =
      !compile_variants(plan, &variants) ? failure_json("failed", "it could not be compiled")
      : json_object_get(request, "revision")
          ? json_pack("{s:s}", "revision", source_hash(&arena, variants, own.target.backend))
          : serve_sketch(&own, plan, variants);
  FOR_EACH (ir, driver.compiled) arena_free(&(*ir)->arena);
  arena_free(&arena);
  return answer;
}

// ---- Candidates ----

json_t *sketch(Session *s, const char *schedule) {
  if (!json_object_get(s->sketches, schedule)) {
    json_t *answer =
        ask_worker(&s->planner, json_pack("{s:s}", "schedule", schedule), PLANNER_PATIENCE_NS);
    if (json_object_get(answer, "status"))
      json_object_set_new(answer, "schedule", json_string(schedule));
    json_object_set_new(s->sketches, schedule, answer);
  }
  return json_object_get(s->sketches, schedule);
}

json_t *new_candidate(Session *s, json_t *sketched) {
  json_t *candidate = json_deep_copy(sketched);
  json_object_del(candidate, "moves");
  json_object_set_new(candidate, "revision", json_string(""));
  if (json_object_get(candidate, "status")) return candidate;
  json_t *request =
      json_pack("{s:s, s:b}", "schedule", member_text(candidate, "schedule"), "revision", true);
  json_object_update_new(candidate, ask_worker(&s->planner, request, PLANNER_PATIENCE_NS));
  return candidate;
}

// ---- Opening ----

Settings fixed_settings(const Driver *driver) {
  Settings settings = {0};
  FOR_EACH (fixed, driver->spec.fixed) {
    Type type = fixed->value->type;
    uint64_t bits = scalar_to_bits(type, (Scalar){.imm = fixed->value->imm});
    DLDataType element = element_type_of(type);
    const char *value = arena_printf(driver->arena, "%s",
                                     spell_element(element, get_element(element, &bits, 0)).text);
    PUSH(driver->arena, settings, (Setting){fixed->name, value});
  }
  return settings;
}

static json_t *scalars_json(const Values *values) {
  json_t *scalars = json_array();
  for (int n = 0; n < values->kernel->param_count; n++) {
    const Array *array = &values->arrays[n];
    bool counts =
        values->kernel->params[n].role == KILN_ABI_SCALAR && kind_of(array->type) != KIND_FLOAT;
    json_array_append_new(
        scalars,
        counts ? element_json(array->type, get_element(array->type, array->data, 0)) : json_null());
  }
  return scalars;
}

static json_t *new_head(const Session *s, KilnBackend backend) {
  Arena *arena = s->driver->arena;
  KernelIdentity identity = identify_kernel(s->driver, s->open);
  Key tools = key_for_backend(arena, backend);
  Nodes params = s->open->params;
  json_t *head = new_report(), *sizes = json_array();
  for (int n = 0; n < identity.size_count; n++)
    json_array_append_new(sizes, json_integer(s->values.sizes[n]));
  json_object_update_new(
      head,
      json_pack("{s:s, s:s, s:s, s:s, s:s, s:s, s:{s:s, s:s, s:s}, s:o, s:o, s:s, s:o, s:s}",
                "kernel", s->open->name, "label", identity.label, "target",
                kiln_backend_name(backend), "op", identity.semantic_hash, "dtype",
                params.count ? type_name(params.items[params.count - 1]->type) : "", "tolerance",
                identity.tolerance, "versions", "kiln", tools.kiln, "llvm", tools.llvm,
                "spirv_tools", tools.spirv_tools ? tools.spirv_tools : "", "size_names",
                strings_json(identity.size_names, identity.size_count), "sizes", sizes,
                "size_class", spell_size_class(arena, s->values.sizes, identity.size_count),
                "scalars", scalars_json(&s->values), "fixed", ""));
  return head;
}

// Measuring here, the processor is the device's own, as it is for `kiln run`.
static bool choose_target(Session *s) {
  Driver *driver = s->driver;
  const Options *options = driver->options;
  json_t *adapter = s->store ? ask_about_device(&s->race, "adapter") : NULL;
  if (s->store && json_object_set_new(s->head, "adapter", adapter)) return false;
  stop_worker(&s->race.worker); // the next will be a copy that has the target
  const char *cpu = s->store ? "host" : NULL;
  Targets targets = {0};
  if (!choose_targets(driver, cpu, gpu_of(driver->arena, member_text(adapter, "driver_info")),
                      &targets))
    return false;
  s->rated = s->target = targets.items[0];
  bool is_host = s->target.backend == BACKEND_CPU && (options->cpu || cpu);
  const char *processor = !is_host ? s->target.processor : options->cpu ? options->cpu : cpu;
  json_object_set_new(s->head, "processor", json_string(processor ? processor : ""));
  return true;
}

// Every search adds a reading of the adapter's rates, and goes by the best of the latest.
static bool calibrate(Session *s) {
  Arena *arena = s->driver->arena;
  Key key;
  Records known = {0};
  if (!key_for_reported_adapter(arena, json_object_get(s->head, "adapter"), &key))
    return fail_with("the adapter's name is not text");
  json_t *rates = ask_about_device(&s->race, "rates");
  stop_worker(&s->race.worker);
  if (json_object_set_new(s->head, "rates", rates) || !save_rates(arena, s->store, s->head) ||
      !store_records(s->store, RECORD_CALIBRATION, &key, REACH_EXACT, &known))
    return false;
  take_rates(known.count ? known.items[0].value : rates, &s->rated);
  return true;
}

static bool keep_candidate(Race *race, json_t *candidate) {
  Session *s = (Session *)race;
  const char *schedule = member_text(candidate, "schedule");
  s->measured += *schedule && !json_object_get(s->tried, schedule);
  json_object_set(s->tried, schedule, candidate);
  return !s->store || save_candidate(s->driver->arena, s->store, s->head, candidate);
}

// The fixed build has the same outputs, but fewer scalars. It cannot take fewer steps, so then it
// is only compared with its default.
static void follow(Session *s, const Session *like) {
  s->head = json_copy(like->head);
  json_object_set_new(s->head, "fixed", json_string(spell_fixed(s->driver, s->kernel)));
  s->target = like->target;
  s->rated = like->rated;
  if (has_fewer_steps(&like->values, &like->expected)) return;
  s->race.stand.expected = &s->expected;
  s->expected.params = NEW(s->driver->arena, ExpectedParam, s->kernel->params.count);
  for (int n = 0, old = 0; n < s->kernel->params.count; n++) {
    while (strcmp(like->kernel->params.items[old]->name, s->kernel->params.items[n]->name) != 0)
      old++;
    s->expected.params[n] = like->expected.params[old];
  }
}

bool open_session(Session *s, const Session *like) {
  Driver *driver = s->driver;
  KilnBackend backend = chosen_backend(driver->options);
  s->race.stand = (Stand){driver->arena, driver->options, backend,   &s->values, NULL,
                          NULL,          load_candidate,  load_gauge};
  s->race.keep = keep_candidate;
  s->planner = (Worker){serve_planner, s, 0, 0};
  s->loaded.arena = s->idle.arena = driver->arena;
  s->tried = json_object();
  s->sketches = json_object();
  s->interpreter = new_interpreter(driver->arena, s->kernel);
  if (!gather_values(driver, s->interpreter, like ? (Settings){0} : fixed_settings(driver),
                     &s->values))
    return false;
  if (like) follow(s, like);
  if (!like) s->head = new_head(s, backend);
  // A kernel that cannot be compiled is reported here, once, and in the usual way.
  Variants variants = {0};
  if (!(like || choose_target(s)) || !compile_schedule(s, "", &variants) ||
      (!like && s->store && !calibrate(s)))
    return false;
  json_t *usual = s->race.stand.usual = new_candidate(s, sketch(s, ""));
  json_object_set(s->head, "default_revision", json_object_get(usual, "revision"));
  return !json_object_get(usual, "status") ||
         fail_with("cannot compile the default schedule: %s", member_text(usual, "problem"));
}

bool consult_interpreter(Session *s) {
  s->race.stand.expected = &s->expected;
  return make_expected(s->driver->arena, s->interpreter, &s->values, true, &s->expected);
}

void close_session(Session *s) {
  stop_worker(&s->race.worker);
  stop_worker(&s->planner);
  free_values(&s->values);
  json_decref(s->head);
  json_decref(s->tried);
  json_decref(s->sketches);
  json_decref(s->race.stand.usual);
}
