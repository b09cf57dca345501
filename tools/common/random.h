// The values that `--random` gives an input.
#ifndef KILN_TOOLS_COMMON_RANDOM_H
#define KILN_TOOLS_COMMON_RANDOM_H

#include "tools/common/array.h"

// Floats are uniform in [-1, 1), and integers from 0 to 7. The values depend only on the seed, the
// array's name and its type, so they are the same whatever other inputs are given.
void fill_random(Array *array, uint64_t seed);

#endif
