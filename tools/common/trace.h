// Writes a timeline in the Chrome trace format, which Perfetto opens: a thread for each worker,
// with an event for each task, and one for each wait between them.
#ifndef KILN_TOOLS_COMMON_TRACE_H
#define KILN_TOOLS_COMMON_TRACE_H

#include "support/arena.h"
#include <stdint.h>
#include <stdio.h>

// A stretch of one task's work, in ticks of the device's clock.
typedef struct {
  uint64_t start, end, opcode, task;
  uint64_t worker; // any number that tells workers apart, or 0 if the device does not say
} Span;

typedef struct {
  const char *kernel, *target, *route;
  const char **names; // of the opcodes
  int name_count;
  Span *spans;
  int64_t count, dropped;
  double ns_per_tick;
} Trace;

// Sorts the spans. A failure to write shows when the file is closed.
void write_trace(Arena *arena, FILE *out, const Trace *trace);

#endif
