// What a kernel that records its timeline writes to the pool KILN_POOL_TIMELINE: a u32 count, and
// after the head a span for each of the first tasks to end.
#ifndef KILN_PASSES_RECORD_TIMELINE_H
#define KILN_PASSES_RECORD_TIMELINE_H

// Perfetto opens this many in seconds.
enum { TIMELINE_HEAD_BYTES = 256, TIMELINE_SPANS = 1 << 18 };

// A span's u64 words. Its opcode is the `imm` of the `clock` nodes that timed it, and their `name`
// is the stage's.
enum { SPAN_START, SPAN_END, SPAN_OPCODE, SPAN_TASK, SPAN_WORKER, SPAN_WORDS };

#endif
