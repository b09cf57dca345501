// Chooses the device and the variant that a kernel runs on, and supplies the half of a plan's queue
// that is the same on every device: reserving pools, and reporting failed checks.

#include "runtime/context.h"
#include <inttypes.h>
#include <string.h>

KilnStatus kiln_buffer_reserve(KilnDevice *device, KilnBuffer *buffer, int64_t bytes) {
  if (bytes <= buffer->bytes) return KILN_OK;
  kiln_buffer_release(device, buffer);
  uint64_t address;
  KilnStatus status = device->driver->allocate(device, bytes, &address);
  if (!status) *buffer = (KilnBuffer){address, bytes};
  return status;
}

void kiln_buffer_release(KilnDevice *device, KilnBuffer *buffer) {
  if (buffer->bytes) device->driver->release(device, buffer->address);
  *buffer = (KilnBuffer){0};
}

static int32_t reserve_pool(KilnQueue *queue, int32_t pool, int64_t bytes, uint64_t *address) {
  KilnProgram *program = (KilnProgram *)queue;
  KilnBuffer *buffer = &program->pools[pool];
  if (bytes < 0)
    return kiln_fail(program->device->context, KILN_OUT_OF_MEMORY,
                     "out of memory: the size of the kernel's temporaries overflows");
  if (bytes > buffer->bytes) {
    program->pool_moves++;
    KilnStatus status = kiln_buffer_reserve(program->device, buffer, bytes);
    if (status) return status;
  }
  *address = buffer->address;
  return KILN_OK;
}

static KilnStatus report_site(KilnProgram *program, uint32_t number, const int64_t *values,
                              int value_count) {
  KilnContext *context = program->device->context;
  if (number >= (uint32_t)program->variant->site_count)
    return kiln_fail(context, KILN_FAULT, "the kernel failed at an unknown place, %u", number);
  const KilnSiteDef *site = &program->variant->sites[number];
  KilnMessage message;
  kiln_message_set(&message, "%s:%d:%d: ", site->file, site->line, site->column);
  const char *rest = site->message, *hole;
  for (int i = 0; i < value_count && (hole = strstr(rest, "{}")); i++, rest = hole + 2)
    kiln_message_add(&message, "%.*s%" PRId64, (int)(hole - rest), rest, values[i]);
  return kiln_fail(context, KILN_FAULT, "%s%s", message.text, rest);
}

KilnStatus kiln_fail_at(KilnProgram *program, uint32_t site) {
  return report_site(program, site, NULL, 0);
}

static int32_t fail_requirement(KilnQueue *queue, int32_t site, int64_t a, int64_t b) {
  return report_site((KilnProgram *)queue, (uint32_t)site, (int64_t[]){a, b}, 2);
}

// A certified Vulkan megakernel that has `dispatch` code behind it is only for its own adapters.
static bool is_passed_over(const KilnDevice *device, const KilnKernel *kernel, int32_t number) {
  const KilnVariantDef *variant = &kernel->variants[number];
  if (variant->backend != KILN_ABI_VULKAN || variant->route == KILN_ABI_DISPATCH ||
      !kernel->certificate_count || kiln_is_certified(kernel, &device->adapter))
    return false;
  while (++variant < kernel->variants + kernel->variant_count)
    if (variant->backend == KILN_ABI_VULKAN && variant->route == KILN_ABI_DISPATCH) return true;
  return false;
}

// Loads the first of the kernel's variants that the device can run.
static KilnStatus load_on(KilnDevice *device, const KilnKernel *kernel, KilnProgram **out) {
  KilnStatus status = KILN_UNSUPPORTED;
  for (int32_t i = 0; i < kernel->variant_count && status == KILN_UNSUPPORTED; i++) {
    const KilnVariantDef *variant = &kernel->variants[i];
    if (kiln_variant_backend(variant) != device->driver->backend) continue;
    if (is_passed_over(device, kernel, i)) continue;
    status = device->driver->load(device, variant, out);
    if (status) continue;
    KilnProgram *program = *out;
    program->queue.reserve = reserve_pool;
    program->queue.fail = fail_requirement;
    program->device = device;
    program->variant = variant;
  }
  return status;
}

