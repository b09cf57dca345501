// A CPU's persistent worker: takes tickets until there are none, and calls each one's opcode.
// runtime/descriptors.h has the scheme.
#include "runtime/cpu/workers.h"
#include "runtime/descriptors.h"
#include "runtime/tensor.h"
#include <stdatomic.h>

enum { QUEUE, STAGES, TICKETS, COUNTERS };

typedef struct {
  _Alignas(128) _Atomic uint64_t taken;
  _Alignas(128) _Atomic uint64_t done;
  _Alignas(128) _Atomic uint64_t faulted_end; // of the descriptor that faulted, or zero
} Counters;

// Ticket `n` of `count` starts at this task.
static int64_t first_task(uint64_t tasks, uint64_t n, uint64_t count) {
  return (int64_t)(tasks / count * n + tasks % count * n / count);
}

// As under `dispatch`, a stage that faults runs to its end, and no later one runs.
void kiln_cpu_interpret(const uint64_t *args, int64_t worker, int64_t workers_end, void *scratch,
                        uint32_t *fault) {
  (void)worker, (void)workers_end;
  const uint64_t *descriptor = host_pointer(args[QUEUE]);
  const KilnStageDef *stages = host_pointer(args[STAGES]);
  Counters *counters = host_pointer(args[COUNTERS]);
  uint64_t first = 0;
  for (uint64_t ticket; (ticket = atomic_fetch_add(&counters->taken, 1)) < args[TICKETS];) {
    while (ticket >= descriptor[KILN_DESCRIPTOR_END]) {
      first = descriptor[KILN_DESCRIPTOR_END];
      descriptor += KILN_DESCRIPTOR_ARGS + stages[descriptor[KILN_DESCRIPTOR_STAGE]].arg_count;
    }
    kiln_workers_await(&counters->done, first);
    uint64_t end = descriptor[KILN_DESCRIPTOR_END], tasks = descriptor[KILN_DESCRIPTOR_TASKS];
    uint64_t faulted_end = atomic_load(&counters->faulted_end);
    if (!faulted_end || faulted_end == end) {
      stages[descriptor[KILN_DESCRIPTOR_STAGE]].run(
          descriptor + KILN_DESCRIPTOR_ARGS, first_task(tasks, ticket - first, end - first),
          first_task(tasks, ticket - first + 1, end - first), scratch, fault);
      if (__atomic_load_n(fault, __ATOMIC_RELAXED) != KILN_NO_FAULT)
        atomic_store(&counters->faulted_end, end);
    }
    atomic_fetch_add(&counters->done, 1);
  }
}
