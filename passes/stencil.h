// A *stencil loop* is a `for` whose statements each set whole tensors of one shape, from elements a
// constant distance away, perhaps around the edge. A tile of those tensors can take several steps
// on its own, if it starts with a halo that each step eats into.
#ifndef KILN_PASSES_STENCIL_H
#define KILN_PASSES_STENCIL_H

#include "passes/schedule.h"

enum { MAX_STENCIL_RANK = 2, MAX_STENCIL_RADIUS = 4 };

typedef struct {
  int64_t along[MAX_STENCIL_RANK];
} Margin;

typedef struct {
  Nodes statements, carried; // the tensors that those write
  Nodes live;                // those that a step reads before it writes them
  Margin *margins;           // for each statement: how much of the halo the step has spoilt by then
  Margin radius;             // and by its end
  bool wraps[MAX_STENCIL_RANK]; // some read along that axis goes around the edge
} Stencil;

// Whether the subscript is the index plus a constant, or that modulo the extent.
bool is_stencil_subscript(Ir *ir, Node *subscript, Node *index, Node *extent, int64_t *offset);

// Whether the loop is one, in the form that `mark-stencil-loops` gives it.
bool analyse_stencil(Ir *ir, Node *loop, Stencil *stencil);
// TILE statements for the marked loop at that position.
Nodes tile_in_time(Scheduler *s, Flow *flow, int position);

#endif
