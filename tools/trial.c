#include "tools/trial.h"

static bool compile_form(const Original *original, Route route, bool records_timeline,
                         Trial *trial) {
  Driver *driver = original->driver;
  RouteRequest asked = driver->routes.request;
  driver->routes.request.is_forced = true;
  driver->routes.request.route = route;
  driver->routes.request.records_timeline = records_timeline;
  Artifact artifact = {.is_library = true};
  bool ok = build_artifact(driver, original->targets, &artifact);
  driver->routes.request = asked;
  if (!ok) return false;
  trial->variants = artifact.kernels.items[artifact.kernels.count - 1];
  trial->jit = llvm_jit(&artifact, &driver->diags);
  if (trial->jit)
    trial->launcher.kernel = llvm_jit_library(trial->jit)->kernels[artifact.kernels.count - 1];
  return trial->jit;
}

static bool copy_values(Arena *arena, const Values *from, Values *to) {
  const KilnKernel *kernel = from->kernel;
  *to = *from;
  to->arrays = NEW(arena, Array, kernel->param_count);
  for (int n = 0; n < kernel->param_count; n++) {
    Array *array = &to->arrays[n];
    *array = from->arrays[n];
    if (!is_output(&kernel->params[n])) continue;
    *array = (Array){.name = array->name, .type = array->type, .shape = array->shape};
    if (!allocate_array(array)) return false;
    if (kernel->params[n].role == KILN_ABI_INOUT)
      restore_inout(from, n, array);
    else
      poison(array);
  }
  return true;
}

bool open_trial(const Original *original, Route route, bool records_timeline, Trial *trial) {
  const Launcher *like = original->launcher;
  *trial = (Trial){.launcher = {.arena = like->arena,
                                .values = &trial->values,
                                .reference = like->reference,
                                .context = like->context}};
  return compile_form(original, route, records_timeline, trial) &&
         copy_values(like->arena, like->values, &trial->values) && open_launcher(&trial->launcher);
}

void close_trial(Trial *trial) {
  if (trial->launcher.on_device) close_launcher(&trial->launcher);
  for (int n = 0; trial->values.kernel && n < trial->values.kernel->param_count; n++)
    if (is_output(&trial->values.kernel->params[n])) free_array(&trial->values.arrays[n]);
  llvm_jit_free(trial->jit);
}
