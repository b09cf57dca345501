// Opens the Vulkan loader, and lists its adapters, best first. The loader is found at run time, so
// a program that can use Vulkan also starts on a machine without it.
#include "runtime/vulkan/device.h"
#include <dlfcn.h>
#include <stdio.h>

#define LOADER "libvulkan.so.1"

enum { MAX_ADAPTERS = 64 };

static const struct {
  const char *name;
  int rank; // higher is better
} device_types[] = {
    [VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU] = {"discrete_gpu", 4},
    [VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU] = {"integrated_gpu", 3},
    [VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU] = {"virtual_gpu", 2},
    [VK_PHYSICAL_DEVICE_TYPE_OTHER] = {"other", 1},
    [VK_PHYSICAL_DEVICE_TYPE_CPU] = {"cpu", 0},
};

typedef struct {
  Physical *items;
  int32_t count;
  const char *why_none;
} Adapters;

KilnStatus kiln_vk_status(KilnContext *context, VkResult result, const char *call) {
  switch (result) {
  case VK_SUCCESS:
  case VK_INCOMPLETE: return KILN_OK;
  case VK_ERROR_OUT_OF_HOST_MEMORY:
    return kiln_fail(context, KILN_OUT_OF_MEMORY, "out of host memory in %s", call);
  case VK_ERROR_OUT_OF_DEVICE_MEMORY:
  case VK_ERROR_TOO_MANY_OBJECTS:
    return kiln_fail(context, KILN_OUT_OF_MEMORY, "out of device memory in %s", call);
  case VK_ERROR_DEVICE_LOST:
    return kiln_fail(context, KILN_DEVICE_LOST, "the Vulkan device was lost, in %s", call);
  default: return kiln_fail(context, KILN_DEVICE_ERROR, "%s failed with VkResult %d", call, result);
  }
}

// Leaves the instance null, and says why, if the machine has no Vulkan.
static KilnStatus load_api(KilnContext *context, Api *api, const char **why_none) {
  *why_none = "the Vulkan loader, " LOADER ", is not installed";
  api->library = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL);
  if (!api->library) return KILN_OK;
  PFN_vkGetInstanceProcAddr find =
      (PFN_vkGetInstanceProcAddr)dlsym(api->library, "vkGetInstanceProcAddr");
  if (!find) return KILN_OK;

  *why_none = "no installed Vulkan driver has a device";
  VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                   .pEngineName = "Kiln",
                                   .apiVersion = VK_API_VERSION_1_2};
  VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                               .pApplicationInfo = &application};
  VkInstance instance = VK_NULL_HANDLE;
  VkResult result = ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, &instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER || result == VK_ERROR_INITIALIZATION_FAILED)
    return KILN_OK;
  TRY(kiln_vk_status(context, result, "vkCreateInstance"));

  api->instance = instance;
#define INSTANCE(name) api->name = (PFN_vk##name)find(instance, "vk" #name);
#define DEVICE(name)
#include "runtime/vulkan/functions.def"
#undef INSTANCE
#undef DEVICE
  api->list_matrix_shapes =
      (ListMatrixShapes)find(instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
  return KILN_OK;
}

void kiln_vk_unload_api(Api *api) {
  if (api->instance) api->DestroyInstance(api->instance, NULL);
  if (api->library) dlclose(api->library);
}

static VkPhysicalDeviceType type_of(const Physical *physical) {
  VkPhysicalDeviceType type = physical->core.properties.deviceType;
  return type <= VK_PHYSICAL_DEVICE_TYPE_CPU ? type : VK_PHYSICAL_DEVICE_TYPE_OTHER;
}

// One that Kiln can use comes first, then the better type, then the newer version of Vulkan.
static uint64_t merit(const Physical *physical) {
  uint64_t usable = !kiln_vk_missing(physical, 0);
  uint64_t rank = (uint64_t)device_types[type_of(physical)].rank;
  return usable << 40 | rank << 32 | physical->core.properties.apiVersion;
}

