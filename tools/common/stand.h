// The test stand: checks and times a kernel's candidates, one against the default at a time. It
// runs inside a worker, and answers these requests, each an object with a "verb":
//
//   "adapter"   the "adapter" that it runs on
//   "rates"     that adapter's measured rates
//   "default"   checks the default schedule, and gives its "median_ns"
//   "duel"      checks a "candidate", and times it and the default in "pairs" of turns
//   "stages"    shares out a "candidate"'s "median_ns" among its "stages"
//
// An answer has a "status": "timed", or else "wrong" or "failed", with a "problem".
#ifndef KILN_TOOLS_COMMON_STAND_H
#define KILN_TOOLS_COMMON_STAND_H

#include "tools/common/expected.h"

// Kernels from x: f32[N] to y: f32[N]. The first copies, and the second does this many operations
// on each element.
typedef enum { GAUGE_COPY, GAUGE_ARITHMETIC, GAUGE_COUNT } Gauge;
enum { GAUGE_OPERATIONS = 256 };

// Fill in the first group of fields and zero the rest.
typedef struct Stand Stand;
struct Stand {
  Arena *arena;
  const Options *options;
  KilnBackend backend;
  Values *values;
  Expected *expected; // NULL if agreeing with the default is enough
  json_t *usual;      // the candidate with the default schedule
  // Each gives NULL after reporting an error.
  const KilnKernel *(*load)(Stand *stand, json_t *candidate);
  const KilnKernel *(*load_gauge)(Stand *stand, Gauge gauge);

  Launcher launcher; // of the default
  Array *outputs;    // the default's, by parameter
  int batch;
};

// A Worker's `serve`.
json_t *serve_stand(void *stand, json_t *request);

// rates.c: {"bytes_per_ns", "ops_per_ns", "launch_ns", "transfer_bytes_per_ns", "workers"}, or NULL
// after reporting an error.
json_t *measure_rates(Stand *stand, KilnContext *context);

// stage_times.c: sets the "median_ns" of one launch in each of `stages`, which describe those of
// the kernel's first variant by "number". Leaves them alone if the device runs another.
bool time_stages(const Launcher *launcher, double total_ns, json_t *stages);

#endif
