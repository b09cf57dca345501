// A megakernel at the TILE level: one resident stage whose groups, the *workers*, all walk the
// kernel's own loops and branches, and each keep their own copy of the host's scalars.
//
// The work stands in *phases*. The stages of a phase are independent, and their tasks are dealt to
// the workers in turn. A worker *attends* a phase if it has a task there, or if the phase reads
// memory into the host's scalars. It then waits for the counters that the phase names, works, and
// adds one to the phase's own counter. To wait for a counter is to wait until it has counted
// everyone who attended the earlier runs of its phases. Lowering may start work that reads only the
// kernel's inputs before the wait: see lower_gates.c.
#ifndef KILN_PASSES_PHASES_H
#define KILN_PASSES_PHASES_H

#include "passes/statements.h"

// The words of the tensor of counters. Phases past the last counter start again from the first.
enum { PHASE_COUNTERS = 32, ROLL_WORD = PHASE_COUNTERS, ENROLLED_WORD, COUNTER_WORDS = 64 };

static inline uint32_t waits_of(const Node *phase) { return (uint32_t)phase->args[2]->imm; }

// Whether workers share the tensor, and might change it.
bool is_contended(const Node *tensor);
// Whether the statement sets the host's scalars, so that every worker runs all of it.
bool is_replicated(Arena *arena, Node *statement);
// Whether it holds a stage whose tasks the workers share out.
bool has_tasks(Arena *arena, Node *statement);
bool reads_device(Arena *arena, Node *node);

// For each counter, those whose phases use memory that its own write, or write what they use.
// Tensors that swap count as one.
void find_conflicts(Arena *arena, Node *plan, uint32_t conflicts[PHASE_COUNTERS]);

#endif
