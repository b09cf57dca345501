// A candidate must match the interpreter's samples, and then the default's outputs everywhere. Its
// time is only ever compared with the default's in the neighbouring turn, as a machine's speed
// drifts by more than schedules differ.
#include "tools/common/stand.h"

#include "runtime/context.h"
#include "tools/common/devices.h"
#include "tools/common/timing.h"
#include "tools/common/worker.h"
#include <math.h>
#include <string.h>

enum { BLOCK_ELEMENTS = 1024, DEFAULT_TURNS = 5 };

static json_t *launch_failure(const Stand *stand) {
  const char *message = kiln_context_message(stand->launcher.context);
  return failure_json("failed", "%s", message && *message ? message : "it could not be launched");
}

static json_t *mismatch(const Comparison *comparison, const char *source) {
  const Array *array = comparison->array;
  return failure_json("wrong", "%s%s is %s, but %s gives %s", array->name,
                      spell_position(array->shape, comparison->worst).text,
                      spell_element(array->type, comparison->got).text, source,
                      spell_element(array->type, comparison->want).text);
}

// Each function of this kind gives NULL, or the failure.
static json_t *check_with_interpreter(Stand *stand, Launcher *launcher) {
  Comparisons comparisons = {0};
  if (stand->expected && !check_launch(launcher, stand->expected, &comparisons))
    return launch_failure(stand);
  FOR_EACH (comparison, comparisons)
    if (comparison->failed) return mismatch(comparison, "the interpreter");
  bool is_launched = stand->expected && !has_fewer_steps(stand->values, stand->expected);
  return is_launched || launch_afresh(launcher) ? NULL : launch_failure(stand);
}

// A quick look at a block, which passes nearly all without `compare_at`.
static bool surely_agree(const KilnParamDef *param, const void *got, const void *want, int count) {
  if (!memcmp(got, want, element_bytes(param_type(param)) * (size_t)count)) return true;
  if (param->type_code != kDLFloat || param->type_bits != 32) return false;
  const float *a = got, *b = want, abs = (float)param->abs_tolerance,
              rel = (float)param->rel_tolerance;
  int close = 0;
  for (int n = 0; n < count; n++) close += fabsf(a[n] - b[n]) < abs + rel * fabsf(b[n]);
  return close == count;
}

static json_t *check_with_default(const Stand *stand, int number) {
  const Array *got = &stand->values->arrays[number], *want = &stand->outputs[number];
  KilnParamDef param = stand->values->kernel->params[number];
  // The two may err in opposite directions.
  param.abs_tolerance *= 2;
  param.rel_tolerance *= 2;
  Comparison comparison = {.param = &param, .array = got};
  int64_t count = shape_count(got->shape);
  for (int64_t at = 0; at < count && !comparison.failed; at += BLOCK_ELEMENTS) {
    int length = count - at < BLOCK_ELEMENTS ? (int)(count - at) : BLOCK_ELEMENTS;
    size_t offset = (size_t)at * element_bytes(got->type);
    if (surely_agree(&param, (char *)got->data + offset, (char *)want->data + offset, length))
      continue;
    for (int64_t n = at; n < at + length; n++)
      compare_at(&comparison, n, get_element(want->type, want->data, n));
  }
  return comparison.failed ? mismatch(&comparison, "the default schedule") : NULL;
}

static json_t *check_candidate(Stand *stand, Launcher *launcher) {
  json_t *failure = check_with_interpreter(stand, launcher);
  for (int n = 0; !failure && n < stand->values->kernel->param_count; n++)
    if (stand->outputs[n].data) failure = check_with_default(stand, n);
  return failure;
}

