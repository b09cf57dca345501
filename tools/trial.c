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

bool open_trial(const Original *original, Route route, bool records_timeline, Trial *trial) {
  const Launcher *like = original->launcher;
  *trial = (Trial){.launcher = {.arena = like->arena,
                                .values = &trial->values,
                                .reference = like->reference,
                                .context = like->context}};
  return compile_form(original, route, records_timeline, trial) &&
         share_inputs(like->arena, like->values, &trial->values) && open_launcher(&trial->launcher);
}

void close_trial(Trial *trial) {
  if (trial->launcher.on_device) close_launcher(&trial->launcher);
  free_outputs(&trial->values);
  llvm_jit_free(trial->jit);
}
