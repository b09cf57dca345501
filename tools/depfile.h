// Writes the rule that tells Make or Ninja which files an output was made from.
#ifndef KILN_TOOLS_DEPFILE_H
#define KILN_TOOLS_DEPFILE_H

#include "tools/common/options.h"
#include <stdio.h>

// Each source also gets an empty rule, so that removing an import does not stop Make. Returns false
// after reporting a path that the format cannot hold.
bool write_depfile(FILE *out, const char *product, Words sources);

#endif
