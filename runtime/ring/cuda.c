// CUDA's engine. Small messages stream to the resident kernel. A large one waits for those before
// it, sends that kernel away, and is launched by its own route, with the whole GPU to itself. Both
// use a stream of the ring's own, so that a kernel which is polling holds up no other work.

#include "runtime/ring/cuda.h"
#include <dlfcn.h>
#include <sched.h>
#include <string.h>

// A wait asks the driver this often whether the device still works, and offers its core to others.
enum { SPINS_PER_CLOCK = 256, QUERY_EVERY_NS = 100 * 1000 };

typedef struct {
  Cuda cuda; // the context's device, but for the stream
  struct {
#define FUNCTION(name, ...) CUresult (*name)(__VA_ARGS__);
#include "runtime/ring/cuda_functions.def"
#undef FUNCTION
  } api;
  Resident resident;
  uint64_t submitted;
  bool is_launched;             // the one message between `answered` and `submitted` is
  bool is_next_large;           // the message numbered `submitted` is known to be
  void *pinned;                 // that message's inputs and results, on their way
  KilnBuffer mirror;            // the same on the device
  int64_t spins, waiting_since; // since the last answer
} Worker;

// Gives KILN_EMPTY while the stream has work to do.
static KilnStatus query(Worker *worker) {
  CUresult result = kiln_cuda_enter(&worker->cuda);
  if (!result) {
    result = worker->api.cuStreamQuery(worker->cuda.stream);
    kiln_cuda_leave(&worker->cuda);
  }
  if (result == CUDA_ERROR_NOT_READY) return KILN_EMPTY;
  return kiln_cuda_check(&worker->cuda, result, "run the ring");
}

// ---- Large messages ----

static KilnStatus reserve_staging(Worker *worker, int64_t bytes) {
  if (bytes <= worker->mirror.bytes) return KILN_OK;
  Cuda *cuda = &worker->cuda;
  bytes += bytes / 2;
  kiln_buffer_release(&cuda->base, &worker->mirror);
  if (worker->pinned) cuda->api.cuMemFreeHost(worker->pinned);
  void *memory;
  CUresult result = cuda->api.cuMemHostAlloc(&memory, (size_t)bytes, CU_MEMHOSTALLOC_DEVICEMAP);
  worker->pinned = result ? NULL : memory;
  if (result) return kiln_cuda_check(cuda, result, "pin a message");
  return kiln_buffer_reserve(&cuda->base, &worker->mirror, bytes);
}

static KilnStatus enqueue(Worker *worker, const Message *message) {
  Cuda *cuda = &worker->cuda;
  Member *member = message->member;
  size_t inputs = (size_t)(message->results_at - message->inputs_at),
         results = (size_t)(message->bytes - message->results_at);
  KilnStatus status = reserve_staging(worker, (int64_t)(inputs + results));
  if (status) return status;
  CUdeviceptr address = worker->mirror.address;
  CUresult result = CUDA_SUCCESS;
  if (inputs) {
    memcpy(worker->pinned, message->record + message->inputs_at, inputs);
    result = cuda->api.cuMemcpyHtoDAsync_v2(address, worker->pinned, inputs, cuda->stream);
  }
  if (!result)
    status = kiln_program_run(member->program, member->variant.launch,
                              kiln_member_args(message, address), member->slot_count);
  if (!result && !status && results)
    result = cuda->api.cuMemcpyDtoHAsync_v2((char *)worker->pinned + inputs, address + inputs,
                                            results, cuda->stream);
  return status ? status : kiln_cuda_check(cuda, result, "copy a message");
}

// Only the loss of the device is more than that message's failure.
static KilnStatus fail_launch(KilnRing *ring, KilnStatus status) {
  if (status == KILN_DEVICE_LOST) return status;
  if (status) kiln_ring_fail_message(ring, ring->answered, status, ring->context);
  return KILN_OK;
}

static KilnStatus launch_message(KilnRing *ring) {
  Worker *worker = ring->worker;
  const Message *message = message_at(ring, worker->submitted++);
  kiln_resident_dismiss(&worker->resident);
  ++*message->member->messages_run;
  ring->counters.submits++;
  KilnStatus status =
      kiln_cuda_check(&worker->cuda, kiln_cuda_enter(&worker->cuda), "use the device");
  if (status) return status;
  status = enqueue(worker, message);
  kiln_cuda_leave(&worker->cuda);
  if (status) kiln_program_settle(message->member->program);
  worker->is_launched = !status;
  return fail_launch(ring, status);
}

static KilnStatus finish_launch(KilnRing *ring) {
  Worker *worker = ring->worker;
  const Message *message = message_at(ring, ring->answered);
  KilnStatus status = worker->cuda.base.driver->wait(message->member->program);
  if (!status && message->bytes > message->results_at)
    memcpy(message->record + message->results_at,
           (char *)worker->pinned + (message->results_at - message->inputs_at),
           (size_t)(message->bytes - message->results_at));
  worker->is_launched = false;
  status = fail_launch(ring, status);
  ring->answered += !status;
  return status;
}

// ---- The engine ----

