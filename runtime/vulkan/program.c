// Loads a variant: checks its stages against the device, and makes each one's pipeline when it is
// first launched, since a kernel may hold versions for sizes that never come. The driver's table of
// functions is at the end.
#include "runtime/vulkan/program.h"

static KilnStatus check_limit(Device *device, const KilnStageDef *stage, int32_t needed,
                              uint32_t limit, const char *what) {
  if ((uint32_t)needed <= limit) return KILN_OK;
  return kiln_fail(device->base.context, KILN_UNSUPPORTED, "%s needs %d %s, and '%s' allows %u",
                   stage->name, needed, what, device->base.adapter.name, limit);
}

static KilnStatus check_stage(Device *device, const KilnStageDef *stage) {
  const char *missing = kiln_vk_missing(&device->physical, (uint32_t)stage->needs);
  if (missing)
    return kiln_fail(device->base.context, KILN_UNSUPPORTED, "%s needs %s, which '%s' lacks",
                     stage->name, missing, device->base.adapter.name);
  const VkPhysicalDeviceLimits *limits = &device->physical.core.properties.limits;
  TRY(check_limit(device, stage, stage->threads, limits->maxComputeWorkGroupInvocations,
                  "threads in a group (maxComputeWorkGroupInvocations)"));
  TRY(check_limit(device, stage, stage->threads, limits->maxComputeWorkGroupSize[0],
                  "threads along an axis (maxComputeWorkGroupSize)"));
  return check_limit(device, stage, stage->shared_bytes, limits->maxComputeSharedMemorySize,
                     "bytes of shared memory (maxComputeSharedMemorySize)");
}

// Left alone, a driver may run smaller subgroups than it reports, or leave gaps in them.
static void fix_subgroups(const Physical *physical, const KilnStageDef *def,
                          VkPipelineShaderStageCreateInfo *info,
                          VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT *required) {
  const VkPhysicalDeviceSubgroupSizeControlPropertiesEXT *control = &physical->subgroups;
  uint32_t size = kiln_vk_subgroup_size(physical, (uint32_t)def->needs),
           threads = (uint32_t)def->threads;
  if (threads % size == 0)
    info->flags |= VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
  if (control->minSubgroupSize == control->maxSubgroupSize ||
      !(control->requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) ||
      threads > (uint64_t)size * control->maxComputeWorkgroupSubgroups)
    return;
  required->sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT;
  required->requiredSubgroupSize = size;
  info->pNext = required;
}

KilnStatus kiln_vk_create_pipeline(Program *program, int32_t stage) {
  Device *device = program->device;
  const KilnStageDef *def = &program->base.variant->stages[stage];
  VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                   .codeSize = (size_t)def->code_bytes,
                                   .pCode = def->code};
  VkShaderModule module;
  TRY(CREATE(device, CreateShaderModule, &code, module));

  VkBool32 on_lavapipe = device->physical.v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE;
  VkSpecializationMapEntry entry = {KILN_SPEC_ON_LAVAPIPE, 0, sizeof on_lavapipe};
  VkSpecializationInfo constants = {1, &entry, sizeof on_lavapipe, &on_lavapipe};
  VkComputePipelineCreateInfo info = {
      .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
      .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                .module = module,
                .pName = def->name,
                .pSpecializationInfo = &constants},
      .layout = device->layout};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT required = {0};
  if (def->needs & KILN_NEEDS_SUBGROUPS)
    fix_subgroups(&device->physical, def, &info.stage, &required);
  KilnStatus status = CALL(device, CreateComputePipelines, device->handle, VK_NULL_HANDLE, 1, &info,
                           NULL, &program->pipelines[stage]);
  device->api.DestroyShaderModule(device->handle, module, NULL);
  return status;
}

// The room that a batch has for arguments past the push constants: enough for any one launch.
static int64_t spill_slots_for(const KilnVariantDef *variant) {
  int64_t most = 0;
  for (int32_t i = 0; i < variant->stage_count; i++)
    if (variant->stages[i].arg_count - KILN_PUSHED_ARGS > most)
      most = variant->stages[i].arg_count - KILN_PUSHED_ARGS;
  return most == 0 || most > BATCH_SPILL_SLOTS ? most : BATCH_SPILL_SLOTS;
}

static KilnStatus fill_program(Program *program, const KilnVariantDef *variant) {
  Device *device = program->device;
  size_t pipelines_bytes = ((size_t)variant->stage_count + 1) * sizeof(VkPipeline);
  program->pipelines = kiln_host_allocate(device->base.context, pipelines_bytes);
  if (!program->pipelines) return KILN_OUT_OF_MEMORY;
  for (int i = 0; i < BATCH_COUNT; i++)
    TRY(kiln_vk_create_commands(device, &program->batches[i].commands));

  TRY(kiln_vk_create_buffer(device, MEMORY_STAGING, sizeof(Mailbox), &program->mailbox));
  *(Mailbox *)program->mailbox.mapped = (Mailbox){.status.fault = KILN_NO_FAULT};
  program->spill_slots = spill_slots_for(variant);
  uint64_t spill_bytes = (uint64_t)program->spill_slots * BATCH_COUNT * sizeof(uint64_t);
  if (!spill_bytes) return KILN_OK;
  return kiln_vk_create_buffer(device, MEMORY_CONSTANT, spill_bytes, &program->spills);
}

static void unload(KilnProgram *base) {
  Program *program = (Program *)base;
  Device *device = program->device;
  KilnContext *context = device->base.context;
  if (program->last_serial > device->completed) kiln_vk_drain(device); // the last wait failed
  for (int i = 0; i < BATCH_COUNT; i++)
    device->api.FreeCommandBuffers(device->handle, device->command_pool, 1,
                                   &program->batches[i].commands.handle);
  for (int32_t i = 0; program->pipelines && i < base->variant->stage_count; i++)
    device->api.DestroyPipeline(device->handle, program->pipelines[i], NULL);
  kiln_vk_destroy_buffer(device, &program->mailbox);
  kiln_vk_destroy_buffer(device, &program->spills);
  kiln_host_release(context, program->pipelines);
  kiln_host_release(context, program->batch_args);
  kiln_host_release(context, program);
}

static KilnStatus load(KilnDevice *base, const KilnVariantDef *variant, KilnProgram **loaded) {
  Device *device = (Device *)base;
  for (int32_t i = 0; i < variant->stage_count; i++) TRY(check_stage(device, &variant->stages[i]));
  Program *program = kiln_host_allocate(base->context, sizeof *program);
  if (!program) return KILN_OUT_OF_MEMORY;
  program->device = device;
  program->base.variant = variant;
  program->base.queue.launch = kiln_vk_launch;
  program->base.queue.fetch = kiln_vk_fetch;
  KilnStatus status = fill_program(program, variant);
  if (status == KILN_OK)
    *loaded = &program->base;
  else
    unload(&program->base);
  return status;
}

const KilnDriver kiln_vulkan_driver = {
    .backend = KILN_BACKEND_VULKAN,
    .memory = kDLVulkan,
    .list = kiln_vk_list,
    .open = kiln_vk_open,
    .close = kiln_vk_close,
    .allocate = kiln_vk_allocate,
    .release = kiln_vk_release,
    .holds = kiln_vk_holds,
    .upload = kiln_vk_upload,
    .download = kiln_vk_download,
    .load = load,
    .unload = unload,
    .run = kiln_vk_run,
    .wait = kiln_vk_wait,
};
