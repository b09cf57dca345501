// Takes a user's arguments for a kernel and checks them, by name, before anything runs.

#include "runtime/call.h"
#include "runtime/tensor.h"
#include <string.h>

KilnStatus kiln_call_init(Call *call, KilnContext *context, const KilnKernel *kernel) {
  *call = (Call){.context = context, .kernel = kernel};
  KilnStatus status = kiln_check_kernel(context, kernel);
  if (status) return status;
  for (int32_t i = 0; i < kernel->param_count; i++) call->extent_count += kernel->params[i].rank;
  size_t params = (size_t)kernel->param_count, extents = 2 * (size_t)call->extent_count;
  size_t words = (size_t)kernel->size_count + params + 1 + params + extents + params;
  call->slots = kiln_host_allocate(context, words * sizeof(uint64_t));
  if (!call->slots) return KILN_OUT_OF_MEMORY;
  call->values = call->slots + kernel->size_count;
  call->bytes = (int64_t *)(call->values + params + 1);
  call->extents = call->bytes + params;
  call->args = (const DLTensor **)(call->extents + extents);
  return KILN_OK;
}

void kiln_call_release(Call *call) { kiln_host_release(call->context, call->slots); }

KilnStatus kiln_call_refuse(const Call *call, int32_t param, const char *problem) {
  return kiln_fail(call->context, KILN_INVALID_ARGUMENT, "argument '%s' %s",
                   call->kernel->params[param].name, problem);
}

static uint64_t bits_of(const KilnParamDef *param, const DLTensor *scalar) {
  const unsigned char *data = host_pointer(address_of(scalar));
  uint64_t bits = 0;
  for (int at = 0; at < param->type_bits; at += 8) bits |= (uint64_t)*data++ << at;
  return param->type_code == KILN_DL_BOOL ? bits != 0 : bits;
}

static KilnStatus read_scalar(Call *call, int32_t param, const DLTensor *arg) {
  if (!is_on_host(arg))
    return kiln_call_refuse(call, param, "is a scalar, and must be in host memory");
  if (!arg->data) return kiln_call_refuse(call, param, "has NULL data");
  call->values[param] = bits_of(&call->kernel->params[param], arg);
  return KILN_OK;
}

KilnStatus kiln_call_take(Call *call, const DLTensor *const *args, int32_t count, unsigned roles) {
  const KilnKernel *kernel = call->kernel;
  if (args && count != kernel->param_count)
    return kiln_fail(call->context, KILN_INVALID_ARGUMENT,
                     "kernel '%s' takes %d arguments, counting its results, but was given %d",
                     kernel->name, kernel->param_count, count);
  for (int32_t i = 0; i < kernel->param_count; i++) {
    if (!has_role(call, i, roles)) continue;
    const KilnParamDef *param = &kernel->params[i];
    const DLTensor *arg = call->args[i] = args ? args[i] : NULL;
    if (!arg) return kiln_call_refuse(call, i, "is NULL");
    if (!kiln_check_type(param, arg, &call->bytes[i], &call->context->message))
      return KILN_INVALID_ARGUMENT;
    KilnStatus status = param->role == KILN_ABI_SCALAR ? read_scalar(call, i, arg) : KILN_OK;
    if (status) return status;
  }
  return KILN_OK;
}

static void compute_extents(Call *call, int64_t *extents) {
  call->values[call->kernel->param_count] = (uintptr_t)extents;
  call->kernel->shapes(NULL, call->slots);
}

static bool bind_sizes(Call *call) {
  return kiln_bind_sizes(call->kernel, call->args, (int64_t *)call->slots, &call->context->message);
}

static KilnStatus check_extents(const Call *call) {
  bool agree = kiln_check_extents(call->kernel, call->args, (const int64_t *)call->slots,
                                  call->extents, &call->context->message);
  return agree ? KILN_OK : KILN_INVALID_ARGUMENT;
}

KilnStatus kiln_call_bind(Call *call) {
  if (!bind_sizes(call)) return KILN_INVALID_ARGUMENT;
  compute_extents(call, call->extents);
  return check_extents(call);
}

// Whether the scalars, as they are now, give the last launch's extents.
static bool keeps_extents(Call *call) {
  int64_t *now = call->extents + call->extent_count;
  compute_extents(call, now);
  for (int32_t i = 0; i < call->extent_count; i++)
    if (now[i] != call->extents[i]) return false;
  return true;
}

// Takes the arguments if their types and extents are the last launch's, so that the sizes stand.
// That is the usual case, and binding again would be half the cost of a small launch.
static bool take_if_same(Call *call, const DLTensor *const *args) {
  bool has_new_scalar = false;
  const KilnParamDef *param = call->kernel->params;
  const int64_t *extents = call->extents;
  for (int32_t i = 0, count = call->kernel->param_count; i < count; i++, extents += param++->rank) {
    if (param->role == KILN_ABI_RESIDENT) continue;
    const DLTensor *arg = call->args[i] = args[i];
    if (!arg || arg->ndim != param->rank || !has_type(arg, param)) return false;
    for (int axis = 0; axis < param->rank; axis++)
      if (!arg->shape || arg->shape[axis] != extents[axis]) return false;
    if (param->role != KILN_ABI_SCALAR) continue;
    if (!is_on_host(arg) || !arg->data) return false;
    uint64_t bits = bits_of(param, arg);
    has_new_scalar |= bits != call->values[i];
    call->values[i] = bits;
  }
  return !has_new_scalar || keeps_extents(call);
}

