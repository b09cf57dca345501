// The calls of <kiln/ring.h>, and the queue behind them. Three counts chase each other round it:
// the messages sent, those that the engine has answered, and those whose replies were received.
// Records are cut from one circular arena in the same order.

#include "runtime/ring/ring.h"
#include <string.h>

enum { DEFAULT_CAPACITY = 1024, MAX_CAPACITY = 1 << 20 };
enum { DEFAULT_IDLE_US = 1000, MAX_IDLE_US = 1000 * 1000 };
enum { DEFAULT_BYTES = 1 << 20, MIN_BYTES = 4096 };
static const int64_t MAX_BYTES = (int64_t)1 << 40;

// An arena holds at least this many of its largest records: the latest reply, a gap at the end of a
// lap, and two on their way.
enum { RECORDS_IN_ARENA = 4 };

static const Engine *const engines[BACKEND_SLOTS] = {
    [KILN_BACKEND_CPU] = &kiln_ring_cpu_engine,
    [KILN_BACKEND_VULKAN] = &kiln_ring_vulkan_engine,
    [KILN_BACKEND_CUDA] = &kiln_ring_cuda_engine,
};

static uint64_t power_of_two_from(uint64_t least) {
  uint64_t power = 1;
  while (power < least) power *= 2;
  return power;
}

static KilnStatus refuse(const KilnRing *ring, const char *problem) {
  return kiln_fail(ring->context, KILN_INVALID_ARGUMENT, "%s", problem);
}

// Remembers an engine's failure, which every later call repeats.
static KilnStatus note_failure(KilnRing *ring, KilnStatus status) {
  if (status && !ring->failure) {
    ring->failure = status;
    ring->failure_text = ring->context->message;
  }
  return status;
}

static KilnStatus repeat_failure(const KilnRing *ring) {
  return kiln_fail(ring->context, ring->failure, "%s", ring->failure_text.text);
}

// ---- Starting ----

static const char *problem_with(const KilnRingOptions *options) {
  if (options->struct_size < sizeof *options)
    return "'struct_size' is too small: start from KILN_RING_OPTIONS_INIT";
  for (size_t i = sizeof *options; i < options->struct_size; i++)
    if (((const char *)options)[i]) return "one is set that this runtime is too old to know";
  if (options->capacity < 0 || options->capacity > MAX_CAPACITY)
    return "'capacity' must be from 1 to 2^20, or 0 for the default";
  if (options->idle_us < 0 || options->idle_us > MAX_IDLE_US)
    return "'idle_us' must be from 1 to 1000000, or 0 for the default";
  if (options->bytes < 0 || options->bytes > MAX_BYTES)
    return "'bytes' must be from 1 to 2^40, or 0 for the default";
  return NULL;
}

// Replaces the arena, which holds no record but the latest reply's.
static KilnStatus grow_arena(KilnRing *ring, int64_t least) {
  uint64_t bytes = power_of_two_from((uint64_t)least);
  char *arena = kiln_host_allocate_aligned(ring->context, bytes, LINE_PAIR);
  if (!arena) return KILN_OUT_OF_MEMORY;
  ring->old_arena = ring->arena;
  ring->arena = arena;
  ring->arena_bytes = bytes;
  ring->arena_start = ring->arena_end = 0;
  return KILN_OK;
}

static KilnStatus make_queue(KilnRing *ring) {
  KilnRingOptions *options = &ring->options;
  if (!options->capacity) options->capacity = DEFAULT_CAPACITY;
  if (!options->idle_us) options->idle_us = DEFAULT_IDLE_US;
  if (!options->bytes) options->bytes = DEFAULT_BYTES;
  uint64_t slots = power_of_two_from((uint64_t)options->capacity);
  ring->message_mask = slots - 1;
  ring->messages = kiln_host_allocate(ring->context, slots * sizeof(Message));
  if (!ring->messages) return KILN_OUT_OF_MEMORY;
  ring->errors = kiln_host_allocate_aligned(ring->context, slots * sizeof(KilnMessage), CACHE_LINE);
  if (!ring->errors) return KILN_OUT_OF_MEMORY;
  return grow_arena(ring, options->bytes < MIN_BYTES ? MIN_BYTES : options->bytes);
}

static Member *member_for(const KilnRing *ring, const KilnKernel *kernel) {
  Member *member = ring->members;
  while (member && member->kernel != kernel) member = member->next;
  return member;
}

