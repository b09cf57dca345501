// Fails each call of the host's allocator, of pthread_create and of a GPU's driver in turn, during
// the tour. The step must give a status, and work as soon as nothing fails. Link with --wrap=dlsym
// and --wrap=pthread_create. Usage: shortages BACKEND
//
// A call is known by its step, its stack, and how often that stack has come up in the step. Each
// try of a step fails one call that has not failed before, and the tour repeats until there is
// none.
//
// Host memory and Vulkan's instances and devices are counted here. The validation layer finds any
// other object that is left in a device, and the emulated CUDA driver counts its own.

#include "test/runtime/Inputs/tour.h"
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <stdatomic.h>

enum { MAX_SITES = 4096, MAX_FRAMES = 64 };

typedef struct {
  uint64_t key;
  int calls, failures; // in this try, and ever
} Site;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; // a ring has a thread
static Site sites[MAX_SITES];
static int site_count, failures, thread_failures, most_failures_of_a_site;
static Step *trying;
static const char *failed; // the function, in this try
static atomic_int live;

static Site *site_of_caller(void) {
  void *frames[MAX_FRAMES];
  uint64_t key = (uintptr_t)trying;
  for (int n = backtrace(frames, MAX_FRAMES); n--;) key = key * 1000003 + (uintptr_t)frames[n];
  Site *site = sites;
  while (site < sites + site_count && site->key != key) site++;
  if (site == sites + site_count) REQUIRE(++site_count < MAX_SITES), site->key = key;
  return site;
}

static bool fails(const char *function) {
  pthread_mutex_lock(&lock);
  Site *site = site_of_caller();
  bool is_due =
      ++site->calls > site->failures && site->failures < most_failures_of_a_site && !failed;
  if (is_due) site->failures++, failures++, failed = function;
  thread_failures += is_due && !strcmp(function, "pthread_create");
  pthread_mutex_unlock(&lock);
  return is_due;
}

// ---- The host ----

static void *allocate(void *unused, size_t bytes, size_t alignment) {
  (void)unused;
  if (fails("allocate")) return NULL;
  live++;
  return memset(aligned_alloc(alignment, bytes), 0xa5, bytes);
}

static void release(void *unused, void *memory) {
  (void)unused;
  live--;
  free(memory);
}

typedef void *Routine(void *);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, Routine *, void *);

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *how, Routine *run, void *arg) {
  return fails("pthread_create") ? EAGAIN : __real_pthread_create(thread, how, run, arg);
}

// ---- The drivers ----

// Every argument of these functions is a pointer or an integer, so one signature serves for all.
typedef intptr_t Word;
#define WORDS Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k
#define PASS_ON(name) real_##name(a, b, c, d, e, f, g, h, i, j, k)

enum { NEVER = 0, VK_NO_MEMORY = -1, CUDA_NO_MEMORY = 2 };

// A function, how it may fail, and what it adds to the count of live objects.
// clang-format off
#define FUNCTIONS(X) \
  X(vkCreateInstance, VK_NO_MEMORY, 1) X(vkDestroyInstance, NEVER, -1) \
  X(vkCreateDevice, VK_NO_MEMORY, 1) X(vkDestroyDevice, NEVER, -1) \
  VK(X, EnumeratePhysicalDevices) VK(X, EnumerateDeviceExtensionProperties) \
  VK(X, GetPhysicalDeviceCooperativeMatrixPropertiesKHR) VK(X, DeviceWaitIdle) \
  VK(X, QueueSubmit) VK(X, CreateSemaphore) VK(X, WaitSemaphores) VK(X, CreateBuffer) \
  VK(X, AllocateMemory) VK(X, BindBufferMemory) VK(X, MapMemory) VK(X, CreateShaderModule) \
  VK(X, CreatePipelineLayout) VK(X, CreateComputePipelines) VK(X, CreateCommandPool) \
  VK(X, AllocateCommandBuffers) VK(X, ResetCommandBuffer) VK(X, BeginCommandBuffer) \
  VK(X, EndCommandBuffer) CU(X, DevicePrimaryCtxRetain) CU(X, MemAlloc_v2) CU(X, MemHostAlloc) \
  CU(X, MemHostGetDevicePointer_v2) CU(X, MemcpyHtoDAsync_v2) CU(X, MemcpyDtoHAsync_v2) \
  CU(X, ModuleLoadDataEx) CU(X, ModuleGetFunction) CU(X, FuncSetAttribute) CU(X, StreamCreate) \
  CU(X, LaunchKernel) CU(X, LaunchCooperativeKernel)
