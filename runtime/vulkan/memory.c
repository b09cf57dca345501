// Buffers, and copies between them and the host. Each allocation is one device-local buffer, known
// to the rest of the runtime only by its address. Copies pass through a staging buffer of fixed
// size, a piece at a time.
#include "runtime/vulkan/device.h"
#include <inttypes.h>
#include <string.h>

enum { ALIGNMENT = 256, STAGING_SLOT_BYTES = 4 << 20 };

enum {
  LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT,
  MAPPED = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
  CACHED = VK_MEMORY_PROPERTY_HOST_CACHED_BIT,
};

// Vulkan promises a type of memory with the required properties.
static const struct {
  VkMemoryPropertyFlags preferred, required;
} memory_uses[] = {
    [MEMORY_DEVICE] = {LOCAL, LOCAL},
    [MEMORY_STAGING] = {MAPPED | CACHED, MAPPED},
    [MEMORY_CONSTANT] = {MAPPED | LOCAL, MAPPED},
};

// Takes the first type with these properties, since Vulkan lists the plainest and fastest first.
static VkResult allocate_memory(Device *device, const VkMemoryRequirements *needed,
                                VkMemoryPropertyFlags properties, VkDeviceMemory *memory) {
  const VkPhysicalDeviceMemoryProperties *types = &device->memory_types;
  for (uint32_t i = 0; i < types->memoryTypeCount; i++) {
    const VkMemoryType *type = &types->memoryTypes[i];
    if (!(needed->memoryTypeBits >> i & 1) || (type->propertyFlags & properties) != properties ||
        needed->size > types->memoryHeaps[type->heapIndex].size)
      continue;
    VkMemoryAllocateFlagsInfo flags = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                       .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .pNext = &flags,
                                 .allocationSize = needed->size,
                                 .memoryTypeIndex = i};
    VkResult result = device->api.AllocateMemory(device->handle, &info, NULL, memory);
    if (result != VK_SUCCESS) *memory = VK_NULL_HANDLE;
    return result;
  }
  return VK_ERROR_OUT_OF_DEVICE_MEMORY;
}

static KilnStatus back_buffer(Device *device, MemoryUse use, Buffer *buffer) {
  VkMemoryRequirements needed;
  device->api.GetBufferMemoryRequirements(device->handle, buffer->handle, &needed);
  VkMemoryPropertyFlags preferred = memory_uses[use].preferred,
                        required = memory_uses[use].required;
  VkResult result = allocate_memory(device, &needed, preferred, &buffer->memory);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY && required != preferred)
    result = allocate_memory(device, &needed, required, &buffer->memory);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    return kiln_fail(device->base.context, KILN_OUT_OF_MEMORY,
                     "out of device memory: '%s' has no room for %" PRIu64 " bytes more",
                     device->base.adapter.name, needed.size);
  TRY(kiln_vk_check(device, result, "vkAllocateMemory"));

  TRY(CALL(device, BindBufferMemory, device->handle, buffer->handle, buffer->memory, 0));
  VkBufferDeviceAddressInfo address = {.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                       .buffer = buffer->handle};
  buffer->address = device->api.GetBufferDeviceAddress(device->handle, &address);
  if (use == MEMORY_DEVICE) return KILN_OK;
  return CALL(device, MapMemory, device->handle, buffer->memory, 0, VK_WHOLE_SIZE, 0,
              &buffer->mapped);
}

KilnStatus kiln_vk_create_buffer(Device *device, MemoryUse use, uint64_t bytes, Buffer *buffer) {
  *buffer = (Buffer){0};
  VkBufferCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = bytes,
      .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
               VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  TRY(CREATE(device, CreateBuffer, &info, buffer->handle));
  KilnStatus status = back_buffer(device, use, buffer);
  if (status != KILN_OK) kiln_vk_destroy_buffer(device, buffer);
  return status;
}

void kiln_vk_destroy_buffer(Device *device, Buffer *buffer) {
  device->api.DestroyBuffer(device->handle, buffer->handle, NULL);
  device->api.FreeMemory(device->handle, buffer->memory, NULL);
  *buffer = (Buffer){0};
}

// ---- Allocations ----

