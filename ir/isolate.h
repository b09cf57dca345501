// Copies a kernel into an Ir of its own. Operands are ordered by age, and equal pure nodes are
// shared, so in a common Ir a kernel's code would depend on what had been compiled before it.
#ifndef KILN_IR_ISOLATE_H
#define KILN_IR_ISOLATE_H

#include "ir/kernel.h"

// The copy lives in `ir`, which is empty. It shares the original's names and sources.
Kernel *isolate_kernel(Ir *ir, const Kernel *kernel);

#endif
