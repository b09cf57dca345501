// One LLVM module, with the machine that it is compiled for. Internal to the back end.
#ifndef KILN_BACKENDS_LLVM_UNIT_H
#define KILN_BACKENDS_LLVM_UNIT_H

#include "backends/llvm/llvm.h"
#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>

#define MODULE_NAME "kiln" // an object has it as the name of its source file
#define HOST_TRIPLE "x86_64-unknown-linux-gnu"
#define HOST_BASELINE "x86-64"
#define GPU_TRIPLE "nvptx64-nvidia-cuda"

typedef LLVMValueRef Value;

typedef struct {
  Arena *arena;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMTargetMachineRef machine;
} Unit;

// A module for that GPU, or with NULL for baseline x86-64, where each function may ask for more.
Unit open_unit(Arena *arena, const Target *gpu);
// Optimises the module, and gives it in that form. Assembly for a GPU is PTX.
LlvmBytes compile_unit(Unit *unit, LlvmOutput output);
LlvmBytes print_unit(Unit *unit); // as it stands
void close_unit(Unit *unit);

// `feature` is LLVM's name, without a sign.
bool target_has_feature(const Target *target, const char *feature);

#endif
