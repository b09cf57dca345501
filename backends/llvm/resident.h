// The resident kernel that an artifact's ring kernels share on CUDA. Internal to the back end.
#ifndef KILN_BACKENDS_LLVM_RESIDENT_H
#define KILN_BACKENDS_LLVM_RESIDENT_H

#include "backends/llvm/tables.h"

// ---- opcodes.c ----

// Whether one block of the resident kernel can run the stage's tasks, one after another.
bool is_opcode(Arena *arena, Node *routine);
// Runs one thread of one task, both i32, on the arguments at that place in shared memory. The call
// is to a new function, which must be inlined.
void call_opcode(Emitter *e, const Program *program, int stage, Value arguments, Value task,
                 Value thread);
// A place in the resident kernel's shared memory.
Value near_address(Emitter *e, int bytes);

// The resident kernel's own words, from KILN_CONTROL_AT: a fault word, and a count for each of two
// polls in turn.
enum { FAULT_AT = 0, MISSING_AT = 4 };

// ---- resident.c ----

// Adds the resident kernel for that GPU to a module for it, if the artifact has a ring kernel.
void emit_resident(Unit *gpu, const Artifact *artifact, const Target *target);
// If the variant stays resident, gives it its resident kernel and its
// opcodes.
void attach_resident(Unit *host, const Artifact *artifact, BuiltVariant *built);

#endif
