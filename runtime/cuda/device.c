// The CUDA driver's table: finding the library and its adapters, and moving memory.

#include "runtime/cuda/program.h"
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { NVIDIA = 0x10de };

static KilnStatus status_of(CUresult result) {
  switch (result) {
  case CUDA_SUCCESS: return KILN_OK;
  case CUDA_ERROR_OUT_OF_MEMORY: return KILN_OUT_OF_MEMORY;
  case CUDA_ERROR_NO_BINARY_FOR_GPU:
  case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
  case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
  case CUDA_ERROR_JIT_COMPILATION_DISABLED: return KILN_UNSUPPORTED;
  // After these, every later call in the context fails too.
  case CUDA_ERROR_DEINITIALIZED:
  case CUDA_ERROR_ECC_UNCORRECTABLE:
  case CUDA_ERROR_NVLINK_UNCORRECTABLE:
  case CUDA_ERROR_ILLEGAL_ADDRESS:
  case CUDA_ERROR_LAUNCH_TIMEOUT:
  case CUDA_ERROR_CONTEXT_IS_DESTROYED:
  case CUDA_ERROR_ASSERT:
  case CUDA_ERROR_HARDWARE_STACK_ERROR:
  case CUDA_ERROR_ILLEGAL_INSTRUCTION:
  case CUDA_ERROR_MISALIGNED_ADDRESS:
  case CUDA_ERROR_INVALID_ADDRESS_SPACE:
  case CUDA_ERROR_INVALID_PC:
  case CUDA_ERROR_LAUNCH_FAILED: return KILN_DEVICE_LOST;
  default: return KILN_DEVICE_ERROR;
  }
}

KilnStatus kiln_cuda_check(Cuda *cuda, CUresult result, const char *action) {
  if (!result) return KILN_OK;
  KilnStatus status = status_of(result);
  const char *name = NULL;
  cuda->api.cuGetErrorName(result, &name);
  const char *summary = status == KILN_OUT_OF_MEMORY ? "out of device memory: "
                        : status == KILN_DEVICE_LOST ? "the device is lost: "
                                                     : "";
  return kiln_fail(cuda->base.context, status, "%sCUDA could not %s: %s (%u)", summary, action,
                   name ? name : "unknown error", result);
}

CUresult kiln_cuda_enter(Cuda *cuda) { return cuda->api.cuCtxPushCurrent_v2(cuda->primary); }

void kiln_cuda_leave(Cuda *cuda) {
  CUcontext left;
  cuda->api.cuCtxPopCurrent_v2(&left);
}

// The library stays mapped once it is open, because it runs threads of its own.
static KilnStatus start_driver(Cuda *cuda, int *adapter_count) {
  static const char names[] =
#define FUNCTION(name, ...) #name "\0"
#include "runtime/cuda/functions.def"
#undef FUNCTION
      ;
  KilnContext *context = cuda->base.context;
  cuda->library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!cuda->library)
    return kiln_fail(context, KILN_UNAVAILABLE, "there is no CUDA driver: %s", dlerror());
  char *slot = (char *)&cuda->api;
  for (const char *name = names; *name; name += strlen(name) + 1, slot += sizeof(void *)) {
    void *function = dlsym(cuda->library, name);
    if (!function)
      return kiln_fail(context, KILN_UNAVAILABLE, "the CUDA driver is too old: it lacks %s", name);
    memcpy(slot, &function, sizeof function);
  }
  void *optional = dlsym(cuda->library, "cuGraphAddDependencies_v2");
  memcpy(&cuda->api.cuGraphAddDependencies_v2, &optional, sizeof optional);
  CUresult result = cuda->api.cuInit(0);
  if (!result) result = cuda->api.cuDeviceGetCount(adapter_count);
  return kiln_cuda_check(cuda, result, "find a device") ? KILN_UNAVAILABLE : KILN_OK;
}

