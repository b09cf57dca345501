// What the schedulers for matrix units share: marking operands as coming through shared memory, and
// gathering the conditions on sizes and addresses under which they can.
#ifndef KILN_PASSES_STAGER_H
#define KILN_PASSES_STAGER_H

#include "passes/matrix.h"
#include "passes/schedule.h"

enum { MIN_STAGED_SIDE = 16 };

typedef struct {
  Scheduler *s;
  const MatrixPlan *plan;
  Type type;
  Node *fits;      // the condition on sizes and addresses
  bool is_chunked; // its fold is whole slices of one that covers its tensors
  Nodes describes; // statements that must run first
  Nodes from, to;  // the reads, and the same as staged
} Stager;

// tile_matrices.c
// The read of an operand that is one of f32, or only widens one of bytes or 16-bit floats; or NULL.
Node *operand_read(Node *operand);
bool covers(Ir *ir, const Node *index, Node *extent);
// Starts on a statement whose contraction has that operand.
bool start_staging(Stager *st, Scheduler *s, const Group *g, Node *operand);
void demand(Stager *st, Node *condition);
// For the statement to store pairs of results at once.
void demand_pairs(Stager *st, Node *each);
// Marks an operand as coming through shared memory, in tiles of `side` by `level`. Whatever a tile
// holds past the end of the fold must be past the end of the tensor, where it is zero.
bool stage_tiles(Stager *st, Node *operand, Node *side, int side_step, Node *level, int level_step,
                 bool is_conditional);
// The layout of passes/matrix.h, for the rows or the columns.
Layout sums_layout(Ir *ir, TileShape shape, int columns, Spread spread);
Layout slice_layout(Ir *ir, int slice);
// Without a column, the first thread of each row stores its results.
Nodes build_staged(Stager *st, Group *g, TileShape shape, Node *row, Node *column, int columns);
Nodes tile_without_unit(Scheduler *s, Group *g);

// tile_attention.c. Empty if the group has no scores to keep in registers.
Nodes tile_attention(Scheduler *s, Group *g);

#endif
