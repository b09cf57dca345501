#include "tools/store/key.h"

#include "backends/spirv/spirv.h"
#include "tools/common/options.h"
#include <inttypes.h>
#include <string.h>

#define COMPONENT(member, phrase, part)                                                            \
  { #member, phrase, offsetof(Key, member), part }

// Keys are hashed in this order, and stores have a column for each. Any change needs a new schema.
static const KeyComponent COMPONENTS[KEY_COMPONENTS] = {
    COMPONENT(op, "the semantic hash", OF_WORK),
    COMPONENT(dtype, "the element type", OF_WORK),
    COMPONENT(sizes, "the sizes", OF_WORK),
    COMPONENT(schedule, "the schedule", OF_WORK),
    COMPONENT(revision, "the emitted source", OF_WORK),
    COMPONENT(tolerance, "the tolerance", OF_WORK),
    COMPONENT(backend, "the backend", OF_ADAPTER),
    COMPONENT(name, "the adapter's name", OF_ADAPTER),
    COMPONENT(vendor, "the adapter's vendor", OF_ADAPTER),
    COMPONENT(device, "the adapter's device", OF_ADAPTER),
    COMPONENT(device_type, "the adapter's device_type", OF_ADAPTER),
    COMPONENT(driver, "the adapter's driver", OF_ADAPTER),
    COMPONENT(driver_info, "the adapter's driver_info", OF_ADAPTER),
    COMPONENT(kiln, "Kiln's version", OF_TOOLS),
    COMPONENT(llvm, "LLVM's version", OF_TOOLS),
    COMPONENT(spirv_tools, "the version of SPIRV-Tools", OF_TOOLS),
    COMPONENT(vulkan, "Vulkan's version", OF_TOOLS),
    COMPONENT(cuda, "CUDA's version", OF_TOOLS),
};

enum { SHOWN_DIGITS = 12 }; // of a hash

const KeyComponent *key_component(int n) { return &COMPONENTS[n]; }

static const char *component_in(const Key *key, int n) {
  return *(const char *const *)((const char *)key + COMPONENTS[n].offset);
}

bool has_component(const Key *key, int n) { return component_in(key, n); }

const char *get_component(const Key *key, int n) {
  return has_component(key, n) ? component_in(key, n) : "";
}

void set_component(Key *key, int n, const char *text) {
  *(const char **)((char *)key + COMPONENTS[n].offset) = text;
}

// ---- Making keys ----

// A CUDA adapter's `driver_info` is like "CUDA 13.0, sm_90".
static const char *cuda_version(Arena *arena, const char *driver_info) {
  const char *digits = driver_info + strcspn(driver_info, "0123456789");
  return arena_strndup(arena, digits, strspn(digits, "0123456789."));
}

Key key_for_adapter(Arena *arena, const KilnAdapter *adapter) {
  Key key = {.backend = kiln_backend_name(adapter->backend),
             .name = arena_printf(arena, "%s", adapter->name),
             .vendor = arena_printf(arena, "%" PRIu32, adapter->vendor),
             .device = arena_printf(arena, "%" PRIu32, adapter->device),
             .device_type = arena_printf(arena, "%s", adapter->device_type),
             .driver = arena_printf(arena, "%s", adapter->driver),
             .driver_info = arena_printf(arena, "%s", adapter->driver_info),
             .kiln = KILN_VERSION,
             .llvm = arena_printf(arena, "%s", llvm_version().text)};
  if (adapter->backend == KILN_BACKEND_CUDA) key.cuda = cuda_version(arena, adapter->driver_info);
  if (adapter->backend == KILN_BACKEND_VULKAN) {
    key.spirv_tools = spirv_tools_version();
    key.vulkan = spirv_vulkan_version();
  }
  return key;
}

Key key_for_backend(Arena *arena, KilnBackend backend) {
  return key_for_adapter(arena, &(KilnAdapter){.backend = backend, .device_type = ""});
}

bool key_for_reported_adapter(Arena *arena, json_t *reported, Key *key) {
  KilnAdapter adapter = {0};
  const char *backend, *name, *driver, *driver_info;
  json_int_t vendor, device;
  if (json_unpack(reported, "{s:s, s:s, s:s, s:I, s:I, s:s, s:s}", "backend", &backend, "name",
                  &name, "device_type", &adapter.device_type, "vendor", &vendor, "device", &device,
                  "driver", &driver, "driver_info", &driver_info))
    return false;
  adapter.backend = backend_named(backend);
  adapter.vendor = (uint32_t)vendor;
  adapter.device = (uint32_t)device;
  size_t room = sizeof adapter.name;
  if (adapter.backend == KILN_BACKEND_BEST || adapter.vendor != vendor ||
      adapter.device != device || strlen(name) >= room || strlen(driver) >= room ||
      strlen(driver_info) >= room)
    return false;
  snprintf(adapter.name, sizeof adapter.name, "%s", name);
  snprintf(adapter.driver, sizeof adapter.driver, "%s", driver);
  snprintf(adapter.driver_info, sizeof adapter.driver_info, "%s", driver_info);
  *key = key_for_adapter(arena, &adapter);
  return true;
}

Key key_parts(Key key, KeyParts parts) {
  for (int n = 0; n < KEY_COMPONENTS; n++)
    if (!(COMPONENTS[n].part & parts)) set_component(&key, n, NULL);
  return key;
}

void copy_parts(Key *to, const Key *from, KeyParts parts) {
  for (int n = 0; n < KEY_COMPONENTS; n++)
    if (COMPONENTS[n].part & parts) set_component(to, n, get_component(from, n));
}

const char *spell_sizes(Arena *arena, const int64_t *sizes, int count) {
  const char *text = "";
  for (int n = 0; n < count; n++)
    text = arena_printf(arena, "%s%s%" PRId64, text, n ? "," : "", sizes[n]);
  return text;
}

const char *spell_size_class(Arena *arena, const int64_t *sizes, int count) {
  const char *text = "";
  for (int n = 0; n < count; n++) {
    const char *class =
        sizes[n] > 0 ? arena_printf(arena, "2^%d", 63 - __builtin_clzll((uint64_t)sizes[n])) : "0";
    text = arena_printf(arena, "%s%s%s", text, n ? "," : "", class);
  }
  return text;
}

// ---- Comparing keys ----

Digest cache_key(const Key *key) {
  static const char schema = '0' + STORE_SCHEMA_VERSION;
  DigestPart parts[1 + KEY_COMPONENTS] = {{&schema, 1}};
  for (int n = 0; n < KEY_COMPONENTS; n++)
    parts[1 + n] = (DigestPart){get_component(key, n), strlen(get_component(key, n))};
  return digest_of(parts, COUNT_OF(parts));
}

static bool differs(const Key *a, const Key *b, int n, KeyParts parts) {
  return COMPONENTS[n].part & parts && strcmp(get_component(a, n), get_component(b, n)) != 0;
}

int count_differences(const Key *a, const Key *b, KeyParts parts) {
  int count = 0;
  for (int n = 0; n < KEY_COMPONENTS; n++) count += differs(a, b, n, parts);
  return count;
}

static const char *shortened(Arena *arena, const char *text) {
  bool is_hash = strspn(text, "0123456789abcdef") == sizeof(Digest) - 1;
  return is_hash ? arena_printf(arena, "%.*s...", SHOWN_DIGITS, text) : text;
}

const char *describe_differences(Arena *arena, const Key *stored, const Key *wanted,
                                 KeyParts parts) {
  const char *text = NULL;
  for (int n = 0; n < KEY_COMPONENTS; n++) {
    if (!differs(stored, wanted, n, parts)) continue;
    text =
        arena_printf(arena, "%s%s%s changed from '%s' to '%s'", text ? text : "", text ? "; " : "",
                     COMPONENTS[n].phrase, shortened(arena, get_component(stored, n)),
                     shortened(arena, get_component(wanted, n)));
  }
  return text;
}

// ---- JSON ----

json_t *key_json(const Key *key) {
  json_t *object = json_object();
  for (int n = 0; n < KEY_COMPONENTS; n++)
    json_object_set_new(object, COMPONENTS[n].name, json_string(get_component(key, n)));
  return object;
}

const char *key_from_json(json_t *object, Key *key) {
  *key = (Key){0};
  const char *name;
  json_t *member;
  json_object_foreach(object, name, member) {
    int n = 0;
    while (n < KEY_COMPONENTS && strcmp(COMPONENTS[n].name, name) != 0) n++;
    if (n == KEY_COMPONENTS || !json_is_string(member)) return name;
    set_component(key, n, json_string_value(member));
  }
  return NULL;
}
