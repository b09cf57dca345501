// The steps that the compiling commands share: load the file's kernels (load.c), and take each one
// through the passes for each target (driver.c).
#ifndef KILN_TOOLS_DRIVER_H
#define KILN_TOOLS_DRIVER_H

#include "backends/llvm/llvm.h"
#include "frontend/frontend.h"
#include "passes/passes.h"
#include "tools/common/options.h"
#include "tools/routes.h"

typedef struct {
  Arena *arena;
  const Options *options;
  Diags diags;
  Ir ir;
  LIST(Ir *) compiled; // one for each compilation
  SpecRequest request; // that loaded the spec, and can load it again
  Spec spec;
  RouteOptions routes;
  struct Evidence *evidence; // NULL unless the options name a store or a tuning report
} Driver;

typedef LIST(Target) Targets;

// Loads a spec, or IR text if the file's name ends in ".kir". Then does the work, unless that
// failed, and frees the kernels. All these functions return false after reporting an error.
bool with_kernels(Arena *arena, const Options *options, Wanted wanted,
                  bool (*work)(Driver *driver));
const Kernel *entry_kernel(const Driver *driver);
// What `-D` made that size or scalar input of the kernel, or with NULL of any kernel; or NULL.
const Fixed *find_fixed(const Driver *driver, const Kernel *kernel, const char *name);
void print_kernels(FILE *out, Kernels kernels);

// Works on a copy of the kernel, which shares no node with it.
Compilation start_compilation(Driver *driver, const Kernel *kernel, const Target *target);
// Runs the passes that the kernel's level still needs. A LANE kernel must be ready for an emitter.
bool finish_compilation(Compilation *compilation);
// Adds the variants that a plan (tools/tune/plan.h) gives.
struct Plan;
bool compile_variants(struct Plan *plan, Variants *variants);
// Compiles every loaded kernel for every target that it allows.
bool build_artifact(Driver *driver, Targets targets, Artifact *artifact);

#endif
