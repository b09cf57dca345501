// A context's insides, for the runtime's core. Drivers see it only through driver.h.
#ifndef KILN_RUNTIME_CONTEXT_H
#define KILN_RUNTIME_CONTEXT_H

#include "runtime/driver.h"
#include "runtime/shapes.h"

enum { BACKEND_SLOTS = KILN_BACKEND_CUDA + 1 }; // arrays by KilnBackend leave slot 0 unused

struct KilnContext {
  KilnOptions options;
  KilnDevice *devices[BACKEND_SLOTS]; // those that are open

  KilnAdapter *adapters;
  size_t adapter_capacity;
  int32_t adapter_count;
  bool listed;

  // Both are NULL until there is a license: its patterns, one after another, then an empty one.
  char *license;
  KilnStatus (*check_license)(KilnContext *context, const KilnKernel *kernel);

  bool keep_message; // while cleaning up after the failure that it describes
  KilnMessage message;
};

// Opens the context's adapter for a back end, unless it is open already.
KilnStatus kiln_open_device(KilnContext *context, KilnBackend backend, KilnDevice **device);

// Refuses a kernel that is NULL, or of an ABI version that this runtime does not read.
KilnStatus kiln_check_kernel(KilnContext *context, const KilnKernel *kernel);
bool kiln_is_readable(const KilnKernel *kernel);
// The caller's struct is shorter than ours if its header is older, and longer if it is newer.
bool kiln_fill_info(void *theirs, size_t their_size, const void *ours, size_t our_size);
KilnBackend kiln_variant_backend(const KilnVariantDef *variant);
// NULL if the kernel has no code for the back end.
const KilnVariantDef *kiln_first_variant(const KilnKernel *kernel, KilnBackend backend);

// Loads the kernel's best variant on the best device that the context allows, for launches like
// that with `args`, which is NULL or has an entry for each parameter.
KilnStatus kiln_program_load(KilnContext *context, const KilnKernel *kernel,
                             const DLTensor *const *args, KilnProgram **program);
// The back end on which a launch like that costs least, transfers included; or KILN_BACKEND_BEST if
// the kernel's costs do not tell.
KilnBackend kiln_cheapest_backend(KilnContext *context, const KilnKernel *kernel,
                                  const DLTensor *const *args);
// The driver's `run`, by the variant's route. Nothing else may run a variant's `launch`.
KilnStatus kiln_program_run(KilnProgram *program, KilnPlan *plan, const uint64_t *args,
                            int32_t count);
void kiln_descriptors_release(KilnProgram *program);
// Waits for the program's work and drops any failure, leaving the context's message as it is.
void kiln_program_settle(KilnProgram *program);
// The program's work must be over.
void kiln_program_unload(KilnProgram *program);

KilnProgram *kiln_instance_program(const KilnInstance *instance);

// Makes the buffer hold at least `bytes`. If it has to grow, its contents are lost.
KilnStatus kiln_buffer_reserve(KilnDevice *device, KilnBuffer *buffer, int64_t bytes);
void kiln_buffer_release(KilnDevice *device, KilnBuffer *buffer);

#endif
