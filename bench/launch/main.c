// Times a launch and a wait of `axpy` on 16 floats, on the CPU with the default options, and prints
// JSON. Each figure is the median over batches of the mean time of a call.
// Usage: launch-bench CALLS

#include "tiny.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { LENGTH = 16, BATCHES = 21 };

// What differs from one call to the next.
typedef enum { SAME, NEW_SCALAR, NEW_SIZE, CHANGE_COUNT } Change;
static const char *const NAMES[] = {"same_arguments_ns", "new_scalar_ns", "new_size_ns"};

static double now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

// Gives a negative time if a call fails or the last result is wrong.
static double time_batch(KilnInstance *instance, Change change, long calls) {
  float data[3][LENGTH], a = 2;
  int64_t length = LENGTH;
  DLTensor x = {data[0], {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length, NULL, 0}, y = x, z = x;
  y.data = data[1], z.data = data[2];
  for (int i = 0; i < LENGTH; i++) data[0][i] = (float)i, data[1][i] = 1, data[2][i] = -1;
  double start = now_ns();
  for (long call = 0; call < calls; call++) {
    if (change == NEW_SCALAR) a = (float)(call % 8);
    if (change == NEW_SIZE) length = LENGTH - call % 2;
    if (axpy_launch(instance, a, &x, &y, &z) || axpy_wait(instance)) return -1;
  }
  double ns = (now_ns() - start) / (double)calls;
  for (int i = 0; i < length; i++)
    if (data[2][i] != a * (float)i + 1) return -1;
  return ns;
}

static double median_ns(KilnInstance *instance, Change change, long calls) {
  double sorted[BATCHES];
  for (int count = 0, at; count < BATCHES; count++) {
    double ns = time_batch(instance, change, calls / BATCHES + 1);
    for (at = count; at && sorted[at - 1] > ns; at--) sorted[at] = sorted[at - 1];
    sorted[at] = ns;
  }
  return sorted[0] < 0 ? -1 : sorted[BATCHES / 2];
}

int main(int argc, char **argv) {
  long calls = argc > 1 ? strtol(argv[1], NULL, 10) : 1000000;
  KilnContext *context;
  KilnInstance *instance = NULL;
  bool ok = !kiln_context_create(NULL, &context) && !axpy_create(context, &instance);
  for (Change change = SAME; ok && change < CHANGE_COUNT; change++) {
    double ns = median_ns(instance, change, calls);
    printf("%s\"%s\": %.1f", change ? ", " : "{", NAMES[change], ns);
    ok = ns >= 0;
  }
  if (ok)
    puts("}");
  else
    fprintf(stderr, "error: a launch failed or was wrong: %s\n", kiln_context_message(context));
  axpy_destroy(instance);
  kiln_context_destroy(context);
  return !ok;
}
