// What the scheduler and the emitters know about a machine. They ask what it can do, never what it
// is called.
#ifndef KILN_IR_TARGET_H
#define KILN_IR_TARGET_H

#include <stdbool.h>
#include <stdint.h>

typedef enum { BACKEND_CPU, BACKEND_VULKAN, BACKEND_CUDA } Backend;

// What multiplies matrices of 16-bit floats: 32 threads from their registers, 128 straight from
// shared memory, or a subgroup of 32 or 8 with cooperative matrices whose side is 16 or 8.
typedef enum {
  MATRIX_NONE,
  MATRIX_WARP,
  MATRIX_WIDE,
  MATRIX_COOPERATIVE_16,
  MATRIX_COOPERATIVE_8,
} MatrixUnit;

typedef struct {
  Backend backend;
  const char *name;      // as `--target` spells it
  const char *triple;    // for LLVM; NULL for SPIR-V
  const char *processor; // for LLVM: "x86-64-v3", "sm_80"
  const char *features;  // for LLVM: "+avx2,+fma"

  int group_threads;    // in a group that shares a task; 1 on a CPU
  int resident_threads; // in a group that has a multiprocessor to itself
  int subgroup_threads; // 0 where only the device knows
  int vector_bytes;     // of a vector register, or of a GPU thread's widest access
  int vector_registers;
  int64_t near_bytes;  // a core's first cache, or the memory that a group may share
  int64_t cache_bytes; // a core's second cache, or a GPU's

  int64_t streamed_bytes; // a result this large should bypass the caches; 0 if none should

  bool has_fma;          // `fma` is known to round once
  bool has_f16_cast;     // converts between f32 and f16, to nearest, ties to even
  bool has_fast_math;    // has fast_exp2, fast_rsqrt and fast_recip
  bool has_tight_exp2;   // fast_exp2(x) is within 2 ULP, and not only within 3 + 2 * abs(x)
  bool has_nan_min_max;  // has f32 `min` and `max` that give NaN if either operand is NaN
  bool has_float_atomic; // adds f32 and f64 atomically
  bool has_exact_divide; // `div` and `sqrt` on floats follow IEEE 754 over their whole range, but
                         // with has_fast_math an f32 result may be 2 ULP off

  bool overlaps_launches; // a stage may start early, if it begins with the instruction `follow`
  bool has_pair_dot;
  bool can_prefetch;
  bool has_streamed_loads; // which leave nothing in the first cache
  bool launches_together;  // all the groups of a resident stage run at once
  MatrixUnit matrix_unit;

  // The static cost model's figures for the whole device.
  int workers; // tasks that run at once
  double bytes_per_ns, ops_per_ns, launch_ns;
  double wait_ns; // from the end of a megakernel's phase to the start of the next
} Target;

// The record for a back end's usual machine. A back end refines it for a named processor.
Target default_target(Backend backend);
// Finds the back end that `--target` names.
bool find_backend(const char *name, Backend *out);

#endif
