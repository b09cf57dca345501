// Runs plans on CUDA. A plan is host code that costs nanoseconds a launch, so it runs every time,
// and its launches are gathered in a batch. Comparing that with the batch that a graph was made
// from says exactly what to do: replay the graph, update some of its nodes first, or build another.

#include "runtime/cuda/program.h"
#include <inttypes.h>
#include <string.h>

enum { STAGE, TASKS, ARGS }; // the words of a launch in a batch

static size_t words_of(const CudaProgram *program, uint64_t stage) {
  return ARGS + (size_t)program->base.variant->stages[stage].arg_count;
}

// The driver copies the arguments during the call that is given this.
static CUDA_KERNEL_NODE_PARAMS_v1 describe_launch(CudaProgram *program, uint64_t *launch) {
  const KilnStageDef *stage = &program->base.variant->stages[launch[STAGE]];
  program->params[0] = &program->fault_address;
  for (int32_t i = 0; i < stage->arg_count; i++) program->params[1 + i] = &launch[ARGS + i];
  return (CUDA_KERNEL_NODE_PARAMS_v1){.func = program->functions[launch[STAGE]],
                                      .gridDimX = (unsigned)launch[TASKS],
                                      .gridDimY = 1,
                                      .gridDimZ = 1,
                                      .blockDimX = (unsigned)stage->threads,
                                      .blockDimY = 1,
                                      .blockDimZ = 1,
                                      .sharedMemBytes = (unsigned)stage->shared_bytes,
                                      .kernelParams = program->params};
}

// A cooperative launch starts all its blocks together, or fails.
static CUresult launch_resident(Cuda *cuda, CUDA_KERNEL_NODE_PARAMS_v1 node, int32_t needs) {
  int each = 1;
  if (!(needs & KILN_CUDA_ALONE)) {
    CUresult result = cuda->api.cuOccupancyMaxActiveBlocksPerMultiprocessor(
        &each, node.func, (int)node.blockDimX, node.sharedMemBytes);
    if (result) return result;
  }
  unsigned most = (unsigned)(each * cuda->multiprocessors);
  return cuda->api.cuLaunchCooperativeKernel(node.func, node.gridDimX < most ? node.gridDimX : most,
                                             1, 1, node.blockDimX, 1, 1, node.sharedMemBytes,
                                             cuda->stream, node.kernelParams);
}

static KilnStatus launch_singly(CudaProgram *program, const Batch *batch) {
  Cuda *cuda = cuda_of(program);
  CUresult result = CUDA_SUCCESS;
  for (size_t at = 0; at < batch->length && !result; at += words_of(program, batch->words[at])) {
    CUDA_KERNEL_NODE_PARAMS_v1 node = describe_launch(program, &batch->words[at]);
    int32_t needs = program->base.variant->stages[batch->words[at]].needs;
    result =
        needs & KILN_CUDA_RESIDENT
            ? launch_resident(cuda, node, needs)
            : cuda->api.cuLaunchKernel(node.func, node.gridDimX, 1, 1, node.blockDimX, 1, 1,
                                       node.sharedMemBytes, cuda->stream, node.kernelParams, NULL);
  }
  return kiln_cuda_check(cuda, result, "launch a stage");
}

void kiln_cuda_drop_graph(Cuda *cuda, Graph *graph) {
  if (graph->executable) cuda->api.cuGraphExecDestroy(graph->executable);
  if (graph->graph) cuda->api.cuGraphDestroy(graph->graph);
  kiln_host_release(cuda->base.context, graph->nodes);
  kiln_host_release(cuda->base.context, graph->batch.words);
  *graph = (Graph){0};
}

static CUresult instantiate(CudaProgram *program, Graph *graph) {
  const CudaApi *api = &cuda_of(program)->api;
  CUgraph created;
  CUresult result = api->cuGraphCreate(&created, 0);
  if (!result) graph->graph = created;
  uint64_t *launch = graph->batch.words;
  for (int32_t i = 0; i < graph->batch.count && !result; i++) {
    CUDA_KERNEL_NODE_PARAMS_v1 node = describe_launch(program, launch);
    const CUgraphNode *after = i ? &graph->nodes[i - 1] : NULL;
    bool starts_early = after && api->cuGraphAddDependencies_v2 &&
                        program->base.variant->stages[launch[STAGE]].needs & KILN_CUDA_FOLLOWS;
    result = api->cuGraphAddKernelNode(&graph->nodes[i], graph->graph, after,
                                       after && !starts_early, &node);
    CUgraphEdgeData edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                            .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
    if (!result && starts_early)
      result = api->cuGraphAddDependencies_v2(graph->graph, after, &graph->nodes[i], &edge, 1);
    launch += words_of(program, launch[STAGE]);
  }
  CUgraphExec executable;
  if (!result) result = api->cuGraphInstantiateWithFlags(&executable, graph->graph, 0);
  if (!result) graph->executable = executable;
  return result;
}

static KilnStatus build_graph(CudaProgram *program, Graph *graph, const Batch *batch) {
  Cuda *cuda = cuda_of(program);
  KilnContext *context = cuda->base.context;
  kiln_cuda_drop_graph(cuda, graph);
  size_t bytes = batch->length * sizeof *batch->words;
  graph->batch = (Batch){kiln_host_allocate(context, bytes), batch->length, bytes, batch->count};
  graph->nodes = kiln_host_allocate(context, (size_t)batch->count * sizeof *graph->nodes);
  if (!graph->batch.words || !graph->nodes) return KILN_OUT_OF_MEMORY;
  memcpy(graph->batch.words, batch->words, bytes);
  return kiln_cuda_check(cuda, instantiate(program, graph), "build a graph");
}

