// The CPU's engine: a resident thread runs each message's plan. It has a context of its own, with
// the threads that share large stages, so the user's context stays free for other work.
//
// Each side publishes one count, and waits on the other's: it spins at first, and then sleeps.

#include "runtime/ring/ring.h"
#include <sched.h>
#include <stdatomic.h>

enum {
  SPINS_PER_CLOCK = 64,
  // Longer than a small message takes. After it, the other side may be waiting for this core.
  YIELD_AFTER_NS = 20 * 1000,
  // A message that takes longer is worth a sleep, which frees a core for its stages.
  RECEIVER_SPIN_NS = 50 * 1000,
};

// A count that one thread raises and another waits on. The flag has its own cache line, so that
// raising the count need not wait for a line that the waiter is spinning on.
typedef struct {
  _Alignas(LINE_PAIR) _Atomic uint64_t count;
  _Alignas(LINE_PAIR) atomic_bool has_sleeper;
  pthread_mutex_t mutex;
  pthread_cond_t raised;
} Signal;

static const uint64_t HALTED = UINT64_MAX; // as the count of messages sent

typedef struct {
  Signal sent, answered;
  _Alignas(LINE_PAIR) KilnContext *context;
  pthread_t thread;
  bool has_thread;
} Worker;

// Both sides write and then read, in one order, so either this sees the sleeper or the sleeper sees
// the count. Returns whether it woke one.
static bool raise_to(Signal *signal, uint64_t count) {
  atomic_store(&signal->count, count);
  if (!atomic_load(&signal->has_sleeper) || !atomic_exchange(&signal->has_sleeper, false))
    return false;
  pthread_mutex_lock(&signal->mutex);
  pthread_cond_signal(&signal->raised);
  pthread_mutex_unlock(&signal->mutex);
  return true;
}

static uint64_t sleep_past(Signal *signal, uint64_t seen) {
  uint64_t count;
  pthread_mutex_lock(&signal->mutex);
  while (atomic_store(&signal->has_sleeper, true), (count = atomic_load(&signal->count)) == seen)
    pthread_cond_wait(&signal->raised, &signal->mutex);
  atomic_store(&signal->has_sleeper, false);
  pthread_mutex_unlock(&signal->mutex);
  return count;
}

// Cache lines that the other side will write, and this one will read as soon as the count rises.
// Asking for them with the count, and not after it, saves a trip between the cores for each.
typedef struct {
  const void *lines[3];
} Expected;

// Gives the count, once it is no longer `seen`.
static uint64_t wait_past(Signal *signal, uint64_t seen, int64_t spin_ns, Expected expected) {
  for (int64_t since = 0;;) {
    for (int spins = 0; spins < SPINS_PER_CLOCK; spins++) {
      uint64_t count = atomic_load_explicit(&signal->count, memory_order_acquire);
      for (size_t i = 0; i < sizeof expected.lines / sizeof *expected.lines; i++)
        __builtin_prefetch(expected.lines[i]);
      if (count != seen) return count;
      relax();
    }
    int64_t now = now_ns();
    if (!since) since = now;
    if (now - since >= spin_ns) return sleep_past(signal, seen);
    if (now - since > YIELD_AFTER_NS) sched_yield();
  }
}

static void run_message(KilnRing *ring, uint64_t number) {
  const Message *message = message_at(ring, number);
  if (message->status) return;
  Member *member = message->member;
  KilnDevice *device = member->program->device;
  const uint64_t *args = kiln_member_args(message, (uintptr_t)message->record + message->inputs_at);
  ++*member->messages_run;
  KilnStatus status =
      kiln_program_run(member->program, member->variant.launch, args, member->slot_count);
  if (!status) status = device->driver->wait(member->program);
  if (status) kiln_ring_fail_message(ring, number, status, device->context);
}

static void *serve(void *opaque) {
  KilnRing *ring = opaque;
  Worker *worker = ring->worker;
  int64_t idle_ns = ring->options.idle_us * INT64_C(1000);
  uintptr_t record = 0; // where the next one probably is
  for (uint64_t next = 0;;) {
    Expected expected = {{message_at(ring, next), (void *)record, (void *)(record + CACHE_LINE)}};
    uint64_t sent = wait_past(&worker->sent, next, idle_ns, expected);
    if (sent == HALTED) return NULL;
    while (next != sent) {
      const Message *message = message_at(ring, next);
      record = (uintptr_t)message->record + (uintptr_t)round_up(message->bytes, CACHE_LINE);
      run_message(ring, next);
      raise_to(&worker->answered, ++next);
    }
  }
}

static KilnStatus open_engine(KilnRing *ring) {
  Worker *worker = kiln_host_allocate_aligned(ring->context, sizeof *worker, LINE_PAIR);
  if (!worker) return KILN_OUT_OF_MEMORY;
  *worker = (Worker){
      .sent = {.mutex = PTHREAD_MUTEX_INITIALIZER, .raised = PTHREAD_COND_INITIALIZER},
      .answered = {.mutex = PTHREAD_MUTEX_INITIALIZER, .raised = PTHREAD_COND_INITIALIZER}};
  ring->worker = worker;
  KilnOptions options = *kiln_options(ring->context);
  options.struct_size = sizeof options;
  options.backend = KILN_BACKEND_CPU;
  KilnStatus status = kiln_context_create(&options, &worker->context);
  if (status) return kiln_fail(ring->context, status, "%s", kiln_context_message(worker->context));
  worker->has_thread = start_thread(&worker->thread, serve, ring);
  if (worker->has_thread) return KILN_OK;
  return kiln_fail(ring->context, KILN_OUT_OF_MEMORY, "the system has no thread for the ring");
}

static KilnStatus adopt(KilnRing *ring, Member *member) {
  member->program->device = ((Worker *)ring->worker)->context->devices[KILN_BACKEND_CPU];
  return KILN_OK;
}

static KilnStatus post(KilnRing *ring) {
  ring->counters.wakes += raise_to(&((Worker *)ring->worker)->sent, ring->counters.sent);
  return KILN_OK;
}

static KilnStatus advance(KilnRing *ring, bool wait) {
  Signal *answered = &((Worker *)ring->worker)->answered;
  const Message *message = message_at(ring, ring->answered);
  Expected expected = {{(void *)((uintptr_t)message->record + (uintptr_t)message->results_at)}};
  ring->answered = wait ? wait_past(answered, ring->answered, RECEIVER_SPIN_NS, expected)
                        : atomic_load_explicit(&answered->count, memory_order_acquire);
  return KILN_OK;
}

static KilnStatus halt(KilnRing *ring) {
  Worker *worker = ring->worker;
  raise_to(&worker->sent, HALTED);
  if (worker->has_thread) pthread_join(worker->thread, NULL);
  return KILN_OK;
}

static void close_engine(KilnRing *ring) {
  kiln_context_destroy(((Worker *)ring->worker)->context);
  kiln_host_release(ring->context, ring->worker);
}

const Engine kiln_ring_cpu_engine = {open_engine, adopt, post, advance, halt, close_engine};
