// What an adapter can do, and what shaders need of it. One table relates the two, and serves both
// to name what is missing and to enable the features that are there.
#include "runtime/vulkan/device.h"
#include "runtime/vulkan/shader_abi.h"
#include <string.h>

enum { ALWAYS = 0, MAX_QUEUE_FAMILIES = 32, MAX_MATRIX_SHAPES = 128 };

typedef struct {
  uint32_t needs; // any of these KILN_NEEDS_ bits
  uint32_t field; // the offset of a VkBool32 in Physical
  const char *name;
} Requirement;

#define FEATURE(group, name) offsetof(Physical, features.group.name), #name
#define PROPERTY(name) offsetof(Physical, v12.name), #name

static const Requirement requirements[] = {
    {ALWAYS, offsetof(Physical, has_vulkan_1_2), "Vulkan 1.2"},
    {ALWAYS, offsetof(Physical, has_compute_queue), "a compute queue"},
    {ALWAYS, FEATURE(core.features, shaderInt64)},
    {ALWAYS, FEATURE(v12, bufferDeviceAddress)},
    {ALWAYS, FEATURE(v12, timelineSemaphore)},
    {ALWAYS, FEATURE(v12, vulkanMemoryModel)},
    {KILN_NEEDS_INT8, FEATURE(v12, shaderInt8)},
    {KILN_NEEDS_INT16, FEATURE(core.features, shaderInt16)},
    {KILN_NEEDS_STORAGE8, FEATURE(v12, storageBuffer8BitAccess)},
    {KILN_NEEDS_STORAGE16, FEATURE(v11, storageBuffer16BitAccess)},
    {KILN_NEEDS_FLOAT16, FEATURE(v12, shaderFloat16)},
    {KILN_NEEDS_FLOAT16, PROPERTY(shaderSignedZeroInfNanPreserveFloat16)},
    {KILN_NEEDS_FLOAT16, PROPERTY(shaderRoundingModeRTEFloat16)},
    {KILN_NEEDS_FLOAT32, PROPERTY(shaderSignedZeroInfNanPreserveFloat32)},
    {KILN_NEEDS_FLOAT32, PROPERTY(shaderRoundingModeRTEFloat32)},
    {KILN_NEEDS_FLOAT64, FEATURE(core.features, shaderFloat64)},
    {KILN_NEEDS_FLOAT64, PROPERTY(shaderSignedZeroInfNanPreserveFloat64)},
    {KILN_NEEDS_FLOAT64, PROPERTY(shaderRoundingModeRTEFloat64)},
    {KILN_NEEDS_SUBGROUPS, FEATURE(subgroups, subgroupSizeControl)},
    {KILN_NEEDS_SUBGROUPS, FEATURE(subgroups, computeFullSubgroups)},
    {KILN_NEEDS_SHUFFLE, offsetof(Physical, has_shuffle), "subgroup shuffles"},
    {KILN_NEEDS_ATOMIC64, FEATURE(v12, shaderBufferInt64Atomics)},
    {KILN_NEEDS_SHARED_ATOMIC64, FEATURE(v12, shaderSharedInt64Atomics)},
    {KILN_NEEDS_ATOMIC_ADD_F32, FEATURE(atomics, shaderBufferFloat32AtomicAdd)},
    {KILN_NEEDS_SHARED_ATOMIC_ADD_F32, FEATURE(atomics, shaderSharedFloat32AtomicAdd)},
    {KILN_NEEDS_ATOMIC_ADD_F64, FEATURE(atomics, shaderBufferFloat64AtomicAdd)},
    {KILN_NEEDS_SHARED_ATOMIC_ADD_F64, FEATURE(atomics, shaderSharedFloat64AtomicAdd)},
    {KILN_NEEDS_CLOCK, FEATURE(clocks, shaderDeviceClock)},
    {KILN_NEEDS_MATRICES, FEATURE(matrices, cooperativeMatrix)},
    {KILN_NEEDS_MATRIX_BF16, FEATURE(bfloats, shaderBFloat16Type)},
    {KILN_NEEDS_MATRIX_BF16, FEATURE(bfloats, shaderBFloat16CooperativeMatrix)},
    {KILN_NEEDS_MATRIX16, offsetof(Physical, has_vote), "subgroup votes"},
    {KILN_NEEDS_MATRIX16_F16, offsetof(Physical, has_shape[1][0]), "16 x 16 matrices of f16"},
    {KILN_NEEDS_MATRIX16_BF16, offsetof(Physical, has_shape[1][1]), "16 x 16 matrices of bf16"},
    {KILN_NEEDS_MATRIX8_F16, offsetof(Physical, has_shape[0][0]), "8 x 8 matrices of f16"},
    {KILN_NEEDS_MATRIX8_BF16, offsetof(Physical, has_shape[0][1]), "8 x 8 matrices of bf16"},
};

