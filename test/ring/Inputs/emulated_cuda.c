// A stand-in for libcuda.so.1 that runs the compiler's real GPU code, built for this machine by
// to_host.sed and linked in. A stream is a thread, so a resident kernel runs beside the host. A
// block's threads are fibers, which take turns from barrier to barrier, forwards and backwards at
// random, so that a missing barrier gives a wrong result. Blocks run one after another.

#include "runtime/cuda/api.h"
#include <assert.h>
#include <dlfcn.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MAX_THREADS = 256, MAX_PARAMS = 24, STACK_BYTES = 32 << 10, SHARED_BYTES = 48 << 10 };

// ---- A block ----

struct CUfunc_st {
  void (*entry)();
  int params;
  struct CUfunc_st *next;
};

// A launch, or without an entry, a copy.
typedef struct Work {
  void (*entry)();
  unsigned blocks, threads;
  uint64_t params[MAX_PARAMS];
  void *to;
  const void *from;
  size_t bytes;
  struct Work *next;
} Work;

typedef struct {
  const Work *work;
  unsigned block, thread, running, seed;
  void *scheduler, *fibers[MAX_THREADS]; // saved stack pointers
  int32_t shuffled[MAX_THREADS];
  _Alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
} Block;

static _Thread_local Block *block;
_Thread_local _Alignas(16) char kiln_shared[SHARED_BYTES];

enum { SAVED_REGISTERS = 6 };
void switch_stacks(void **save, void *resume);
__asm__(".text\nswitch_stacks:\n"
        "push %rbx; push %rbp; push %r12; push %r13; push %r14; push %r15\n"
        "mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbp; pop %rbx; ret");

#define GPU(type, name, spelling, ...)                                                             \
  type name(__VA_ARGS__) __asm__("gpu." spelling);                                                 \
  type name(__VA_ARGS__)

GPU(void, barrier, "barrier.cta.sync.aligned.all", int number) {
  assert(!number);
  switch_stacks(&block->fibers[block->thread], block->scheduler);
}

GPU(int32_t, shuffle, "shfl.sync.bfly.i32", int mask, int32_t value, int distance, int last) {
  assert(mask == -1 && last == 31);
  block->shuffled[block->thread] = value;
  barrier(0);
  value = block->shuffled[block->thread ^ (unsigned)distance];
  barrier(0);
  return value;
}

// The host may need this core to write what the kernel is polling for.
GPU(int64_t, timer, "read.ptx.sreg.globaltimer", void) {
  struct timespec now;
  if (!block->thread) sched_yield();
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

GPU(unsigned, thread_number, "read.ptx.sreg.tid.x", void) { return block->thread; }
GPU(unsigned, block_number, "read.ptx.sreg.ctaid.x", void) { return block->block; }
GPU(unsigned, block_count, "read.ptx.sreg.nctaid.x", void) { return block->work->blocks; }
GPU(float, divide, "div.full", float a, float b) { return a / b; }
GPU(float, root, "sqrt.approx.f", float x) { return sqrtf(x); }
GPU(float, inverse_root, "rsqrt.approx.ftz.f", float x) { return 1 / sqrtf(x); }
GPU(float, inverse, "rcp.approx.ftz.f", float x) { return 1 / x; }
GPU(float, power_of_two, "ex2.approx.ftz.f32", float x) { return exp2f(x); }

static void run_fiber(void) {
  const uint64_t *p = block->work->params;
  block->work->entry(p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8], p[9], p[10], p[11],
                     p[12], p[13], p[14], p[15], p[16], p[17], p[18], p[19], p[20], p[21], p[22],
                     p[23]);
  block->running--;
  barrier(0);
}