// How many allocations start at or below the address.
static size_t count_up_to(const Device *device, uint64_t address) {
  size_t low = 0, high = device->buffer_count;
  while (low < high) {
    size_t middle = low + (high - low) / 2;
    if (device->buffers[middle].address <= address)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

static Buffer *buffer_at(const Device *device, uint64_t address) {
  return &device->buffers[count_up_to(device, address) - 1];
}

bool kiln_vk_holds(const KilnDevice *base, uint64_t address, int64_t bytes) {
  const Device *device = (const Device *)base;
  size_t count = count_up_to(device, address);
  return count && address + (uint64_t)bytes <= device->buffers[count - 1].end;
}

KilnStatus kiln_vk_allocate(KilnDevice *base, int64_t bytes, uint64_t *address) {
  Device *device = (Device *)base;
  uint64_t limit = device->physical.v11.maxMemoryAllocationSize - ALIGNMENT;
  if ((uint64_t)bytes > limit)
    return kiln_fail(base->context, KILN_OUT_OF_MEMORY,
                     "out of device memory: %" PRId64 " bytes are needed in one piece, and '%s' "
                     "allows %" PRIu64 " (maxMemoryAllocationSize)",
                     bytes, base->adapter.name, limit);
  void *buffers = device->buffers;
  TRY(kiln_host_grow(base->context, &buffers, &device->buffers_bytes,
                     (device->buffer_count + 1) * sizeof(Buffer)));
  device->buffers = buffers;

  Buffer buffer;
  TRY(kiln_vk_create_buffer(device, MEMORY_DEVICE, (uint64_t)bytes + ALIGNMENT, &buffer));
  *address = (buffer.address + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  buffer.end = *address + (uint64_t)bytes;
  size_t place = count_up_to(device, buffer.address);
  memmove(&device->buffers[place + 1], &device->buffers[place],
          (device->buffer_count++ - place) * sizeof(Buffer));
  device->buffers[place] = buffer;
  return KILN_OK;
}

void kiln_vk_release(KilnDevice *base, uint64_t address) {
  Device *device = (Device *)base;
  kiln_vk_drain(device);
  Buffer *buffer = buffer_at(device, address);
  kiln_vk_destroy_buffer(device, buffer);
  size_t later = --device->buffer_count - (size_t)(buffer - device->buffers);
  memmove(buffer, buffer + 1, later * sizeof(Buffer));
}

// ---- Transfers ----

void kiln_vk_copy_in(Device *device, Commands *commands, const Buffer *from, uint64_t address,
                     uint64_t bytes) {
  const Buffer *to = buffer_at(device, address);
  VkBufferCopy region = {0, address - to->address, bytes};
  device->api.CmdCopyBuffer(commands->handle, from->handle, to->handle, 1, &region);
}

void kiln_vk_copy_out(Device *device, Commands *commands, uint64_t address, const Buffer *to,
                      uint64_t offset, uint64_t bytes) {
  const Buffer *from = buffer_at(device, address);
  VkBufferCopy region = {address - from->address, offset, bytes};
  device->api.CmdCopyBuffer(commands->handle, from->handle, to->handle, 1, &region);
}

// The part of a transfer that one slot of the staging buffer carries.
typedef struct {
  Commands *commands;
  uint64_t slot; // its offset in the staging buffer
  size_t bytes;
} Piece;

static Piece piece_at(Device *device, int64_t start, int64_t total) {
  int64_t slot = start / STAGING_SLOT_BYTES % STAGING_SLOTS, left = total - start;
  return (Piece){&device->transfers[slot], (uint64_t)slot * STAGING_SLOT_BYTES,
                 (size_t)(left < STAGING_SLOT_BYTES ? left : STAGING_SLOT_BYTES)};
}

static KilnStatus begin_piece(Device *device, Piece piece) {
  if (!device->staging.handle)
    TRY(kiln_vk_create_buffer(device, MEMORY_STAGING, (uint64_t)STAGING_SLOTS * STAGING_SLOT_BYTES,
                              &device->staging));
  return kiln_vk_begin(device, piece.commands, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
}

KilnStatus kiln_vk_upload(KilnDevice *base, uint64_t address, const void *from, int64_t bytes) {
  Device *device = (Device *)base;
  const Buffer *to = buffer_at(device, address);
  for (int64_t start = 0; start < bytes; start += STAGING_SLOT_BYTES) {
    Piece piece = piece_at(device, start, bytes);
    TRY(begin_piece(device, piece));
    memcpy((char *)device->staging.mapped + piece.slot, (const char *)from + start, piece.bytes);
    VkBufferCopy region = {piece.slot, address - to->address + (uint64_t)start, piece.bytes};
    device->api.CmdCopyBuffer(piece.commands->handle, device->staging.handle, to->handle, 1,
                              &region);
    TRY(kiln_vk_finish(device, piece.commands));
  }
  return kiln_vk_wait_for(device, device->submitted);
}

KilnStatus kiln_vk_download(KilnDevice *base, uint64_t address, void *to, int64_t bytes) {
  Device *device = (Device *)base;
  int64_t asked = 0;
  for (int64_t start = 0; start < bytes; start += STAGING_SLOT_BYTES) {
    for (; asked < bytes && asked - start < (int64_t)STAGING_SLOTS * STAGING_SLOT_BYTES;
         asked += STAGING_SLOT_BYTES) {
      Piece ahead = piece_at(device, asked, bytes);
      TRY(begin_piece(device, ahead));
      kiln_vk_copy_out(device, ahead.commands, address + (uint64_t)asked, &device->staging,
                       ahead.slot, ahead.bytes);
      TRY(kiln_vk_finish(device, ahead.commands));
    }
    Piece piece = piece_at(device, start, bytes);
    TRY(kiln_vk_wait_for(device, piece.commands->serial));
    memcpy((char *)to + start, (char *)device->staging.mapped + piece.slot, piece.bytes);
  }
  return KILN_OK;
}
