// A GPU takes two or three instructions for each operation on an i64, and a short stage is mostly
// index arithmetic. At modest sizes all of that fits 32 bits.
#ifndef KILN_PASSES_NARROW_INDICES_H
#define KILN_PASSES_NARROW_INDICES_H

#include "ir/kernel.h"

// The condition on the host under which `narrow_indices` is right for an INDEX kernel's stages.
Node *indices_fit(const Kernel *kernel);
// The same for one TILE stage, to be tested just before its launch.
Node *stage_indices_fit(Ir *ir, Node *stage);
// A LANE stage's body, with 32-bit indices. All that the host can compute must be an argument.
Node *narrow_indices(Ir *ir, Node *body);
// Vouches for an integer that the compiler knows to be a count of tasks or less. Gives an i64.
Node *known_small(Ir *ir, Node *value);

#endif
