// `kiln list`: the signature and the metadata of each kernel that a file declares.
#include "ir/meta.h"
#include "tools/commands.h"
#include "tools/common/listing.h"
#include "tools/driver.h"
#include "tools/signature.h"

// The tables that compiling the kernel would give, less its code.
static const KilnKernel *tables_of(Arena *arena, const Kernel *kernel) {
  const Meta *meta = &kernel->meta;
  KilnKernel *tables = arena_copy(arena, signature_of(arena, kernel), sizeof *tables);
  tables->abi_version = KILN_ABI_VERSION;
  tables->id = meta->id;
  tables->domain = meta->domain;
  tables->description = meta->description;
  tables->feature_string = feature_string(arena, meta);
  tables->full_id = full_id(arena, meta);
  tables->version = meta->version;
  tables->ring = meta->ring;
  tables->requires_gpu_native = meta->requires_gpu_native;
  tables->expected_throughput = meta->expected_throughput;
  tables->target_latency_us = meta->target_latency_us;
  return tables;
}

static bool list_kernels(Driver *driver) {
  LIST(const KilnKernel *) kernels = {0};
  FOR_EACH (kernel, driver->spec.kernels)
    PUSH(driver->arena, kernels, tables_of(driver->arena, *kernel));
  KilnLibrary library = {KILN_ABI_VERSION, kernels.count, kernels.items};
  return list_library(driver->arena, &library, driver->options);
}

bool list_command(Arena *arena, const Options *options) {
  return with_kernels(arena, options, WANT_ALL, list_kernels);
}
