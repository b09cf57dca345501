#include "tools/common/expected.h"

static void swap_scalar(Array *scalar, int64_t *steps) {
  int64_t given = (int64_t)get_element(scalar->type, scalar->data, 0).integer;
  set_element(scalar->type, scalar->data, 0, (Number){.integer = *steps});
  *steps = given;
}

void swap_steps(const Values *values, Expected *expected) {
  for (int n = 0; n < values->kernel->param_count; n++)
    if (expected->params[n].steps) swap_scalar(&values->arrays[n], &expected->params[n].steps);
}

bool has_fewer_steps(const Values *values, const Expected *expected) {
  for (int n = 0; n < values->kernel->param_count; n++)
    if (expected->params[n].steps) return true;
  return false;
}

bool launch_afresh(Launcher *launcher) {
  return poison_results(launcher) && restore_inouts(launcher) && launch_and_wait(launcher, 1) &&
         fetch_outputs(launcher);
}

bool check_launch(Launcher *launcher, Expected *expected, Comparisons *comparisons) {
  const Values *values = launcher->values;
  swap_steps(values, expected);
  bool launched = launch_afresh(launcher);
  swap_steps(values, expected);
  for (int n = 0; launched && n < values->kernel->param_count; n++) {
    Comparison comparison = {.param = &values->kernel->params[n],
                             .array = &values->arrays[n],
                             .exempt = expected->params[n].exempt};
    FOR_EACH (sample, expected->params[n].samples) {
      compare_at(&comparison, sample->position,
                 get_element(comparison.array->type, &sample->bits, 0));
    }
    if (is_output(comparison.param)) PUSH(launcher->arena, *comparisons, comparison);
  }
  return launched;
}

json_t *expected_json(const KilnKernel *kernel, const Expected *expected, int most) {
  json_t *params = json_array();
  for (const ExpectedParam *param = expected->params;
       param < expected->params + kernel->param_count; param++) {
    json_t *samples = json_array();
    // An odd stride meets every lane of a vector.
    for (int n = 0; n < param->samples.count; n += (param->samples.count / most + 1) | 1) {
      Sample sample = param->samples.items[n];
      json_array_append_new(
          samples, json_pack("[I, I]", (json_int_t)sample.position, (json_int_t)sample.bits));
    }
    json_array_append_new(
        params, json_pack("{s:I, s:o}", "steps", (json_int_t)param->steps, "samples", samples));
  }
  return params;
}

bool expected_from_json(Arena *arena, const Values *values, json_t *json, Expected *expected) {
  int count = values->kernel->param_count;
  *expected = (Expected){NEW(arena, ExpectedParam, count), true};
  for (int n = 0; n < count; n++) {
    json_int_t steps, position, bits;
    json_t *samples, *sample;
    size_t at;
    if (json_unpack(json_array_get(json, (size_t)n), "{s:I, s:o}", "steps", &steps, "samples",
                    &samples))
      return false;
    expected->params[n].steps = steps;
    json_array_foreach(samples, at, sample) {
      if (json_unpack(sample, "[I, I]", &position, &bits) || position < 0 ||
          position >= shape_count(values->arrays[n].shape))
        return false;
      PUSH(arena, expected->params[n].samples, (Sample){position, (uint64_t)bits});
    }
  }
  return true;
}
