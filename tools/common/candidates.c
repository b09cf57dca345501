#include "tools/common/candidates.h"

#include "support/map.h"
#include "tools/common/errors.h"
#include "tools/common/outputs.h"
#include "tools/common/race.h"
#include "tools/common/timing.h"
#include <inttypes.h>
#include <string.h>

enum { HASHED_BYTES = 64, HASHED_PIECES = 4096 };

const char *hash_inputs(Arena *arena, const Values *values) {
  uint64_t hash = 0;
  for (int n = 0; n < values->kernel->param_count; n++) {
    if (values->kernel->params[n].role == KILN_ABI_RESULT) continue;
    size_t bytes = array_bytes(&values->arrays[n]);
    hash = hash_mix(hash, bytes);
    for (size_t at = 0; at < bytes; at += bytes / HASHED_PIECES + HASHED_BYTES)
      hash = hash_text(hash, (const char *)values->arrays[n].data + at,
                       bytes - at < HASHED_BYTES ? bytes - at : HASHED_BYTES);
  }
  return arena_printf(arena, "%016" PRIx64, hash);
}

typedef struct {
  Race race; // first, so that a pointer to it, or to its stand, is a pointer to the whole
  const KilnLibrary *library;
  json_t *report, *inputs;
  Options options;
  Values values;
  Expected expected;
} Measuring;

static const KilnKernel *load_gauge(Stand *stand, Gauge gauge) {
  return kiln_library_kernel(((Measuring *)stand)->library, (int32_t)gauge);
}

static const KilnKernel *load_candidate(Stand *stand, json_t *candidate) {
  return kiln_library_kernel(((Measuring *)stand)->library,
                             (int32_t)member_number(candidate, "number"));
}

static json_t *description_of(const KilnLibrary *library, int number) {
  const KilnKernel *kernel = kiln_library_kernel(library, number);
  KilnKernelInfo info;
  if (!kernel || !kiln_describe_kernel(kernel, &info, sizeof info)) return NULL;
  return json_loads(info.description, 0, NULL);
}

// The command line's own come first, as a file may lie elsewhere on this machine.
static Settings add_settings(Arena *arena, Settings given, json_t *packed) {
  const char *name;
  json_t *value;
  Settings all = {0};
  FOR_EACH (setting, given) PUSH(arena, all, *setting);
  json_object_foreach(packed, name, value) {
    if (!find_setting(given, name) && json_is_string(value))
      PUSH(arena, all, (Setting){name, json_string_value(value)});
  }
  return all;
}

static bool make_inputs(Measuring *m, ExtentsOf *extents_of) {
  Arena *arena = m->race.stand.arena;
  const KilnKernel *kernel = kiln_library_kernel(m->library, GAUGE_COUNT);
  m->options.random = m->options.bench = true;
  m->options.seed = json_integer_value(json_object_get(m->inputs, "seed"));
  ValueRequest request = {
      kernel, add_settings(arena, m->options.arguments, json_object_get(m->inputs, "arguments")),
      add_settings(arena, m->options.defines, json_object_get(m->inputs, "defines")), extents_of,
      NEW(arena, uint64_t, kernel->size_count + kernel->param_count + 1)};
  if (!make_values(arena, &request, &m->options, &m->values)) return false;
  if (!strcmp(hash_inputs(arena, &m->values), member_text(m->inputs, "hash")) &&
      expected_from_json(arena, &m->values, json_object_get(m->inputs, "expected"), &m->expected))
    return true;
  fail_in(m->options.file, "these are not the inputs that its expected outputs were made from");
  return suggest("give the same files as 'kiln tune --pack' had, and any weights with --weights");
}

static bool race_candidates(Measuring *m) {
  Race *race = &m->race;
  json_t *field = json_array(), *best = NULL;
  json_object_set_new(m->report, "candidates", field);
  json_object_set_new(m->report, "default",
                      race->stand.usual = description_of(m->library, GAUGE_COUNT));
  for (int n = GAUGE_COUNT + 1; kiln_library_kernel(m->library, n); n++) {
    json_t *candidate = description_of(m->library, n);
    if (is_in_shard(&m->options, member_text(candidate, "schedule")))
      json_array_append(field, candidate);
    json_decref(candidate);
  }
  if (json_object_set_new(m->report, "adapter", ask_about_device(race, "adapter")) ||
      json_object_set_new(m->report, "rates", ask_about_device(race, "rates")) ||
      !start_race(race) || !run_heats(race, field, time_left(race) - time_to_confirm(race), &best))
    return false;
  for (size_t n = json_array_size(field); n-- > 0;)
    if (!json_object_get(json_array_get(field, n), "status")) json_array_remove(field, n);
  return (!best || confirm(race, best)) && end_race(race);
}

// The file is opened first, so that a path that cannot be written wastes no measuring.
static bool measure_and_write(Measuring *m) {
  Outputs outputs = {m->race.stand.arena, m->options.inputs};
  bool writable = open_output(&outputs, m->options.tune);
  finish_outputs(&outputs, false);
  if (!writable || !race_candidates(m)) return false;

  Output *output = open_output(&outputs, m->options.tune);
  if (output) {
    json_dumpf(m->report, output->file, JSON_INDENT(2));
    fputc('\n', output->file);
  }
  return finish_outputs(&outputs, output) &&
         (!m->options.json || print_report(json_incref(m->report)));
}

bool measure_candidates(Arena *arena, const KilnLibrary *library, ExtentsOf *extents_of,
                        const Options *options) {
  Measuring m = {.library = library, .options = *options};
  m.report = library ? description_of(library, 0) : NULL;
  m.inputs = json_incref(json_object_get(m.report, "inputs"));
  json_object_del(m.report, "inputs");
  m.race = (Race){.stand = {arena, &m.options, backend_named(member_text(m.report, "target")),
                            &m.values, &m.expected, NULL, load_candidate, load_gauge},
                  .start_ns = now_ns(),
                  .budget_ns = budget_ns(options)};
  bool ok = (m.inputs && m.race.stand.backend && kiln_library_kernel(library, GAUGE_COUNT)) ||
            fail_in(options->file, "this library holds no candidates") ||
            suggest("make one with 'kiln tune FILE --pack LIB.so'");
  ok = ok && make_inputs(&m, extents_of) && measure_and_write(&m);
  stop_worker(&m.race.worker);
  free_values(&m.values);
  json_decref(m.report);
  json_decref(m.inputs);
  return ok;
}
