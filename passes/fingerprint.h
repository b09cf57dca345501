// Tells statements apart by what they do. Names, source lines and the values of sizes play no part.
#ifndef KILN_PASSES_FINGERPRINT_H
#define KILN_PASSES_FINGERPRINT_H

#include "ir/node.h"

// Of an `each`: its accesses with the indices that they use, its folds and its math functions. Of a
// tensor: its type, rank and role. Fixing a size or a scalar seldom changes it.
uint64_t site_fingerprint(Node *node);
// Of statements that run as one stage: their outlines, and the rest of their arithmetic on data.
uint64_t stage_fingerprint(Nodes statements);

#endif
