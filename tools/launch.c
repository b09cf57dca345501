// `kiln run` and `kiln bench`: compile the entry kernel into this process, or hand it to the
// interpreter, and give it to the code that they share with `kiln-run`.
#include "tools/commands.h"
#include "tools/common/devices.h"
#include "tools/common/errors.h"
#include "tools/examine.h"
#include "tools/subject.h"
#include "tools/targets.h"

static void collect_sources(Arena *arena, const Kernel *lowered, Reference *reference) {
  Nodes sites = sites_of(lowered);
  FOR_EACH (site, sites) {
    if ((*site)->loc.source) PUSH(arena, reference->sources, (*site)->loc.source);
  }
}

// ---- Compiled code ----

// The architecture of the CUDA adapter that the context uses, with which its `driver_info` ends.
static const char *own_gpu(const Driver *driver, KilnContext *context) {
  if (!has_word(driver->options->targets, "cuda") || driver->options->gpus.count) return NULL;
  int64_t number = driver->options->adapter ? driver->options->adapter : 1;
  const KilnAdapter *adapter;
  for (int n = 0; kiln_context_adapter(context, n, &adapter) == KILN_OK && adapter; n++) {
    if (adapter->backend == KILN_BACKEND_CUDA && adapter->number == number)
      return gpu_of(driver->arena, adapter->driver_info);
  }
  return NULL;
}

static bool compile_and_run(Driver *driver, Interpreter *interpreter, Launcher *launcher) {
  const Options *options = driver->options;
  Targets targets = {0};
  Artifact artifact = {.is_library = true};
  if (!choose_targets(driver, "host", own_gpu(driver, launcher->context), &targets) ||
      !build_artifact(driver, targets, &artifact))
    return false;
  FOR_EACH (variant, artifact.kernels.items[0]) {
    collect_sources(driver->arena, variant->kernel, &interpreter->reference);
  }
  LlvmJit *jit = llvm_jit(&artifact, &driver->diags);
  if (!jit) return false;
  launcher->kernel = llvm_jit_library(jit)->kernels[0];
  bool ok =
      run_examined_job(launcher, options, examine_routes, &(Original){driver, targets, launcher});
  llvm_jit_free(jit);
  return ok;
}

static bool run_on_target(Driver *driver, Interpreter *interpreter, Values *values) {
  Launcher launcher = {
      .arena = driver->arena, .values = values, .reference = &interpreter->reference};
  if (has_word(driver->options->targets, "ref")) return run_job(&launcher, driver->options);
  launcher.context = open_context(chosen_backend(driver->options), driver->options);
  bool ok = launcher.context && compile_and_run(driver, interpreter, &launcher);
  kiln_context_destroy(launcher.context);
  return ok;
}

static bool launch_entry(Driver *driver) {
  const Options *options = driver->options;
  const Kernel *kernel = entry_kernel(driver);
  if (kernel->level != LEVEL_INDEX && (options->check || has_word(options->targets, "ref")))
    return fail_in(options->file, "the interpreter runs only IR at the index level");
  Interpreter *interpreter = new_interpreter(driver->arena, kernel);
  Values values;
  bool ok = gather_values(driver, interpreter, (Settings){0}, &values) &&
            run_on_target(driver, interpreter, &values);
  free_values(&values);
  return ok;
}

bool launch_command(Arena *arena, const Options *options) {
  return with_kernels(arena, options, WANT_ENTRY, launch_entry);
}
