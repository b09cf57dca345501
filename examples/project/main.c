// Calls the kernel of specs/normalize.kiln on one row.
#include "normalize.h"
#include <stdio.h>

int main(void) {
  float x[] = {3, 4}, y[2];
  int64_t shape[] = {1, 2};
  DLTensor in = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  DLTensor out = {y, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};

  KilnContext *context;
  KilnStatus status = kiln_context_create(NULL, &context);
  if (status == KILN_OK) status = normalize_run(context, &in, &out);
  if (status == KILN_OK) printf("%g %g\n", y[0], y[1]);
  if (status != KILN_OK) fprintf(stderr, "error: %s\n", kiln_context_message(context));
  kiln_context_destroy(context);
  return status != KILN_OK;
}
