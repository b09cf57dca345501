// Finding the folds of a statement, with what surrounds each.
#ifndef KILN_PASSES_FOLDS_H
#define KILN_PASSES_FOLDS_H

#include "ir/node.h"

// A `fold` or an `online`, and the folds of the same kind that stand directly in it.
typedef struct {
  Node *node;
  Nodes chain;         // their indices, outermost first
  Node *operand;       // of the innermost
  Nodes around;        // the indices bound around it, the statement's first
  bool is_conditional; // under an arm of a select, or in a loop
  bool is_shared; // it stands in other folds too, and the two above tell only of its first place
} FoldSite;

typedef LIST(FoldSite) FoldSites;

// Outer folds come before those in them.
FoldSites folds_in(Ir *ir, Node *each);
bool continues_chain(const Node *outer, const Node *inner);
// The peak (0) or a sum of an `online`.
Node *online_part(Ir *ir, Node *online, int part);
// Whether `a` takes the place of `b` in an argmax or argmin, where the first NaN wins.
Node *is_better(Ir *ir, Combiner combiner, Node *a, Node *b);
// A float sum with no loop or guard in its terms.
bool is_plain_sum(const Node *fold);
// The statement, with one index for all its folds if they are plain sums over one range. Lowering
// then runs them in one loop.
Node *with_sums_together(Ir *ir, Node *each);
// Whether `value`, put in place of the read, would run its fold again at each step of another. One
// that needs a guard cannot be hoisted out of that loop.
bool would_repeat(Ir *ir, Node *each, const Node *read, const Node *value);
// Like depends_on, but a use in another index's range does not count.
bool mentions(Ir *ir, Node *node, const Node *index);
// Whether it depends on a value that a `loop` or an `online` around it carries.
bool uses_state(const Node *node);
// Whether it is the same at every value of the indices, and needs no memory.
bool is_known_on_host(const Node *value, Nodes indices);
// Whether the index's range is known on the host, given the other indices of its statement.
bool is_rectangular(const Node *index, Nodes others);
// Whether it is known at the launch too, as the extents of a temporary must be.
bool can_be_extent(const Node *index, Nodes others);
bool same_range(Ir *ir, const Node *index, const Node *other);
bool same_domain(Ir *ir, Nodes a, Nodes b);

#endif
