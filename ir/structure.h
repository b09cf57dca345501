// What is left of a program without its names and source lines. Two programs have the same
// structure if they differ only in those, in the order of commuting operands, or in node ids.
#ifndef KILN_IR_STRUCTURE_H
#define KILN_IR_STRUCTURE_H

#include "ir/kernel.h"

typedef LIST(uint64_t) Structure;

typedef enum {
  WITH_EXTENTS,
  WITHOUT_EXTENTS, // also leaves out the extents of tensors and the bounds of indices
} Extents;

// Spells the roots, in order, as words: for each distinct node, its fields and its arguments'
// numbers. A root may be NULL.
Structure structure_of(Arena *arena, Nodes roots, Extents extents);
// The same for a kernel's signature and program. Its attributes do not count.
Structure structure_of_kernel(Arena *arena, const Kernel *kernel);
// A short hash of structure_of, which is never zero.
uint64_t structural_hash(Nodes roots, Extents extents);

#endif
