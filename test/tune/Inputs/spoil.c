// A library of candidates like that which $CANDIDATES names, but whose first four are broken.
#include "runtime/abi.h"
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { FIRST_CANDIDATE = 3, BROKEN = 4, MOST_KERNELS = 32 };

KilnLibrary kiln_library;
static const KilnKernel *kernels[MOST_KERNELS];
static KilnKernel spoiled[BROKEN];
static KilnVariantDef variants[BROKEN];
static KilnPlan *true_plan;

static int32_t crash(KilnQueue *queue, const uint64_t *args) {
  (void)queue, (void)args;
  return raise(SIGKILL);
}

static int32_t hang(KilnQueue *queue, const uint64_t *args) {
  (void)queue, (void)args;
  return pause();
}

// Only poison tells this from a candidate that computes what the one before it left there.
static int32_t write_nothing(KilnQueue *queue, const uint64_t *args) {
  (void)queue, (void)args;
  return 0;
}

// The arguments are N, x and y. The samples of so long a result skip its second element.
static int32_t miss_one(KilnQueue *queue, const uint64_t *args) {
  int32_t status = true_plan(queue, args);
  ((float *)(uintptr_t)args[2])[1] += 1;
  return status;
}

__attribute__((constructor)) static void spoil(void) {
  KilnPlan *const plans[BROKEN] = {crash, hang, write_nothing, miss_one};
  const KilnLibrary *whole = dlsym(dlopen(getenv("CANDIDATES"), RTLD_NOW), "kiln_library");
  for (int n = 0; n < whole->kernel_count; n++) kernels[n] = whole->kernels[n];
  for (int n = 0; n < BROKEN; n++) {
    spoiled[n] = *kernels[FIRST_CANDIDATE + n];
    variants[n] = spoiled[n].variants[0];
    true_plan = variants[n].launch;
    variants[n].launch = plans[n];
    spoiled[n].variants = &variants[n];
    kernels[FIRST_CANDIDATE + n] = &spoiled[n];
  }
  kiln_library = (KilnLibrary){whole->abi_version, whole->kernel_count, kernels};
}
