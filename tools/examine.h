// What `kiln run` and `kiln bench` do with other forms of a kernel, once they have launched it: the
// check of parity, `--save-profile` and `--trace`.
#ifndef KILN_TOOLS_EXAMINE_H
#define KILN_TOOLS_EXAMINE_H

#include "tools/common/job.h"
#include "tools/trial.h"

// An Examiner, whose context is an Original.
bool examine_routes(void *context, Outputs *outputs, Findings *findings);

#endif
