// A GPU takes two or three instructions for each operation on an i64, and a short stage is mostly
// index arithmetic. At modest sizes all of that fits 32 bits.
#ifndef KILN_PASSES_NARROW_INDICES_H
#define KILN_PASSES_NARROW_INDICES_H

#include "ir/kernel.h"

// The condition on the host under which `narrow_indices` is right for an INDEX kernel's stages.
Node *indices_fit(const Kernel *kernel);
// The two conditions for one stage. The first is on the tensors of its TILE form. The second is on
// its LANE body, in which the magnitude of each of `known` is at most that of one of the host's
// `values`.
Node *tensors_fit(Ir *ir, Node *stage);
Node *routine_indices_fit(Ir *ir, Node *body, Nodes known, Nodes values);
// A LANE stage's body, with 32-bit indices. All that the host can compute must be an argument.
Node *narrow_indices(Ir *ir, Node *body);
// Vouches for an integer that the compiler knows to be a count of tasks or less. Gives an i64.
Node *known_small(Ir *ir, Node *value);

#endif
