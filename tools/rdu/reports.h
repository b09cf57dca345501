// The readers of an RDU report. All but the page's source listing come from its JSON alone, so they
// work as well on a report that was saved earlier.
#ifndef KILN_TOOLS_RDU_REPORTS_H
#define KILN_TOOLS_RDU_REPORTS_H

#include "support/arena.h"
#include "support/json_file.h"
#include <stdbool.h>

// ---- saved.c
// NULL, after an error, unless the file has the version and the outline of a report.
json_t *load_report(const char *path);

// ---- text.c
// The time and what binds it, in a sentence.
const char *verdict_of(Arena *arena, const json_t *report);
void write_text(Arena *arena, FILE *out, const json_t *report);

// ---- page.c
void write_page(Arena *arena, FILE *out, const json_t *report, const Source *source);

// ---- baseline.c
// Adds `baseline` to the report: the old totals, and each change with its cause.
void compare_with_baseline(Arena *arena, json_t *report, const json_t *old);

// ---- legality.c
// Reports every rule that the mapping breaks, as errors in `path`.
bool check_legality(const char *path, const json_t *report);

// Missing members read as 0, "" or an empty list.

static inline double figure_at(const json_t *section, const char *name) {
  return member_number(json_object_get(json_object_get(section, "unit_model"), name), "value");
}

// The row that a number in the report refers to, or NULL.
static inline json_t *stage_at(const json_t *section, const json_t *object, const char *key) {
  return json_array_get(json_object_get(section, "stages"),
                        (size_t)json_integer_value(json_object_get(object, key)));
}

// Visits the items of an object's list, and counts them in `item##_number`.
#define FOR_ROWS(item, object, key)                                                                \
  for (size_t item##_number = 0, item##_once = 1; item##_once; item##_once = 0)                    \
    for (json_t * item; (item = json_array_get(json_object_get(object, key), item##_number));      \
         item##_number++)

#endif
