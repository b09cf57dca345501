// What the files of the Vulkan driver share about a device. adapter.c finds adapters, features.c
// asks what they can do, device.c opens one and submits work to it, and memory.c holds its buffers.
//
// All work goes to one queue, and every command buffer ends in a barrier, so each submission sees
// all before it. Submissions are numbered, and one timeline semaphore counts those that are over.
#ifndef KILN_RUNTIME_VULKAN_DEVICE_H
#define KILN_RUNTIME_VULKAN_DEVICE_H

#include "runtime/driver.h"
#include "runtime/vulkan/matrices.h"

typedef struct {
  void *library;
  VkInstance instance;
#define INSTANCE(name) PFN_vk##name name;
#define DEVICE(name) PFN_vk##name name;
#include "runtime/vulkan/functions.def"
#undef INSTANCE
#undef DEVICE
  ListMatrixShapes list_matrix_shapes; // or NULL
} Api;

// All that the driver uses of an adapter's description. The pNext fields are not to be followed.
typedef struct {
  VkPhysicalDevice handle;
  VkPhysicalDeviceProperties2 core;
  VkPhysicalDeviceVulkan11Properties v11;
  VkPhysicalDeviceVulkan12Properties v12;
  VkPhysicalDeviceSubgroupSizeControlPropertiesEXT subgroups;
  struct {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceSubgroupSizeControlFeaturesEXT subgroups;
    VkPhysicalDeviceShaderAtomicFloatFeaturesEXT atomics;
    VkPhysicalDeviceShaderClockFeaturesKHR clocks;
    MatrixFeatures matrices;
    BfloatFeatures bfloats;
  } features;
  VkBool32 has_compute_queue, has_shuffle, has_vote, has_vulkan_1_2;
  VkBool32 has_shape[2][2]; // of matrices: by whether the side is 16, and whether they hold bf16
  bool controls_subgroups, has_float_atomics, has_matrices, has_bfloats, has_clock; // extensions
  uint32_t queue_family;
} Physical;

typedef enum {
  MEMORY_DEVICE,   // not mapped
  MEMORY_STAGING,  // mapped, and quick for the host to read
  MEMORY_CONSTANT, // mapped, and quick for the device to read
} MemoryUse;

// A zeroed Buffer holds nothing.
typedef struct {
  VkBuffer handle;
  VkDeviceMemory memory;
  uint64_t address; // of the first byte
  uint64_t end;     // of an allocation: past the last byte that was asked for
  void *mapped;
} Buffer;

// A command buffer, and the submission that last used it.
typedef struct {
  VkCommandBuffer handle;
  uint64_t serial;
} Commands;

enum { STAGING_SLOTS = 2 }; // the host fills one while the device copies another

typedef struct {
  KilnDevice base;
  Api api;
  Physical physical;
  VkPhysicalDeviceMemoryProperties memory_types;
  VkDevice handle;
  VkQueue queue;
  VkCommandPool command_pool;
  VkPipelineLayout layout; // of every shader

  VkSemaphore timeline;
  uint64_t submitted, completed;
  bool lost;

  Buffer *buffers; // those of `allocate`, by address
  size_t buffer_count, buffers_bytes;
  Buffer staging; // made by the first transfer
  Commands transfers[STAGING_SLOTS];
} Device;

// Returns a status from the enclosing function, unless it is KILN_OK.
#define TRY(expression)                                                                            \
  do {                                                                                             \
    KilnStatus tried_ = (expression);                                                              \
    if (tried_ != KILN_OK) return tried_;                                                          \
  } while (0)

// Calls a function of a device that returns a VkResult, and gives a status.
#define CALL(device, name, ...) kiln_vk_check(device, (device)->api.name(__VA_ARGS__), "vk" #name)

// The same for a function that makes an object. Its output is undefined after a failure, so this
// clears the handle then, and cleaning up can destroy it either way.
#define CREATE(device, name, info, object)                                                         \
  __extension__({                                                                                  \
    KilnStatus created_ = CALL(device, name, (device)->handle, info, NULL, &(object));             \
    if (created_ != KILN_OK) (object) = VK_NULL_HANDLE;                                            \
    created_;                                                                                      \
  })

// ---- adapter.c ----

KilnStatus kiln_vk_status(KilnContext *context, VkResult result, const char *call);
KilnStatus kiln_vk_list(KilnContext *context);
// Sets the device's api, physical and adapter. Call kiln_vk_unload_api even after a failure.
KilnStatus kiln_vk_find_adapter(Device *device, int32_t number);
void kiln_vk_unload_api(Api *api);

// ---- features.c ----

KilnStatus kiln_vk_describe(KilnContext *context, const Api *api, VkPhysicalDevice handle,
                            Physical *physical);
// Names the first thing that the adapter lacks for those KILN_NEEDS_ bits, or gives NULL.
const char *kiln_vk_missing(const Physical *physical, uint32_t needs);
// The size of subgroup that a shader with those bits runs with.
uint32_t kiln_vk_subgroup_size(const Physical *physical, uint32_t needs);
// Sets the device's handle, with every feature that a shader may need.
KilnStatus kiln_vk_create_device(Device *device);

// ---- device.c ----

KilnStatus kiln_vk_open(KilnContext *context, int32_t number, KilnDevice **opened);
void kiln_vk_close(KilnDevice *base);
KilnStatus kiln_vk_check(Device *device, VkResult result, const char *call);

// Leaves the handle null after a failure.
KilnStatus kiln_vk_create_commands(Device *device, Commands *commands);
// Waits until the command buffer is free, and starts recording it afresh.
KilnStatus kiln_vk_begin(Device *device, Commands *commands, VkCommandBufferUsageFlags usage);
// Makes what shaders have written so far visible to later shaders, or to later copies.
void kiln_vk_barrier(Device *device, Commands *commands, VkPipelineStageFlags before);
// Ends the recording, and submits it.
KilnStatus kiln_vk_finish(Device *device, Commands *commands);
KilnStatus kiln_vk_submit(Device *device, Commands *commands);
KilnStatus kiln_vk_wait_for(Device *device, uint64_t serial);
// Waits for all work, and leaves the context's message as it is.
void kiln_vk_drain(Device *device);

// ---- memory.c ----

KilnStatus kiln_vk_create_buffer(Device *device, MemoryUse use, uint64_t bytes, Buffer *buffer);
void kiln_vk_destroy_buffer(Device *device, Buffer *buffer);
// Records a copy from the start of a buffer to an address in an allocation.
void kiln_vk_copy_in(Device *device, Commands *commands, const Buffer *from, uint64_t address,
                     uint64_t bytes);
// Records a copy from an address in an allocation to an offset in a buffer.
void kiln_vk_copy_out(Device *device, Commands *commands, uint64_t address, const Buffer *to,
                      uint64_t offset, uint64_t bytes);

KilnStatus kiln_vk_allocate(KilnDevice *base, int64_t bytes, uint64_t *address);
void kiln_vk_release(KilnDevice *base, uint64_t address);
bool kiln_vk_holds(const KilnDevice *base, uint64_t address, int64_t bytes);
KilnStatus kiln_vk_upload(KilnDevice *base, uint64_t address, const void *from, int64_t bytes);
KilnStatus kiln_vk_download(KilnDevice *base, uint64_t address, void *to, int64_t bytes);

#endif
