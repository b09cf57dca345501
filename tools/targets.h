// Describes the targets that a command's options name.
#ifndef KILN_TOOLS_TARGETS_H
#define KILN_TOOLS_TARGETS_H

#include "tools/driver.h"

// One for each `--target`, but for CUDA one for each `--gpu`, newest first. The last two arguments
// stand in for `--cpu` and `--gpu`, and may be NULL for the back end's own defaults. Returns false
// after reporting an error.
bool choose_targets(Driver *driver, const char *cpu, const char *gpu, Targets *targets);

// The best name that the compiler knows for the architecture with which a CUDA adapter's
// `driver_info` ends, which is "sm_90a" for "sm_90"; or NULL.
const char *gpu_of(Arena *arena, const char *driver_info);

#endif
