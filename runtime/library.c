// Finds a library's kernels by their metadata.

#include "runtime/context.h"
#include <string.h>

const KilnKernel *kiln_library_next(const KilnLibrary *library, const char *domain,
                                    const char *mode, int32_t *cursor) {
  for (const KilnKernel *kernel; cursor && (kernel = kiln_library_kernel(library, *cursor));) {
    ++*cursor;
    if ((!domain || !strcmp(domain, kernel->domain)) &&
        (!mode || !strcmp(mode, kernel->ring ? "ring" : "batch")))
      return kernel;
  }
  return NULL;
}

const KilnKernel *kiln_library_find(const KilnLibrary *library, const char *id) {
  const KilnKernel *kernel, *by_full_id = NULL;
  for (int32_t i = 0; id && (kernel = kiln_library_kernel(library, i)); i++) {
    if (!strcmp(id, kernel->id)) return kernel;
    if (!strcmp(id, kernel->full_id)) by_full_id = kernel;
  }
  return by_full_id;
}
