#include "tools/common/results.h"

#include "tools/common/npy.h"
#include <string.h>

// The most elements that are shown in full.
enum { MAX_PRINTED = 1000, MAX_IN_JSON = 1 << 16 };

// Counts an empty list as one element, since it takes room on the page too.
static bool shows_more_than(Shape shape, int64_t limit) {
  double count = 1;
  for (int axis = 0; axis < shape.rank && shape.extents[axis]; axis++)
    count *= (double)shape.extents[axis];
  return count > (double)limit;
}

// `row` numbers the lists along `axis`. An `edge` other than 0 keeps that many items at each end.
static void print_rows(const Array *array, int axis, uint64_t row, int64_t edge) {
  if (axis == array->shape.rank) {
    Number value = get_element(array->type, array->data, (int64_t)row);
    fputs(spell_element(array->type, value).text, stdout);
    return;
  }
  int64_t extent = array->shape.extents[axis];
  putchar('[');
  for (int64_t n = 0; n < extent; n++) {
    if (n) fputs(", ", stdout);
    if (edge && n == edge && extent > 2 * edge) {
      fputs("..., ", stdout);
      n = extent - edge;
    }
    print_rows(array, axis + 1, row * (uint64_t)extent + (uint64_t)n, edge);
  }
  putchar(']');
}

static void print_array(const Array *array) {
  bool large = shows_more_than(array->shape, MAX_PRINTED);
  printf("%s = ", array->name);
  print_rows(array, 0, 0, !large ? 0 : array->shape.rank <= 2 ? 3 : 1);
  if (large)
    printf("  # %s%s", spell_element_type(array->type).text, spell_shape(array->shape).text);
  putchar('\n');
}

void print_results(const Values *values) {
  for (int n = 0; n < values->kernel->param_count; n++)
    if (is_output(&values->kernel->params[n])) print_array(&values->arrays[n]);
}

static json_t *rows_json(const Array *array, int axis, int64_t row) {
  if (axis == array->shape.rank)
    return element_json(array->type, get_element(array->type, array->data, row));
  json_t *rows = json_array();
  int64_t extent = array->shape.extents[axis];
  for (int64_t n = 0; n < extent; n++)
    json_array_append_new(rows, rows_json(array, axis + 1, row * extent + n));
  return rows;
}

json_t *results_json(const Values *values) {
  json_t *results = json_array();
  for (int n = 0; n < values->kernel->param_count; n++) {
    if (!is_output(&values->kernel->params[n])) continue;
    const Array *array = &values->arrays[n];
    json_t *rows = shows_more_than(array->shape, MAX_IN_JSON) ? NULL : rows_json(array, 0, 0);
    json_array_append_new(results, json_pack("{s:s, s:s, s:o, s:o?}", "name", array->name, "type",
                                             spell_element_type(array->type).text, "shape",
                                             shape_json(array->shape), "value", rows));
  }
  return results;
}

const char *result_path(Arena *arena, const char *folder, const char *name) {
  char *path = arena_printf(arena, "%s/%s.npy", folder, name);
  for (char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));) *slash = '_';
  return path;
}

bool write_results(const Values *values, const char *folder, Outputs *outputs) {
  for (int n = 0; n < values->kernel->param_count; n++) {
    if (!is_output(&values->kernel->params[n])) continue;
    const Array *array = &values->arrays[n];
    const char *path = result_path(outputs->arena, folder, array->name);

    Output *output = open_output(outputs, path);
    if (!output) return false;
    npy_write(output->file, array);
    if (!close_output(output)) return false;
  }
  return true;
}
