// How the Vulkan driver calls the shaders of backends/spirv. This is part of runtime/abi.h: any
// change to a layout or a meaning needs a new KILN_ABI_VERSION.
#ifndef KILN_RUNTIME_VULKAN_SHADER_ABI_H
#define KILN_RUNTIME_VULKAN_SHADER_ABI_H

#include <stdint.h>

// A shader has no descriptors, only these 8-byte push constants: the 128 bytes that every device
// has. The group numbered x along the first axis runs the task x places after the first.
enum {
  KILN_SLOT_STATUS,     // the address of a KilnShaderStatus
  KILN_SLOT_FIRST_TASK, // of this dispatch
  KILN_SLOT_ARGS,       // the first of KILN_PUSHED_ARGS arguments
  KILN_SLOT_SPILL = 15, // the address of the other arguments, if there are any
  KILN_SLOT_COUNT,
  KILN_PUSHED_ARGS = KILN_SLOT_SPILL - KILN_SLOT_ARGS,
};

typedef struct {
  uint32_t fault;    // the fault word of runtime/abi.h
  uint32_t loop_cut; // starts as zero; a shader sets it if the driver may have cut a loop short
} KilnShaderStatus;

// The specialisation constant, a bool, that makes a shader guard against lavapipe's faults.
enum { KILN_SPEC_ON_LAVAPIPE = 0 };

// The bits of KilnStageDef's `needs`. Every shader needs 64-bit integers, buffer device addresses
// and the Vulkan memory model. A float type must round to nearest even, and keep NaN and infinity.
enum {
  KILN_NEEDS_INT8 = 1 << 0,
  KILN_NEEDS_INT16 = 1 << 1,
  KILN_NEEDS_STORAGE8 = 1 << 2,
  KILN_NEEDS_STORAGE16 = 1 << 3,
  KILN_NEEDS_FLOAT16 = 1 << 4,
  KILN_NEEDS_FLOAT32 = 1 << 5,
  KILN_NEEDS_FLOAT64 = 1 << 6,
  KILN_NEEDS_SUBGROUPS = 1 << 7, // of the size that the device reports, and filled in order
  KILN_NEEDS_SHUFFLE = 1 << 8,
  KILN_NEEDS_ATOMIC64 = 1 << 9,
  KILN_NEEDS_SHARED_ATOMIC64 = 1 << 10,
  KILN_NEEDS_ATOMIC_ADD_F32 = 1 << 11,
  KILN_NEEDS_SHARED_ATOMIC_ADD_F32 = 1 << 12,
  KILN_NEEDS_ATOMIC_ADD_F64 = 1 << 13,
  KILN_NEEDS_SHARED_ATOMIC_ADD_F64 = 1 << 14,
  // Square cooperative matrices with f32 sums: of side 16 in subgroups of 32 that can vote, or of
  // side 8 in subgroups of 8.
  KILN_NEEDS_MATRIX16_F16 = 1 << 15,
  KILN_NEEDS_MATRIX16_BF16 = 1 << 16,
  KILN_NEEDS_MATRIX8_F16 = 1 << 17,
  KILN_NEEDS_MATRIX8_BF16 = 1 << 18,
  KILN_NEEDS_CLOCK = 1 << 19,
};

enum {
  KILN_NEEDS_MATRIX16 = KILN_NEEDS_MATRIX16_F16 | KILN_NEEDS_MATRIX16_BF16,
  KILN_NEEDS_MATRIX8 = KILN_NEEDS_MATRIX8_F16 | KILN_NEEDS_MATRIX8_BF16,
  KILN_NEEDS_MATRIX_BF16 = KILN_NEEDS_MATRIX16_BF16 | KILN_NEEDS_MATRIX8_BF16,
  KILN_NEEDS_MATRICES = KILN_NEEDS_MATRIX16 | KILN_NEEDS_MATRIX8,
};

#endif
