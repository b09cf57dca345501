// Answers requests in a child process, so that code which crashes or hangs takes only that process
// with it. The child is a copy of this one as it was at the first request, and keeps its state from
// one request to the next until it is stopped.
#ifndef KILN_TOOLS_COMMON_WORKER_H
#define KILN_TOOLS_COMMON_WORKER_H

#include "tools/common/json.h"
#include <sys/types.h>

// Fill in the first two fields and zero the rest. This process must have no device open.
typedef struct {
  json_t *(*serve)(void *context, json_t *request); // gives an object
  void *context;
  pid_t child;
  int channel;
} Worker;

// Releases the request, and gives an object. If no answer comes, that has the "status" "crashed" or
// "hung" and a "problem", and the next request starts a new child. Patience may be infinite.
json_t *ask_worker(Worker *worker, json_t *request, double patience_ns);
void stop_worker(Worker *worker);

// An object with that "status" and "problem".
json_t *failure_json(const char *status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
