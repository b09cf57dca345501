// Opens the device that a command's options ask for, and lists those that the machine has.
#ifndef KILN_TOOLS_COMMON_DEVICES_H
#define KILN_TOOLS_COMMON_DEVICES_H

#include "tools/common/json.h"
#include "tools/common/options.h"

KilnOptions context_options(KilnBackend backend, const Options *options);
// Returns NULL after reporting an error.
KilnContext *open_context(KilnBackend backend, const Options *options);
json_t *adapter_json(const KilnAdapter *adapter);
bool list_devices(Arena *arena, const Options *options);

#endif
