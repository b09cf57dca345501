// Opens and closes a device, and records, submits and waits for its command buffers.
#include "runtime/vulkan/device.h"
#include "runtime/threads.h"
#include "runtime/vulkan/shader_abi.h"
#include <string.h>

// Waking a sleeping thread can take longer than a short kernel runs, so a wait polls for this long
// first. It is several times a discrete GPU's round trip.
enum { POLL_NS = 250000 };
enum { DRAIN_TRIES = 100 };

KilnStatus kiln_vk_check(Device *device, VkResult result, const char *call) {
  if (result == VK_ERROR_DEVICE_LOST) device->lost = true;
  return kiln_vk_status(device->base.context, result, call);
}

// ---- Command buffers ----

KilnStatus kiln_vk_create_commands(Device *device, Commands *commands) {
  VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                      .commandPool = device->command_pool,
                                      .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
                                      .commandBufferCount = 1};
  return CALL(device, AllocateCommandBuffers, device->handle, &info, &commands->handle);
}

KilnStatus kiln_vk_begin(Device *device, Commands *commands, VkCommandBufferUsageFlags usage) {
  TRY(kiln_vk_wait_for(device, commands->serial));
  TRY(CALL(device, ResetCommandBuffer, commands->handle, 0)); // a failed plan leaves it recording
  VkCommandBufferBeginInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                   .flags = usage};
  return CALL(device, BeginCommandBuffer, commands->handle, &info);
}

static VkAccessFlags reads_of(VkPipelineStageFlags stages) {
  return (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_READ_BIT : 0) |
         (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_READ_BIT : 0) |
         (stages & VK_PIPELINE_STAGE_HOST_BIT ? VK_ACCESS_HOST_READ_BIT : 0);
}

static VkAccessFlags writes_of(VkPipelineStageFlags stages) {
  return (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? VK_ACCESS_SHADER_WRITE_BIT : 0) |
         (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? VK_ACCESS_TRANSFER_WRITE_BIT : 0);
}

static void order(Device *device, Commands *commands, VkPipelineStageFlags first,
                  VkPipelineStageFlags then) {
  VkMemoryBarrier barrier = {.sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER,
                             .srcAccessMask = writes_of(first),
                             .dstAccessMask = reads_of(then) | writes_of(then)};
  device->api.CmdPipelineBarrier(commands->handle, first, then, 0, 1, &barrier, 0, NULL, 0, NULL);
}

void kiln_vk_barrier(Device *device, Commands *commands, VkPipelineStageFlags before) {
  order(device, commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, before);
}

KilnStatus kiln_vk_finish(Device *device, Commands *commands) {
  VkPipelineStageFlags work = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
  order(device, commands, work, work | VK_PIPELINE_STAGE_HOST_BIT);
  TRY(CALL(device, EndCommandBuffer, commands->handle));
  return kiln_vk_submit(device, commands);
}

static KilnStatus check_not_lost(Device *device) {
  return device->lost ? kiln_vk_check(device, VK_ERROR_DEVICE_LOST, "an earlier call") : KILN_OK;
}

KilnStatus kiln_vk_submit(Device *device, Commands *commands) {
  TRY(check_not_lost(device));
  uint64_t serial = device->submitted + 1;
  VkTimelineSemaphoreSubmitInfo signal = {.sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
                                          .signalSemaphoreValueCount = 1,
                                          .pSignalSemaphoreValues = &serial};
  VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                       .pNext = &signal,
                       .commandBufferCount = 1,
                       .pCommandBuffers = &commands->handle,
                       .signalSemaphoreCount = 1,
                       .pSignalSemaphores = &device->timeline};
  TRY(CALL(device, QueueSubmit, device->queue, 1, &info, VK_NULL_HANDLE));
  device->submitted = commands->serial = serial;
  return KILN_OK;
}

// ---- Waiting ----

static KilnStatus poll_for(Device *device, uint64_t serial) {
  int64_t deadline = now_ns() + POLL_NS;
  uint64_t count = 0;
  do {
    TRY(CALL(device, GetSemaphoreCounterValue, device->handle, device->timeline, &count));
  } while (count < serial && now_ns() < deadline);
  // Some drivers signal the highest value when they lose the device, which only a real wait tells.
  if (count <= device->submitted) device->completed = count;
  return KILN_OK;
}