// clang-format on
#define VK(X, name) X(vk##name, VK_NO_MEMORY, 0)
#define CU(X, name) X(cu##name, CUDA_NO_MEMORY, 0)

#define WRAPPER(name, error, objects)                                                              \
  static int (*real_##name)(WORDS);                                                                \
  static int wrap_##name(WORDS) {                                                                  \
    if ((error) != NEVER && fails(#name)) return error;                                            \
    int result = PASS_ON(name);                                                                    \
    if ((error) == NEVER || !result) live += (objects);                                            \
    return result;                                                                                 \
  }
FUNCTIONS(WRAPPER)

typedef void *Finder(void *where, const char *name);
Finder __real_dlsym;
static Finder *real_vkGetInstanceProcAddr, *real_vkGetDeviceProcAddr;
static Finder wrap_vkGetInstanceProcAddr, wrap_vkGetDeviceProcAddr;

static void *intercept(const char *wanted, void *real) {
#define MATCH(name, ...)                                                                           \
  if (real && !strcmp(wanted, #name)) return real_##name = real, wrap_##name;
  FUNCTIONS(MATCH)
  MATCH(vkGetInstanceProcAddr, )
  MATCH(vkGetDeviceProcAddr, )
  return real;
}

static void *wrap_vkGetInstanceProcAddr(void *instance, const char *name) {
  return intercept(name, real_vkGetInstanceProcAddr(instance, name));
}

static void *wrap_vkGetDeviceProcAddr(void *device, const char *name) {
  return intercept(name, real_vkGetDeviceProcAddr(device, name));
}

void *__wrap_dlsym(void *library, const char *name) {
  return intercept(name, __real_dlsym(library, name));
}

// ---- The tour ----

static void expect(const Tour *t, bool holds, const char *problem) {
  if (holds) return;
  fprintf(stderr, "at failure %d (%s), %s: %s\n", failures, failed ? failed : "none", problem,
          kiln_context_message(t->context));
  abort();
}

// A ring ends if its device refuses work. After any other failure it must go on.
static bool may_end_a_ring(const char *function) {
  return strstr("vkQueueSubmit vkWaitSemaphores vkResetCommandBuffer vkBeginCommandBuffer "
                "vkEndCommandBuffer cuLaunchKernel",
                function);
}

static KilnStatus try_step(Tour *t, Step *step) {
  pthread_mutex_lock(&lock);
  for (int n = 0; n < site_count; n++) sites[n].calls = 0;
  trying = step, failed = NULL;
  pthread_mutex_unlock(&lock);
  KilnStatus status = step(t);
  const char *message = kiln_context_message(t->context);
  expect(t, !status || status == KILN_OUT_OF_MEMORY, "the status is another");
  expect(t, !status || strstr(message, "memory") || strstr(message, "thread"), "it says another");
  return status;
}

static void survive(Tour *t, Step *const *steps) {
  bool may_have_ended = false;
  for (Step *const *step = steps; *step;) {
    KilnStatus status = try_step(t, *step);
    if (failed || !status) may_have_ended = t->ring && failed && may_end_a_ring(failed);
    if (!status) step++;
    if (!status || failed) continue;
    expect(t, may_have_ended, "a step fails for no reason");
    try_step(t, tidy_up);
    step = steps, may_have_ended = false;
  }
  try_step(t, tidy_up);
}

int main(int argc, char **argv) {
  Tour *t = new_tour(argv[argc - 1]);
  KilnBackend backend = t->options.backend;
  t->options.allocate = allocate, t->options.release = release;
  most_failures_of_a_site = backend == KILN_BACKEND_VULKAN ? 2 : 16; // lavapipe is slow
  // The emulated driver has no graphs, and the runtime builds none on a stream that it captures.
  void *cuda = backend == KILN_BACKEND_CUDA ? __real_dlsym(NULL, "cuStreamCreate") : NULL;
  if (cuda) ((int (*)(void **, unsigned))cuda)(&t->options.cuda_stream, 1);
  for (int before = -1; before < failures;) {
    before = failures;
    survive(t, OPENING);
    survive(t, LAUNCHING);
    survive(t, MESSAGING);
    kiln_context_destroy(t->context);
    t->context = NULL;
    REQUIRE(!live);
  }
  printf("%d calls failed, at %d sites\n", failures, site_count);
  REQUIRE(failures > 30 && (backend != KILN_BACKEND_CPU || thread_failures >= 3));
  if (cuda) ((int (*)(void *))__real_dlsym(NULL, "cuStreamDestroy_v2"))(t->options.cuda_stream);
  free(t);
  return 0;
}
