// The half of `kiln certify` that needs the device, and that `kiln-run --certify` does on another
// machine: launch a kernel on each case, compare, time it, and write the outcome down as JSON.
#ifndef KILN_TOOLS_COMMON_CASES_H
#define KILN_TOOLS_COMMON_CASES_H

#include "tools/common/expected.h"
#include "tools/common/outputs.h"

// A report with an empty list of "cases".
json_t *new_outcome(void);

// These two take a launcher that is not open, since each case binds its own resident inputs.
// Returns false after reporting that the launch failed.
bool launch_case(Launcher launcher, Expected *expected, Comparisons *comparisons);
// Adds the adapter, and if `timed` the timing.
bool add_measurements(json_t *outcome, Launcher launcher, const Options *options, bool timed);

// Prints the case's failures, and returns whether it passed. NULL stands for a failed launch.
bool add_case(json_t *outcome, const char *name, const Expected *expected,
              const Comparisons *comparisons);

// ---- Packs: folders that hold a library, its cases, and a manifest that lists those ----

#define PACK_LIBRARY "kernel.so"
#define PACK_MANIFEST "pack.json"

// Adds the inputs and the expected outputs, under FOLDER/NAME/.
bool pack_case(Outputs *outputs, const char *folder, const char *name, const Values *values,
               const Expected *expected);
bool pack_json(Outputs *outputs, const char *path, json_t *json); // releases it
// Tells a damaged or replaced library from the packed one. NULL after reporting an error.
const char *pack_checksum(Arena *arena, const char *folder);

// Tries the kernel on the cases of the pack `options->file`, and prints the outcome. The request
// has no arguments yet.
bool try_pack(Arena *arena, ValueRequest request, const Options *options);

#endif
