// Times a ring with the `pay` kernel of examples/accounts, checks every reply against plain C, and
// prints JSON. Usage: ring-bench cpu|vulkan|cuda CALLS MESSAGES
//
// Latency is from before a send until the reply's values are read, with one message in the ring.
// Throughput keeps the ring full. The clock covers making each message, and not checking it.

#include "accounts.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { ACCOUNTS = 1024, WARM_UP = 1000, PARKED_CALLS = 25, IDLE_US = 1000 };

typedef struct {
  int32_t count[ACCOUNTS];
  float mean[ACCOUNTS], spread[ACCOUNTS];
} State;

typedef struct {
  int32_t seen;
  float score;
} Reply;

typedef struct {
  KilnRing *ring;
  Reply *replies;
  int64_t sent;
} Run;

static double now_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

static uint32_t scramble(int64_t number) {
  uint64_t bits = (uint64_t)number * 0x9e3779b97f4a7c15;
  return (uint32_t)((bits ^ bits >> 29) * 0xbf58476d1ce4e5b9 >> 32);
}

static int32_t account_of(int64_t number) { return (int32_t)(scramble(number) % ACCOUNTS); }
static float amount_of(int64_t number) { return (float)(scramble(number) >> 22); }

static KilnStatus send(Run *run) {
  KilnStatus status = pay_send(run->ring, account_of(run->sent), amount_of(run->sent));
  run->sent += !status;
  return status;
}

static KilnStatus receive(Run *run, int64_t number) {
  return pay_receive(run->ring, &run->replies[number].seen, &run->replies[number].score);
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Leaves the times sorted.
static KilnStatus time_calls(Run *run, int64_t count, long pause_us, double *times) {
  KilnStatus status = KILN_OK;
  for (int64_t n = 0; n < count && !status; n++) {
    if (pause_us) nanosleep(&(struct timespec){0, pause_us * 1000}, NULL);
    double start = now_us();
    status = send(run);
    if (!status) status = receive(run, run->sent - 1);
    times[n] = now_us() - start;
  }
  qsort(times, (size_t)count, sizeof *times, ascending);
  return status;
}

static KilnStatus stream(Run *run, int64_t count) {
  KilnStatus status = KILN_OK;
  for (int64_t received = run->sent, end = received + count; received < end && !status;) {
    while (run->sent < end && !(status = send(run))) continue;
    if (status == KILN_FULL || !status) status = receive(run, received++);
  }
  return status;
}

// A reply's count is exact, and its score tells which payment it answers.
static int64_t count_wrong(const Run *run, const State *final) {
  static State state;
  int64_t wrong = 0;
  for (int64_t n = 0; n < run->sent; n++) {
    int32_t a = account_of(n), before = state.count[a]++;
    float distance = amount_of(n) - state.mean[a], step = distance / (float)(before + 1);
    float score = state.spread[a] > 0 ? distance / sqrtf(state.spread[a] / (float)before) : 0;
    state.mean[a] += step;
    state.spread[a] += distance * (distance - step);
    wrong += run->replies[n].seen != before + 1 ||
             !(fabsf(run->replies[n].score - score) <= 1e-5f + 1e-4f * fabsf(score));
  }
  return wrong + (memcmp(state.count, final->count, sizeof state.count) != 0);
}

static KilnStatus measure(KilnContext *context, Run *run, int64_t calls, int64_t messages,
                          double *times) {
  static State state;
  int64_t length = ACCOUNTS;
  DLTensor count = {state.count, {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &length, NULL, 0};
  DLTensor mean = {state.mean, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
  DLTensor spread = {state.spread, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0};
  KilnRingOptions options = {.struct_size = sizeof options, .idle_us = IDLE_US};
  double parked[PARKED_CALLS];
  KilnStatus status = pay_start(context, &options, &count, &mean, &spread, &run->ring);
  if (!status) status = stream(run, WARM_UP);
  if (!status) status = time_calls(run, calls, 0, times);
  double start = now_us();
  if (!status) status = stream(run, messages);
  double seconds = (now_us() - start) / 1e6;
  if (!status) status = time_calls(run, PARKED_CALLS, 3L * IDLE_US, parked);
  if (!status) status = kiln_ring_stop(run->ring);
  if (status) return status;
  printf("{\"median_us\": %.3f, \"p99_us\": %.3f, \"parked_median_us\": %.1f, "
         "\"messages_per_second\": %.0f, \"messages\": %lld, \"wrong\": %lld}\n",
         times[calls / 2], times[calls * 99 / 100], parked[PARKED_CALLS / 2],
         (double)messages / seconds, (long long)run->sent, (long long)count_wrong(run, &state));
  return KILN_OK;
}

int main(int count, char **words) {
  KilnOptions options = KILN_OPTIONS_INIT;
  if (count != 4) return 2;
  while (strcmp(words[1], kiln_backend_name(options.backend)) != 0)
    if (options.backend++ == KILN_BACKEND_CUDA) return 2;
  int64_t calls = strtoll(words[2], NULL, 10), messages = strtoll(words[3], NULL, 10);
  if (calls < 1 || messages < 1) return 2;
  size_t bytes = (size_t)(WARM_UP + calls + messages + PARKED_CALLS) * sizeof(Reply);
  Run run = {.replies = malloc(bytes)};
  double *times = malloc((size_t)calls * sizeof *times);
  if (!run.replies || !times) abort();
  memset(run.replies, 0xff, bytes);
  KilnContext *context;
  KilnStatus status = kiln_context_create(&options, &context);
  if (!status) status = measure(context, &run, calls, messages, times);
  if (status) fprintf(stderr, "error: %s\n", kiln_context_message(context));
  kiln_ring_destroy(run.ring);
  kiln_context_destroy(context);
  free(run.replies);
  free(times);
  return status != KILN_OK;
}
