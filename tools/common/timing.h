// Times warm launches of a kernel.
#ifndef KILN_TOOLS_COMMON_TIMING_H
#define KILN_TOOLS_COMMON_TIMING_H

#include "tools/common/json.h"
#include "tools/common/launcher.h"

typedef struct {
  double median_ns, p95_ns; // for each launch of a batch
  double latency_ns;        // the median for one launch and its wait
  int samples, batch;
  int64_t bytes; // of the tensor arguments, with each inout counted twice
  double flops;  // negative if there is no reference to count them
  int64_t peak_rss_bytes;
} Timing;

// The kernel has been launched once, and its outputs fetched. `repeat` is the number of samples, or
// 0 to go by the clock. Returns false after reporting an error.
bool time_launches(Launcher *launcher, int repeat, Timing *timing);
void print_timing(const Launcher *launcher, const Timing *timing);
void add_timing(json_t *report, const Timing *timing);

// For comparing kernels in short turns. A turn takes about this long, or else one launch.
enum { TURN_NS = 3000000 };
// The launches between waits. The kernel has been launched once, and its outputs fetched.
bool choose_batch(Launcher *launcher, int *batch);
// Gives the turn's median for one launch.
bool time_turn(Launcher *launcher, int batch, double *ns);

double now_ns(void);
double median_in(double *times, int count); // sorts them
ShortText spell_time(double ns);

#endif
