// Chooses between a kernel's back ends by the costs that the compiler stored. That is done for each
// instance, among the devices that the context finds, and only where every cost applies: to that
// device, and to arguments of about that size.

#include "runtime/context.h"
#include "runtime/tensor.h"
#include <string.h>

// The bytes that a launch would move, or a negative number unless every tensor is on the host.
static double moved_bytes(const KilnKernel *kernel, const DLTensor *const *args) {
  double all = 0;
  for (int32_t i = 0; i < kernel->param_count; i++) {
    const KilnParamDef *param = &kernel->params[i];
    if (param->role == KILN_ABI_SCALAR) continue;
    const DLTensor *arg = args[i];
    if (!arg || !is_on_host(arg) || arg->ndim != param->rank || (arg->ndim && !arg->shape))
      return -1;
    double bytes = param->type_bits / 8.0 * (param->role == KILN_ABI_INOUT ? 2 : 1);
    for (int axis = 0; axis < arg->ndim; axis++) bytes *= (double)arg->shape[axis];
    if (param->role != KILN_ABI_RESIDENT) all += bytes;
  }
  return all;
}

KilnBackend kiln_cheapest_backend(KilnContext *context, const KilnKernel *kernel,
                                  const DLTensor *const *args) {
  if (context->options.backend || !args || kernel->requires_gpu_native) return KILN_BACKEND_BEST;
  double bytes = moved_bytes(kernel, args), least = 0;
  KilnBackend cheapest = KILN_BACKEND_BEST;
  for (KilnBackend backend = KILN_BACKEND_CUDA; backend; backend--) {
    const KilnVariantDef *variant = kiln_first_variant(kernel, backend);
    if (!variant) continue;
    double priced = (double)variant->cost_bytes;
    if (!variant->cost_ns || bytes > 2 * priced || 2 * bytes < priced) return KILN_BACKEND_BEST;
    KilnDevice *device;
    if (kiln_open_device(context, backend, &device)) continue;
    if (*variant->cost_adapter && strcmp(variant->cost_adapter, device->adapter.name) != 0)
      return KILN_BACKEND_BEST;
    // The model's usual GPU is nothing like one that is emulated.
    bool is_emulated = backend != KILN_BACKEND_CPU && !strcmp(device->adapter.device_type, "cpu");
    double cost = variant->cost_ns + variant->transfer_ns;
    if ((is_emulated && !*variant->cost_adapter) || (cheapest && cost >= least)) continue;
    cheapest = backend;
    least = cost;
  }
  return cheapest;
}
