// Instances: a loaded kernel with its resident inputs, and the steps of a launch. On a GPU, a host
// tensor goes through a device buffer that the instance keeps for that parameter.

#include "runtime/call.h"
#include "runtime/tensor.h"

typedef struct {
  KilnBuffer staging;
  KeptTensor resident;
} ParamState;

struct KilnInstance {
  Call call;
  KilnProgram *program;
  ParamState params[];
};

// On a GPU.
static bool is_staged(const KilnInstance *instance, int32_t param) {
  return has_role(&instance->call, param, TENSORS) && is_on_host(instance->call.args[param]);
}

static KilnStatus stage(KilnInstance *instance, int32_t param) {
  Call *call = &instance->call;
  KilnDevice *device = instance->program->device;
  KilnBuffer *buffer = &instance->params[param].staging;
  int64_t bytes = call->bytes[param];
  KilnStatus status = kiln_buffer_reserve(device, buffer, bytes);
  call->values[param] = buffer->address;
  if (status || !bytes || call->kernel->params[param].role == KILN_ABI_RESULT) return status;
  const void *data = host_pointer(address_of(call->args[param]));
  return device->driver->upload(device, buffer->address, data, bytes);
}

// Gives the tensors that have those roles their addresses on the device.
static KilnStatus place_tensors(KilnInstance *instance, unsigned roles, bool *staged) {
  Call *call = &instance->call;
  const KilnDevice *device = instance->program->device;
  KilnStatus status = kiln_call_place(call, device, roles);
  if (device->driver->memory == kDLCPU) return status;
  for (int32_t i = 0; i < call->kernel->param_count && !status; i++) {
    if (!has_role(call, i, roles) || !is_staged(instance, i)) continue;
    *staged = true;
    status = stage(instance, i);
  }
  return status;
}

static KilnStatus download_outputs(KilnInstance *instance) {
  const Call *call = &instance->call;
  KilnDevice *device = instance->program->device;
  KilnStatus status = KILN_OK;
  for (int32_t i = 0; i < call->kernel->param_count && !status; i++) {
    if (!has_role(call, i, OUTPUTS) || !is_staged(instance, i) || !call->bytes[i]) continue;
    void *data = host_pointer(address_of(call->args[i]));
    status = device->driver->download(device, call->values[i], data, call->bytes[i]);
  }
  return status;
}

static KilnStatus run_plan(KilnInstance *instance, KilnPlan *plan) {
  const KilnKernel *kernel = instance->call.kernel;
  KilnProgram *program = instance->program;
  KilnStatus status = kiln_program_run(program, plan, instance->call.slots,
                                       kernel->size_count + kernel->param_count);
  if (status) kiln_program_settle(program);
  return status;
}

static KilnStatus start_instance(KilnInstance *instance, const DLTensor *const *args,
                                 int32_t count) {
  Call *call = &instance->call;
  bool staged;
  KilnStatus status = kiln_call_take(call, args, count, RESIDENTS);
  if (!status) status = kiln_call_bind_residents(call);
  if (!status)
    status =
        kiln_program_load(call->context, call->kernel,
                          count == call->kernel->param_count ? args : NULL, &instance->program);
  if (!status) status = place_tensors(instance, RESIDENTS, &staged);
  if (status) return status;
  for (int32_t i = 0; i < call->kernel->param_count; i++)
    if (has_role(call, i, RESIDENTS)) kiln_call_keep(call, i, &instance->params[i].resident);
  KilnPlan *prepare = instance->program->variant->prepare;
  if (!prepare) return KILN_OK;
  status = run_plan(instance, prepare);
  return status ? status : kiln_instance_wait(instance);
}

KilnStatus kiln_instance_create(KilnContext *context, const KilnKernel *kernel,
                                const DLTensor *const *args, int32_t count, KilnInstance **out) {
  if (out) *out = NULL;
  if (!context) return KILN_INVALID_ARGUMENT;
  if (!out) return kiln_fail(context, KILN_INVALID_ARGUMENT, "'instance' is NULL");
  KilnStatus status = kiln_check_kernel(context, kernel);
  if (status) return status;
  size_t bytes = sizeof(KilnInstance) + (size_t)kernel->param_count * sizeof(ParamState);
  KilnInstance *instance = kiln_host_allocate(context, bytes);
  if (!instance) return KILN_OUT_OF_MEMORY;
  status = kiln_call_init(&instance->call, context, kernel);
  if (!status) status = start_instance(instance, args, count);
  if (status)
    kiln_instance_destroy(instance);
  else
    *out = instance;
  return status;
}

KilnProgram *kiln_instance_program(const KilnInstance *instance) { return instance->program; }

const KilnAdapter *kiln_instance_adapter(const KilnInstance *instance) {
  return instance ? &instance->program->device->adapter : NULL;
}

KilnStatus kiln_instance_launch(KilnInstance *instance, const DLTensor *const *args,
                                int32_t count) {
  if (!instance) return KILN_INVALID_ARGUMENT;
  bool staged = false;
  KilnStatus status = kiln_call_bind_launch(&instance->call, args, count);
  if (!status) status = place_tensors(instance, INPUTS | OUTPUTS, &staged);
  if (!status) status = run_plan(instance, instance->program->variant->launch);
  if (status || !staged) return status;
  status = kiln_instance_wait(instance);
  return status ? status : download_outputs(instance);
}

KilnStatus kiln_instance_wait(KilnInstance *instance) {
  if (!instance) return KILN_INVALID_ARGUMENT;
  return instance->program->device->driver->wait(instance->program);
}

void kiln_instance_destroy(KilnInstance *instance) {
  if (!instance) return;
  if (instance->program) {
    kiln_program_settle(instance->program);
    for (int32_t i = 0; i < instance->call.kernel->param_count; i++)
      kiln_buffer_release(instance->program->device, &instance->params[i].staging);
    kiln_program_unload(instance->program);
  }
  kiln_call_release(&instance->call);
  kiln_host_release(instance->call.context, instance);
}

KilnStatus kiln_run(KilnContext *context, const KilnKernel *kernel, const DLTensor *const *args,
                    int32_t count) {
  KilnInstance *instance;
  KilnStatus status = kiln_instance_create(context, kernel, args, count, &instance);
  if (!status) status = kiln_instance_launch(instance, args, count);
  if (!status) status = kiln_instance_wait(instance);
  kiln_instance_destroy(instance);
  return status;
}
