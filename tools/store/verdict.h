// Turns the outcome of a kernel's cases into a verdict, and the verdict into a certificate. The
// outcome is the same JSON whether it was made here or by `kiln-run` on another machine.
#ifndef KILN_TOOLS_STORE_VERDICT_H
#define KILN_TOOLS_STORE_VERDICT_H

#include "tools/store/identify.h"

typedef struct {
  Driver *driver; // its entry kernel is the one judged, and its options name the store
  KernelIdentity identity;
  const int64_t *sizes; // all of them
  Key key;
} Claim;

// Updates the store and prints the verdict. Returns whether a certificate was written.
bool conclude(const Claim *claim, json_t *outcome);

#endif
