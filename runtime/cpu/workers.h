// The threads that share a stage's tasks. The thread that calls is one of them.
#ifndef KILN_RUNTIME_CPU_WORKERS_H
#define KILN_RUNTIME_CPU_WORKERS_H

#include "runtime/driver.h"

typedef struct {
  KilnCpuStage *run;
  const uint64_t *args;
  int64_t tasks;
  char *scratch; // thread i has the bytes from i * scratch_stride
  int64_t scratch_stride;
  uint32_t *fault;
} Job;

typedef struct Workers Workers;

// Starts threads - 1 threads, or as many as the system allows, or none if the host supplies them.
KilnStatus kiln_workers_start(KilnContext *context, int32_t threads, Workers **workers);
// Runs each of the job's tasks once, and returns when all are done.
void kiln_workers_run(Workers *workers, const Job *job);
// Waits, as a task of a job, until other tasks that are running have raised the counter that far.
void kiln_workers_await(_Atomic uint64_t *counter, uint64_t least);
void kiln_workers_stop(Workers *workers);

#endif
