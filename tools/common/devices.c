#include "tools/common/devices.h"

#include "tools/common/errors.h"

KilnOptions context_options(KilnBackend backend, const Options *options) {
  KilnOptions settings = KILN_OPTIONS_INIT;
  settings.backend = backend;
  settings.adapter = (int32_t)options->adapter;
  settings.threads = (int32_t)options->threads;
  return settings;
}

KilnContext *open_context(KilnBackend backend, const Options *options) {
  KilnOptions settings = context_options(backend, options);
  KilnContext *context;
  if (kiln_context_create(&settings, &context) == KILN_OK) return context;
  fail_with("%s", kiln_context_message(context));
  kiln_context_destroy(context);
  return NULL;
}

json_t *adapter_json(const KilnAdapter *adapter) {
  return json_pack("{s:s, s:i, s:o?, s:s, s:I, s:I, s:o?, s:o?}", "backend",
                   kiln_backend_name(adapter->backend), "number", adapter->number, "name",
                   json_string(adapter->name), "device_type", adapter->device_type, "vendor",
                   (json_int_t)adapter->vendor, "device", (json_int_t)adapter->device, "driver",
                   json_string(adapter->driver), "driver_info", json_string(adapter->driver_info));
}

static void print_adapter(const KilnAdapter *adapter) {
  printf("%-6s %d  %s  [%s", kiln_backend_name(adapter->backend), adapter->number, adapter->name,
         adapter->device_type);
  if (*adapter->driver) printf(", %s", adapter->driver);
  if (*adapter->driver_info) printf(", %s", adapter->driver_info);
  printf("]  vendor 0x%04x, device 0x%04x\n", (unsigned)adapter->vendor, (unsigned)adapter->device);
}

bool list_devices(Arena *arena, const Options *options) {
  KilnContext *context = open_context(KILN_BACKEND_BEST, options);
  if (!context) return false;
  LIST(const KilnAdapter *) adapters = {0};
  const KilnAdapter *adapter;
  KilnStatus status;
  while ((status = kiln_context_adapter(context, adapters.count, &adapter)) == KILN_OK && adapter)
    PUSH(arena, adapters, adapter);

  bool ok = status == KILN_OK || fail_with("%s", kiln_context_message(context));
  if (ok && options->json) {
    json_t *report = new_report(), *list = json_array();
    FOR_EACH (item, adapters) json_array_append_new(list, adapter_json(*item));
    json_object_set_new(report, "adapters", list);
    ok = print_report(report);
  } else if (ok) {
    FOR_EACH (item, adapters) print_adapter(*item);
  }
  kiln_context_destroy(context);
  return ok;
}
