// Reads the certificates that `kiln compile --require-certified` put in a kernel's tables.

#include "runtime/context.h"
#include <string.h>

bool kiln_describe_certificate(const KilnKernel *kernel, int32_t index, KilnCertificateInfo *info,
                               size_t info_size) {
  if (!kiln_is_readable(kernel) || index < 0 || index >= kernel->certificate_count) return false;
  const KilnCertificateDef *def = &kernel->certificates[index];
  KilnCertificateInfo ours = {.cache_key = def->cache_key,
                              .level = def->level,
                              .sizes = def->sizes,
                              .backend = (KilnBackend)def->backend,
                              .vendor = def->vendor,
                              .device = def->device,
                              .device_type = def->device_type,
                              .name = def->name,
                              .driver = def->driver,
                              .driver_info = def->driver_info};
  return kiln_fill_info(info, info_size, &ours, sizeof ours);
}

static bool is_for(const KilnCertificateDef *def, const KilnAdapter *adapter) {
  return def->backend == (int32_t)adapter->backend && def->vendor == adapter->vendor &&
         def->device == adapter->device && !strcmp(def->device_type, adapter->device_type) &&
         !strcmp(def->name, adapter->name) && !strcmp(def->driver, adapter->driver) &&
         !strcmp(def->driver_info, adapter->driver_info);
}

bool kiln_is_certified(const KilnKernel *kernel, const KilnAdapter *adapter) {
  for (int32_t i = 0; adapter && kiln_is_readable(kernel) && i < kernel->certificate_count; i++)
    if (is_for(&kernel->certificates[i], adapter)) return true;
  return false;
}
