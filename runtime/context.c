// Contexts: their options, their host memory, and the adapters that they list and open.

#include "runtime/context.h"
#include <stdlib.h>
#include <string.h>

enum { MAX_THREADS = 1024, HOST_ALIGNMENT = 64 };

static const KilnDriver *const drivers[BACKEND_SLOTS] = {
    [KILN_BACKEND_CPU] = &kiln_cpu_driver,
    [KILN_BACKEND_VULKAN] = &kiln_vulkan_driver,
    [KILN_BACKEND_CUDA] = &kiln_cuda_driver,
};

static bool has_allocator(const KilnOptions *options) {
  return options->allocate && options->release;
}

static void *allocate_with(const KilnOptions *options, size_t bytes, size_t alignment) {
  if (bytes > PTRDIFF_MAX - alignment) return NULL;
  size_t rounded = bytes ? (bytes + alignment - 1) & ~(alignment - 1) : alignment;
  if (has_allocator(options)) return options->allocate(options->allocator, rounded, alignment);
  return aligned_alloc(alignment, rounded);
}

void *kiln_host_allocate_aligned(KilnContext *context, size_t bytes, size_t alignment) {
  void *memory = allocate_with(&context->options, bytes, alignment);
  if (!memory)
    kiln_fail(context, KILN_OUT_OF_MEMORY, "out of host memory: cannot allocate %zu bytes", bytes);
  return memory;
}

void *kiln_host_allocate(KilnContext *context, size_t bytes) {
  void *memory = kiln_host_allocate_aligned(context, bytes, HOST_ALIGNMENT);
  return memory ? memset(memory, 0, bytes) : NULL;
}

void kiln_host_release(KilnContext *context, void *memory) {
  if (!memory) return;
  if (has_allocator(&context->options))
    context->options.release(context->options.allocator, memory);
  else
    free(memory);
}

KilnStatus kiln_host_grow(KilnContext *context, void **items, size_t *capacity, size_t bytes) {
  if (bytes <= *capacity) return KILN_OK;
  size_t wanted = bytes > 2 * *capacity ? bytes : 2 * *capacity;
  void *larger = kiln_host_allocate(context, wanted);
  if (!larger) return KILN_OUT_OF_MEMORY;
  if (*items) memcpy(larger, *items, *capacity);
  kiln_host_release(context, *items);
  *items = larger;
  *capacity = wanted;
  return KILN_OK;
}

const KilnOptions *kiln_options(const KilnContext *context) { return &context->options; }

// A program built with a later header may pass a longer struct, if it sets nothing unknown here.
static bool sets_unknown_options(const KilnOptions *options) {
  for (size_t i = sizeof *options; i < options->struct_size; i++)
    if (((const char *)options)[i]) return true;
  return false;
}

static bool is_whole(const KilnOptions *options) { return options->struct_size >= sizeof *options; }

static const char *problem_with(const KilnOptions *options) {
  if (!is_whole(options)) return "'struct_size' is too small: start from KILN_OPTIONS_INIT";
  if (sets_unknown_options(options)) return "one is set that this runtime is too old to know";
  if ((unsigned)options->backend >= BACKEND_SLOTS) return "'backend' is not a KilnBackend";
  if (options->adapter < 0) return "'adapter' is negative";
  if (options->adapter && !options->backend) return "'adapter' needs a 'backend'";
  if (options->threads < 0 || options->threads > MAX_THREADS)
    return "'threads' must be from 1 to 1024, or 0 for the default";
  if (!options->allocate != !options->release) return "give both 'allocate' and 'release'";
  return NULL;
}

KilnStatus kiln_context_create(const KilnOptions *options, KilnContext **out) {
  static const KilnOptions defaults = KILN_OPTIONS_INIT;
  if (!out) return KILN_INVALID_ARGUMENT;
  if (!options) options = &defaults;
  const char *problem = problem_with(options);
  if (!is_whole(options)) options = &defaults;

  KilnContext *context = *out = allocate_with(options, sizeof *context, HOST_ALIGNMENT);
  if (!context) return KILN_OUT_OF_MEMORY;
  *context = (KilnContext){.options = defaults};
  if (problem) {
    context->options.allocate = options->allocate;
    context->options.release = options->release;
    context->options.allocator = options->allocator;
    return kiln_fail(context, KILN_INVALID_ARGUMENT, "bad options: %s", problem);
  }
  context->options = *options;
  KilnDevice *device;
  return options->backend ? kiln_open_device(context, options->backend, &device) : KILN_OK;
}

void kiln_context_destroy(KilnContext *context) {
  if (!context) return;
  for (int backend = KILN_BACKEND_CPU; backend < BACKEND_SLOTS; backend++)
    if (context->devices[backend]) drivers[backend]->close(context->devices[backend]);
  kiln_host_release(context, context->adapters);
  kiln_host_release(context, context->license);
  kiln_host_release(context, context);
}

KilnStatus kiln_open_device(KilnContext *context, KilnBackend backend, KilnDevice **device) {
  if (!context->devices[backend]) {
    int32_t number = backend == context->options.backend ? context->options.adapter : 0;
    KilnDevice *opened;
    KilnStatus status = drivers[backend]->open(context, number, &opened);
    if (status) return status;
    opened->driver = drivers[backend];
    context->devices[backend] = opened;
  }
  *device = context->devices[backend];
  return KILN_OK;
}

KilnStatus kiln_add_adapter(KilnContext *context, const KilnAdapter *adapter) {
  void *items = context->adapters;
  size_t bytes = ((size_t)context->adapter_count + 1) * sizeof *adapter;
  KilnStatus status = kiln_host_grow(context, &items, &context->adapter_capacity, bytes);
  if (status) return status;
  context->adapters = items;
  context->adapters[context->adapter_count++] = *adapter;
  return KILN_OK;
}

static KilnStatus list_adapters(KilnContext *context) {
  context->adapter_count = 0;
  for (int backend = KILN_BACKEND_CPU; backend < BACKEND_SLOTS; backend++) {
    KilnStatus status = drivers[backend]->list(context);
    if (status) return status;
  }
  context->listed = true;
  return KILN_OK;
}

KilnStatus kiln_context_adapter(KilnContext *context, int32_t index, const KilnAdapter **adapter) {
  if (!context) return KILN_INVALID_ARGUMENT;
  if (!adapter) return kiln_fail(context, KILN_INVALID_ARGUMENT, "'adapter' is NULL");
  *adapter = NULL;
  KilnStatus status = context->listed ? KILN_OK : list_adapters(context);
  if (!status && index >= 0 && index < context->adapter_count) *adapter = &context->adapters[index];
  return status;
}
