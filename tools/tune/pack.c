// `kiln tune --pack`: writes a library of candidates for another machine, in the form that
// tools/common/candidates.h describes.
#include "tools/common/candidates.h"
#include "tools/compile.h"
#include "tools/tune/gauges.h"
#include "tools/tune/session.h"
#include <math.h>
#include <stdlib.h>

enum { USUAL_CANDIDATES = 24, PACKED_SAMPLES = 4096 };

static json_t *settings_json(Settings settings) {
  json_t *object = json_object();
  FOR_EACH (setting, settings)
    json_object_set_new(object, setting->name, json_string(setting->value));
  return object;
}

static json_t *job_json(Session *s) {
  const Options *options = s->driver->options;
  json_t *job = json_copy(s->head);
  json_object_set_new(job, "inputs",
                      json_pack("{s:I, s:o, s:o, s:s, s:o}", "seed", (json_int_t)options->seed,
                                "arguments", settings_json(options->arguments), "defines",
                                settings_json(fixed_settings(s->driver)), "hash",
                                hash_inputs(s->driver->arena, &s->values), "expected",
                                expected_json(s->values.kernel, &s->expected, PACKED_SAMPLES)));
  return job;
}

// Gives the kernel a name of its own, and the JSON, which may be NULL, for its description.
static void add_kernel(Arena *arena, Artifact *artifact, Variants variants, json_t *description) {
  char *text = description ? json_dumps(description, JSON_COMPACT) : NULL;
  FOR_EACH (variant, variants) {
    Kernel *kernel = arena_copy(arena, variant->kernel, sizeof *kernel);
    kernel->name = kernel->meta.id =
        arena_printf(arena, "%s_%d", kernel->name, artifact->kernels.count);
    kernel->meta.description = arena_printf(arena, "%s", text ? text : "");
    variant->kernel = kernel;
  }
  free(text);
  PUSH(arena, artifact->kernels, variants);
}

static bool add_gauges(Session *s, Artifact *artifact) {
  Driver *driver = s->driver;
  json_t *job = job_json(s);
  bool ok = true;
  for (Gauge gauge = 0; ok && gauge < GAUGE_COUNT; gauge++) {
    Variants variants = {0};
    ok = compile_variants(default_plan(driver, gauge_kernel(&driver->ir, gauge), &s->target),
                          &variants);
    add_kernel(driver->arena, artifact, variants, gauge ? NULL : job);
  }
  json_decref(job);
  return ok;
}

static bool add_candidate(Session *s, Artifact *artifact, json_t *candidate) {
  Variants variants = {0};
  if (json_object_get(candidate, "status")) {
    fprintf(stderr, "dropped %s: %s: %s\n", member_text(candidate, "schedule"),
            member_text(candidate, "status"), member_text(candidate, "problem"));
    return true;
  }
  json_object_set_new(candidate, "number", json_integer(artifact->kernels.count));
  if (!compile_schedule(s, member_text(candidate, "schedule"), &variants)) return false;
  add_kernel(s->driver->arena, artifact, variants, candidate);
  return true;
}

// What was measured on that machine before, if the command says which it is.
static bool recall_remote(Session *s) {
  const Evidence *evidence = s->driver->evidence;
  Key adapter;
  bool is_reported = evidence && key_of_head(s->driver->arena, evidence->report, &adapter);
  return !evidence || recall_trials(s, evidence, is_reported ? &adapter : NULL);
}

static bool report_packing(const Session *s, int count) {
  const Options *options = s->driver->options;
  if (!options->json) {
    printf("packed the default and %d candidates of %s\n", count, s->kernel->name);
    return true;
  }
  json_t *report = new_report();
  json_object_update_new(report,
                         json_pack("{s:s, s:i, s:i, s:i}", "kernel", s->kernel->name, "packed",
                                   count, "pruned", s->pruned, "resumed", s->resumed));
  return print_report(report);
}

bool pack_candidates(Session *s) {
  Options options = *s->driver->options;
  Artifact artifact = {.is_library = true, .triple = options.triple};
  if (!recall_remote(s) || !consult_interpreter(s)) return false;
  json_t *candidates =
      propose(s, options.candidates ? (int)options.candidates : USUAL_CANDIDATES, INFINITY);
  bool ok = add_gauges(s, &artifact) && add_candidate(s, &artifact, s->race.stand.usual);
  for (size_t n = 0; ok && n < json_array_size(candidates); n++)
    ok = add_candidate(s, &artifact, json_array_get(candidates, n));
  json_decref(candidates);
  return ok && write_code(s->driver, artifact, options.pack) &&
         report_packing(s, artifact.kernels.count - GAUGE_COUNT - 1);
}
