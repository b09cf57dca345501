// A stand-in for libcuda.so.1 that runs stages as host functions. It aborts on a call that the real
// driver forbids, and does queued work only when the stream is waited for, so that a missing wait
// or a stale argument gives a wrong result.

#include "test/runtime/Inputs/mock_cuda.h"
#include "runtime/cuda/api.h"
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION(name, ...) CUresult name(__VA_ARGS__);
#include "runtime/cuda/functions.def"

#ifndef MOCK_VERSION
#define MOCK_VERSION 12040
#endif

MockCuda mock_cuda;

int mock_cuda_version(void) { return MOCK_VERSION; }

struct CUfunc_st {
  const KilnStageDef *stage;
  int shared_limit;
};

struct CUmod_st {
  struct CUfunc_st functions[8];
};

// A launch, or without a function, a copy. Nodes of a graph are chained by `next` too.
typedef struct CUgraphNode_st {
  CUfunction function;
  unsigned blocks;
  uint64_t args[8];
  void *to;
  const void *from;
  size_t bytes;
  int position;
  struct CUgraphNode_st *next, *depends_on;
} Work;

struct CUgraph_st {
  Work *last;
  int count;
};

struct CUgraphExec_st {
  int count;
  Work nodes[];
};

static Work *queued, **queue_end = &queued;

static CUresult result_of(const char *function) {
  MockCuda *mock = &mock_cuda;
  if (mock->lost) return mock->lost;
  if (++mock->calls != mock->failing_call && !(mock->failing && !strcmp(mock->failing, function)))
    return CUDA_SUCCESS;
  mock->failing = NULL;
  if (mock->error >= CUDA_ERROR_ILLEGAL_ADDRESS) mock->lost = mock->error;
  return mock->error;
}

#define MAY_FAIL()                                                                                 \
  CUresult result = result_of(__func__);                                                           \
  if (result) return result
#define IN_CONTEXT()                                                                               \
  assert(mock_cuda.depth > 0);                                                                     \
  MAY_FAIL()
#define ON_STREAM()                                                                                \
  assert(stream == mock_cuda.stream);                                                              \
  IN_CONTEXT()

static void *acquire(size_t bytes) {
  mock_cuda.live++;
  return calloc(1, bytes);
}

static CUresult release(void *handle) {
  assert(mock_cuda.depth > 0);
  mock_cuda.live--;
  free(handle);
  return CUDA_SUCCESS;
}

static CUresult release_when_idle(void *handle) {
  assert(!queued);
  return release(handle);
}

static CUresult enqueue(Work work) {
  Work *copy = *queue_end = malloc(sizeof work);
  *copy = work;
  copy->next = NULL;
  queue_end = &copy->next;
  return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
  assert(stream == mock_cuda.stream && mock_cuda.depth > 0);
  mock_cuda.waits++;
  for (Work *work; (work = queued); free(work)) {
    queued = work->next;
    if (work->function)
      work->function->stage->run(work->args + 1, 0, work->blocks, NULL,
                                 (uint32_t *)(uintptr_t)work->args[0]);
    else
      memcpy(work->to, work->from, work->bytes);
  }
  queue_end = &queued;
  return result_of(__func__);
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
  assert(stream == mock_cuda.stream);
  *status = mock_cuda.capturing;
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  assert(!flags);
  return mock_cuda.device_count ? result_of(__func__) : 100;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
  *name = error == 100 ? "CUDA_ERROR_NO_DEVICE" : NULL;
  return !*name;
}

CUresult cuDriverGetVersion(int *version) {
  *version = MOCK_VERSION;
  return result_of(__func__);
}