static json_t *open_default(Stand *stand) {
  Launcher *launcher = &stand->launcher;
  if (stand->batch) return NULL;
  launcher->kernel = stand->load(stand, stand->usual);
  if (!launcher->kernel || !open_launcher(launcher)) return launch_failure(stand);
  json_t *failure = check_with_interpreter(stand, launcher);
  if (failure) return failure;
  stand->outputs = NEW(stand->arena, Array, stand->values->kernel->param_count);
  for (int n = 0; n < stand->values->kernel->param_count; n++)
    if (is_output(&stand->values->kernel->params[n]) &&
        !copy_array(&stand->values->arrays[n], &stand->outputs[n]))
      return failure_json("failed", "there is too little memory");
  return choose_batch(launcher, &stand->batch) ? NULL : launch_failure(stand);
}

static json_t *time_default(Stand *stand) {
  double turns[DEFAULT_TURNS];
  for (int n = 0; n < DEFAULT_TURNS; n++)
    if (!time_turn(&stand->launcher, stand->batch, &turns[n])) return launch_failure(stand);
  return json_pack("{s:s, s:f}", "status", "timed", "median_ns", median_in(turns, DEFAULT_TURNS));
}

static json_t *time_pairs(Stand *stand, Launcher *rival, int pairs) {
  double *own = NEW(stand->arena, double, pairs), *usual = NEW(stand->arena, double, pairs),
         *ratios = NEW(stand->arena, double, pairs);
  int wins = 0;
  for (int n = 0; n < pairs; n++) {
    for (int turn = n; turn < n + 2; turn++)
      if (!time_turn(turn & 1 ? &stand->launcher : rival, stand->batch,
                     turn & 1 ? &usual[n] : &own[n]))
        return launch_failure(stand);
    ratios[n] = usual[n] / own[n];
    wins += ratios[n] > 1;
  }
  return json_pack("{s:s, s:f, s:f, s:f, s:i, s:i}", "status", "timed", "median_ns",
                   median_in(own, pairs), "default_ns", median_in(usual, pairs), "speedup",
                   median_in(ratios, pairs), "pairs", pairs, "wins", wins);
}

// The rival shares the default's tensors.
static json_t *serve_candidate(Stand *stand, json_t *request, bool is_duel) {
  json_t *candidate = json_object_get(request, "candidate"), *answer = NULL;
  Launcher rival = stand->launcher;
  rival.kernel = stand->load(stand, candidate);
  if (!rival.kernel) return failure_json("failed", "it could not be compiled");
  if (!is_duel) {
    json_t *stages = json_object_get(candidate, "stages");
    return time_stages(&rival, member_number(candidate, "median_ns"), stages)
               ? json_pack("{s:s, s:O?}", "status", "timed", "stages", stages)
               : launch_failure(stand);
  }
  if (kiln_instance_create(rival.context, rival.kernel, rival.args, rival.kernel->param_count,
                           &rival.instance))
    return launch_failure(stand);
  if (json_is_true(json_object_get(request, "check"))) answer = check_candidate(stand, &rival);
  if (!answer) answer = time_pairs(stand, &rival, (int)member_number(request, "pairs"));
  kiln_instance_destroy(rival.instance);
  return answer;
}

json_t *serve_stand(void *context, json_t *request) {
  Stand *stand = context;
  Launcher *launcher = &stand->launcher;
  const char *verb = member_text(request, "verb");
  if (!launcher->context)
    *launcher = (Launcher){.arena = stand->arena,
                           .values = stand->values,
                           .context = open_context(stand->backend, stand->options)};
  if (!launcher->context) return failure_json("failed", "there is no device to measure on");
  if (!strcmp(verb, "adapter"))
    return json_pack("{s:s, s:o}", "status", "timed", "adapter",
                     adapter_json(&launcher->context->devices[stand->backend]->adapter));
  if (!strcmp(verb, "rates")) {
    json_t *rates = measure_rates(stand, launcher->context);
    return rates ? json_pack("{s:s, s:o}", "status", "timed", "rates", rates)
                 : launch_failure(stand);
  }
  json_t *failure = open_default(stand);
  if (failure) return failure;
  return !strcmp(verb, "default") ? time_default(stand)
                                  : serve_candidate(stand, request, !strcmp(verb, "duel"));
}
