#include "tools/common/cases.h"

#include "support/map.h"
#include "tools/common/devices.h"
#include "tools/common/errors.h"
#include "tools/common/messages.h"
#include "tools/common/npy.h"
#include "tools/common/timing.h"
#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { MOST_PACKED_SAMPLES = 1 << 18 }; // of a case: at most 9 MB of JSON

json_t *new_outcome(void) {
  json_t *outcome = new_report();
  json_object_set_new(outcome, "cases", json_array());
  return outcome;
}

bool launch_case(Launcher launcher, Expected *expected, Comparisons *comparisons) {
  bool ok = open_launcher(&launcher) && check_launch(&launcher, expected, comparisons);
  close_launcher(&launcher);
  return ok;
}

bool add_measurements(json_t *outcome, Launcher launcher, const Options *options, bool timed) {
  Timing timing = {0};
  bool ok = open_launcher(&launcher) &&
            (!timed ||
             (launch_afresh(&launcher) && time_launches(&launcher, (int)options->repeat, &timing)));
  if (ok) json_object_set_new(outcome, "adapter", adapter_json(launcher_adapter(&launcher)));
  if (ok && timed) add_timing(outcome, &timing);
  close_launcher(&launcher);
  return ok && (!timed || add_message_timing(outcome, launcher, (int)options->repeat));
}

bool add_case(json_t *outcome, const char *name, const Expected *expected,
              const Comparisons *comparisons) {
  json_t *entry =
      json_pack("{s:s, s:b, s:b}", "name", name, "passed", false, "sampled", expected->is_sampled);
  if (comparisons) {
    json_object_update_new(entry, comparisons_json(*comparisons));
    print_comparisons(*comparisons, true);
  }
  json_array_append_new(json_object_get(outcome, "cases"), entry);
  return (comparisons && all_pass(*comparisons)) || suggest("that was in the case '%s'", name);
}

// ---- Writing packs ----

static const char *input_path(Arena *arena, const char *folder, const char *name,
                              const KilnParamDef *param) {
  return arena_printf(arena, "%s/%s/%s.npy", folder, name, param->name);
}

static const char *expected_path(Arena *arena, const char *folder, const char *name) {
  return arena_printf(arena, "%s/%s/expected.json", folder, name);
}

bool pack_json(Outputs *outputs, const char *path, json_t *json) {
  Output *output = open_output(outputs, path);
  if (output) json_dumpf(json, output->file, JSON_COMPACT);
  json_decref(json);
  return output && close_output(output);
}

bool pack_case(Outputs *outputs, const char *folder, const char *name, const Values *values,
               const Expected *expected) {
  const KilnKernel *kernel = values->kernel;
  bool is_sampled = expected->is_sampled;
  int outputs_count = 0;
  for (int n = 0; n < kernel->param_count; n++) outputs_count += is_output(&kernel->params[n]);
  int most = MOST_PACKED_SAMPLES / (outputs_count ? outputs_count : 1);
  for (int n = 0; n < kernel->param_count; n++) {
    const KilnParamDef *param = &kernel->params[n];
    is_sampled |= expected->params[n].samples.count >= most;
    if (param->role == KILN_ABI_RESULT) continue;
    if (param->role == KILN_ABI_INOUT) restore_inout(values, n, &values->arrays[n]);
    Output *output = open_output(outputs, input_path(outputs->arena, folder, name, param));
    if (output) npy_write(output->file, &values->arrays[n]);
    if (!output || !close_output(output)) return false;
  }
  json_t *file = new_report();
  json_object_set_new(file, "sampled", json_boolean(is_sampled));
  json_object_set_new(file, "params", expected_json(kernel, expected, most));
  return pack_json(outputs, expected_path(outputs->arena, folder, name), file);
}

