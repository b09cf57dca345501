// Checks a launch's outputs against wanted values, under the kernel's tolerance.
#ifndef KILN_TOOLS_COMMON_COMPARE_H
#define KILN_TOOLS_COMMON_COMPARE_H

#include "tools/common/json.h"
#include "tools/common/values.h"

// The verdict on one output. Start it with the first two fields.
typedef struct {
  const KilnParamDef *param;
  const Array *array;
  int64_t compared, exempt, failed;

  // The element whose error is the largest share of what it is allowed. Above 1, it fails.
  int64_t worst;
  double share;
  Number got, want;
} Comparison;

typedef LIST(Comparison) Comparisons;

void compare_at(Comparison *comparison, int64_t position, Number want);
// `exempt` is NULL, or has a byte for each element, which is non-zero for those to skip.
void compare_with_array(Comparison *comparison, const Array *want, const uint8_t *exempt);
// Returns false after reporting that the file cannot be read, or has another shape.
bool compare_with_file(Comparison *comparison, const char *path);

bool all_pass(Comparisons comparisons);
// A failure goes to standard error. The others go to standard output, unless `failures_only`.
void print_comparisons(Comparisons comparisons, bool failures_only);
json_t *comparisons_json(Comparisons comparisons);

#endif
