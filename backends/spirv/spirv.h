// The SPIR-V back end: turns the stages of a LANE kernel, with only MACHINE ops left, into compute
// shaders for Vulkan 1.2. SPIRV-Tools validates every module, and one that fails is a bug in Kiln.
// runtime/vulkan/shader_abi.h says how the runtime calls them.
#ifndef KILN_BACKENDS_SPIRV_SPIRV_H
#define KILN_BACKENDS_SPIRV_SPIRV_H

#include "ir/kernel.h"
#include "ir/target.h"

// A module. For one stage, these are the fields of its KilnStageDef.
typedef struct {
  const char *name; // of the entry point; NULL in a module of several stages
  const uint32_t *words;
  int64_t word_count;
  int32_t arg_count, threads, shared_bytes, needs;
} SpirvModule;

typedef LIST(SpirvModule) SpirvModules;

// The versions of SPIRV-Tools in this process, and of the Vulkan that the shaders are written for.
const char *spirv_tools_version(void);
const char *spirv_vulkan_version(void);
// MATRIX_NONE if Kiln was built with SPIR-V headers that predate cooperative matrices.
MatrixUnit spirv_best_matrix_unit(void);
// One module for each of stages_of(kernel), in that order. Faults are numbered as in sites_of.
SpirvModules spirv_compile_stages(Arena *arena, const Kernel *kernel);
// One module with an entry point for every stage of the kernels, for people and tools to read.
SpirvModule spirv_compile_whole(Arena *arena, Kernels kernels);
// The module as assembly text.
const char *spirv_disassemble(Arena *arena, const SpirvModule *module);

#endif
