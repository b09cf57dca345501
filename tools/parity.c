#include "tools/parity.h"

#include "tools/common/compare.h"
#include "tools/common/errors.h"

static bool run_route(const Original *original, Route route, Trial *trial) {
  if (open_trial(original, route, false, trial) && launch_and_wait(&trial->launcher, 1) &&
      fetch_outputs(&trial->launcher))
    return true;
  return suggest("this happened on the %s route, in the check of parity", route_name(route));
}

static Comparisons compare_outputs(Arena *arena, const Values *got, const Values *want) {
  Comparisons comparisons = {0};
  for (int n = 0; n < got->kernel->param_count; n++) {
    if (!is_output(&got->kernel->params[n])) continue;
    Comparison comparison = {.param = &got->kernel->params[n], .array = &got->arrays[n]};
    compare_with_array(&comparison, &want->arrays[n], NULL);
    PUSH(arena, comparisons, comparison);
  }
  return comparisons;
}

bool check_parity(const Original *original, bool *passed, json_t **verdict) {
  Trial interpreted = {0}, fused = {0};
  bool ok = run_route(original, ROUTE_INTERPRETER, &interpreted) &&
            run_route(original, ROUTE_FUSED, &fused);
  if (ok) {
    Comparisons comparisons =
        compare_outputs(original->driver->arena, &fused.values, &interpreted.values);
    *passed = all_pass(comparisons);
    *verdict = comparisons_json(comparisons);
    if (!*passed) fail_with("no parity: the fused route's outputs differ from the interpreter's");
    print_comparisons(comparisons, true);
  }
  close_trial(&fused);
  close_trial(&interpreted);
  return ok;
}