KilnStatus kiln_ring_join(KilnRing *ring, const KilnKernel *kernel, const DLTensor *const *args,
                          int32_t count) {
  if (!ring) return KILN_INVALID_ARGUMENT;
  if (ring->counters.sent || ring->is_stopped)
    return refuse(ring, "a kernel can join a ring only before its first message");
  if (member_for(ring, kernel))
    return kiln_fail(ring->context, KILN_INVALID_ARGUMENT, "kernel '%s' is in the ring already",
                     kernel->name);
  Member *member = NULL;
  KilnStatus status = kiln_member_create(ring, kernel, args, count, &member);
  if (!status && !ring->engine) {
    ring->engine = engines[ring->device->driver->backend];
    status = ring->engine->open(ring);
  }
  if (!status) status = ring->engine->adopt(ring, member);
  if (status) {
    kiln_member_destroy(ring, member);
    return status;
  }
  Member **last = &ring->members;
  while (*last) last = &(*last)->next;
  *last = member;
  return KILN_OK;
}

KilnStatus kiln_ring_start(KilnContext *context, const KilnRingOptions *options,
                           const KilnKernel *kernel, const DLTensor *const *args, int32_t count,
                           KilnRing **out) {
  static const KilnRingOptions defaults = KILN_RING_OPTIONS_INIT;
  if (out) *out = NULL;
  if (!context) return KILN_INVALID_ARGUMENT;
  if (!out) return kiln_fail(context, KILN_INVALID_ARGUMENT, "'ring' is NULL");
  if (!options) options = &defaults;
  const char *problem = problem_with(options);
  if (problem) return kiln_fail(context, KILN_INVALID_ARGUMENT, "bad ring options: %s", problem);
  KilnRing *ring = kiln_host_allocate_aligned(context, sizeof *ring, LINE_PAIR);
  if (!ring) return KILN_OUT_OF_MEMORY;
  *ring = (KilnRing){.context = context, .options = *options};
  KilnStatus status = make_queue(ring);
  if (!status) status = kiln_ring_join(ring, kernel, args, count);
  if (status)
    kiln_ring_destroy(ring);
  else
    *out = ring;
  return status;
}

const KilnAdapter *kiln_ring_adapter(const KilnRing *ring) {
  return ring ? &ring->device->adapter : NULL;
}

const KilnRingCounters *kiln_ring_counters(const KilnRing *ring) {
  return ring ? &ring->counters : NULL;
}

// ---- Sending ----

void kiln_ring_fail_message(KilnRing *ring, uint64_t number, KilnStatus status,
                            const KilnContext *context) {
  message_at(ring, number)->status = status;
  kiln_message_set(&ring->errors[number & ring->message_mask], "%s", context->message.text);
}

static KilnStatus push_back(const KilnRing *ring) {
  return kiln_fail(ring->context, KILN_FULL, "the ring is full: receive a reply first");
}

static KilnStatus find_room(KilnRing *ring, Message *message) {
  uint64_t bytes = (uint64_t)round_up(message->bytes, CACHE_LINE);
  if (bytes > ring->arena_bytes / RECORDS_IN_ARENA) {
    if (ring->counters.received != ring->counters.sent) return push_back(ring);
    KilnStatus status = grow_arena(ring, (int64_t)bytes * RECORDS_IN_ARENA);
    if (status) return status;
  }
  uint64_t start = ring->arena_end, mask = ring->arena_bytes - 1;
  if ((start & mask) + bytes > ring->arena_bytes) start = (start | mask) + 1;
  if (start + bytes - ring->arena_start > ring->arena_bytes) return push_back(ring);
  message->record = ring->arena + (start & mask);
  ring->arena_end = start + bytes;
  return KILN_OK;
}

KilnStatus kiln_ring_send(KilnRing *ring, const KilnKernel *kernel, const DLTensor *const *args,
                          int32_t count) {
  if (!ring) return KILN_INVALID_ARGUMENT;
  if (ring->failure) return repeat_failure(ring);
  if (ring->is_stopped) return refuse(ring, "the ring has stopped");
  Message message = {.member = member_for(ring, kernel)};
  if (!message.member) return refuse(ring, "that kernel has not joined the ring");
  uint64_t number = ring->counters.sent;
  if (number - ring->counters.received == (uint64_t)ring->options.capacity) return push_back(ring);

  KilnStatus status = kiln_member_bind(message.member, args, count, &message);
  if (!status) status = find_room(ring, &message);
  if (status == KILN_FULL) return status;
  message.arena_end = ring->arena_end;
  *message_at(ring, number) = message;
  if (status)
    kiln_ring_fail_message(ring, number, status, ring->context);
  else
    kiln_member_write(&message);
  ring->counters.sent++;
  return note_failure(ring, ring->engine->post(ring));
}

