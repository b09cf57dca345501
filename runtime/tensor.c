// Checks a tensor's size, layout and place, and gives users tensors in device memory.

#include "runtime/tensor.h"
#include "runtime/context.h"
#include <inttypes.h>

const char *kiln_measure_tensor(const DLTensor *tensor, int64_t *bytes) {
  if (tensor->ndim < 0) return "has a negative rank";
  if (tensor->ndim && !tensor->shape) return "has a NULL shape";
  // Even an empty tensor's other extents must have a product, because kernels compute strides.
  int64_t product = ((int64_t)tensor->dtype.bits * tensor->dtype.lanes + 7) / 8;
  bool empty = false;
  for (int axis = 0; axis < tensor->ndim; axis++) {
    int64_t extent = tensor->shape[axis];
    if (extent < 0) return "has a negative extent";
    if (extent > KILN_ABI_MAX_SIZE) return "is too large: an extent passes the limit of 2^48";
    if (!extent)
      empty = true;
    else if (__builtin_mul_overflow(product, extent, &product))
      return "is too large: its size in bytes overflows";
  }
  *bytes = empty ? 0 : product;
  return NULL;
}

static bool is_contiguous(const DLTensor *tensor) {
  if (!tensor->strides) return true;
  int64_t stride = 1;
  for (int axis = tensor->ndim - 1; axis >= 0; stride *= tensor->shape[axis--])
    if (tensor->shape[axis] != 1 && tensor->strides[axis] != stride) return false;
  return true;
}

static const char *check_place(const KilnDevice *device, const DLTensor *tensor) {
  if (is_on_host(tensor)) return NULL;
  DLDeviceType memory = device->driver->memory;
  if (memory == kDLCPU) return "is not in host memory, and the device in use is the CPU";
  if (memory == kDLCUDA && tensor->device.device_type == kDLCUDAManaged) return NULL;
  if (tensor->device.device_type != memory)
    return "is neither in host memory nor on the kind of device in use";
  if (tensor->device.device_id != device->adapter.number - 1)
    return "is on another adapter than the one in use";
  return NULL;
}

static bool is_foreign(const KilnDevice *device, const DLTensor *tensor, uint64_t address,
                       int64_t bytes) {
  return !is_on_host(tensor) && device->driver->holds &&
         !device->driver->holds(device, address, bytes);
}

const char *kiln_check_memory(const KilnDevice *device, const DLTensor *tensor, int64_t bytes) {
  const char *problem = check_place(device, tensor);
  if (problem || !bytes) return problem;
  if (!tensor->data) return "has NULL data";
  uint64_t address = address_of(tensor);
  if (address < tensor->byte_offset || address + (uint64_t)bytes < address)
    return "runs past the end of memory: check its byte_offset";
  if (address & ((tensor->dtype.bits + 7u) / 8 - 1))
    return "is not aligned to the size of its elements";
  if (!is_contiguous(tensor)) return "is not contiguous in row-major order: pass a copy that is";
  if (is_foreign(device, tensor, address, bytes))
    return "is not within device memory that this context allocated";
  return NULL;
}

static KilnStatus refuse(KilnContext *context, const char *problem) {
  return kiln_fail(context, KILN_INVALID_ARGUMENT, "the tensor %s", problem);
}

static KilnStatus measure(KilnContext *context, const DLTensor *tensor, int64_t *bytes) {
  if (!context) return KILN_INVALID_ARGUMENT;
  const char *problem = tensor ? kiln_measure_tensor(tensor, bytes) : "is NULL";
  return problem ? refuse(context, problem) : KILN_OK;
}

KilnStatus kiln_tensor_allocate(KilnContext *context, KilnBackend backend, DLTensor *tensor) {
  int64_t bytes = 0;
  KilnStatus status = measure(context, tensor, &bytes);
  if (status) return status;
  if (backend == KILN_BACKEND_BEST || (unsigned)backend >= BACKEND_SLOTS)
    return refuse(context, "needs a back end: cpu, vulkan or cuda");
  KilnDevice *device;
  KilnBuffer buffer = {0};
  status = kiln_open_device(context, backend, &device);
  if (!status) status = kiln_buffer_reserve(device, &buffer, bytes);
  if (status) return status;
  tensor->data = host_pointer(buffer.address);
  tensor->device = (DLDevice){device->driver->memory, device->adapter.number - 1};
  tensor->strides = NULL;
  tensor->byte_offset = 0;
  return KILN_OK;
}

static KilnBackend backend_of(const DLTensor *tensor) {
  DLDeviceType type = tensor->device.device_type;
  if (type == kDLCUDA || type == kDLCUDAManaged) return KILN_BACKEND_CUDA;
  return type == kDLVulkan ? KILN_BACKEND_VULKAN : KILN_BACKEND_CPU;
}

void kiln_tensor_free(KilnContext *context, DLTensor *tensor) {
  if (!context || !tensor || !tensor->data) return;
  KilnDevice *device = context->devices[backend_of(tensor)];
  uint64_t address = (uintptr_t)tensor->data;
  if (!device || check_place(device, tensor) || is_foreign(device, tensor, address, 1)) return;
  device->driver->release(device, address);
  tensor->data = NULL;
}

// Finds the device that copies between a tensor and that much host memory.
static KilnStatus find_copier(KilnContext *context, const DLTensor *tensor, const void *host,
                              size_t host_bytes, KilnDevice **device) {
  int64_t bytes = 0;
  KilnStatus status = measure(context, tensor, &bytes);
  if (!status) status = kiln_open_device(context, backend_of(tensor), device);
  if (status) return status;
  const char *problem = kiln_check_memory(*device, tensor, bytes);
  if (problem) return refuse(context, problem);
  if (bytes && !host) return refuse(context, "cannot be copied to or from NULL");
  if ((size_t)bytes == host_bytes) return KILN_OK;
  return kiln_fail(context, KILN_INVALID_ARGUMENT, "the tensor has %" PRId64 " bytes, not %zu",
                   bytes, host_bytes);
}

KilnStatus kiln_tensor_upload(KilnContext *context, const DLTensor *tensor, const void *host,
                              size_t bytes) {
  KilnDevice *device = NULL;
  KilnStatus status = find_copier(context, tensor, host, bytes, &device);
  if (status || !bytes) return status;
  return device->driver->upload(device, address_of(tensor), host, (int64_t)bytes);
}

KilnStatus kiln_tensor_download(KilnContext *context, const DLTensor *tensor, void *host,
                                size_t bytes) {
  KilnDevice *device = NULL;
  KilnStatus status = find_copier(context, tensor, host, bytes, &device);
  if (status || !bytes) return status;
  return device->driver->download(device, address_of(tensor), host, (int64_t)bytes);
}
