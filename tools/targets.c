#include "tools/targets.h"

#include "backends/spirv/spirv.h"
#include <stdlib.h>
#include <string.h>

// "sm_100" comes before "sm_90a", and that before "sm_90".
static int newest_first(const void *a, const void *b) {
  return strverscmp(*(const char *const *)b, *(const char *const *)a);
}

static bool add_target(Driver *driver, Backend backend, const char *processor, Targets *targets) {
  Target target = default_target(backend);
  if (backend == BACKEND_VULKAN) target.matrix_unit = spirv_best_matrix_unit();
  if (backend == BACKEND_CPU && !llvm_cpu_target_for(driver->arena, driver->options->triple,
                                                     processor, &driver->diags, &target))
    return false;
  if (backend == BACKEND_CUDA &&
      !llvm_gpu_target(driver->arena, processor, &driver->diags, &target))
    return false;
  PUSH(driver->arena, *targets, target);
  return true;
}

// The runtime takes the first variant that the processor can run.
static bool add_cpus(Driver *driver, const char *fallback, Targets *targets) {
  Words given = driver->options->cpus;
  if (!given.count) return add_target(driver, BACKEND_CPU, fallback, targets);
  FOR_EACH (name, given)
    if (!add_target(driver, BACKEND_CPU, *name, targets)) return false;
  qsort(targets->items + targets->count - given.count, (size_t)given.count, sizeof(Target),
        llvm_compare_cpus);
  return true;
}

static bool add_gpus(Driver *driver, const char *fallback, Targets *targets) {
  Words given = driver->options->gpus;
  if (!given.count) return add_target(driver, BACKEND_CUDA, fallback, targets);
  const char **names = arena_copy(driver->arena, given.items, sizeof *names * (size_t)given.count);
  qsort(names, (size_t)given.count, sizeof *names, newest_first);
  for (int n = 0; n < given.count; n++)
    if (!add_target(driver, BACKEND_CUDA, names[n], targets)) return false;
  return true;
}

bool choose_targets(Driver *driver, const char *cpu, const char *gpu, Targets *targets) {
  const Options *options = driver->options;
  Words named = options->targets;
  if ((!named.count || has_word(named, "cpu")) &&
      !add_cpus(driver, options->cpu ? options->cpu : cpu, targets))
    return false;
  if (has_word(named, "vulkan") && !add_target(driver, BACKEND_VULKAN, NULL, targets)) return false;
  return !has_word(named, "cuda") || add_gpus(driver, gpu, targets);
}

const char *gpu_of(Arena *arena, const char *driver_info) {
  const char *architecture = strstr(driver_info, "sm_");
  if (!architecture) return NULL;
  const char *names[] = {arena_printf(arena, "%sa", architecture), architecture};
  for (int n = 0; n < COUNT_OF(names); n++)
    if (llvm_gpu_target(arena, names[n], &(Diags){0}, &(Target){0})) return names[n];
  return NULL;
}
