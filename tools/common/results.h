// Shows the results and inouts of a launch: as text, as JSON, and as .npy files.
#ifndef KILN_TOOLS_COMMON_RESULTS_H
#define KILN_TOOLS_COMMON_RESULTS_H

#include "tools/common/json.h"
#include "tools/common/outputs.h"
#include "tools/common/values.h"

// One line for each, `name = [1, 2]`. A large one shows only its corners, and then its shape.
void print_results(const Values *values);
json_t *results_json(const Values *values);
// Adds FOLDER/NAME.npy to the outputs, for each.
bool write_results(const Values *values, const char *folder, Outputs *outputs);
// FOLDER/NAME.npy. A name from a model may hold slashes, and those become underscores.
const char *result_path(Arena *arena, const char *folder, const char *name);

#endif
