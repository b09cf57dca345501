#include "tools/common/json.h"

#include "tools/common/errors.h"
#include <math.h>

enum { SCHEMA_VERSION = 1 };

json_t *new_report(void) { return json_pack("{s:i}", "schema_version", SCHEMA_VERSION); }

bool check_report_version(const char *path, const json_t *report) {
  double version = member_number(report, "schema_version");
  return version <= SCHEMA_VERSION ||
         fail_in(path, "its schema_version is %g, but this Kiln reads %d", version, SCHEMA_VERSION);
}

bool print_report(json_t *report) {
  bool ok = !json_dumpf(report, stdout, JSON_INDENT(2)) && putchar('\n') != EOF;
  json_decref(report);
  return ok || fail_with("cannot write the report");
}

json_t *element_json(DLDataType type, Number value) {
  Kind kind = kind_of(type);
  if (kind == KIND_BOOL) return json_boolean(value.integer);
  if (kind == KIND_FLOAT && isfinite(value.real)) return json_real(value.real);
  if (kind == KIND_INTEGER && value.integer <= INT64_MAX)
    return json_integer((json_int_t)value.integer);
  return json_string(spell_element(type, value).text);
}

json_t *real_json(double value) {
  return element_json((DLDataType){kDLFloat, 64, 1}, (Number){.real = value});
}

json_t *shape_json(Shape shape) {
  json_t *extents = json_array();
  for (int axis = 0; axis < shape.rank; axis++)
    json_array_append_new(extents, json_integer(shape.extents[axis]));
  return extents;
}

json_t *strings_json(const char *const *strings, int count) {
  json_t *list = json_array();
  for (int n = 0; n < count; n++) json_array_append_new(list, json_string(strings[n]));
  return list;
}
