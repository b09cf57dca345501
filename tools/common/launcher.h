// A kernel and its arguments, ready to be launched again and again, through the runtime or through
// the reference interpreter. On a GPU the tensors stay in device memory between launches.
#ifndef KILN_TOOLS_COMMON_LAUNCHER_H
#define KILN_TOOLS_COMMON_LAUNCHER_H

#include "support/diag.h"
#include "tools/common/values.h"

// What only the compiler can do for a kernel. `kiln-run` has none of it.
typedef struct Reference Reference;
struct Reference {
  // Interprets the kernel, and reports any failure. `exempt` is as in ir/interpret.h.
  bool (*run)(const Reference *reference, const Values *values, uint8_t *const *exempt);
  double (*operations)(const Reference *reference, const Values *values);
  LIST(const Source *) sources; // for showing the line at which a compiled kernel failed
};

// Fill in the first group of fields and zero the rest.
typedef struct {
  Arena *arena;
  Values *values;
  const Reference *reference; // or NULL
  KilnContext *context;       // NULL to launch through the reference
  const KilnKernel *kernel;   // compiled, if there is a context

  KilnInstance *instance;
  DLTensor *tensors;
  const DLTensor **args;
  bool *on_device;
} Launcher;

// Sets `tensors` and `args`, which opening does too.
void point_at_host_arrays(Launcher *launcher);

// Each of these returns false after reporting an error.

// Call `close_launcher` even after a failure.
bool open_launcher(Launcher *launcher);
void close_launcher(Launcher *launcher);
// Launches `count` times, back to back, and then waits once.
bool launch_and_wait(Launcher *launcher, int count);
// Brings the results and inouts to the host's arrays.
bool fetch_outputs(Launcher *launcher);
// Fills the results with poison, on the device too.
bool poison_results(Launcher *launcher);
// Gives the inouts the contents that they had before the first launch.
bool restore_inouts(Launcher *launcher);

// NULL for the reference.
const KilnAdapter *launcher_adapter(const Launcher *launcher);
bool launches_on_gpu(const Launcher *launcher);
const char *launcher_target(const Launcher *launcher); // as `--target` spells it
// These two need an instance.
const KilnVariantDef *launcher_variant(const Launcher *launcher);
const char *launcher_route(const Launcher *launcher); // as `--route` spells it

#endif
