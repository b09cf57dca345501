// Fork and join for stages that may last only a few microseconds, so that what counts is how many
// cache lines must move between cores.
//
// Each thread has a *share*: one cache line with a range of tasks and a copy of the job. The caller
// fills the shares, and each worker spins on its own. A thread takes chunks from the front of its
// share, then from the back of the others'. The caller waits until every share's tasks are done,
// and never for a thread, so a worker that is asleep or descheduled just loses its share.
//
// Ranges are empty between jobs, and a job cannot end while a chunk of it is held. So whoever wins
// a chunk, however late, may then read the job beside it, and must not read it at any other time.

#include "runtime/cpu/workers.h"
#include "runtime/threads.h"
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {

  // A chunk is this fraction of what is left of a share: small enough that the heaviest share of a
  // triangular loop can be evened out, and large enough that 100 tasks take a dozen claims.
  CHUNK_DIVISOR = 3,
  // Waiting spins for about the length of a short stage, then offers the core to other threads. A
  // worker sleeps once waking it, at tens of microseconds, would be a small part of the gap.
  YIELD_AFTER_NS = 20 * 1000,
  SLEEP_AFTER_NS = 250 * 1000,
  SPINS_PER_CLOCK = 64,
};

// A range counts *units*, which are single tasks unless there are too many for 32 bits.
typedef struct {
  _Alignas(LINE_PAIR) _Atomic uint64_t range; // the first unclaimed unit, and above it the end
  _Atomic uint64_t unfinished;
  Job job;

  _Alignas(LINE_PAIR / 2) Workers *workers;
  pthread_t thread;
} Share;

struct Workers {
  KilnContext *context;
  pid_t process; // that has the threads; zero if they are the host's
  int32_t count;
  atomic_bool stopping;
  // A futex. A worker makes it odd before it sleeps, and the caller changes it for each job.
  _Alignas(LINE_PAIR) _Atomic uint32_t bell;
  Share shares[];
};

static uint64_t make_range(uint32_t first, uint32_t end) { return first | (uint64_t)end << 32; }
static uint32_t first_of(uint64_t range) { return (uint32_t)range; }
static uint32_t end_of(uint64_t range) { return (uint32_t)(range >> 32); }
static uint64_t tasks_per_unit(int64_t tasks) { return ((uint64_t)tasks >> 31) + 1; }

static bool has_work(Share *share) {
  uint64_t range = atomic_load_explicit(&share->range, memory_order_acquire);
  return first_of(range) != end_of(range);
}

static bool claim(Share *share, bool from_front, uint64_t *chunk) {
  uint64_t range = atomic_load_explicit(&share->range, memory_order_relaxed), rest;
  do {
    uint32_t first = first_of(range), end = end_of(range);
    if (first == end) return false;
    uint32_t units = (end - first + CHUNK_DIVISOR - 1) / CHUNK_DIVISOR;
    uint32_t cut = from_front ? first + units : end - units;
    *chunk = from_front ? make_range(first, cut) : make_range(cut, end);
    rest = from_front ? make_range(cut, end) : make_range(first, cut);
  } while (!atomic_compare_exchange_weak_explicit(&share->range, &range, rest, memory_order_acquire,
                                                  memory_order_relaxed));
  return true;
}

static void drain(Share *share, int32_t thread, bool own) {
  uint64_t done = 0;
  for (uint64_t chunk; claim(share, own, &chunk); done += end_of(chunk) - first_of(chunk)) {
    const Job *job = &share->job;
    uint64_t unit = tasks_per_unit(job->tasks), end = end_of(chunk) * unit;
    job->run(job->args, (int64_t)(first_of(chunk) * unit),
             end < (uint64_t)job->tasks ? (int64_t)end : job->tasks,
             job->scratch + thread * job->scratch_stride, job->fault);
  }
  if (done) atomic_fetch_sub_explicit(&share->unfinished, done, memory_order_release);
}

static void work(void *opaque, int32_t thread) {
  Workers *workers = opaque;
  Share *own = &workers->shares[thread];
  drain(own, thread, true);
  for (int32_t other = thread + 1; other != thread + workers->count; other++) {
    // A straggler from the last job can meet the next one here, and should start on its own share.
    if (has_work(own)) drain(own, thread, true);
    drain(&workers->shares[other < workers->count ? other : other - workers->count], thread, false);
  }
}

enum { NAP_NS = 50000 };

typedef struct {
  unsigned spins;
  int64_t since_ns;
} Wait;

