// One LLVM module, with the machine that it is compiled for. Internal to the back end.
#ifndef KILN_BACKENDS_LLVM_UNIT_H
#define KILN_BACKENDS_LLVM_UNIT_H

#include "backends/llvm/llvm.h"
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

#define MODULE_NAME "kiln" // an object has it as the name of its source file
#define X86_TRIPLE "x86_64-unknown-linux-gnu"
#define ARM_TRIPLE "aarch64-unknown-linux-gnu"
#define GPU_TRIPLE "nvptx64-nvidia-cuda"

typedef LLVMValueRef Value;

typedef struct {
  Arena *arena;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMTargetMachineRef machine;
  bool is_gpu;
  const char *processor; // the machine's
  bool keeps_folders;    // as the Artifact's
} Unit;

// A module for a GPU or a baseline CPU, where each function may ask for more. NULL is x86-64.
Unit open_unit(Arena *arena, const Target *machine);
// Optimises the module, and gives it in that form. Assembly for a GPU is PTX.
LlvmBytes compile_unit(Unit *unit, LlvmOutput output);
LlvmBytes print_unit(Unit *unit); // as it stands
void close_unit(Unit *unit);

// The oldest processor of the machine that `--triple` names. NULL is x86-64.
Target baseline_cpu(Arena *arena, const char *triple);
// `feature` is LLVM's name, without a sign.
bool target_has_feature(const Target *target, const char *feature);

#endif
