// The constant tables of runtime/abi.h, as LLVM globals. Internal to the back end.
#ifndef KILN_BACKENDS_LLVM_TABLES_H
#define KILN_BACKENDS_LLVM_TABLES_H

#include "backends/llvm/emitter.h"

typedef struct {
  const char *name;
  Value run;      // on a CPU
  LlvmBytes code; // on Vulkan
  int32_t shared_bytes, needs;
} BuiltStage;

// A variant whose code has been emitted.
typedef struct {
  Program program;
  Value prepare, launch;
  BuiltStage *stages;
  LlvmBytes ptx;
  const Variant *source;
  Value resident; // as in KilnVariantDef, like the next
  int64_t first_opcode;
} BuiltVariant;

Value add_constant(Unit *unit, const char *name, Value contents, unsigned alignment);
// Adds a private KilnKernel and all that it points to. The first variant gives the signature.
Value add_kernel_table(Unit *unit, const BuiltVariant *variants, int count, Value shapes);
// Adds a private KilnLibrary.
Value add_library_table(Unit *unit, Value *kernels, int count);

#endif
