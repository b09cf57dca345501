// A sample is the wall time of a batch of launches and one wait, divided by the batch's length. On
// a CPU a batch is one launch. On a GPU it is long enough to hide the wait, which is how a replayed
// graph is timed. Every sample starts from the inouts' first contents, restored off the clock.
#include "tools/common/timing.h"

#include "support/map.h"
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// How much to measure: at least `least` samples, and then until the time is up or there are `most`.
typedef struct {
  int least, most;
  double ns;
} Effort;

typedef LIST(double) Samples;

static const Effort WARM_UP = {1, 100000, 0.1e9}, MEASUREMENT = {5, 100000, 0.5e9};
// A Vulkan submit and wait takes about 50 us, which is half a percent of this.
static const double BATCH_NS = 10e6;
enum { MAX_BATCH = 1000 };

double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static int by_time(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Gives them sorted.
static bool take_samples(Launcher *launcher, int batch, Effort effort, Samples *samples) {
  double deadline = now_ns() + effort.ns;
  samples->count = 0;
  do {
    if (!restore_inouts(launcher)) return false;
    double start = now_ns();
    if (!launch_and_wait(launcher, batch)) return false;
    PUSH(launcher->arena, *samples, (now_ns() - start) / batch);
  } while (samples->count < effort.least || (samples->count < effort.most && now_ns() < deadline));
  qsort(samples->items, (size_t)samples->count, sizeof(double), by_time);
  return true;
}

static double median_of(Samples samples) {
  return (samples.items[(samples.count - 1) / 2] + samples.items[samples.count / 2]) / 2;
}

double median_in(double *times, int count) {
  qsort(times, (size_t)count, sizeof *times, by_time);
  return median_of((Samples){times, count, count});
}

static uint64_t hash_inouts(const Values *values) {
  uint64_t hash = 0;
  for (int n = 0; n < values->kernel->param_count; n++)
    if (values->kernel->params[n].role == KILN_ABI_INOUT)
      hash = hash_text(hash, values->arrays[n].data, array_bytes(&values->arrays[n]));
  return hash;
}

// Nothing can be restored within a batch, so a kernel that keeps changing its inouts gets none.
static bool find_whether_batches(Launcher *launcher, bool *batches) {
  *batches = false;
  if (!launches_on_gpu(launcher)) return true;
  uint64_t after_first = hash_inouts(launcher->values);
  if (!launch_and_wait(launcher, 1) || !fetch_outputs(launcher)) return false;
  *batches = hash_inouts(launcher->values) == after_first;
  return true;
}

bool choose_batch(Launcher *launcher, int *batch) {
  bool batches;
  double ns;
  *batch = 1;
  if (!find_whether_batches(launcher, &batches)) return false;
  // The first estimate includes the wait, and the second hardly does.
  for (int n = 0; batches && n < 2; n++) {
    if (!time_turn(launcher, *batch, &ns)) return false;
    *batch = (int)fmin(ceil(TURN_NS / ns), MAX_BATCH);
  }
  return true;
}

bool time_turn(Launcher *launcher, int batch, double *ns) {
  Arena scratch = {0};
  Launcher own = *launcher;
  own.arena = &scratch;
  Samples samples = {0};
  bool ok = take_samples(&own, batch, (Effort){1, MAX_BATCH, TURN_NS}, &samples);
  if (ok) *ns = fmax(median_of(samples), 1);
  arena_free(&scratch);
  return ok;
}

static int64_t argument_bytes(const Values *values) {
  int64_t bytes = 0;
  for (int n = 0; n < values->kernel->param_count; n++) {
    int role = values->kernel->params[n].role;
    if (role == KILN_ABI_SCALAR) continue;
    bytes += (int64_t)array_bytes(&values->arrays[n]) * (role == KILN_ABI_INOUT ? 2 : 1);
  }
  return bytes;
}

// getrusage would not do: its figure includes the process that started this one.
static int64_t peak_rss_bytes(void) {
  static const char field[] = "VmHWM:";
  FILE *status = fopen("/proc/self/status", "re");
  if (!status) return 0;
  int64_t kibibytes = 0;
  for (char line[256]; fgets(line, sizeof line, status);)
    if (!strncmp(line, field, strlen(field))) kibibytes = strtoll(line + strlen(field), NULL, 10);
  fclose(status);
  return kibibytes * 1024;
}

bool time_launches(Launcher *launcher, int repeat, Timing *timing) {
  Effort warm_up = WARM_UP, effort = repeat ? (Effort){repeat, repeat, 0} : MEASUREMENT;
  if (repeat) warm_up.most = repeat;
  Samples samples = {0};
  bool batches;
  if (!find_whether_batches(launcher, &batches) || !take_samples(launcher, 1, warm_up, &samples))
    return false;

  Effort singles = effort;
  if (batches) singles.ns = warm_up.ns;
  if (!take_samples(launcher, 1, singles, &samples)) return false;
  timing->latency_ns = median_of(samples);
  timing->batch = batches ? (int)fmin(ceil(BATCH_NS / timing->latency_ns), MAX_BATCH) : 1;
  if (timing->batch > 1 && !take_samples(launcher, timing->batch, effort, &samples)) return false;

  const Reference *reference = launcher->reference;
  timing->samples = samples.count;
  timing->median_ns = median_of(samples);
  timing->p95_ns = samples.items[(samples.count * 95 + 99) / 100 - 1];
  timing->bytes = argument_bytes(launcher->values);
  timing->flops = reference ? reference->operations(reference, launcher->values) : -1;
  timing->peak_rss_bytes = peak_rss_bytes();
  return true;
}

ShortText spell_time(double ns) {
  static const char *const units[] = {"ns", "us", "ms", "s"};
  int unit = 0;
  for (; ns >= 1000 && unit + 1 < COUNT_OF(units); unit++) ns /= 1000;
  ShortText out;
  snprintf(out.text, sizeof out.text, "%.4g %s", ns, units[unit]);
  return out;
}

void print_timing(const Launcher *launcher, const Timing *timing) {
  const KilnAdapter *adapter = launcher_adapter(launcher);
  printf("%s on %s (%s)\n", launcher->values->kernel->name, launcher_target(launcher),
         adapter ? adapter->name : "the interpreter");
  printf("  median    %s\n", spell_time(timing->median_ns).text);
  printf("  p95       %s\n", spell_time(timing->p95_ns).text);
  if (launches_on_gpu(launcher))
    printf("  latency   %s for one launch and its wait\n", spell_time(timing->latency_ns).text);
  printf("  samples   %d, in batches of %d\n", timing->samples, timing->batch);
  printf("  bytes     %" PRId64 " (%.4g GB/s)\n", timing->bytes,
         (double)timing->bytes / timing->median_ns);
  if (timing->flops >= 0)
    printf("  flops     %.0f (%.4g GFLOP/s)\n", timing->flops, timing->flops / timing->median_ns);
  printf("  peak RSS  %.1f MiB\n", (double)timing->peak_rss_bytes / (1 << 20));
}

static void add_count(json_t *report, const char *key, double count) {
  json_object_set_new(report, key, json_integer(llround(fmin(count, 0x1p62))));
}

void add_timing(json_t *report, const Timing *timing) {
  add_count(report, "median_ns", timing->median_ns);
  add_count(report, "p95_ns", timing->p95_ns);
  add_count(report, "latency_ns", timing->latency_ns);
  add_count(report, "samples", timing->samples);
  add_count(report, "batch", timing->batch);
  add_count(report, "bytes", (double)timing->bytes);
  if (timing->flops >= 0) add_count(report, "flops", timing->flops);
  add_count(report, "peak_rss_bytes", (double)timing->peak_rss_bytes);
}
