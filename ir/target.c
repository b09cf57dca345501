#include "ir/target.h"

#include "support/arena.h"
#include <string.h>

// The cost figures are round numbers for an 8-core AVX2 processor and for a large GPU. They only
// rank choices, and never depend on the machine that compiles.
static const Target targets[] = {
    {.backend = BACKEND_CPU,
     .name = "cpu",
     .triple = "x86_64-unknown-linux-gnu",
     .processor = "x86-64-v3",
     .features = "",
     .group_threads = 1,
     .subgroup_threads = 1,
     .vector_bytes = 32,
     .vector_registers = 16,
     .near_bytes = 32 << 10,
     .cache_bytes = 512 << 10,
     .streamed_bytes = 8 << 20,
     .can_prefetch = true,
     .has_pair_dot = true,
     .has_fma = true,
     .has_f16_cast = true,
     .has_exact_divide = true,
     .workers = 8,
     .bytes_per_ns = 60,
     .ops_per_ns = 400,
     .launch_ns = 500},
    {.backend = BACKEND_VULKAN,
     .name = "vulkan",
     .group_threads = 256,
     .resident_threads = 512,
     .vector_bytes = 16,
     .vector_registers = 128,
     .near_bytes = 32 << 10,
     .cache_bytes = 32 << 20,
     .has_f16_cast = true,
     .has_fast_math = true,
     .workers = 1024,
     .bytes_per_ns = 3000,
     .ops_per_ns = 30000,
     .launch_ns = 2800,
     .wait_ns = 1700},
    {.backend = BACKEND_CUDA,
     .name = "cuda",
     .triple = "nvptx64-nvidia-cuda",
     .processor = "sm_80",
     .features = "",
     .group_threads = 256,
     .resident_threads = 512,
     .subgroup_threads = 32,
     .vector_bytes = 16,
     .vector_registers = 255,
     .near_bytes = 99 << 10,
     .cache_bytes = 32 << 20,
     .has_fma = true,
     .has_f16_cast = true,
     .has_fast_math = true,
     .has_tight_exp2 = true,
     .has_nan_min_max = true,
     .has_float_atomic = true,
     .has_streamed_loads = true,
     .launches_together = true,
     .matrix_unit = MATRIX_WARP,
     .has_exact_divide = true,
     .workers = 1024,
     .bytes_per_ns = 3000,
     .ops_per_ns = 30000,
     .launch_ns = 1500,
     .wait_ns = 1150},
};

Target default_target(Backend backend) { return targets[backend]; }

bool find_backend(const char *name, Backend *out) {
  for (int i = 0; i < COUNT_OF(targets); i++) {
    *out = targets[i].backend;
    if (!strcmp(name, targets[i].name)) return true;
  }
  return false;
}
