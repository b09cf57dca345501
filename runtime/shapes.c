// Checks arguments' types and extents, and binds sizes. A launch may run all of this, so the
// checks are plain loops and the work of explaining a failure is kept off their path.

#include "runtime/shapes.h"
#include "runtime/tensor.h"
#include <inttypes.h>
#include <string.h>

static void add_type(KilnMessage *message, int code, int bits, int lanes) {
  static const char prefixes[][3] = {
      [kDLInt] = "i", [kDLUInt] = "u", [kDLFloat] = "f", [kDLBfloat] = "bf"};
  if (code == KILN_DL_BOOL && bits == 8)
    kiln_message_add(message, "bool");
  else if (code <= kDLBfloat && *prefixes[code])
    kiln_message_add(message, "%s%d", prefixes[code], bits);
  else
    kiln_message_add(message, "(DLPack code %d, %d bits)", code, bits);
  if (lanes != 1) kiln_message_add(message, "x%d", lanes);
}

static void add_shape(KilnMessage *message, const int64_t *extents, int rank) {
  kiln_message_add(message, "[");
  for (int axis = 0; axis < rank; axis++)
    kiln_message_add(message, "%s%" PRId64, axis ? ", " : "", extents[axis]);
  kiln_message_add(message, "]");
}

bool kiln_check_type(const KilnParamDef *param, const DLTensor *arg, int64_t *bytes,
                     KilnMessage *message) {

  if (!has_type(arg, param)) {
    kiln_message_set(message, "argument '%s' has type ", param->name);
    add_type(message, arg->dtype.code, arg->dtype.bits, arg->dtype.lanes);
    kiln_message_add(message, ", but must be ");
    add_type(message, param->type_code, param->type_bits, 1);
    return false;
  }
  if (arg->ndim != param->rank) {
    kiln_message_set(message, "argument '%s' has rank %d, but must have rank %d", param->name,
                     arg->ndim, param->rank);
    if (param->rank) kiln_message_add(message, ": %s", param->shape);
    return false;
  }
  const char *problem = kiln_measure_tensor(arg, bytes);
  if (problem) kiln_message_set(message, "argument '%s' %s", param->name, problem);
  return !problem;
}

// Resident inputs were bound first, so where an argument disagrees with one it takes the blame.
static const KilnBindingDef *binding_for(const KilnKernel *kernel, const DLTensor *const *args,
                                         int32_t size) {
  const KilnBindingDef *first = NULL;
  for (int32_t i = 0; i < kernel->binding_count; i++) {
    const KilnBindingDef *binding = &kernel->bindings[i];
    if (binding->size != size || !args[binding->param]) continue;
    if (kernel->params[binding->param].role == KILN_ABI_RESIDENT) return binding;
    if (!first) first = binding;
  }
  return first;
}

bool kiln_bind_sizes(const KilnKernel *kernel, const DLTensor *const *args, int64_t *sizes,
                     KilnMessage *message) {
  for (int32_t size = 0; size < kernel->size_count; size++) {
    const KilnBindingDef *binding = binding_for(kernel, args, size);
    sizes[size] = -1;
    if (!binding) continue;
    const DLTensor *arg = args[binding->param];
    bool overflows =
        __builtin_sub_overflow(arg->shape[binding->axis], binding->offset, &sizes[size]);
    bool is_vast = overflows || sizes[size] > KILN_ABI_MAX_SIZE;
    if (!is_vast && sizes[size] >= 0) continue;
    const KilnParamDef *param = &kernel->params[binding->param];
    kiln_message_set(message, "argument '%s' has shape ", param->name);
    add_shape(message, arg->shape, arg->ndim);
    kiln_message_add(message, ", but is declared %s, which would make %s %s", param->shape,
                     kernel->sizes[size], is_vast ? "pass the limit of 2^48" : "negative");
    return false;
  }
  return true;
}

static bool mentions(const char *shape, const char *name) {
  while (*shape) {
    size_t length = strcspn(shape, " []()+-*/%,<>=!&|^~");
    if (length == strlen(name) && !memcmp(shape, name, length)) return true;
    shape += length ? length : 1;
  }
  return false;
}

static void explain_extents(const KilnKernel *kernel, const DLTensor *const *args, int32_t index,
                            const int64_t *sizes, const int64_t *wanted, KilnMessage *message) {
  const KilnParamDef *param = &kernel->params[index];
  const DLTensor *arg = args[index];
  bool negative = false;
  for (int axis = 0; axis < param->rank; axis++) negative |= wanted[axis] < 0;
  if (negative || !arg) {
    kiln_message_set(message, "'%s' would have a negative extent: ", param->name);
  } else {
    kiln_message_set(message, "argument '%s' has shape ", param->name);
    add_shape(message, arg->shape, param->rank);
    kiln_message_add(message, ", but must be ");
  }
  if (param->shape[strspn(param->shape, "[], 0123456789")])
    kiln_message_add(message, "%s = ", param->shape);
  add_shape(message, wanted, param->rank);
  for (int32_t size = 0; size < kernel->size_count; size++) {
    const KilnBindingDef *binding = binding_for(kernel, args, size);
    if (!binding || !mentions(param->shape, kernel->sizes[size])) continue;
    kiln_message_add(message, "; %s = %" PRId64 " from axis %d of '%s'", kernel->sizes[size],
                     sizes[size], binding->axis, kernel->params[binding->param].name);
  }
}

bool kiln_check_extents(const KilnKernel *kernel, const DLTensor *const *args, const int64_t *sizes,
                        const int64_t *extents, KilnMessage *message) {
  for (int32_t i = 0; i < kernel->param_count; extents += kernel->params[i++].rank) {
    for (int axis = 0; axis < kernel->params[i].rank; axis++) {
      if (args[i] ? args[i]->shape[axis] == extents[axis] : extents[axis] >= 0) continue;
      explain_extents(kernel, args, i, sizes, extents, message);
      return false;
    }
  }
  return true;
}