static const Requirement *const requirements_end =
    requirements + sizeof requirements / sizeof *requirements;

static bool is_met(const Physical *physical, const Requirement *requirement) {
  return *(const VkBool32 *)((const char *)physical + requirement->field);
}

const char *kiln_vk_missing(const Physical *physical, uint32_t needs) {
  uint32_t unknown = needs;
  for (const Requirement *r = requirements; r < requirements_end; r++) {
    if ((r->needs == ALWAYS || r->needs & needs) && !is_met(physical, r)) return r->name;
    unknown &= ~r->needs;
  }
  return unknown ? "a feature that this runtime is too old to know" : NULL;
}

// Links a structure into a chain, after its head.
static void chain(void *head, void *structure, VkStructureType type) {
  VkBaseOutStructure first, added = {.sType = type};
  memcpy(&first, head, sizeof first);
  added.pNext = first.pNext;
  first.pNext = structure;
  memcpy(structure, &added, sizeof added);
  memcpy(head, &first, sizeof first);
}

static void chain_features(Physical *physical) {
  VkPhysicalDeviceFeatures2 *head = &physical->features.core;
  head->sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2;
  chain(head, &physical->features.v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES);
  chain(head, &physical->features.v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
  if (physical->controls_subgroups)
    chain(head, &physical->features.subgroups,
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT);
  if (physical->has_float_atomics)
    chain(head, &physical->features.atomics,
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_ATOMIC_FLOAT_FEATURES_EXT);
  if (physical->has_clock)
    chain(head, &physical->features.clocks,
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CLOCK_FEATURES_KHR);
  if (physical->has_matrices)
    chain(head, &physical->features.matrices, (VkStructureType)STRUCTURE_MATRIX_FEATURES);
  if (physical->has_bfloats)
    chain(head, &physical->features.bfloats, (VkStructureType)STRUCTURE_BFLOAT_FEATURES);
}

static void chain_properties(Physical *physical) {
  VkPhysicalDeviceProperties2 *head = &physical->core;
  head->sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2;
  chain(head, &physical->v11, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
  chain(head, &physical->v12, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
  if (physical->controls_subgroups)
    chain(head, &physical->subgroups,
          VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT);
}

static KilnStatus find_extensions(KilnContext *context, const Api *api, Physical *physical) {
  const char *call = "vkEnumerateDeviceExtensionProperties";
  uint32_t count = 0;
  VkResult result = api->EnumerateDeviceExtensionProperties(physical->handle, NULL, &count, NULL);
  TRY(kiln_vk_status(context, result, call));
  VkExtensionProperties *extensions = kiln_host_allocate(context, (count + 1) * sizeof *extensions);
  if (!extensions) return KILN_OUT_OF_MEMORY;
  result = api->EnumerateDeviceExtensionProperties(physical->handle, NULL, &count, extensions);
  for (uint32_t i = 0; i < count; i++) {
    const char *name = extensions[i].extensionName;
    physical->controls_subgroups |= !strcmp(name, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME);
    physical->has_float_atomics |= !strcmp(name, VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME);
    physical->has_clock |= !strcmp(name, VK_KHR_SHADER_CLOCK_EXTENSION_NAME);
    physical->has_matrices |= !strcmp(name, MATRIX_EXTENSION);
    physical->has_bfloats |= !strcmp(name, BFLOAT_EXTENSION);
  }
  kiln_host_release(context, extensions);
  return kiln_vk_status(context, result, call);
}

// One without graphics is best: there an H100 gives its groups 100 KiB of shared memory, and
// not 64.
static void find_queue_family(const Api *api, Physical *physical) {
  VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
  uint32_t count = MAX_QUEUE_FAMILIES;
  api->GetPhysicalDeviceQueueFamilyProperties(physical->handle, &count, families);
  for (uint32_t i = 0; i < count; i++) {
    if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
    bool draws = families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT;
    if (!physical->has_compute_queue || !draws) physical->queue_family = i;
    physical->has_compute_queue = true;
    if (!draws) return;
  }
}

uint32_t kiln_vk_subgroup_size(const Physical *physical, uint32_t needs) {
  if (!(needs & KILN_NEEDS_MATRICES)) return physical->v11.subgroupSize;
  return needs & KILN_NEEDS_MATRIX16 ? 32 : 8;
}

static bool offers_subgroups_of(const Physical *physical, uint32_t size) {
  const VkPhysicalDeviceSubgroupSizeControlPropertiesEXT *control = &physical->subgroups;
  bool may_choose = control->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
  return may_choose ? control->minSubgroupSize <= size && size <= control->maxSubgroupSize
                    : physical->v11.subgroupSize == size;
}

static KilnStatus find_matrix_shapes(KilnContext *context, const Api *api, Physical *physical) {
  if (!physical->has_matrices || !api->list_matrix_shapes) return KILN_OK;
  MatrixShape shapes[MAX_MATRIX_SHAPES];
  uint32_t count = MAX_MATRIX_SHAPES;
  for (uint32_t i = 0; i < count; i++)
    shapes[i] = (MatrixShape){.sType = (VkStructureType)STRUCTURE_MATRIX_SHAPE};
  TRY(kiln_vk_status(context, api->list_matrix_shapes(physical->handle, &count, shapes),
                     "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"));
  for (const MatrixShape *s = shapes; s < shapes + count; s++) {
    bool is_square = s->m == s->n && s->m == s->k && (s->m == 8 || s->m == 16);
    bool takes_halves = s->a == s->b && (s->a == COMPONENT_F16 || s->a == COMPONENT_BF16);
    bool sums_f32 = s->c == COMPONENT_F32 && s->result == COMPONENT_F32 && !s->saturates;
    uint32_t size =
        kiln_vk_subgroup_size(physical, s->m == 16 ? KILN_NEEDS_MATRIX16 : KILN_NEEDS_MATRIX8);
    if (is_square && takes_halves && sums_f32 && s->scope == SCOPE_SUBGROUP &&
        offers_subgroups_of(physical, size))
      physical->has_shape[s->m == 16][s->a == COMPONENT_BF16] = true;
  }
  return KILN_OK;
}

KilnStatus kiln_vk_describe(KilnContext *context, const Api *api, VkPhysicalDevice handle,
                            Physical *physical) {
  *physical = (Physical){.handle = handle};
  api->GetPhysicalDeviceProperties(handle, &physical->core.properties);
  physical->has_vulkan_1_2 = physical->core.properties.apiVersion >= VK_API_VERSION_1_2;
  if (!physical->has_vulkan_1_2) return KILN_OK;

  TRY(find_extensions(context, api, physical));
  find_queue_family(api, physical);
  chain_properties(physical);
  api->GetPhysicalDeviceProperties2(handle, &physical->core);
  chain_features(physical);
  api->GetPhysicalDeviceFeatures2(handle, &physical->features.core);
  physical->has_shuffle =
      (physical->v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_SHUFFLE_BIT) != 0;
  physical->has_vote =
      (physical->v11.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_VOTE_BIT) != 0;
  return find_matrix_shapes(context, api, physical);
}

KilnStatus kiln_vk_create_device(Device *device) {
  // Only the table's features are enabled: others, such as robust buffer access, slow shaders down.
  const Physical *physical = &device->physical;
  Physical enabled = *physical;
  memset(&enabled.features, 0, sizeof enabled.features);
  chain_features(&enabled);
  for (const Requirement *r = requirements; r < requirements_end; r++)
    *(VkBool32 *)((char *)&enabled + r->field) = is_met(physical, r);

  const char *extensions[5];
  uint32_t count = 0;
  if (physical->controls_subgroups)
    extensions[count++] = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
  if (physical->has_float_atomics) extensions[count++] = VK_EXT_SHADER_ATOMIC_FLOAT_EXTENSION_NAME;
  if (physical->has_clock) extensions[count++] = VK_KHR_SHADER_CLOCK_EXTENSION_NAME;
  if (physical->has_matrices) extensions[count++] = MATRIX_EXTENSION;
  if (physical->has_bfloats) extensions[count++] = BFLOAT_EXTENSION;

  float priority = 1;
  VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                   .queueFamilyIndex = physical->queue_family,
                                   .queueCount = 1,
                                   .pQueuePriorities = &priority};
  VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                             .pNext = &enabled.features.core,
                             .queueCreateInfoCount = 1,
                             .pQueueCreateInfos = &queue,
                             .enabledExtensionCount = count,
                             .ppEnabledExtensionNames = extensions};
  VkDevice handle = VK_NULL_HANDLE;
  TRY(CALL(device, CreateDevice, physical->handle, &info, NULL, &handle));
  device->handle = handle;
  return KILN_OK;
}