// Hands the device as many messages as it can take now.
static KilnStatus post(KilnRing *ring) {
  Worker *worker = ring->worker;
  Resident *resident = &worker->resident;
  while (worker->submitted != ring->counters.sent && !worker->is_launched) {
    Offer offer = worker->is_next_large ? OFFER_TOO_BIG
                  : message_at(ring, worker->submitted)->status
                      ? OFFER_TAKEN
                      : kiln_resident_offer(resident, worker->submitted);
    worker->is_next_large = offer == OFFER_TOO_BIG && worker->submitted != ring->answered;
    if (offer == OFFER_LATER || worker->is_next_large) break;
    if (offer == OFFER_TAKEN) worker->submitted++;
    KilnStatus status = offer == OFFER_TOO_BIG ? launch_message(ring) : KILN_OK;
    if (status) return status;
  }
  bool awaits_replies = resident->replies_read != resident->replies_promised;
  return awaits_replies ? kiln_resident_wake(resident) : KILN_OK;
}

static KilnStatus collect(KilnRing *ring, bool wait) {
  Worker *worker = ring->worker;
  if (worker->is_launched) {
    KilnStatus status = wait ? KILN_OK : query(worker);
    if (status) return status == KILN_EMPTY ? KILN_OK : status;
    return finish_launch(ring);
  }
  while (ring->answered != worker->submitted &&
         (!message_at(ring, ring->answered)->ticket ||
          kiln_resident_collect(&worker->resident, ring->answered)))
    ring->answered++;
  return KILN_OK;
}

static KilnStatus check_device(Worker *worker) {
  int64_t now = now_ns();
  if (!worker->waiting_since) worker->waiting_since = now;
  if (now - worker->waiting_since < QUERY_EVERY_NS) return KILN_OK;
  worker->waiting_since = now;
  sched_yield();
  KilnStatus status = query(worker);
  return status == KILN_EMPTY ? KILN_OK : status;
}

// The kernel may park just as a request is written, so each round also wakes it if need be.
static KilnStatus advance(KilnRing *ring, bool wait) {
  Worker *worker = ring->worker;
  for (uint64_t before = ring->answered;; relax()) {
    KilnStatus status = collect(ring, wait);
    if (!status) status = post(ring);
    if (ring->answered != before) {
      worker->spins = worker->waiting_since = 0;
      return status;
    }
    if (!status && ++worker->spins % SPINS_PER_CLOCK == 0) status = check_device(worker);
    if (status || !wait) return status;
  }
}

static KilnStatus open_engine(KilnRing *ring) {
  Worker *worker = ring->worker = kiln_host_allocate(ring->context, sizeof *worker);
  if (!worker) return KILN_OUT_OF_MEMORY;
  Cuda *cuda = &worker->cuda;
  *cuda = *(Cuda *)ring->device;
  cuda->stream = NULL;
  worker->resident = (Resident){ring, cuda};
  void *function;
#define FUNCTION(name, ...)                                                                        \
  if (!(function = dlsym(cuda->library, #name)))                                                   \
    return kiln_fail(ring->context, KILN_UNAVAILABLE, "the CUDA driver lacks %s", #name);          \
  memcpy(&worker->api.name, &function, sizeof function);
#include "runtime/ring/cuda_functions.def"
#undef FUNCTION
  CUresult result = kiln_cuda_enter(cuda);
  if (!result) {
    CUstream stream;
    result = worker->api.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    if (!result) cuda->stream = stream;
    kiln_cuda_leave(cuda);
  }
  return kiln_cuda_check(cuda, result, "make the ring's stream");
}

// The ring has one resident kernel: that of the first member that comes with one.
static KilnStatus adopt(KilnRing *ring, Member *member) {
  Worker *worker = ring->worker;
  Cuda *cuda = &worker->cuda;
  if (member->small && !worker->resident.code) {
    KilnStatus status = kiln_cuda_check(cuda, kiln_cuda_enter(cuda), "use the device");
    if (status) return status;
    status = kiln_resident_load(&worker->resident, member->small->resident);
    kiln_cuda_leave(cuda);
    if (status) return status;
  }
  member->program->device = &cuda->base;
  return KILN_OK;
}

static KilnStatus halt(KilnRing *ring) {
  Worker *worker = ring->worker;
  Cuda *cuda = &worker->cuda;
  if (!cuda->stream) return KILN_OK;
  kiln_resident_dismiss(&worker->resident);
  CUresult result = kiln_cuda_enter(cuda);
  if (!result) {
    result = cuda->api.cuStreamSynchronize(cuda->stream);
    kiln_cuda_leave(cuda);
  }
  return kiln_cuda_check(cuda, result, "stop the ring");
}

static void close_engine(KilnRing *ring) {
  Worker *worker = ring->worker;
  Cuda *cuda = &worker->cuda;
  bool entered = !kiln_cuda_enter(cuda);
  kiln_buffer_release(&cuda->base, &worker->mirror);
  if (worker->pinned) cuda->api.cuMemFreeHost(worker->pinned);
  kiln_resident_unload(&worker->resident);
  if (cuda->stream) worker->api.cuStreamDestroy_v2(cuda->stream);
  if (entered) kiln_cuda_leave(cuda);
  kiln_host_release(ring->context, worker);
}

const Engine kiln_ring_cuda_engine = {open_engine, adopt, post, advance, halt, close_engine};
