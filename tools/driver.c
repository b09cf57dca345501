#include "tools/driver.h"

#include "backends/spirv/spirv.h"
#include "ir/isolate.h"
#include "ir/verify.h"
#include "passes/knobs.h"
#include "runtime/vulkan/shader_abi.h"
#include "tools/common/errors.h"
#include "tools/tune/plan.h"
#include <stdlib.h>
#include <string.h>

_Static_assert((int)ROUTE_INTERPRETER == KILN_ABI_INTERPRETER && (int)ROUTE_FUSED == KILN_ABI_FUSED,
               "routes are stored as they are");

// For tests, KILN_SCHEDULE holds moves, or else the seed of a random schedule.
static Tuning *tuning_for_tests(Arena *arena) {
  const char *text = getenv("KILN_SCHEDULE");
  if (!text) return NULL;
  Tuning *tuning = NEW(arena, Tuning, 1);
  if (!parse_schedule(arena, text, &tuning->forced)) tuning->seed = strtoull(text, NULL, 10);
  return tuning;
}

Compilation start_compilation(Driver *driver, const Kernel *kernel, const Target *target) {
  const char *verify = getenv("KILN_VERIFY");
  Ir *ir = NEW(driver->arena, Ir, 1);
  PUSH(driver->arena, driver->compiled, ir);
  const Kernel *source = isolate_kernel(ir, kernel);
  return (Compilation){.kernel = arena_copy(driver->arena, source, sizeof *source),
                       .target = target,
                       .asked = request_for(&driver->routes, kernel),
                       .source = source,
                       .diags = &driver->diags,
                       .verify = driver->options->verify || (verify && !strcmp(verify, "1")),
                       .trace = driver->options->trace_passes ? stderr : NULL,
                       .tuning = tuning_for_tests(driver->arena)};
}

static bool is_refused(const Kernel *kernel, const Target *target) {
  return kernel->meta.requires_gpu_native && target->backend == BACKEND_CPU;
}

bool finish_compilation(Compilation *compilation) {
  const Kernel *kernel = compilation->kernel;
  if (is_refused(kernel, compilation->target)) {
    diag_error(compilation->diags, kernel->loc,
               "kernel '%s' has requires_gpu_native, so it has no CPU fallback", kernel->name);
    return suggest("use --target vulkan or --target cuda; --target ref still runs it for checks");
  }
  if (kernel->level != LEVEL_LANE) return run_pipeline(compilation);
  const char *problem = verify_machine(kernel);
  if (problem)
    diag_error(compilation->diags, kernel->loc, "in kernel '%s': %s", kernel->name, problem);
  return !problem;
}

static const StageCode *compile_shaders(Arena *arena, const Kernel *kernel, int32_t *needs) {
  SpirvModules modules = spirv_compile_stages(arena, kernel);
  StageCode *stages = NEW(arena, StageCode, modules.count);
  for (int n = 0; n < modules.count; n++) {
    const SpirvModule *module = &modules.items[n];
    *needs |= module->needs;
    stages[n] = (StageCode){module->name, module->words, (size_t)module->word_count, module->needs,
                            module->shared_bytes};
  }
  return stages;
}

// On CUDA, a ring's resident kernel runs small messages from the plan for `dispatch`.
static bool add_small_message_variant(Driver *driver, const Kernel *kernel, const Target *target,
                                      Variants *variants) {
  Compilation compilation = start_compilation(driver, kernel, target);
  compilation.asked.is_forced = true;
  compilation.asked.route = ROUTE_DISPATCH;
  if (!finish_compilation(&compilation)) return false;
  Variant variant = {.target = target, .kernel = compilation.kernel};
  if (llvm_stays_resident(&variant)) PUSH(driver->arena, *variants, variant);
  return true;
}

// A device may lack the cooperative matrices that a variant uses, so one that asks less follows it.
static bool add_variants(Plan *plan, const Target *target, Variants *variants) {
  Driver *driver = plan->driver;
  Compilation compilation;
  Variant variant = {.target = target};
  if (!compile_plan(plan, target, &compilation, &variant)) return false;
  variant.kernel = compilation.kernel;
  variant.route = compilation.route;
  if (compilation.choice.reason)
    variant.promotion = promotion_text(driver->arena, &compilation.promotion);
  int32_t needs = 0;
  if (target->backend == BACKEND_VULKAN)
    variant.stages = compile_shaders(driver->arena, compilation.kernel, &needs);
  PUSH(driver->arena, *variants, variant);
  const Kernel *kernel = plan->kernel;
  if (kernel->meta.ring && target->backend == BACKEND_CUDA && variant.route != KILN_ABI_DISPATCH)
    return add_small_message_variant(driver, kernel, target, variants);
  if (!(needs & KILN_NEEDS_MATRICES) || kernel->level != LEVEL_INDEX) return true;
  Target *lesser = arena_copy(driver->arena, target, sizeof *target);
  lesser->matrix_unit = needs & KILN_NEEDS_MATRIX16 ? MATRIX_COOPERATIVE_8 : MATRIX_NONE;
  return add_variants(plan, lesser, variants);
}

bool compile_variants(Plan *plan, Variants *variants) {
  return add_variants(plan, &plan->target, variants);
}

// Code for the processor that was tuned comes before that for the one asked for, which others need.
static bool add_planned(Driver *driver, const Kernel *kernel, const Target *target,
                        Variants *variants) {
  Plan *plan = make_plan(driver, kernel, target);
  if (!plan || !compile_variants(plan, variants)) return false;
  return !target->processor || !strcmp(target->processor, plan->target.processor) ||
         compile_variants(default_plan(driver, kernel, target), variants);
}

static bool build_variants(Driver *driver, const Kernel *kernel, Targets targets,
                           Variants *variants) {
  FOR_EACH (target, targets) {
    if (is_refused(kernel, target) && targets.items[targets.count - 1].backend != BACKEND_CPU) {
      if (target == targets.items)
        diag_warning(&driver->diags, kernel->loc,
                     "kernel '%s' has requires_gpu_native, so it gets no CPU code", kernel->name);
      continue;
    }
    if (!add_planned(driver, kernel, target, variants)) return false;
  }
  return true;
}

bool build_artifact(Driver *driver, Targets targets, Artifact *artifact) {
  artifact->triple = driver->options->triple;
  FOR_EACH (kernel, driver->spec.kernels) {
    Variants variants = {0};
    if (!build_variants(driver, *kernel, targets, &variants)) return false;
    PUSH(driver->arena, artifact->kernels, variants);
  }
  return true;
}
