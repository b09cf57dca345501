// Makes a launch that strays outside its memory fail.
//
// On a CPU the kernel runs with every tensor, and all the runtime's memory, just after pages that
// cannot be touched; and then, on another number of threads, just before such pages. Inputs are
// read-only, new memory holds NaN, and the two runs must give the same bits. On a GPU each tensor
// lies between margins of NaN, which must not change. Either way the last instance is launched
// twice, so that what one launch leaves behind is tested too.

#include "runtime/driver.h"
#include "test/fuzz/wrap.h"
#include "tools/common/errors.h"
#include "tools/common/launcher.h"
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { POISON = 0xff, GUARD_BYTES = 1 << 20, MARGIN_BYTES = 1024 };

WRAP(launch_and_wait);
WRAP(kiln_tensor_allocate);
WRAP(kiln_tensor_free);

static void require(bool holds, const char *problem) {
  if (holds) return;
  fail_with("%s", problem);
  abort();
}

// ---- Host memory: a page that holds the mapping's length, a guard, the data, and a guard ----

static size_t page_bytes(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static char *page_of(void *memory) { return (char *)memory - (uintptr_t)memory % page_bytes(); }

static void *allocate_guarded(void *is_at_end, size_t bytes, size_t alignment) {
  (void)alignment; // it divides `bytes`
  size_t page = page_bytes(), room = (bytes + page - 1) / page * page;
  size_t length = page + GUARD_BYTES + room + GUARD_BYTES;
  char *start = mmap(NULL, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) return NULL;
  char *data = start + page + GUARD_BYTES;
  require(!mprotect(start, page, PROT_READ | PROT_WRITE) &&
              !mprotect(data, room, PROT_READ | PROT_WRITE),
          "cannot open guarded memory");
  memcpy(start, &length, sizeof length);
  memset(data, POISON, room);
  return data + (*(bool *)is_at_end ? room - bytes : 0);
}

static void release_guarded(void *is_at_end, void *memory) {
  (void)is_at_end;
  char *start = page_of(memory) - GUARD_BYTES - page_bytes();
  size_t length;
  memcpy(&length, start, sizeof length);
  munmap(start, length);
}

// ---- Launching ----

static DLTensor *guarded_tensors(const Launcher *launcher, bool is_at_end) {
  DLTensor *tensors = NEW(launcher->arena, DLTensor, launcher->kernel->param_count);
  for (int n = 0; n < launcher->kernel->param_count; n++) {
    Array *array = &launcher->values->arrays[n];
    size_t bytes = array_bytes(array);
    char *data = allocate_guarded(&is_at_end, bytes, 1);
    require(data, "cannot map guarded memory");
    memcpy(data, array->data, bytes);
    if (!is_output(&launcher->kernel->params[n]))
      mprotect(page_of(data), (size_t)(data - page_of(data)) + bytes, PROT_READ);
    tensors[n] = tensor_of(array);
    tensors[n].data = data;
  }
  return tensors;
}

static void copy_outputs(const Launcher *launcher, DLTensor *tensors, bool is_to_arrays) {
  for (int n = 0; n < launcher->kernel->param_count; n++) {
    Array *array = &launcher->values->arrays[n];
    if (!is_output(&launcher->kernel->params[n])) continue;
    memcpy(is_to_arrays ? array->data : tensors[n].data,
           is_to_arrays ? tensors[n].data : array->data, array_bytes(array));
  }
}

static bool run_guarded(const Launcher *launcher, DLTensor *tensors, bool is_at_end, int threads) {
  KilnOptions options = KILN_OPTIONS_INIT;
  options.backend = KILN_BACKEND_CPU;
  options.threads = threads;
  options.allocate = allocate_guarded;
  options.release = release_guarded;
  options.allocator = &is_at_end;
  int count = launcher->kernel->param_count;
  const DLTensor **args = NEW(launcher->arena, const DLTensor *, count);
  for (int n = 0; n < count; n++) args[n] = &tensors[n];

  KilnContext *context;
  KilnInstance *instance = NULL;
  bool ok = !kiln_context_create(&options, &context) &&
            !kiln_instance_create(context, launcher->kernel, args, count, &instance);
  for (int launch = 0; ok && launch < (is_at_end ? 2 : 1); launch++) {
    copy_outputs(launcher, tensors, false);
    ok = !kiln_instance_launch(instance, args, count);
  }
  if (!ok) fail_with("%s", kiln_context_message(context));
  kiln_instance_destroy(instance);
  kiln_context_destroy(context);
  return ok;
}

static bool have_same_bits(const Launcher *launcher, const DLTensor *a, const DLTensor *b) {
  for (int n = 0; n < launcher->kernel->param_count; n++) {
    const Array *array = &launcher->values->arrays[n];
    if (memcmp(a[n].data, b[n].data, array_bytes(array)) != 0)
      return fail_with("'%s' depends on the threads, the addresses or an earlier launch",
                       array->name);
  }
  return true;
}

static bool launch_on_cpu(Launcher *launcher) {
  int threads = kiln_options(launcher->context)->threads;
  DLTensor *first = guarded_tensors(launcher, false), *second = guarded_tensors(launcher, true);
  bool ok = run_guarded(launcher, first, false, threads == 1 ? 2 : 1) &&
            run_guarded(launcher, second, true, threads) && have_same_bits(launcher, first, second);
  copy_outputs(launcher, second, true);
  for (int n = 0; n < launcher->kernel->param_count; n++) {
    release_guarded(NULL, first[n].data);
    release_guarded(NULL, second[n].data);
  }
  return ok;
}

// The host's arrays still hold what the device's did before the first launch.
static bool upload_outputs(const Launcher *launcher) {
  for (int n = 0; n < launcher->kernel->param_count; n++) {
    const Array *array = &launcher->values->arrays[n];
    if (is_output(&launcher->kernel->params[n]) &&
        kiln_tensor_upload(launcher->context, &launcher->tensors[n], array->data,
                           array_bytes(array)))
      return fail_with("%s", kiln_context_message(launcher->context));
  }
  return true;
}

bool WRAPPER(launch_and_wait)(Launcher *launcher, int count) {
  if (!launcher->instance) return REAL(launch_and_wait)(launcher, count);
  if (!launches_on_gpu(launcher)) return launch_on_cpu(launcher);
  return REAL(launch_and_wait)(launcher, count) && upload_outputs(launcher) &&
         REAL(launch_and_wait)(launcher, count);
}

// ---- Device memory ----

static int64_t bytes_of(const DLTensor *tensor) {
  int64_t bytes = tensor->dtype.bits / 8;
  for (int axis = 0; axis < tensor->ndim; axis++) bytes *= tensor->shape[axis];
  return bytes;
}

// The bytes of the tensor and its margins.
static DLTensor with_margins(const DLTensor *tensor, int64_t *length) {
  *length = (int64_t)tensor->byte_offset + bytes_of(tensor) + MARGIN_BYTES;
  return (DLTensor){tensor->data, tensor->device, 1, {kDLUInt, 8, 1}, length};
}

// Some tensors, chosen by their size, are aligned only to their elements.
KilnStatus WRAPPER(kiln_tensor_allocate)(KilnContext *context, KilnBackend backend,
                                         DLTensor *tensor) {
  tensor->byte_offset = MARGIN_BYTES + (bytes_of(tensor) % 7 == 1 ? tensor->dtype.bits / 8 : 0);
  int64_t length;
  DLTensor whole = with_margins(tensor, &length);
  KilnStatus status = REAL(kiln_tensor_allocate)(context, backend, &whole);
  if (status) return status;
  tensor->data = whole.data;
  tensor->device = whole.device;
  void *bytes = malloc((size_t)length);
  require(bytes, "there is no memory for a tensor's margins");
  memset(bytes, POISON, (size_t)length);
  status = kiln_tensor_upload(context, &whole, bytes, (size_t)length);
  free(bytes);
  return status;
}

void WRAPPER(kiln_tensor_free)(KilnContext *context, DLTensor *tensor) {
  int64_t length, start = (int64_t)tensor->byte_offset, end = start + bytes_of(tensor);
  DLTensor whole = with_margins(tensor, &length);
  uint8_t *bytes = malloc((size_t)length);
  if (bytes && !kiln_tensor_download(context, &whole, bytes, (size_t)length))
    for (int64_t at = 0; at < length; at++)
      require(bytes[at] == POISON || (at >= start && at < end), "a launch wrote outside a tensor");
  free(bytes);
  REAL(kiln_tensor_free)(context, &whole);
}
