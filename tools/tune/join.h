// Makes one lowered kernel of several that differ only in their schedules, so that a build with
// open sizes runs each tuned schedule on its own size class, and the default on all others.
#ifndef KILN_TOOLS_TUNE_JOIN_H
#define KILN_TOOLS_TUNE_JOIN_H

#include "ir/kernel.h"

typedef struct {
  const Kernel *kernel;
  const int64_t *sizes; // one in the class, for each of the kernel's open sizes
} ClassVersion;

// Changes `general`.
void join_versions(Kernel *general, const ClassVersion *versions, int count);

#endif
