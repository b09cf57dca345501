// A layout says how an index's values are spread over a group's threads, a thread's registers, and
// a register's lanes. In one step of its loop, a thread holds the values
//
//     start + offset + copy * stride + lane        for copy < copies and lane < lanes,
//
// and `start` then grows by `step`. The offset tells the threads apart: `threads` of them, whose
// numbers lie `spacing` apart, share the index. On a CPU there is one thread, with many lanes.
#ifndef KILN_PASSES_LAYOUT_H
#define KILN_PASSES_LAYOUT_H

#include "ir/node.h"

// A CPU takes lanes that lie at most this many elements apart from whole vectors.
enum { MAX_NEAR_SPACING = 4 };

typedef struct {
  Node *offset, *stride, *step, *threads, *spacing;
  int copies, lanes;
  Spread spread;
} Layout;

// In a group of that many.
static inline Node *thread_number(Ir *ir, int64_t threads) {
  return make(ir, (Node){.op = OP_THREAD, .type = T_I64, .imm = threads});
}

// Registers of one thread, side by side.
Layout register_layout(Ir *ir, int copies, int lanes);
// Neighbouring threads hold neighbouring vectors. The shifts are the logarithms of `threads` and
// `spacing`, and the group has `group` threads.
Layout thread_layout(Ir *ir, int group, Node *thread_shift, Node *spacing_shift, int copies,
                     int lanes);
// The same for one lane, with a thread's copies side by side.
Layout in_runs(Ir *ir, Layout layout);
// An index without a layout takes one value a step.
Layout layout_of(Ir *ir, const Node *index);
Node *laid_out(Ir *ir, const Node *index, Node *lo, Node *hi, Layout layout);
const char *describe_layout(Ir *ir, Layout l);

#endif
