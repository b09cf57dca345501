// What the reference interpreter gave for a kernel's outputs, at all their elements or at a sample
// of them, and the check of a launch against that. It needs no compiler, so it can travel to
// another machine as JSON.
#ifndef KILN_TOOLS_COMMON_EXPECTED_H
#define KILN_TOOLS_COMMON_EXPECTED_H

#include "tools/common/compare.h"
#include "tools/common/launcher.h"

typedef struct {
  int64_t position;
  uint64_t bits; // as memory holds the element
} Sample;

typedef struct {
  LIST(Sample) samples;
  int64_t exempt;
  // If not zero, this is a scalar input that counts a loop's steps, and the samples are for this
  // many in place of the value given.
  int64_t steps;
} ExpectedParam;

typedef struct {
  ExpectedParam *params; // one for each of the kernel's
  bool is_sampled;
} Expected;

// Exchanges the scalars' values with their `steps`. Doing it again undoes it.
void swap_steps(const Values *values, Expected *expected);
bool has_fewer_steps(const Values *values, const Expected *expected);

// Poisons the results, restores the inouts, launches once, and fetches the outputs. The launcher is
// open, and its values were made with `check` or `bench` set. False after reporting an error.
bool launch_afresh(Launcher *launcher);
// The same, and then adds a comparison for each output: see all_pass.
bool check_launch(Launcher *launcher, Expected *expected, Comparisons *comparisons);

// With at most `most` samples of each output.
json_t *expected_json(const KilnKernel *kernel, const Expected *expected, int most);
// False if it does not fit those values.
bool expected_from_json(Arena *arena, const Values *values, json_t *json, Expected *expected);

#endif