const char *pack_checksum(Arena *arena, const char *folder) {
  const char *path = arena_printf(arena, "%s/" PACK_LIBRARY, folder);
  FILE *file = fopen(path, "rbe");
  if (!file) {
    fail_in(path, "cannot open it: %s", strerror(errno));
    return NULL;
  }
  uint64_t hash = 0;
  for (char block[4096]; !feof(file) && !ferror(file);)
    hash = hash_text(hash, block, fread(block, 1, sizeof block, file));
  fclose(file);
  return arena_printf(arena, "%016" PRIx64, hash);
}

// ---- Trying packs ----

typedef struct {
  ValueRequest request;
  const Options *options;
  KilnContext *context;
  json_t *outcome;
  bool passed;
} Attempt;

static bool load_inputs(Arena *arena, const Attempt *attempt, const char *name, Values *values) {
  ValueRequest request = attempt->request;
  for (int n = 0; n < request.kernel->param_count; n++) {
    const KilnParamDef *param = &request.kernel->params[n];
    if (param->role != KILN_ABI_RESULT)
      PUSH(arena, request.arguments,
           (Setting){param->name, input_path(arena, attempt->options->file, name, param)});
  }
  return make_values(arena, &request, &(Options){.check = true}, values);
}

static bool load_expected(Arena *arena, const char *path, const Values *values,
                          Expected *expected) {
  json_t *file = read_json_file(path, TO_STDERR);
  if (!file) return false;
  bool fits = expected_from_json(arena, values, json_object_get(file, "params"), expected);
  expected->is_sampled = json_is_true(json_object_get(file, "sampled"));
  json_decref(file);
  return fits || fail_in(path, "these are not outputs of this kernel, at these sizes");
}

// The case that is timed goes last, when the verdict is known.
static bool try_case(Attempt *attempt, const char *name, bool is_last) {
  Arena arena = {0};
  Values values = {0};
  Expected expected;
  Launcher launcher = {.arena = &arena,
                       .values = &values,
                       .context = attempt->context,
                       .kernel = attempt->request.kernel};
  bool ok = load_inputs(&arena, attempt, name, &values) &&
            load_expected(&arena, expected_path(&arena, attempt->options->file, name), &values,
                          &expected);
  if (ok) {
    Comparisons comparisons = {0};
    bool ran = launch_case(launcher, &expected, &comparisons);
    attempt->passed &= add_case(attempt->outcome, name, &expected, ran ? &comparisons : NULL);
  }
  if (ok && is_last)
    ok = add_measurements(attempt->outcome, launcher, attempt->options, attempt->passed);
  free_values(&values);
  arena_free(&arena);
  return ok;
}

static bool try_cases(Arena *arena, Attempt *attempt, json_t *manifest, const char *path) {
  const char *folder = attempt->options->file, *target, *packed;
  json_t *cases;
  if (json_unpack(manifest, "{s:s, s:s, s:o}", "target", &target, "checksum", &packed, "cases",
                  &cases) ||
      !json_array_size(cases))
    return fail_in(path, "'kiln certify --pack' did not write this");
  const char *checksum = pack_checksum(arena, folder);
  if (!checksum) return false;
  if (strcmp(checksum, packed) != 0)
    return fail_in(folder, PACK_LIBRARY " is not the library that was packed");
  attempt->context = open_context(backend_named(target), attempt->options);
  bool ok = attempt->context;
  for (size_t n = json_array_size(cases); ok && n--;) {
    const char *name = json_string_value(json_array_get(cases, n));
    ok = name ? try_case(attempt, name, !n) : fail_in(path, "a case's name is not a string");
  }
  kiln_context_destroy(attempt->context);
  return ok;
}

bool try_pack(Arena *arena, ValueRequest request, const Options *options) {
  const char *path = arena_printf(arena, "%s/" PACK_MANIFEST, options->file);
  json_t *manifest = read_json_file(path, TO_STDERR);
  if (!manifest) return false;
  Attempt attempt = {request, options, NULL, new_outcome(), true};
  json_object_set_new(attempt.outcome, "pack", manifest);
  if (check_report_version(path, manifest) && try_cases(arena, &attempt, manifest, path))
    return print_report(attempt.outcome) && attempt.passed;
  json_decref(attempt.outcome);
  return false;
}