static void run_block(unsigned threads) {
  memset(kiln_shared, 0xa5, sizeof kiln_shared);
  for (unsigned thread = 0; thread < threads; thread++) {
    void **start = (void **)(block->stacks[thread] + STACK_BYTES - 64 * (thread % 64)) - 2;
    *start = (void *)run_fiber;
    block->fibers[thread] = start - SAVED_REGISTERS;
  }
  for (block->running = threads; block->running;) {
    assert(block->running == threads); // or else some have ended, and others wait at a barrier
    bool backwards = rand_r(&block->seed) & 256;
    for (unsigned turn = 0; turn < threads; turn++) {
      block->thread = backwards ? threads - 1 - turn : turn;
      switch_stacks(&block->scheduler, block->fibers[block->thread]);
    }
  }
}

static void perform(const Work *work) {
  if (!work->entry) {
    if (work->bytes) memcpy(work->to, work->from, work->bytes);
    return;
  }
  block->work = work;
  for (block->block = 0; block->block < work->blocks; block->block++) run_block(work->threads);
}

// ---- Streams ----

struct CUstream_st {
  pthread_t thread;
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  Work *first, **end;
  bool is_closed;
};

static _Atomic int live; // handles that have not been released

__attribute__((destructor)) static void check_released(void) { assert(!live); }

static void *acquire(size_t bytes) {
  live++;
  return memset(aligned_alloc(256, (bytes + 255) / 256 * 256), 0xa5, bytes);
}

static CUresult release(void *handle) {
  live--;
  free(handle);
  return CUDA_SUCCESS;
}

static void *serve(void *opaque) {
  CUstream stream = opaque;
  block = calloc(1, sizeof *block);
  pthread_mutex_lock(&stream->mutex);
  while (!stream->is_closed) {
    Work *work = stream->first;
    if (!work) {
      pthread_cond_wait(&stream->changed, &stream->mutex);
      continue;
    }
    pthread_mutex_unlock(&stream->mutex);
    perform(work);
    pthread_mutex_lock(&stream->mutex);
    if (!(stream->first = work->next)) stream->end = &stream->first;
    free(work);
    pthread_cond_broadcast(&stream->changed);
  }
  pthread_mutex_unlock(&stream->mutex);
  free(block);
  return NULL;
}

// The default stream does its work at once.
static CUresult enqueue(CUstream stream, Work work) {
  if (!stream) {
    block = work.entry ? calloc(1, sizeof *block) : NULL;
    perform(&work);
    free(block);
    return CUDA_SUCCESS;
  }
  pthread_mutex_lock(&stream->mutex);
  *stream->end = memcpy(malloc(sizeof work), &work, sizeof work);
  stream->end = &(*stream->end)->next;
  pthread_cond_broadcast(&stream->changed);
  return (CUresult)pthread_mutex_unlock(&stream->mutex);
}

CUresult cuStreamCreate(CUstream *out, unsigned flags) {
  assert(flags == CU_STREAM_NON_BLOCKING);
  CUstream stream = *out = acquire(sizeof *stream);
  *stream = (struct CUstream_st){.mutex = PTHREAD_MUTEX_INITIALIZER,
                                 .changed = PTHREAD_COND_INITIALIZER,
                                 .end = &stream->first};
  return (CUresult)pthread_create(&stream->thread, NULL, serve, stream);
}

// With EMULATED_CUDA_LOST set, the device has died as soon as anyone asks, and launches do nothing.
static bool is_lost(void) { return getenv("EMULATED_CUDA_LOST"); }

CUresult cuStreamQuery(CUstream stream) {
  pthread_mutex_lock(&stream->mutex);
  bool is_busy = stream->first;
  pthread_mutex_unlock(&stream->mutex);
  return is_lost() ? CUDA_ERROR_ILLEGAL_ADDRESS : is_busy ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  if (!stream) return CUDA_SUCCESS;
  pthread_mutex_lock(&stream->mutex);
  while (stream->first) pthread_cond_wait(&stream->changed, &stream->mutex);
  return (CUresult)pthread_mutex_unlock(&stream->mutex);
}

CUresult cuStreamDestroy_v2(CUstream stream) {
  pthread_mutex_lock(&stream->mutex);
  assert(!stream->first);
  stream->is_closed = true;
  pthread_cond_broadcast(&stream->changed);
  pthread_mutex_unlock(&stream->mutex);
  pthread_join(stream->thread, NULL);
  return release(stream);
}

