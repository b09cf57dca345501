// The signatures and metadata of kernels, for `kiln list` and `kiln-run --list`.
#ifndef KILN_TOOLS_COMMON_LISTING_H
#define KILN_TOOLS_COMMON_LISTING_H

#include "tools/common/options.h"

// Prints those that `--domain` and `--mode` leave. The kernels need have no code.
bool list_library(Arena *arena, const KilnLibrary *library, const Options *options);

#endif