KilnStatus kiln_call_bind_launch(Call *call, const DLTensor *const *args, int32_t count) {
  if (call->bound && args && count == call->kernel->param_count && take_if_same(call, args))
    return KILN_OK;
  KilnStatus status = kiln_call_take(call, args, count, INPUTS | OUTPUTS);
  if (!status) status = kiln_call_bind(call);
  call->bound = !status;
  return status;
}

// Gives the sizes and scalars that are not known yet a different multiple of `seed` each.
static void guess_unknowns(Call *call, uint64_t seed) {
  const KilnKernel *kernel = call->kernel;
  bind_sizes(call);
  uint64_t guess = 0;
  for (int32_t i = 0; i < kernel->size_count; i++)
    if ((int64_t)call->slots[i] < 0) call->slots[i] = guess += seed;
  for (int32_t i = 0; i < kernel->param_count; i++) {
    if (kernel->params[i].role != KILN_ABI_SCALAR) continue;
    guess += seed;
    call->values[i] = guess & UINT64_MAX >> (64 - kernel->params[i].type_bits);
  }
}

// `prepare` reads resident inputs, so their extents are checked before it runs. One that changes
// with what only a launch gives cannot be: trying unlike values finds those, and they wait for it.
KilnStatus kiln_call_bind_residents(Call *call) {
  static const uint64_t seeds[] = {1, 6, 1009, 0x1234567891, 0};
  const KilnKernel *kernel = call->kernel;
  if (!bind_sizes(call)) return KILN_INVALID_ARGUMENT;
  guess_unknowns(call, 0);
  compute_extents(call, call->extents);
  int64_t *other = call->extents + call->extent_count;
  for (size_t trial = 0; trial < sizeof seeds / sizeof *seeds; trial++) {
    guess_unknowns(call, seeds[trial]);
    compute_extents(call, other);
    for (int32_t i = 0, at = 0; i < kernel->param_count; i++) {
      for (int axis = 0; axis < kernel->params[i].rank; axis++, at++) {
        if (!call->args[i])
          call->extents[at] = 0;
        else if (other[at] != call->extents[at])
          call->extents[at] = call->args[i]->shape[axis];
      }
    }
  }
  return check_extents(call);
}

static KilnStatus check_apart(const Call *call, int32_t output) {
  const KilnParamDef *params = call->kernel->params;
  for (int32_t i = 0, count = call->kernel->param_count; i < count; i++)
    if (i != output && params[i].role != KILN_ABI_SCALAR && overlaps(call, output, call, i))
      return kiln_fail(call->context, KILN_INVALID_ARGUMENT,
                       "argument '%s' is written, so it may not overlap '%s'", params[output].name,
                       params[i].name);
  return KILN_OK;
}

KilnStatus kiln_call_place(Call *call, const KilnDevice *device, unsigned roles) {
  const KilnParamDef *params = call->kernel->params;
  int32_t count = call->kernel->param_count;
  for (int32_t i = 0; i < count; i++) {
    if (!((roles & TENSORS) >> params[i].role & 1)) continue;
    const char *problem = kiln_check_memory(device, call->args[i], call->bytes[i]);
    if (problem) return kiln_call_refuse(call, i, problem);
    call->values[i] = address_of(call->args[i]);
  }
  KilnStatus status = KILN_OK;
  for (int32_t i = count - 1; i >= 0 && !status; i--)
    if ((roles & OUTPUTS) >> params[i].role & 1) status = check_apart(call, i);
  return status;
}

void kiln_call_keep(Call *call, int32_t param, KeptTensor *kept) {
  kept->tensor = *call->args[param];
  for (int axis = 0; axis < kept->tensor.ndim; axis++) kept->shape[axis] = kept->tensor.shape[axis];
  kept->tensor.shape = kept->shape;
  kept->tensor.strides = NULL;
  call->args[param] = &kept->tensor;
}

static KilnStatus copy_extents(const Call *call, int32_t param, int64_t *shape) {
  const KilnKernel *kernel = call->kernel;
  if (param < 0 || param >= kernel->param_count)
    return kiln_fail(call->context, KILN_INVALID_ARGUMENT, "kernel '%s' has no parameter %d",
                     kernel->name, param);
  const KilnParamDef *def = &kernel->params[param];
  if (!def->rank) return KILN_OK;
  if (!shape) return kiln_fail(call->context, KILN_INVALID_ARGUMENT, "'shape' is NULL");
  int64_t *extents = call->extents, bytes;
  for (int32_t i = 0; i < param; i++) extents += kernel->params[i].rank;
  DLTensor tensor = {.ndim = def->rank, .dtype = {0, (uint8_t)def->type_bits, 1}, .shape = extents};
  const char *problem = kiln_measure_tensor(&tensor, &bytes);
  if (problem) return kiln_call_refuse(call, param, problem);
  memcpy(shape, extents, (size_t)def->rank * sizeof *shape);
  return KILN_OK;
}

KilnStatus kiln_result_shape(KilnContext *context, const KilnKernel *kernel,
                             const DLTensor *const *args, int32_t count, int32_t param,
                             int64_t *shape) {
  if (!context) return KILN_INVALID_ARGUMENT;
  Call call;
  KilnStatus status = kiln_call_init(&call, context, kernel);
  if (!status) status = kiln_call_take(&call, args, count, INPUTS | RESIDENTS);
  if (!status) status = kiln_call_bind(&call);
  if (!status) status = copy_extents(&call, param, shape);
  kiln_call_release(&call);
  return status;
}
