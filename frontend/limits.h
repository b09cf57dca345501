// The limits on a spec, which docs/limits.md states. They bound the compiler's time, memory and
// stack, and sit well above what people or generators write.
#ifndef KILN_FRONTEND_LIMITS_H
#define KILN_FRONTEND_LIMITS_H

enum {
  MAX_SOURCE_MIB = 8, // of a file and all that it imports
  MAX_FILES = 1000,
  MAX_EXPRESSION_DEPTH = 50000, // as written
  MAX_INLINED_DEPTH = 100000,   // with calls and the names of scalars expanded
  MAX_BLOCK_DEPTH = 1000,
  MAX_INDICES = 64,            // in scope at once
  MAX_INLINED_NODES = 1000000, // over all calls
  MAX_DIAGNOSTICS = 50,        // errors, and as many warnings
};

#endif
