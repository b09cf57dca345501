#include "tools/common/launcher.h"

#include "runtime/context.h"
#include "tools/common/errors.h"
#include <string.h>

static const Source *find_source(const Launcher *launcher, const char *path) {
  for (int n = 0; launcher->reference && n < launcher->reference->sources.count; n++)
    if (!strcmp(launcher->reference->sources.items[n]->path, path))
      return launcher->reference->sources.items[n];
  return arena_copy(launcher->arena, &(Source){.path = path}, sizeof(Source));
}

// The runtime starts a fault's message with its place. This shows it as any other located error.
static bool show_at_site(const Launcher *launcher, const KilnSiteDef *site, const char *message) {
  const char *place =
      arena_printf(launcher->arena, "%s:%d:%d: ", site->file, site->line, site->column);
  if (strncmp(message, place, strlen(place)) != 0) return false;
  Loc loc = {site->line ? find_source(launcher, site->file) : NULL, site->line, site->column};
  diag_error(TO_STDERR, loc, "%s", message + strlen(place));
  return true;
}

static bool succeeded(const Launcher *launcher, KilnStatus status) {
  if (status == KILN_OK) return true;
  const char *message = kiln_context_message(launcher->context);
  for (int n = 0; n < launcher->kernel->variant_count; n++) {
    const KilnVariantDef *variant = &launcher->kernel->variants[n];
    for (int site = 0; site < variant->site_count; site++)
      if (show_at_site(launcher, &variant->sites[site], message)) return false;
  }
  return fail_with("%s", message);
}

const KilnAdapter *launcher_adapter(const Launcher *launcher) {
  return launcher->instance ? kiln_instance_adapter(launcher->instance) : NULL;
}

bool launches_on_gpu(const Launcher *launcher) {
  return launcher->instance && launcher_adapter(launcher)->backend != KILN_BACKEND_CPU;
}

const char *launcher_target(const Launcher *launcher) {
  return launcher->instance ? kiln_backend_name(launcher_adapter(launcher)->backend) : "ref";
}

const KilnVariantDef *launcher_variant(const Launcher *launcher) {
  return kiln_instance_program(launcher->instance)->variant;
}

const char *launcher_route(const Launcher *launcher) {
  int32_t route = launcher_variant(launcher)->route;
  return route == KILN_ABI_FUSED         ? "fused"
         : route == KILN_ABI_INTERPRETER ? "interpreter"
                                         : "dispatch";
}

static bool upload(Launcher *launcher, int param) {
  const Array *array = &launcher->values->arrays[param];
  return succeeded(launcher, kiln_tensor_upload(launcher->context, &launcher->tensors[param],
                                                array->data, array_bytes(array)));
}

// Results are uploaded too, for their poison. The instance has its own copy of resident inputs.
static bool move_to_device(Launcher *launcher) {
  KilnBackend backend = launcher_adapter(launcher)->backend;
  for (int n = 0; n < launcher->kernel->param_count; n++) {
    int role = launcher->kernel->params[n].role;
    if (role == KILN_ABI_SCALAR || role == KILN_ABI_RESIDENT) continue;
    launcher->on_device[n] = succeeded(
        launcher, kiln_tensor_allocate(launcher->context, backend, &launcher->tensors[n]));
    if (!launcher->on_device[n] || !upload(launcher, n)) return false;
  }
  return true;
}

void point_at_host_arrays(Launcher *launcher) {
  int count = launcher->values->kernel->param_count;
  launcher->tensors = NEW(launcher->arena, DLTensor, count);
  launcher->args = NEW(launcher->arena, const DLTensor *, count);
  for (int n = 0; n < count; n++) {
    launcher->tensors[n] = tensor_of(&launcher->values->arrays[n]);
    launcher->args[n] = &launcher->tensors[n];
  }
}

bool open_launcher(Launcher *launcher) {
  int count = launcher->values->kernel->param_count;
  launcher->on_device = NEW(launcher->arena, bool, count);
  if (!launcher->context) return true;
  point_at_host_arrays(launcher);
  KilnStatus status = kiln_instance_create(launcher->context, launcher->kernel, launcher->args,
                                           count, &launcher->instance);
  return succeeded(launcher, status) && (!launches_on_gpu(launcher) || move_to_device(launcher));
}

void close_launcher(Launcher *launcher) {
  kiln_instance_destroy(launcher->instance);
  for (int n = 0; n < launcher->values->kernel->param_count; n++)
    if (launcher->on_device[n]) kiln_tensor_free(launcher->context, &launcher->tensors[n]);
}

static bool launch_once(Launcher *launcher) {
  if (!launcher->instance)
    return launcher->reference->run(launcher->reference, launcher->values, NULL);
  return succeeded(launcher, kiln_instance_launch(launcher->instance, launcher->args,
                                                  launcher->kernel->param_count));
}

bool launch_and_wait(Launcher *launcher, int count) {
  for (int n = 0; n < count; n++)
    if (!launch_once(launcher)) return false;
  return !launcher->instance || succeeded(launcher, kiln_instance_wait(launcher->instance));
}

bool fetch_outputs(Launcher *launcher) {
  const KilnKernel *kernel = launcher->values->kernel;
  for (int n = 0; n < kernel->param_count; n++) {
    if (!launcher->on_device[n] || !is_output(&kernel->params[n])) continue;
    Array *array = &launcher->values->arrays[n];
    if (!succeeded(launcher, kiln_tensor_download(launcher->context, &launcher->tensors[n],
                                                  array->data, array_bytes(array))))
      return false;
  }
  return true;
}

bool poison_results(Launcher *launcher) {
  const KilnKernel *kernel = launcher->values->kernel;
  for (int n = 0; n < kernel->param_count; n++) {
    if (kernel->params[n].role != KILN_ABI_RESULT) continue;
    poison(&launcher->values->arrays[n]);
    if (launcher->on_device[n] && !upload(launcher, n)) return false;
  }
  return true;
}

bool restore_inouts(Launcher *launcher) {
  const KilnKernel *kernel = launcher->values->kernel;
  for (int n = 0; n < kernel->param_count; n++) {
    if (kernel->params[n].role != KILN_ABI_INOUT) continue;
    restore_inout(launcher->values, n, &launcher->values->arrays[n]);
    if (launcher->on_device[n] && !upload(launcher, n)) return false;
  }
  return true;
}
