// Parity: the fused route's outputs must be the interpreter's, within the kernel's tolerance.
#ifndef KILN_TOOLS_PARITY_H
#define KILN_TOOLS_PARITY_H

#include "tools/common/json.h"
#include "tools/trial.h"

// Runs both routes. Returns false after reporting an error. Otherwise `*verdict` is a new object
// like a report's `check`, and any difference has been reported and has made `*passed` false.
bool check_parity(const Original *original, bool *passed, json_t **verdict);

#endif
