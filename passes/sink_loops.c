// On the fused route, finds the loops whose one statement keeps each point to itself, as a
// recurrence or an iteration on every element does. The scheduler runs such a loop whole inside
// each task, so it takes one launch, and its values stay near. The passes between leave a marked
// loop as it is.
#include "passes/pipeline.h"
#include "passes/schedule.h"

// Whether every access to the tensor that `write` writes has each index where that has it.
static bool stays_at_point(Ir *ir, Node *each, Node *write) {
  Nodes reads = nodes_with_op(&ir->arena, each, OP_READ);
  FOR_ARGS (index, each, 1) {
    int d = position_in(subscripts_of(write), *index);
    if (d < 0) return false;
    FOR_EACH (read, reads)
      if (tensor_of(*read) == tensor_of(write) && subscripts_of(*read).items[d] != *index)
        return false;
  }
  return write->kind == COMBINE_SET;
}

static bool can_sink(Ir *ir, Node *loop) {
  Node *counter = loop->args[0], *each = loop->args[1]->count == 1 ? loop->args[1]->args[0] : NULL;
  if (!each || each->op != OP_EACH || each->count == 1 || each->uses & USES_LOOP ||
      lo_of(counter)->uses || hi_of(counter)->uses)
    return false;
  FOR_ARGS (index, each, 1)
    if (depends_on(*index, counter) || !is_rectangular(*index, indices_of(each))) return false;
  FOR_ARGS (write, each->args[0], 0)
    if (!stays_at_point(ir, each, *write)) return false;
  return true;
}

static Node *mark(void *context, Node *loop) {
  Compilation *c = context;
  if (loop->op != OP_FOR || loop->imm || !can_sink(c->kernel->ir, loop) ||
      !switch_knob(c, "sink", loop->args[1]->args[0], true))
    return loop;
  Node marked = *loop;
  marked.imm = IS_SUNK;
  return make(c->kernel->ir, marked);
}

bool sink_loops(Compilation *c) {
  return c->route == ROUTE_FUSED && !c->is_resident &&
         set_body(c, rewrite(c->kernel->ir, c->kernel->body, mark, c));
}
