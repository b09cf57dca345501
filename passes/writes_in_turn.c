// Writes that take turns along one axis of a tensor, as `y[i, 0]` and `y[i, 1]` do, or `y[2 * i]`
// and `y[2 * i + 1]`. They never meet, and enough of them set the whole tensor.
#include "passes/statements.h"

enum { LONGEST_PERIOD = 16 };

// A subscript `period * index + place`, or `place` alone, with `place` under the period.
typedef struct {
  Node *index;
  int64_t period, place; // the period is 0 for any other subscript
} Turn;

static Turn turn_of(Ir *ir, const Node *write, int axis) {
  Node *subscript = subscripts_of(write).items[axis];
  Node *index = subscript->free_count == 1 ? subscript->free[0] : NULL;
  Linear form = {tensor_of(write)->args[axis], subscript};
  if (index && (index->op != OP_INDEX || !is_int(lo_of(index), 0) ||
                !linear_in(ir, subscript, index, &form)))
    return (Turn){0};
  bool fits = is_const(form.coefficient) && form.coefficient->imm <= LONGEST_PERIOD &&
              is_const(form.rest) && form.rest->imm >= 0 && form.rest->imm < form.coefficient->imm;
  return fits ? (Turn){index, form.coefficient->imm, form.rest->imm} : (Turn){0};
}

bool take_turns(Ir *ir, const Node *write, const Node *other) {
  for (int axis = 0; axis < tensor_of(write)->count; axis++) {
    Turn a = turn_of(ir, write, axis), b = turn_of(ir, other, axis);
    if (a.period && a.period == b.period && a.index == b.index && a.place != b.place) return true;
  }
  return false;
}

// Writes that all take turns cover the tensor if there are as many as there are ways to choose a
// place on each axis.
bool sets_all_in_turns(Ir *ir, const Node *each, const Node *tensor) {
  Nodes writes = {0}, indices = {0};
  FOR_ARGS (write, each->args[0], 0)
    if (tensor_of(*write) == tensor) PUSH(&ir->arena, writes, *write);
  if (!writes.count) return false;
  int64_t ways = 1;
  for (int axis = 0; axis < tensor->count; axis++) {
    Turn first = turn_of(ir, writes.items[0], axis);
    FOR_EACH (write, writes) {
      Turn turn = turn_of(ir, *write, axis);
      if (!turn.period || turn.period != first.period || turn.index != first.index ||
          (*write)->kind != COMBINE_SET || !is_int((*write)->args[2], 1))
        return false;
    }
    ways *= first.period;
    if (!first.index) continue;
    if (position_in(indices_of(each), first.index) < 0 || position_in(indices, first.index) >= 0 ||
        !same_value(ir, times_imm(ir, hi_of(first.index), first.period), tensor->args[axis]))
      return false;
    PUSH(&ir->arena, indices, first.index);
  }
  return ways == writes.count && indices.count == indices_of(each).count;
}
