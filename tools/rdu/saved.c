// Reads a report that was saved earlier, as a baseline or to be checked. A damaged baseline must
// not let a regression through, so the figures that a comparison rests on have to be there.
#include "backends/rdu/ratio.h"
#include "tools/common/errors.h"
#include "tools/rdu/reports.h"

enum { REPORT_VERSION = 1 };

static bool has_count(const json_t *object, const char *key) {
  return json_is_number(json_object_get(object, key)) && member_number(object, key) >= 0 &&
         member_number(object, key) <= MAX_COUNT;
}

static bool has_outline(const char *path, const json_t *report) {
  if (!json_is_array(json_object_get(report, "sections")) || !has_count(report, "schema_version"))
    return fail_in(path, "this is not an RDU report: it needs \"schema_version\" and \"sections\"");
  if (member_number(report, "schema_version") != REPORT_VERSION)
    return fail_in(path, "its schema_version is %g, but this Kiln reads %d",
                   member_number(report, "schema_version"), REPORT_VERSION);
  if (!has_count(report, "total_cycles"))
    return fail_in(path, "\"total_cycles\" must be a number from 0 to 2^52");
  FOR_ROWS (section, report, "sections")
    if (!json_array_size(json_object_get(section, "stages")) ||
        !has_count(section, "pipeline_ii") || !has_count(section, "cycles"))
      return fail_in(path,
                     "section %zu needs \"stages\", and numbers from 0 to 2^52 for \"pipeline_ii\" "
                     "and \"cycles\"",
                     section_number + 1);
  return true;
}

json_t *load_report(const char *path) {
  json_t *report = read_json_file(path, TO_STDERR);
  if (!report || has_outline(path, report)) return report;
  suggest("'kiln rdu FILE --json' writes a report");
  json_decref(report);
  return NULL;
}