static const char NO_FALLBACK[] = "it is marked requires_gpu_native, so there is no CPU fallback";

static KilnStatus load_asked(KilnContext *context, const KilnKernel *kernel, KilnProgram **out) {
  KilnBackend backend = context->options.backend;
  const char *target = kiln_backend_name(backend);
  if (backend == KILN_BACKEND_CPU && kernel->requires_gpu_native)
    return kiln_fail(context, KILN_UNSUPPORTED, "%s", NO_FALLBACK);
  if (!kiln_first_variant(kernel, backend))
    return kiln_fail(context, KILN_UNSUPPORTED,
                     "it has no code for %s: compile it with '--target %s'", target, target);
  KilnDevice *device;
  KilnStatus status = kiln_open_device(context, backend, &device);
  return status ? status : load_on(device, kernel, out);
}

// A GPU API that is emulated on the CPU is slower than the CPU's own code, and is not a GPU.
static const struct {
  KilnBackend backend;
  bool on_cpu;
} preferences[] = {
    {KILN_BACKEND_CUDA, false},
    {KILN_BACKEND_VULKAN, false},
    {KILN_BACKEND_CPU, true},
    {KILN_BACKEND_VULKAN, true},
};

static KilnStatus load_best(KilnContext *context, const KilnKernel *kernel, KilnProgram **out) {
  KilnMessage reasons;
  reasons.text[0] = '\0';
  KilnStatus verdict = KILN_UNAVAILABLE;
  bool refused[BACKEND_SLOTS] = {false};
  for (size_t i = 0; i < sizeof preferences / sizeof *preferences; i++) {
    KilnBackend backend = preferences[i].backend;
    if (preferences[i].on_cpu && kernel->requires_gpu_native) break;
    if (refused[backend] || !kiln_first_variant(kernel, backend)) continue;
    KilnDevice *device;
    KilnStatus status = kiln_open_device(context, backend, &device);
    if (status == KILN_OUT_OF_MEMORY) return status;
    if (!status) {
      if ((strcmp(device->adapter.device_type, "cpu") == 0) != preferences[i].on_cpu) continue;
      status = load_on(device, kernel, out);
      if (status != KILN_UNSUPPORTED) return status;
      verdict = status;
    }
    refused[backend] = true;
    kiln_message_add(&reasons, "%s%s", *reasons.text ? "; " : "", context->message.text);
  }
  if (!*reasons.text) kiln_message_add(&reasons, "there is no GPU that it has code for");
  if (kernel->requires_gpu_native) kiln_message_add(&reasons, "; %s", NO_FALLBACK);
  return kiln_fail(context, verdict, "%s", reasons.text);
}

KilnStatus kiln_program_load(KilnContext *context, const KilnKernel *kernel,
                             const DLTensor *const *args, KilnProgram **out) {
  KilnStatus status = context->check_license ? context->check_license(context, kernel) : KILN_OK;
  KilnBackend cheapest = status ? KILN_BACKEND_BEST : kiln_cheapest_backend(context, kernel, args);
  if (cheapest && !load_on(context->devices[cheapest], kernel, out)) return KILN_OK;
  if (!status) status = (context->options.backend ? load_asked : load_best)(context, kernel, out);
  if (!status) return KILN_OK;
  KilnMessage reason = context->message;
  return kiln_fail(context, status, "cannot run kernel '%s': %s", kernel->name, reason.text);
}

void kiln_program_settle(KilnProgram *program) {
  KilnContext *context = program->device->context;
  context->keep_message = true;
  program->device->driver->wait(program);
  context->keep_message = false;
}

void kiln_program_unload(KilnProgram *program) {
  kiln_descriptors_release(program);
  for (int pool = 0; pool < KILN_POOL_COUNT; pool++)
    kiln_buffer_release(program->device, &program->pools[pool]);
  program->device->driver->unload(program);
}
