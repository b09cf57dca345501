// Cuts a kernel down to the work that some of its outputs' elements need, so that the interpreter
// can give those at sizes where the whole would take it hours.
#ifndef KILN_TOOLS_TUNE_SLICE_H
#define KILN_TOOLS_TUNE_SLICE_H

#include "ir/interpret.h"

typedef struct {
  Range axes[MAX_TEMP_RANK];
} Box;

// For a kernel as the front end made it, and for these sizes and scalars only. `wanted` has NULL or
// a box for each parameter. Outside the boxes, the outputs are unspecified.
Kernel slice_kernel(const Kernel *kernel, const Arguments *arguments, const Box *const *wanted);

#endif