KilnStatus kiln_vk_wait_for(Device *device, uint64_t serial) {
  TRY(check_not_lost(device));
  // A software device needs the core that polling would take.
  bool is_software = device->physical.core.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  if (serial > device->completed && !is_software) TRY(poll_for(device, serial));
  if (serial <= device->completed) return KILN_OK;

  VkSemaphoreWaitInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
                              .semaphoreCount = 1,
                              .pSemaphores = &device->timeline,
                              .pValues = &serial};
  TRY(CALL(device, WaitSemaphores, device->handle, &info, UINT64_MAX));
  device->completed = serial;
  return KILN_OK;
}

void kiln_vk_drain(Device *device) {
  if (device->completed == device->submitted) return;
  // What follows frees memory that the device may be using, so a wait that fails is tried again.
  VkResult result = VK_NOT_READY;
  for (int tries = 0; tries < DRAIN_TRIES && result && result != VK_ERROR_DEVICE_LOST; tries++)
    result = device->api.DeviceWaitIdle(device->handle);
  if (result == VK_SUCCESS) device->completed = device->submitted;
  if (result == VK_ERROR_DEVICE_LOST) device->lost = true;
}

// ---- Opening and closing ----

static KilnStatus create_objects(Device *device) {
  VkSemaphoreTypeCreateInfo timeline = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                        .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
  VkSemaphoreCreateInfo semaphore = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO,
                                     .pNext = &timeline};
  TRY(CREATE(device, CreateSemaphore, &semaphore, device->timeline));

  VkPushConstantRange slots = {VK_SHADER_STAGE_COMPUTE_BIT, 0, KILN_SLOT_COUNT * sizeof(uint64_t)};
  VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                       .pushConstantRangeCount = 1,
                                       .pPushConstantRanges = &slots};
  TRY(CREATE(device, CreatePipelineLayout, &layout, device->layout));

  VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                  .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                  .queueFamilyIndex = device->physical.queue_family};
  TRY(CREATE(device, CreateCommandPool, &pool, device->command_pool));
  for (int i = 0; i < STAGING_SLOTS; i++)
    TRY(kiln_vk_create_commands(device, &device->transfers[i]));
  return KILN_OK;
}

static KilnStatus start_device(Device *device, int32_t number) {
  Api *api = &device->api;
  TRY(kiln_vk_find_adapter(device, number));
  TRY(kiln_vk_create_device(device));
#define INSTANCE(name)
#define DEVICE(name) api->name = (PFN_vk##name)api->GetDeviceProcAddr(device->handle, "vk" #name);
#include "runtime/vulkan/functions.def"
#undef INSTANCE
#undef DEVICE
  api->GetDeviceQueue(device->handle, device->physical.queue_family, 0, &device->queue);
  api->GetPhysicalDeviceMemoryProperties(device->physical.handle, &device->memory_types);
  return create_objects(device);
}

KilnStatus kiln_vk_open(KilnContext *context, int32_t number, KilnDevice **opened) {
  Device *device = kiln_host_allocate(context, sizeof *device);
  if (!device) return KILN_OUT_OF_MEMORY;
  device->base.context = context;
  KilnStatus status = start_device(device, number);
  // Lavapipe 22.3 does, and 26.2 does not. The text starts with "Mesa" and the version.
  device->base.cuts_loops = device->physical.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE &&
                            strncmp(device->physical.v12.driverInfo, "Mesa 26", 7) < 0;
  if (status == KILN_OK)
    *opened = &device->base;
  else
    kiln_vk_close(&device->base);
  return status;
}

void kiln_vk_close(KilnDevice *base) {
  Device *device = (Device *)base;
  Api *api = &device->api;
  if (device->handle) {
    kiln_vk_drain(device);
    for (size_t i = 0; i < device->buffer_count; i++)
      kiln_vk_destroy_buffer(device, &device->buffers[i]);
    kiln_vk_destroy_buffer(device, &device->staging);
    api->DestroyCommandPool(device->handle, device->command_pool, NULL);
    api->DestroyPipelineLayout(device->handle, device->layout, NULL);
    api->DestroySemaphore(device->handle, device->timeline, NULL);
    api->DestroyDevice(device->handle, NULL);
  }
  kiln_vk_unload_api(api);
  kiln_host_release(base->context, device->buffers);
  kiln_host_release(base->context, device);
}