static CUresult describe(Cuda *cuda, int32_t number) {
  const CudaApi *api = &cuda->api;
  KilnAdapter *adapter = &cuda->base.adapter;
  *adapter = (KilnAdapter){.backend = KILN_BACKEND_CUDA, .number = number, .vendor = NVIDIA};
  int version = 0, integrated = 0;
  const struct {
    int *value;
    CUdevice_attribute attribute;
  } questions[] = {
      {&integrated, CU_DEVICE_ATTRIBUTE_INTEGRATED},
      {&cuda->multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
      {&cuda->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
      {&cuda->minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR},
      {&cuda->shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
  };
  CUresult result = api->cuDriverGetVersion(&version);
  if (!result) result = api->cuDeviceGet(&cuda->handle, number - 1);
  if (!result) result = api->cuDeviceGetName(adapter->name, sizeof adapter->name - 1, cuda->handle);
  for (size_t i = 0; i < sizeof questions / sizeof *questions && !result; i++)
    result = api->cuDeviceGetAttribute(questions[i].value, questions[i].attribute, cuda->handle);
  adapter->device_type = integrated ? "integrated_gpu" : "discrete_gpu";
  snprintf(adapter->driver, sizeof adapter->driver, "NVIDIA");
  snprintf(adapter->driver_info, sizeof adapter->driver_info, "CUDA %d.%d, sm_%d%d", version / 1000,
           version % 1000 / 10, cuda->major, cuda->minor);
  return result;
}

static KilnStatus list_cuda(KilnContext *context) {
  Cuda cuda = {.base.context = context};
  int count = 0;
  if (start_driver(&cuda, &count)) count = 0;
  KilnStatus status = KILN_OK;
  for (int32_t number = 1; number <= count && !status; number++)
    if (!describe(&cuda, number)) status = kiln_add_adapter(context, &cuda.base.adapter);
  if (cuda.library) dlclose(cuda.library);
  return status;
}

static void close_cuda(KilnDevice *device) {
  Cuda *cuda = (Cuda *)device;
  if (cuda->primary) cuda->api.cuDevicePrimaryCtxRelease_v2(cuda->handle);
  if (cuda->library) dlclose(cuda->library);
  kiln_host_release(device->context, cuda);
}

static KilnStatus open_adapter(Cuda *cuda, int32_t number) {
  int count = 0;
  KilnStatus status = start_driver(cuda, &count);
  if (status) return status;
  if (number > count)
    return kiln_fail(cuda->base.context, KILN_UNAVAILABLE,
                     "there is no cuda adapter %d: the machine has %d", number, count);
  CUcontext primary = NULL;
  CUresult result = describe(cuda, number);
  if (!result) result = cuda->api.cuDevicePrimaryCtxRetain(&primary, cuda->handle);
  if (!result) cuda->primary = primary;
  return kiln_cuda_check(cuda, result, "open the device");
}

// Unless told otherwise, CUDA numbers the fastest adapter first.
static KilnStatus open_cuda(KilnContext *context, int32_t number, KilnDevice **device) {
  Cuda *cuda = kiln_host_allocate(context, sizeof *cuda);
  if (!cuda) return KILN_OUT_OF_MEMORY;
  cuda->base.context = context;
  cuda->stream = kiln_options(context)->cuda_stream;
  KilnStatus status = open_adapter(cuda, number ? number : 1);
  if (status)
    close_cuda(&cuda->base);
  else
    *device = &cuda->base;
  return status;
}

static KilnStatus allocate(KilnDevice *device, int64_t bytes, uint64_t *address) {
  Cuda *cuda = (Cuda *)device;
  CUdeviceptr allocated = 0;
  CUresult result = kiln_cuda_enter(cuda);
  if (!result) {
    result = cuda->api.cuMemAlloc_v2(&allocated, (size_t)bytes);
    kiln_cuda_leave(cuda);
  }
  *address = allocated;
  char action[48];
  snprintf(action, sizeof action, "allocate %zu bytes", (size_t)bytes);
  return kiln_cuda_check(cuda, result, action);
}

static void release(KilnDevice *device, uint64_t address) {
  Cuda *cuda = (Cuda *)device;
  if (kiln_cuda_enter(cuda)) return;
  cuda->api.cuStreamSynchronize(cuda->stream);
  cuda->api.cuMemFree_v2(address);
  kiln_cuda_leave(cuda);
}

// Copies from `from` if there is one, and otherwise to `to`.
static KilnStatus copy(Cuda *cuda, uint64_t address, const void *from, void *to, int64_t bytes) {
  CUresult result = kiln_cuda_enter(cuda);
  if (!result) {
    result = from ? cuda->api.cuMemcpyHtoDAsync_v2(address, from, (size_t)bytes, cuda->stream)
                  : cuda->api.cuMemcpyDtoHAsync_v2(to, address, (size_t)bytes, cuda->stream);
    if (!result) result = cuda->api.cuStreamSynchronize(cuda->stream);
    kiln_cuda_leave(cuda);
  }
  return kiln_cuda_check(cuda, result, "copy a tensor");
}

static KilnStatus upload(KilnDevice *device, uint64_t address, const void *from, int64_t bytes) {
  return copy((Cuda *)device, address, from, NULL, bytes);
}

static KilnStatus download(KilnDevice *device, uint64_t address, void *to, int64_t bytes) {
  return copy((Cuda *)device, address, NULL, to, bytes);
}

const KilnDriver kiln_cuda_driver = {
    .backend = KILN_BACKEND_CUDA,
    .memory = kDLCUDA,
    .list = list_cuda,
    .open = open_cuda,
    .close = close_cuda,
    .allocate = allocate,
    .release = release,
    .upload = upload,
    .download = download,
    .load = kiln_cuda_load,
    .unload = kiln_cuda_unload,
    .run = kiln_cuda_run,
    .wait = kiln_cuda_wait,
};
