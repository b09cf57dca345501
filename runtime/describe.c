// Reads a compiled kernel's tables for the public, who never see their layout.

#include "runtime/context.h"
#include <string.h>

_Static_assert((int)KILN_ROLE_SCALAR == KILN_ABI_SCALAR && (int)KILN_ROLE_INPUT == KILN_ABI_INPUT &&
                   (int)KILN_ROLE_RESIDENT == KILN_ABI_RESIDENT &&
                   (int)KILN_ROLE_INOUT == KILN_ABI_INOUT &&
                   (int)KILN_ROLE_RESULT == KILN_ABI_RESULT,
               "roles are passed on as they are");

bool kiln_is_readable(const KilnKernel *kernel) {
  return kernel && kernel->abi_version == KILN_ABI_VERSION;
}

KilnStatus kiln_check_kernel(KilnContext *context, const KilnKernel *kernel) {
  if (!kernel) return kiln_fail(context, KILN_INVALID_ARGUMENT, "the kernel is NULL");
  if (kiln_is_readable(kernel)) return KILN_OK;
  return kiln_fail(context, KILN_UNSUPPORTED,
                   "the kernel has ABI version %d, but this runtime reads version %d: link the "
                   "runtime that came with its compiler",
                   kernel->abi_version, KILN_ABI_VERSION);
}

KilnBackend kiln_variant_backend(const KilnVariantDef *variant) {
  return variant->backend == KILN_ABI_CUDA     ? KILN_BACKEND_CUDA
         : variant->backend == KILN_ABI_VULKAN ? KILN_BACKEND_VULKAN
                                               : KILN_BACKEND_CPU;
}

const KilnVariantDef *kiln_first_variant(const KilnKernel *kernel, KilnBackend backend) {
  for (int32_t i = 0; i < kernel->variant_count; i++)
    if (kiln_variant_backend(&kernel->variants[i]) == backend) return &kernel->variants[i];
  return NULL;
}

bool kiln_fill_info(void *theirs, size_t their_size, const void *ours, size_t our_size) {
  if (!theirs) return false;
  memset(theirs, 0, their_size);
  memcpy(theirs, ours, their_size < our_size ? their_size : our_size);
  return true;
}

const KilnKernel *kiln_library_kernel(const KilnLibrary *library, int32_t index) {
  if (!library || library->abi_version != KILN_ABI_VERSION) return NULL;
  return index >= 0 && index < library->kernel_count ? library->kernels[index] : NULL;
}

bool kiln_describe_kernel(const KilnKernel *kernel, KilnKernelInfo *info, size_t info_size) {
  if (!kiln_is_readable(kernel)) return false;
  KilnKernelInfo ours = {.name = kernel->name,
                         .id = kernel->id,
                         .domain = kernel->domain,
                         .description = kernel->description,
                         .version = kernel->version,
                         .expected_throughput = kernel->expected_throughput,
                         .target_latency_us = kernel->target_latency_us,
                         .ring = kernel->ring,
                         .requires_gpu_native = kernel->requires_gpu_native,
                         .param_count = kernel->param_count,
                         .size_count = kernel->size_count,
                         .variant_count = kernel->variant_count,
                         .sizes = kernel->sizes,
                         .feature_string = kernel->feature_string,
                         .full_id = kernel->full_id};
  return kiln_fill_info(info, info_size, &ours, sizeof ours);
}

bool kiln_describe_param(const KilnKernel *kernel, int32_t index, KilnParamInfo *info,
                         size_t info_size) {
  if (!kiln_is_readable(kernel) || index < 0 || index >= kernel->param_count) return false;
  const KilnParamDef *param = &kernel->params[index];
  KilnParamInfo ours = {.name = param->name,
                        .shape = param->shape,
                        .role = (KilnRole)param->role,
                        .rank = param->rank,
                        .dtype = {(uint8_t)param->type_code, (uint8_t)param->type_bits, 1},
                        .abs_tolerance = param->abs_tolerance,
                        .rel_tolerance = param->rel_tolerance};
  return kiln_fill_info(info, info_size, &ours, sizeof ours);
}

bool kiln_describe_variant(const KilnKernel *kernel, int32_t index, KilnVariantInfo *info,
                           size_t info_size) {
  if (!kiln_is_readable(kernel) || index < 0 || index >= kernel->variant_count) return false;
  const KilnVariantDef *variant = &kernel->variants[index];
  KilnVariantInfo ours = {.backend = kiln_variant_backend(variant),
                          .stage_count = variant->stage_count,
                          .processor = variant->processor};
  return kiln_fill_info(info, info_size, &ours, sizeof ours);
}