// One step of a busy wait. Returns false once the wait has gone on long enough to sleep instead.
static bool spin(Wait *wait) {
  relax();
  if (++wait->spins % SPINS_PER_CLOCK) return true;
  int64_t now = now_ns();
  if (!wait->since_ns) wait->since_ns = now;
  if (now - wait->since_ns > YIELD_AFTER_NS) sched_yield();
  return now - wait->since_ns < SLEEP_AFTER_NS;
}

// What it waits for is running on another thread, and may take any time. So a long wait naps.
void kiln_workers_await(_Atomic uint64_t *counter, uint64_t least) {
  for (Wait wait = {0}; atomic_load_explicit(counter, memory_order_acquire) < least;)
    if (!spin(&wait)) nanosleep(&(struct timespec){.tv_nsec = NAP_NS}, NULL);
}

// Both sides update the bell, so either the caller sees a sleeper or the sleeper sees the work.
static void sleep_until_rung(Workers *workers, Share *own) {
  uint32_t bell = atomic_fetch_or(&workers->bell, 1) | 1;
  if (!has_work(own) && !atomic_load(&workers->stopping))
    syscall(SYS_futex, &workers->bell, FUTEX_WAIT_PRIVATE, bell, NULL, NULL, 0);
}

static void ring(Workers *workers) {
  uint32_t bell = atomic_fetch_add(&workers->bell, 2);
  if (!(bell & 1)) return;
  atomic_fetch_add(&workers->bell, 1);
  syscall(SYS_futex, &workers->bell, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

// A worker stays awake while jobs keep coming, even ones too small to give it a share.
static void *run_worker(void *opaque) {
  Share *own = opaque;
  Workers *workers = own->workers;
  uint32_t heard = 0;
  for (Wait wait = {0}; !atomic_load_explicit(&workers->stopping, memory_order_relaxed);) {
    if (has_work(own)) {
      work(workers, (int32_t)(own - workers->shares));
      wait = (Wait){0};
    } else if (!spin(&wait)) {
      uint32_t rings = atomic_load_explicit(&workers->bell, memory_order_relaxed) >> 1;
      if (rings == heard) sleep_until_rung(workers, own);
      heard = rings;
      wait = (Wait){0};
    }
  }
  return NULL;
}

// A job of a given size is always shared out the same way, so each core meets the same data.
static int32_t share_out(Workers *workers, const Job *job) {
  uint64_t unit = tasks_per_unit(job->tasks);
  uint32_t units = (uint32_t)(unit == 1 ? (uint64_t)job->tasks : (job->tasks - 1) / unit + 1);
  uint32_t count = units < (uint32_t)workers->count ? units : (uint32_t)workers->count;
  uint32_t each = units / count, extra = units % count, end = units;
  for (uint32_t i = count; i--;) {
    Share *share = &workers->shares[i];
    uint32_t size = each + (i < extra);
    share->job = *job;
    atomic_store_explicit(&share->unfinished, size, memory_order_relaxed);
    atomic_store_explicit(&share->range, make_range(end - size, end), memory_order_release);
    end -= size;
  }
  return (int32_t)count;
}

void kiln_workers_run(Workers *workers, const Job *job) {
  int32_t count = share_out(workers, job);
  if (!workers->process) {
    const KilnOptions *options = kiln_options(workers->context);
    options->parallel_for(options->thread_pool, count, work, workers);
    return;
  }
  ring(workers);
  work(workers, 0);
  Wait wait = {0};
  for (int32_t i = 0; i < count; i++)
    while (atomic_load_explicit(&workers->shares[i].unfinished, memory_order_acquire)) spin(&wait);
}

static int32_t start_threads(Workers *workers, int32_t wanted) {
  int32_t count = 1;
  for (; count < wanted; count++) {
    Share *share = &workers->shares[count];
    share->workers = workers;
    if (!start_thread(&share->thread, run_worker, share)) break;
  }
  return count;
}

KilnStatus kiln_workers_start(KilnContext *context, int32_t threads, Workers **out) {
  size_t bytes = sizeof(Workers) + (size_t)threads * sizeof(Share);
  Workers *workers = *out = kiln_host_allocate_aligned(context, bytes, LINE_PAIR);
  if (!workers) return KILN_OUT_OF_MEMORY;
  memset(workers, 0, bytes);
  workers->context = context;
  workers->process = kiln_options(context)->parallel_for ? 0 : getpid();
  workers->count = workers->process ? start_threads(workers, threads) : threads;
  return KILN_OK;
}

void kiln_workers_stop(Workers *workers) {
  if (workers->process == getpid()) { // a forked child has no threads to join
    atomic_store(&workers->stopping, true);
    ring(workers);
    for (int32_t i = 1; i < workers->count; i++) pthread_join(workers->shares[i].thread, NULL);
  }
  kiln_host_release(workers->context, workers);
}