// NVIDIA's driver 580 stops working once a process has loaded it some 30 times, which the loader
// does for each instance. So whichever of its two libraries is loaded stays until the process ends.
static void keep_nvidia_loaded(void) {
  const char *const names[] = {"libGLX_nvidia.so.0", "libEGL_nvidia.so.0"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    void *library = dlopen(names[i], RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    if (library) dlclose(library);
  }
}

// The caller releases the items, and unloads the API, even after a failure.
static KilnStatus find_adapters(KilnContext *context, Api *api, Adapters *adapters) {
  TRY(load_api(context, api, &adapters->why_none));
  if (!api->instance) return KILN_OK;
  VkPhysicalDevice handles[MAX_ADAPTERS];
  uint32_t count = MAX_ADAPTERS;
  VkResult result = api->EnumeratePhysicalDevices(api->instance, &count, handles);
  if (result == VK_ERROR_INITIALIZATION_FAILED) return KILN_OK; // drivers, but no hardware for them
  TRY(kiln_vk_status(context, result, "vkEnumeratePhysicalDevices"));
  if (!count) return KILN_OK;

  adapters->items = kiln_host_allocate(context, count * sizeof(Physical));
  if (!adapters->items) return KILN_OUT_OF_MEMORY;
  for (uint32_t i = 0; i < count; i++) {
    Physical physical;
    TRY(kiln_vk_describe(context, api, handles[i], &physical));
    if (physical.v12.driverID == VK_DRIVER_ID_NVIDIA_PROPRIETARY) keep_nvidia_loaded();
    int32_t place = adapters->count++;
    for (; place > 0 && merit(&adapters->items[place - 1]) < merit(&physical); place--)
      adapters->items[place] = adapters->items[place - 1];
    adapters->items[place] = physical;
  }
  return KILN_OK;
}

static KilnAdapter adapter_of(const Physical *physical, int32_t number) {
  const VkPhysicalDeviceProperties *properties = &physical->core.properties;
  KilnAdapter adapter = {.backend = KILN_BACKEND_VULKAN,
                         .number = number,
                         .vendor = properties->vendorID,
                         .device = properties->deviceID,
                         .device_type = device_types[type_of(physical)].name};
  snprintf(adapter.name, sizeof adapter.name, "%s", properties->deviceName);
  snprintf(adapter.driver, sizeof adapter.driver, "%s", physical->v12.driverName);
  snprintf(adapter.driver_info, sizeof adapter.driver_info, "%s", physical->v12.driverInfo);
  return adapter;
}

KilnStatus kiln_vk_list(KilnContext *context) {
  Api api = {0};
  Adapters adapters = {0};
  KilnStatus status = find_adapters(context, &api, &adapters);
  for (int32_t i = 0; status == KILN_OK && i < adapters.count; i++) {
    KilnAdapter adapter = adapter_of(&adapters.items[i], i + 1);
    status = kiln_add_adapter(context, &adapter);
  }
  kiln_host_release(context, adapters.items);
  kiln_vk_unload_api(&api);
  return status;
}

static KilnStatus choose_adapter(Device *device, const Adapters *adapters, int32_t number) {
  KilnContext *context = device->base.context;
  if (!adapters->count)
    return kiln_fail(context, KILN_UNAVAILABLE, "no Vulkan device: %s", adapters->why_none);
  if (number < 1 || number > adapters->count)
    return kiln_fail(context, KILN_UNAVAILABLE, "no Vulkan device number %d: this machine has %d",
                     number, adapters->count);
  device->physical = adapters->items[number - 1];
  device->base.adapter = adapter_of(&device->physical, number);
  const char *missing = kiln_vk_missing(&device->physical, 0);
  if (missing)
    return kiln_fail(context, KILN_UNAVAILABLE, "the Vulkan device '%s' lacks %s",
                     device->base.adapter.name, missing);
  return KILN_OK;
}

KilnStatus kiln_vk_find_adapter(Device *device, int32_t number) {
  Adapters adapters = {0};
  KilnStatus status = find_adapters(device->base.context, &device->api, &adapters);
  if (status == KILN_OK) status = choose_adapter(device, &adapters, number ? number : 1);
  kiln_host_release(device->base.context, adapters.items);
  return status;
}
