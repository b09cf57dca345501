// Works out the components of a cache key that come from a kernel and its code.
#ifndef KILN_TOOLS_STORE_IDENTIFY_H
#define KILN_TOOLS_STORE_IDENTIFY_H

#include "tools/driver.h"
#include "tools/store/key.h"

enum { OPEN_SIZE = -1 };

// What a kernel is, whatever sizes `-D` has fixed.
typedef struct {
  const char *semantic_hash; // of the kernel with all its sizes open
  const char *tolerance;
  const char *label; // for a record
  int size_count;
  const char **size_names; // all that it declares
  int64_t *sizes;          // what `-D` made each, or OPEN_SIZE
} KernelIdentity;

// The kernel loaded again into `ir`, with no size or scalar input fixed; itself if none was.
const Kernel *with_open_inputs(const Driver *driver, const Kernel *kernel, Ir *ir);

// For one of the driver's loaded kernels.
KernelIdentity identify_kernel(const Driver *driver, const Kernel *kernel);
// All its sizes, given those that were open, as Values has them.
int64_t *all_sizes(Arena *arena, const KernelIdentity *identity, const int64_t *open_sizes);

// The hash of what the emitters write for those of the variants that are for the back end, before
// LLVM optimises it, and without names or lines.
const char *source_hash(Arena *arena, Variants variants, Backend backend);

// The key of this machine's adapter for a back end, under `--adapter` and `--threads`. False, with
// nothing reported, if there is none.
bool key_for_local_adapter(Arena *arena, KilnBackend backend, const Options *options, Key *key);

#endif
