#include "tools/common/compare.h"

#include "tools/common/errors.h"
#include "tools/common/npy.h"
#include <inttypes.h>
#include <math.h>

// NaN matches only NaN, an infinity only itself, and integers match exactly.
static double share_of_tolerance(const KilnParamDef *param, Number got, Number want) {
  if (kind_of(param_type(param)) != KIND_FLOAT) return got.integer == want.integer ? 0 : INFINITY;
  if (got.real == want.real || (isnan(got.real) && isnan(want.real))) return 0;
  double error = fabs(got.real - want.real);
  if (!isfinite(error)) return INFINITY;
  return error / (param->abs_tolerance + param->rel_tolerance * fabs(want.real));
}

void compare_at(Comparison *comparison, int64_t position, Number want) {
  const Array *array = comparison->array;
  Number got = get_element(array->type, array->data, position);
  want = rounded_element(array->type, want);
  double share = share_of_tolerance(comparison->param, got, want);
  comparison->failed += share > 1;
  if (!comparison->compared++ || share > comparison->share) {
    comparison->worst = position;
    comparison->share = share;
    comparison->got = got;
    comparison->want = want;
  }
}

static bool compare_element(void *context, int64_t position, Number want) {
  compare_at(context, position, want);
  return true;
}

void compare_with_array(Comparison *comparison, const Array *want, const uint8_t *exempt) {
  int64_t count = shape_count(want->shape);
  for (int64_t n = 0; n < count; n++) {
    if (exempt && exempt[n])
      comparison->exempt++;
    else
      compare_at(comparison, n, get_element(want->type, want->data, n));
  }
}

bool compare_with_file(Comparison *comparison, const char *path) {
  const Array *array = comparison->array;
  Npy npy;
  bool ok = npy_open(&npy, path, array);
  if (ok && !same_shape(npy.shape, array->shape))
    ok = fail_in(path, "it has shape %s, but '%s' has shape %s", spell_shape(npy.shape).text,
                 array->name, spell_shape(array->shape).text);
  ok = ok && npy_visit(&npy, compare_element, comparison);
  npy_close(&npy);
  return ok;
}

bool all_pass(Comparisons comparisons) {
  FOR_EACH (comparison, comparisons) {
    if (comparison->failed) return false;
  }
  return true;
}

static void print_worst(FILE *out, const Comparison *comparison) {
  const Array *array = comparison->array;
  fprintf(out, "; the worst is %s%s = %s, against %s", array->name,
          spell_position(array->shape, comparison->worst).text,
          spell_element(array->type, comparison->got).text,
          spell_element(array->type, comparison->want).text);
  if (isfinite(comparison->share)) fprintf(out, " (%.3g of the tolerance)", comparison->share);
}

void print_comparisons(Comparisons comparisons, bool failures_only) {
  FOR_EACH (comparison, comparisons) {
    if (failures_only && !comparison->failed) continue;
    FILE *out = comparison->failed ? stderr : stdout;
    fflush(stdout);
    if (comparison->failed)
      fprintf(out, "error: check of '%s' failed: %" PRId64 " of %" PRId64 " elements differ",
              comparison->array->name, comparison->failed, comparison->compared);
    else
      fprintf(out, "check of '%s' passed: %" PRId64 " compared", comparison->array->name,
              comparison->compared);
    if (comparison->exempt) fprintf(out, ", %" PRId64 " exempt", comparison->exempt);
    if (comparison->share > 0) print_worst(out, comparison);
    fputc('\n', out);
  }
}

static json_t *worst_json(const Comparison *comparison) {
  if (!comparison->compared) return json_null();
  const Array *array = comparison->array;
  return json_pack("{s:o, s:o, s:o, s:o}", "at",
                   shape_json(subscripts_at(array->shape, comparison->worst)), "got",
                   element_json(array->type, comparison->got), "want",
                   element_json(array->type, comparison->want), "share_of_tolerance",
                   real_json(comparison->share));
}

json_t *comparisons_json(Comparisons comparisons) {
  json_t *outputs = json_array();
  FOR_EACH (comparison, comparisons) {
    json_array_append_new(
        outputs,
        json_pack("{s:s, s:I, s:I, s:I, s:o}", "name", comparison->array->name, "compared",
                  (json_int_t)comparison->compared, "exempt", (json_int_t)comparison->exempt,
                  "failed", (json_int_t)comparison->failed, "worst", worst_json(comparison)));
  }
  return json_pack("{s:b, s:o}", "passed", all_pass(comparisons), "outputs", outputs);
}
