// The judge prices work on a target. Every choice between two plans asks it, so that measured costs
// can take the place of the static model's in one spot.
#ifndef KILN_PASSES_JUDGE_H
#define KILN_PASSES_JUDGE_H

#include "passes/oracle.h"
#include "passes/passes.h"

typedef struct {
  double operations; // on single elements, counting an access to a cache as one
  double bytes;      // to and from the device's memory
  double launches;
  double parallelism; // tasks that could run at once; 0 for plenty
} Work;

// The static model's estimate, at the target's rates.
Cost price(const Compilation *c, Work work);
// Of `each` statements as one stage: what the oracle has measured, or else the estimate for `work`.
Cost price_stage(const Compilation *c, Nodes statements, Work work);
bool is_measured(Cost cost);

// An open size is taken to be too long to unroll and short enough for a row to stay in cache.
enum { TYPICAL_SIZE = 1024 };

// Estimates, with a typical value for each size that is left open.
double guess_value(Node *value);
double guess_length(Ir *ir, const Node *index);
double guess_points(Ir *ir, Nodes indices);
double guess_bytes(Ir *ir, const Node *tensor);
// The operations in one node, without its arguments.
double operations_in(const Node *node);
// The operations in one evaluation of a value, its folds included.
double work_in(Ir *ir, Node *value);
// The work of `each` statements in one launch, where their local tensors never reach memory.
Work work_of_statements(Ir *ir, Nodes statements, Nodes locals);

#endif
