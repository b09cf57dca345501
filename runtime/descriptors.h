// The `interpreter` route. A plan's launches are recorded as descriptors, and go to persistent
// workers all at once, at a `fetch` or at the plan's end. The layouts here are part of
// runtime/abi.h: passes/interpret_descriptors.c writes the code that reads them on a GPU.
//
// Workers take numbered *tickets* from one counter. A ticket stands for some of a descriptor's
// tasks, and may start once a second counter says that the tickets of all earlier descriptors are
// done. A worker only ever waits for tickets that running workers hold, so one worker is enough.
#ifndef KILN_RUNTIME_DESCRIPTORS_H
#define KILN_RUNTIME_DESCRIPTORS_H

#include "runtime/abi.h"

// A descriptor's 8-byte words.
enum {
  KILN_DESCRIPTOR_END, // the tickets of this descriptor and those before it in its launch
  KILN_DESCRIPTOR_TASKS,
  KILN_DESCRIPTOR_STAGE,
  KILN_DESCRIPTOR_ARGS, // as many as the stage takes
};

// On a CPU the stage is the opcode. On a GPU the stage is an interpreter of several, the plan gives
// the opcode as the first argument, and the runtime launches the stage with these instead.
enum {
  KILN_INTERPRETER_QUEUE,    // the first descriptor's address
  KILN_INTERPRETER_COUNTERS, // the address of two u32, zero before and after each launch
  KILN_INTERPRETER_TICKETS,  // or 0 if each group is to run its own task of one descriptor
  KILN_INTERPRETER_ARGS
};

// The counters' places, in u32. They lie in different lines of the cache.
enum { KILN_COUNTER_TAKEN = 0, KILN_COUNTER_DONE = 32, KILN_COUNTERS_BYTES = 256 };

// What the CPU driver's `launch` takes, in place of a stage, to run `kiln_cpu_interpret`.
enum { KILN_CPU_INTERPRETER = -1 };

// Each task is a worker. The arguments are the first descriptor's address, the variant's stages,
// the tickets, and the address of three counters a cache line apart, which start as zeros.
KilnCpuStage kiln_cpu_interpret;

#endif
