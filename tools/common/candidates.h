// A library of candidates, which `kiln tune --pack` writes and `kiln-run --tune` measures.
//
// Its kernels are the gauges, then the default, then the candidates. Each schedule's description is
// its candidate's JSON. The first gauge's is the job: the head of the tuning report, and under
// "inputs" what it takes to make the same inputs and to check the outputs.
#ifndef KILN_TOOLS_COMMON_CANDIDATES_H
#define KILN_TOOLS_COMMON_CANDIDATES_H

#include "tools/common/values.h"

// A hash of the lengths of the inputs, and of their contents at intervals.
const char *hash_inputs(Arena *arena, const Values *values);

// Writes the tuning report to the options' `tune`. `extents_of` takes the room for a plan's
// arguments as its context. Returns false after reporting an error.
bool measure_candidates(Arena *arena, const KilnLibrary *library, ExtentsOf *extents_of,
                        const Options *options);

#endif