// ---- Receiving ----

// Drops the latest reply, and gives the next.
static KilnStatus take_reply(KilnRing *ring, const KilnReply **reply) {
  uint64_t number = ring->counters.received++;
  const Message *message = message_at(ring, number);
  const Member *member = message->member;
  if (ring->old_arena) kiln_host_release(ring->context, ring->old_arena);
  ring->old_arena = NULL;
  ring->arena_start =
      message->arena_end - (message->record ? (uint64_t)round_up(message->bytes, CACHE_LINE) : 0);
  ring->reply = (KilnReply){number, member->kernel};
  *reply = &ring->reply;
  if (message->status) {
    ring->counters.errors++;
    return kiln_fail(ring->context, message->status, "%s",
                     ring->errors[number & ring->message_mask].text);
  }
  kiln_member_show_results(message);
  ring->reply.results = member->results;
  ring->reply.result_count = member->kernel->param_count - member->first_result;
  return KILN_OK;
}

static KilnStatus receive(KilnRing *ring, const KilnKernel *kernel, bool wait,
                          const KilnReply **reply) {
  if (reply) *reply = NULL;
  if (!ring) return KILN_INVALID_ARGUMENT;
  if (!reply) return refuse(ring, "'reply' is NULL");
  uint64_t number = ring->counters.received;
  if (number == ring->counters.sent)
    return kiln_fail(ring->context, KILN_EMPTY, "every message's reply has been received");
  const KilnKernel *its = message_at(ring, number)->member->kernel;
  if (kernel && kernel != its)
    return kiln_fail(ring->context, KILN_INVALID_ARGUMENT, "the next reply is from kernel '%s'",
                     its->name);
  if (number == ring->answered && !ring->failure)
    note_failure(ring, ring->engine->advance(ring, wait));
  if (number != ring->answered) return take_reply(ring, reply);
  if (ring->failure) return repeat_failure(ring);
  return kiln_fail(ring->context, KILN_EMPTY, "the next reply is not ready");
}

KilnStatus kiln_ring_receive(KilnRing *ring, const KilnKernel *kernel, const KilnReply **reply) {
  return receive(ring, kernel, true, reply);
}

KilnStatus kiln_ring_try_receive(KilnRing *ring, const KilnKernel *kernel,
                                 const KilnReply **reply) {
  return receive(ring, kernel, false, reply);
}

KilnStatus kiln_ring_call(KilnRing *ring, const KilnKernel *kernel, const DLTensor *const *args,
                          int32_t count, const KilnReply **reply) {
  if (reply) *reply = NULL;
  if (!ring) return KILN_INVALID_ARGUMENT;
  if (!reply) return refuse(ring, "'reply' is NULL");
  if (ring->failure) return repeat_failure(ring);
  if (ring->counters.received != ring->counters.sent)
    return refuse(ring, "a call needs the replies to earlier messages to be received first");
  KilnStatus status = kiln_ring_send(ring, kernel, args, count);
  return status ? status : receive(ring, kernel, true, reply);
}

// ---- Stopping ----

KilnStatus kiln_ring_drain(KilnRing *ring) {
  while (ring->answered != ring->counters.sent && !ring->failure)
    note_failure(ring, ring->engine->advance(ring, true));
  return ring->failure ? repeat_failure(ring) : KILN_OK;
}

KilnStatus kiln_ring_stop(KilnRing *ring) {
  if (!ring) return KILN_INVALID_ARGUMENT;
  kiln_ring_drain(ring);
  if (!ring->is_stopped && ring->worker) note_failure(ring, ring->engine->halt(ring));
  ring->is_stopped = true;
  if (ring->failure) return repeat_failure(ring);
  KilnStatus status = KILN_OK;
  for (Member *at = ring->members; at && !ring->is_saved && !status; at = at->next)
    status = kiln_member_save_state(ring, at);
  ring->is_saved = !status;
  return status;
}

void kiln_ring_destroy(KilnRing *ring) {
  if (!ring) return;
  KilnContext *context = ring->context;
  KilnMessage latest = context->message;
  kiln_ring_stop(ring);
  for (Member *member; (member = ring->members);) {
    ring->members = member->next;
    kiln_member_destroy(ring, member);
  }
  if (ring->worker) ring->engine->close(ring);
  void *blocks[] = {ring->messages,  ring->errors,  ring->arena,
                    ring->old_arena, ring->profile, ring};
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) kiln_host_release(context, blocks[i]);
  context->message = latest;
}
