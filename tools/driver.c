#include "tools/driver.h"

#include "backends/spirv/spirv.h"
#include "ir/isolate.h"
#include "ir/parse.h"
#include "ir/print.h"
#include "ir/verify.h"
#include "passes/knobs.h"
#include "runtime/vulkan/shader_abi.h"
#include "support/text_file.h"
#include "tools/bundled.h"
#include "tools/common/errors.h"
#include "tools/model.h"
#include "tools/tune/plan.h"
#include "tools/vouch.h"
#include <stdlib.h>
#include <string.h>

_Static_assert((int)ROUTE_INTERPRETER == KILN_ABI_INTERPRETER && (int)ROUTE_FUSED == KILN_ABI_FUSED,
               "routes are stored as they are");

enum { MAX_IR_MIB = 64 };

// ---- Loading ----

static const Source *read_source(Driver *driver, const char *path) {
  FileBytes text = read_text_at(driver->arena, path, MAX_IR_MIB, &driver->diags);
  if (!text.data) return NULL;
  if (strlen(text.data) == text.length)
    return arena_copy(driver->arena, &(Source){path, text.data}, sizeof(Source));
  fail_in(path, "IR must be text, and this holds a NUL byte");
  return NULL;
}

static bool load_ir(Driver *driver, Wanted wanted) {
  const Options *options = driver->options;
  if (options->defines.count) return fail_in(options->file, "-D does not apply to IR text");
  const Source *source = read_source(driver, options->file);
  PUSH(driver->arena, driver->spec.files, options->file);
  Kernels all = {0}, *kept = &driver->spec.kernels;
  if (!source || !parse_kernels(&driver->ir, source, &driver->diags, &all)) return false;
  FOR_EACH (kernel, all) {
    if (options->kernel && strcmp((*kernel)->name, options->kernel) != 0) continue;
    const char *problem = verify_kernel(*kernel);
    if (problem) fail_in(options->file, "in kernel '%s': %s", (*kernel)->name, problem);
    driver->diags.errors += problem != NULL;
    if (wanted == WANT_ENTRY) kept->count = 0;
    PUSH(driver->arena, *kept, *kernel);
  }
  if (!kept->count && options->kernel)
    return fail_in(options->file, "there is no kernel '%s'", options->kernel);
  if (!kept->count) return fail_in(options->file, "there is no kernel in this file");
  return !driver->diags.errors;
}

static bool load_kernels(Driver *driver, Wanted wanted) {
  const Options *options = driver->options;
  if (names_a_model(options->file) || options->command->id == COMMAND_IMPORT)
    return load_model(driver, wanted);
  const char *suffix = strrchr(options->file, '.');
  if (suffix && !strcmp(suffix, ".kir")) return load_ir(driver, wanted);
  // `opt` is for IR, so it takes any file but a spec as that, such as /dev/stdin.
  if (options->command->id == COMMAND_OPT && !(suffix && !strcmp(suffix, ".kiln")))
    return load_ir(driver, wanted);
  SpecRequest request = {.path = options->file, .kernel = options->kernel, .wanted = wanted};
  request.library = bundled_path(driver->arena, "library");
  FOR_EACH (define, options->defines) {
    PUSH(driver->arena, request.defines, (Define){define->name, define->value});
  }
  driver->request = request;
  return load_spec(&driver->ir, &request, &driver->diags, &driver->spec);
}

static void add_sources_to_inputs(Driver *driver) {
  Options *options = arena_copy(driver->arena, driver->options, sizeof *options);
  options->inputs = (Words){0};
  FOR_EACH (file, driver->spec.files) PUSH(driver->arena, options->inputs, *file);
  FOR_EACH (file, driver->options->inputs) PUSH(driver->arena, options->inputs, *file);
  driver->options = options;
}

bool with_kernels(Arena *arena, const Options *options, Wanted wanted,
                  bool (*work)(Driver *driver)) {
  Driver driver = {.arena = arena, .options = options, .diags = {.out = stderr}};
  Evidence evidence = {0};
  if (options->db || options->measured) driver.evidence = &evidence;
  bool ok = load_kernels(&driver, wanted);
  add_sources_to_inputs(&driver);
  ok = ok && read_route_options(arena, options, driver.spec.kernels, &driver.routes) &&
       open_evidence(arena, options, &evidence) && vouch_for_megakernels(&driver) && work(&driver);
  close_evidence(&evidence);
  FOR_EACH (ir, driver.compiled) arena_free(&(*ir)->arena);
  arena_free(&driver.ir.arena);
  return ok;
}

const Kernel *entry_kernel(const Driver *driver) {
  return driver->spec.kernels.items[driver->spec.kernels.count - 1];
}

void print_kernels(FILE *out, Kernels kernels) {
  FOR_EACH (kernel, kernels) {
    if (kernel != kernels.items) fputc('\n', out);
    print_kernel(out, *kernel);
  }
}

// ---- Targets ----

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

// ---- Compiling ----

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
