// Every message is the same, and the state is left to change, as it does in use. If that makes a
// message fail, as when a log fills up, the samples so far are all that is taken.
#include "tools/common/messages.h"

#include "tools/common/errors.h"
#include "tools/common/timing.h"
#include <kiln/ring.h>
#include <math.h>

enum { MOST_SAMPLES = 100000, LEAST_SAMPLES = 5, LONGEST_BURST = 4096 };
static const double MEASUREMENT_NS = 0.25e9, BURST_NS = 10e6;

typedef struct {
  Launcher launcher;
  int repeat;
  KilnRing *ring;
} Stream;

// Keeps the ring as full as it may be, and gives the number answered before the first failure.
static int send_burst(const Stream *s, int count) {
  const KilnKernel *kernel = s->launcher.kernel;
  int sent = 0;
  for (int answered = 0; answered < count; answered++) {
    while (sent < count &&
           kiln_ring_send(s->ring, kernel, s->launcher.args, kernel->param_count) == KILN_OK)
      sent++;
    const KilnReply *reply;
    if (answered == sent || kiln_ring_receive(s->ring, kernel, &reply) != KILN_OK) return answered;
  }
  return count;
}

static bool start_ring(Stream *s) {
  const Launcher *launcher = &s->launcher;
  Values *values = launcher->values;
  for (int n = 0; n < launcher->kernel->param_count; n++)
    if (launcher->kernel->params[n].role == KILN_ABI_INOUT)
      restore_inout(values, n, &values->arrays[n]);
  return kiln_ring_start(launcher->context, NULL, launcher->kernel, launcher->args,
                         launcher->kernel->param_count, &s->ring) == KILN_OK;
}

// Gives the median time for each message of a burst. The first only warms up, if there are others.
static bool time_bursts(Stream *s, int length, double *ns) {
  LIST(double) samples = {0};
  bool goes_on = start_ring(s);
  for (double deadline = now_ns() + MEASUREMENT_NS; goes_on;) {
    double start = now_ns();
    int answered = send_burst(s, length);
    double end = now_ns();
    if (answered) PUSH(s->launcher.arena, samples, (end - start) / answered);
    goes_on =
        answered == length && (s->repeat ? samples.count <= s->repeat
                                         : samples.count <= LEAST_SAMPLES ||
                                               (samples.count < MOST_SAMPLES && end < deadline));
  }
  if (!samples.count) fail_with("%s", kiln_context_message(s->launcher.context));
  kiln_ring_destroy(s->ring);
  int skipped = samples.count > 1;
  if (samples.count) *ns = fmax(median_in(samples.items + skipped, samples.count - skipped), 1);
  return samples.count;
}

bool add_message_timing(json_t *report, Launcher launcher, int repeat) {
  if (!launcher.kernel->ring) return true;
  point_at_host_arrays(&launcher);
  Stream stream = {launcher, repeat};
  double alone, streamed;
  if (!time_bursts(&stream, 1, &alone) ||
      !time_bursts(&stream, (int)fmin(fmax(BURST_NS / alone, 4), LONGEST_BURST), &streamed))
    return false;
  json_object_set_new(
      report, "messages",
      json_pack("{s:I, s:I}", "latency_ns", llround(alone), "median_ns", llround(streamed)));
  return true;
}