// ---- The rest of the driver ----

static _Thread_local int depth; // of contexts pushed

CUresult cuCtxPushCurrent_v2(CUcontext context) { return depth++, !context; }
CUresult cuCtxPopCurrent_v2(CUcontext *context) { return *context = NULL, !depth--; }
CUresult cuInit(unsigned flags) { return flags; }
CUresult cuDriverGetVersion(int *version) { return *version = 12040, CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult error, const char **name) { return *name = NULL, !error; }
CUresult cuDeviceGetCount(int *count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { return *device = ordinal, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int bytes) { return !snprintf(name, bytes, "Emulated"); }
CUresult cuDevicePrimaryCtxRetain(CUcontext *context) { return *context = (CUcontext)&live, 0; }
CUresult cuDevicePrimaryCtxRelease_v2(void) { return CUDA_SUCCESS; }
CUresult cuFuncSetAttribute(void) { return CUDA_SUCCESS; }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { return *blocks = 1, 0; }
CUresult cuMemFree_v2(CUdeviceptr address) { return release((void *)address); }
CUresult cuMemFreeHost(void *memory) { return release(memory); }
CUresult cuMemHostAlloc(void **memory, size_t bytes) { return *memory = acquire(bytes), !depth; }

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute) {
  *value = attribute == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 8
           : attribute == CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
               ? SHARED_BYTES
               : attribute == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
  return CUDA_SUCCESS;
}

// The runtime builds no graph on a stream that is being captured.
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  return *status = 1, !stream;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  return *address = (uintptr_t)acquire(bytes), !depth;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory) {
  return *address = (uintptr_t)memory, !depth;
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  assert(depth);
  return enqueue(stream, (Work){.to = (void *)to, .from = from, .bytes = bytes});
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return cuMemcpyHtoDAsync_v2((uintptr_t)to, (void *)from, bytes, stream);
}

struct CUmod_st {
  const char *ptx;
  CUfunction functions;
};

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image) {
  *module = acquire(sizeof **module);
  **module = (struct CUmod_st){image, NULL};
  return !depth;
}

CUresult cuModuleUnload(CUmodule module) {
  for (CUfunction function; (function = module->functions); release(function))
    module->functions = function->next;
  return release(module);
}

// The PTX says how many parameters the entry has.
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  char heading[256];
  snprintf(heading, sizeof heading, ".entry %s(", name);
  const char *at = strstr(module->ptx, heading), *end = strchr(at, ')');
  *function = acquire(sizeof **function);
  **function = (struct CUfunc_st){(void (*)())dlsym(RTLD_DEFAULT, name), 0, module->functions};
  module->functions = *function;
  while ((at = strstr(at + 1, ".param")) && at < end) (*function)->params++;
  assert((*function)->entry && (*function)->params <= MAX_PARAMS);
  return !depth;
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned rows, unsigned planes,
                        unsigned threads, unsigned y, unsigned z, unsigned shared_bytes,
                        CUstream stream, void **params) {
  assert(depth && rows * planes * y * z == 1);
  assert(threads <= MAX_THREADS && shared_bytes <= SHARED_BYTES);
  Work work = {function->entry, blocks, threads};
  for (int i = 0; i < function->params; i++) memcpy(&work.params[i], params[i], sizeof(uint64_t));
  return is_lost() ? CUDA_SUCCESS : enqueue(stream, work);
}

__attribute__((alias("cuLaunchKernel"))) __typeof__(cuLaunchKernel) cuLaunchCooperativeKernel;

// The runtime looks for these, and never calls them here.
#define UNUSED(name)                                                                               \
  CUresult name(void) { abort(); }
UNUSED(cuGraphCreate)
UNUSED(cuGraphAddKernelNode)
UNUSED(cuGraphInstantiateWithFlags)
UNUSED(cuGraphExecKernelNodeSetParams)
UNUSED(cuGraphLaunch)
UNUSED(cuGraphExecDestroy)
UNUSED(cuGraphDestroy)
