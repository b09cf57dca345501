// A temporary that is filled with a constant, and then has a block of it assigned, as in padding an
// image, gets one statement that chooses between the two. It can then be fused like any `let`.
#include "passes/folds.h"
#include "passes/pipeline.h"
#include "passes/statements.h"

static bool is_fill(Flow *flow, const Node *each) {
  if (each->op != OP_EACH || writes_of(each).count != 1) return false;
  Node *write = first_write(each);
  return is_private(flow, tensor_of(write)) && is_const(value_of(write)) &&
         is_total(flow->ir, each, write);
}

// The fill, with the block's value where that lies; or NULL if `each` assigns no such block.
static Node *merged(Ir *ir, Node *fill, Node *each) {
  if (each->op != OP_EACH || writes_of(each).count != 1 || each->uses & USES_LOOP) return NULL;
  Node *write = first_write(each), *inside = bool_const(ir, true);
  Nodes subscripts = subscripts_of(write), points = subscripts_of(first_write(fill)),
        indices = indices_of(each), places = {0};
  if (write->kind != COMBINE_SET || !is_int(write->args[2], 1) || write->imm != SAFE ||
      indices.count != subscripts.count)
    return NULL;
  for (int d = 0; d < indices.count; d++) {
    Node *index = indices.items[d], *shift = minus(ir, subscripts.items[d], index);
    if (!is_rectangular(index, indices) || !is_known_on_host(shift, indices) ||
        !is_exact(ir, shift))
      return NULL;
    Node *place = minus(ir, points.items[d], shift);
    inside = binary(ir, OP_AND, inside,
                    binary(ir, OP_AND, binary(ir, OP_LE, lo_of(index), place),
                           binary(ir, OP_LT, place, hi_of(index))));
    PUSH(&ir->arena, places, place);
  }
  Node *value = substitute(ir, guard_reads(ir, value_of(write), indices), indices.count,
                           indices.items, places.items);
  value = choose(ir, inside, value, value_of(first_write(fill)));
  return new_each(ir, indices_of(fill), one_node(ir, with_arg(ir, first_write(fill), 1, value)),
                  each->loc);
}

static Nodes merge_block(void *context, Flow *flow) {
  (void)context;
  Node **statements = flow->statements.items;
  for (int at = 0; at < flow->statements.count; at++) {
    if (!is_fill(flow, statements[at])) continue;
    const Usage *usage = usage_of(flow, tensor_of(first_write(statements[at])));
    if (usage->writers.count != 2 || usage->writers.items[0] != at) continue;
    int next = usage->writers.items[1];
    Node *both = any_between(usage->readers, -1, next + 1)
                     ? NULL
                     : merged(flow->ir, statements[at], statements[next]);
    if (!both) continue;
    statements[at] = NULL;
    statements[next] = both;
  }
  return flow->statements;
}

bool merge_padding(Compilation *c) { return rewrite_blocks(c, merge_block, NULL); }