CUresult cuDeviceGetCount(int *count) {
  *count = mock_cuda.device_count;
  return result_of(__func__);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  assert(ordinal >= 0 && ordinal < mock_cuda.device_count);
  *device = 70 + ordinal;
  return result_of(__func__);
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  snprintf(name, (size_t)capacity, "Mock %d", device);
  return result_of(__func__);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  assert(device >= 70);
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = mock_cuda.capability / 10; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = mock_cuda.capability % 10; break;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = 99 * 1024; break;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = 3; break;
  default: *value = 0;
  }
  return result_of(__func__);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  MAY_FAIL();
  *context = (CUcontext)(uintptr_t)device;
  mock_cuda.live++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
  assert(device >= 70 && !mock_cuda.depth);
  mock_cuda.live--;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
  assert(context);
  mock_cuda.depth++;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
  *context = NULL;
  assert(mock_cuda.depth > 0);
  mock_cuda.depth--;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
  assert(bytes);
  IN_CONTEXT();
  mock_cuda.allocations++;
  *address = (uintptr_t)memset(acquire(bytes), 0xff, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) { return release_when_idle((void *)(uintptr_t)address); }

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags) {
  assert(flags == CU_MEMHOSTALLOC_DEVICEMAP);
  IN_CONTEXT();
  *memory = acquire(bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *memory, unsigned flags) {
  assert(!flags);
  IN_CONTEXT();
  *address = (uintptr_t)memory;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *memory) { return release_when_idle(memory); }

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  ON_STREAM();
  mock_cuda.copies++;
  return enqueue((Work){.to = (void *)(uintptr_t)to, .from = from, .bytes = bytes});
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return cuMemcpyHtoDAsync_v2((uintptr_t)to, (void *)(uintptr_t)from, bytes, stream);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned option_count,
                            CUjit_option *options, void **values) {
  assert(option_count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER &&
         options[1] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  snprintf(values[0], (uintptr_t)values[1], "ptxas fatal: line 7");
  IN_CONTEXT();
  mock_cuda.image = image;
  *module = acquire(sizeof **module);
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  IN_CONTEXT();
  int i = 0;
  while (i < mock_cuda.stage_count && strcmp(mock_cuda.stages[i].name, name) != 0) i++;
  assert(i < mock_cuda.stage_count);
  *function = &module->functions[i];
  **function = (struct CUfunc_st){&mock_cuda.stages[i], 48 * 1024};
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) { return release_when_idle(module); }

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  assert(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  IN_CONTEXT();
  function->shared_limit = value;
  return CUDA_SUCCESS;
}

static Work work_of(const CUDA_KERNEL_NODE_PARAMS_v1 *node) {
  const KilnStageDef *stage = node->func->stage;
  assert(node->gridDimX && node->gridDimY == 1 && node->gridDimZ == 1 && !node->extra);
  assert((int)node->blockDimX == stage->threads && node->blockDimY == 1 && node->blockDimZ == 1);
  assert((int)node->sharedMemBytes == stage->shared_bytes);
  assert(stage->shared_bytes <= node->func->shared_limit);
  Work work = {.function = node->func, .blocks = node->gridDimX};
  for (int i = 0; i <= stage->arg_count; i++) memcpy(&work.args[i], node->kernelParams[i], 8);
  return work;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **params, void **extra) {
  ON_STREAM();
  mock_cuda.launches++;
  return enqueue(work_of(&(CUDA_KERNEL_NODE_PARAMS_v1){
      function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, params, extra}));
}

CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, CUfunction function, int threads,
                                                     size_t shared_bytes) {
  assert(threads == function->stage->threads && (int)shared_bytes == function->stage->shared_bytes);
  IN_CONTEXT();
  *blocks = 2;
  return CUDA_SUCCESS;
}

CUresult cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                   unsigned grid_z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared_bytes, CUstream stream,
                                   void **params) {
  assert(function->stage->needs & KILN_CUDA_RESIDENT && grid_x <= 2 * 3);
  return cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes,
                        stream, params, NULL);
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags) {
  assert(!flags);
  IN_CONTEXT();
  *graph = acquire(sizeof **graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t after_count, const CUDA_KERNEL_NODE_PARAMS_v1 *params) {
  assert(after_count <= 1);
  IN_CONTEXT();
  Work *work = malloc(sizeof *work);
  *work = work_of(params);
  work->position = graph->count++;
  work->next = graph->last;
  work->depends_on = after_count ? *after : NULL;
  *node = graph->last = work;
  return CUDA_SUCCESS;
}

#if MOCK_VERSION >= 12030
CUresult cuGraphAddDependencies_v2(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                                   const CUgraphEdgeData *edges, size_t count) {
  static const CUgraphEdgeData early = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                        .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  assert(count == 1 && *to == graph->last && !(*to)->depends_on);
  assert(memcmp(edges, &early, sizeof early) == 0);
  assert((*to)->function->stage->needs & KILN_CUDA_FOLLOWS);
  IN_CONTEXT();
  mock_cuda.early_edges++;
  (*to)->depends_on = *from;
  return CUDA_SUCCESS;
}
#endif

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
                                     unsigned long long flags) {
  assert(!flags);
  IN_CONTEXT();
  mock_cuda.graphs_built++;
  *executable = acquire(sizeof **executable + (size_t)graph->count * sizeof(Work));
  (*executable)->count = graph->count;
  for (Work *work = graph->last; work; work = work->next) {
    assert(work->depends_on == work->next);
    (*executable)->nodes[work->position] = *work;
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                        const CUDA_KERNEL_NODE_PARAMS_v1 *params) {
  assert(node->function == params->func);
  IN_CONTEXT();
  mock_cuda.updates++;
  executable->nodes[node->position] = work_of(params);
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  assert(!mock_cuda.capturing);
  ON_STREAM();
  mock_cuda.graph_launches++;
  for (int i = 0; i < executable->count; i++) enqueue(executable->nodes[i]);
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) { return release(executable); }

CUresult cuGraphDestroy(CUgraph graph) {
  for (Work *work; (work = graph->last); free(work)) graph->last = work->next;
  return release(graph);
}
