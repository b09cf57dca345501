// What every `--json` report has in common.
#ifndef KILN_TOOLS_COMMON_JSON_H
#define KILN_TOOLS_COMMON_JSON_H

#include "support/json_file.h"
#include "tools/common/array.h"

// An object that holds only `schema_version`.
json_t *new_report(void);
// Returns false after reporting that a report from that file has a later version than ours.
bool check_report_version(const char *path, const json_t *report);
// Prints the report to standard output, and releases it.
bool print_report(json_t *report);

// JSON's numbers do not reach NaN, the infinities, or a u64 past the range of i64. Those become
// strings: "nan", "-inf", "18446744073709551615".
json_t *element_json(DLDataType type, Number value);
json_t *real_json(double value);
json_t *shape_json(Shape shape);
json_t *strings_json(const char *const *strings, int count);

#endif