// Makes the graph launch `batch`, if that has the same stages. Replays that are already queued keep
// their old arguments.
static bool update_graph(CudaProgram *program, Graph *graph, const Batch *batch) {
  if (!graph->executable || graph->batch.count != batch->count) return false;
  uint64_t *old = graph->batch.words, *launch = batch->words;
  for (int32_t i = 0; i < batch->count; i++) {
    if (old[STAGE] != launch[STAGE]) return false;
    size_t words = words_of(program, launch[STAGE]);
    if (memcmp(old, launch, words * sizeof *old) != 0) {
      CUDA_KERNEL_NODE_PARAMS_v1 node = describe_launch(program, launch);
      const CudaApi *api = &cuda_of(program)->api;
      if (api->cuGraphExecKernelNodeSetParams(graph->executable, graph->nodes[i], &node))
        return false;
      memcpy(old, launch, words * sizeof *old);
    }
    old += words;
    launch += words;
  }
  return true;
}

static KilnStatus launch_as_graph(CudaProgram *program, Graph *graph, const Batch *batch) {
  Cuda *cuda = cuda_of(program);
  KilnStatus status =
      update_graph(program, graph, batch) ? KILN_OK : build_graph(program, graph, batch);
  if (status) return status;
  CUresult result = cuda->api.cuGraphLaunch(graph->executable, cuda->stream);
  return kiln_cuda_check(cuda, result, "launch a graph");
}

// A host that is capturing its stream into a graph of its own must see the stages themselves.
static bool is_capturing(Cuda *cuda) {
  CUstreamCaptureStatus capture = CU_STREAM_CAPTURE_STATUS_NONE;
  if (cuda->stream) cuda->api.cuStreamIsCapturing(cuda->stream, &capture);
  return capture != CU_STREAM_CAPTURE_STATUS_NONE;
}

static KilnStatus flush(CudaProgram *program) {
  Batch batch = program->pending;
  program->pending.length = program->pending.count = 0;
  if (batch.count < 2 || program->eager || program->next_graph == MAX_GRAPHS ||
      is_capturing(cuda_of(program)))
    return launch_singly(program, &batch);
  return launch_as_graph(program, &program->graphs[program->next_graph++], &batch);
}

int32_t kiln_cuda_launch(KilnQueue *queue, int32_t stage, int64_t tasks, int64_t scratch_bytes,
                         const uint64_t *args) {
  (void)scratch_bytes;
  CudaProgram *program = (CudaProgram *)queue;
  KilnContext *context = program->base.device->context;
  if (tasks <= 0) return KILN_OK;
  if (tasks > INT32_MAX)
    return kiln_fail(context, KILN_UNSUPPORTED,
                     "a stage needs %" PRId64 " blocks, and CUDA's limit is %d", tasks, INT32_MAX);
  Batch *batch = &program->pending;
  size_t length = batch->length + words_of(program, (uint64_t)stage);
  void *words = batch->words;
  KilnStatus status =
      kiln_host_grow(context, &words, &batch->capacity_bytes, length * sizeof *args);
  if (status) return status;
  batch->words = words;
  batch->words[batch->length++] = (uint64_t)stage;
  batch->words[batch->length++] = (uint64_t)tasks;
  while (batch->length < length) batch->words[batch->length++] = *args++;
  // A graph's nodes are not cooperative, and a plan with a resident stage has few launches.
  program->eager |= program->base.variant->stages[stage].needs & KILN_CUDA_RESIDENT;
  return ++batch->count == BATCH_LAUNCHES || program->eager ? flush(program) : KILN_OK;
}

static KilnStatus finish(CudaProgram *program) {
  Cuda *cuda = cuda_of(program);
  CUresult result = cuda->api.cuStreamSynchronize(cuda->stream);
  if (result) return kiln_cuda_check(cuda, result, "finish a launch");
  uint32_t site = program->mailbox->fault;
  if (site == KILN_NO_FAULT) return KILN_OK;
  program->mailbox->fault = KILN_NO_FAULT;
  return kiln_fail_at(&program->base, site);
}

int32_t kiln_cuda_fetch(KilnQueue *queue, uint64_t address, int32_t bytes, uint64_t *value) {
  CudaProgram *program = (CudaProgram *)queue;
  Cuda *cuda = cuda_of(program);
  program->fetches = program->eager = true;
  KilnStatus status = flush(program);
  if (status) return status;
  uint64_t *fetched = &program->mailbox->fetched;
  *fetched = 0;
  CUresult result = cuda->api.cuMemcpyDtoHAsync_v2(fetched, address, (size_t)bytes, cuda->stream);
  status = result ? kiln_cuda_check(cuda, result, "read a value") : finish(program);
  *value = *fetched;
  return status;
}

KilnStatus kiln_cuda_run(KilnProgram *base, KilnPlan *plan, const uint64_t *args, int32_t count) {
  (void)count;
  CudaProgram *program = (CudaProgram *)base;
  Cuda *cuda = cuda_of(program);
  KilnStatus status = kiln_cuda_check(cuda, kiln_cuda_enter(cuda), "use the device");
  if (status) return status;
  bool repeats = plan == base->variant->launch;
  program->eager = program->fetches || !repeats;
  program->next_graph = 0;
  program->pending.length = program->pending.count = 0;
  status = (KilnStatus)plan(&base->queue, args);
  if (!status) status = flush(program);
  program->fetches &= repeats;
  kiln_cuda_leave(cuda);
  return status;
}

KilnStatus kiln_cuda_wait(KilnProgram *base) {
  CudaProgram *program = (CudaProgram *)base;
  Cuda *cuda = cuda_of(program);
  KilnStatus status = kiln_cuda_check(cuda, kiln_cuda_enter(cuda), "use the device");
  if (status) return status;
  status = finish(program);
  kiln_cuda_leave(cuda);
  return status;
}
