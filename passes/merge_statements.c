// Joins statements that run over the same domain and share a tensor, so that one pass over memory
// serves both. A value that the later one reads from the earlier is handed over in a register.
#include "passes/pipeline.h"
#include "passes/schedule.h"

enum { MAX_DISTANCE = 8, MAX_WRITES = 16, MAX_MERGED_NODES = 1000 };

static bool is_mergeable(Ir *ir, Node *each) {
  if (each->op != OP_EACH || (each->uses & USES_LOOP && !indices_of(each).count)) return false;
  FOR_ARGS (write, each->args[0], 0)
    if ((*write)->kind != COMBINE_SET || !is_int((*write)->args[2], 1) ||
        has_hazard(ir, each, *write))
      return false;
  return !nodes_with_op(&ir->arena, each, OP_RUNNING).count;
}

// Whether no two of their writes, over the same indices, can meet at an element.
static bool write_apart(Ir *ir, Node *each, Node *later) {
  FOR_ARGS (write, each->args[0], 0)
    FOR_ARGS (other, later, 0)
      if (tensor_of(*write) == tensor_of(*other) && !take_turns(ir, *write, *other)) return false;
  return true;
}

static Node *merge(Flow *flow, Node *first, Node *second) {
  Ir *ir = flow->ir;
  Arena *arena = flow->arena;
  Nodes indices = indices_of(first), written = tensors_written(arena, first),
        read = tensors_read(arena, second);
  if (!is_mergeable(ir, first) || !same_domain(ir, indices, indices_of(second))) return NULL;
  if (overlap(written, flow->c->apart)) return NULL;
  bool shares_target = overlap(written, tensors_written(arena, second));
  if (writes_of(first).count + writes_of(second).count > MAX_WRITES ||
      (shares_target && !indices.count))
    return NULL;
  if (indices.count && !shares_target && !overlap(read, written) &&
      !overlap(read, tensors_read(arena, first)))
    return NULL;
  Node *later = substitute(ir, second->args[0], indices.count, second->args + 1, indices.items);
  if (!write_apart(ir, first, later)) return NULL;
  Nodes reads = nodes_with_op(arena, later, OP_READ);
  Map forwarded = {.arena = arena};
  FOR_EACH (access, reads) {
    FOR_ARGS (write, first->args[0], 0) {
      if (tensor_of(*write) != tensor_of(*access)) continue;
      if (!same_nodes(subscripts_of(*write), subscripts_of(*access))) return NULL;
      if (would_repeat(ir, with_arg(ir, first, 0, later), *access, value_of(*write))) return NULL;
      map_put(&forwarded, (*access)->id, value_of(*write));
    }
  }
  later = rewrite_with(ir, later, &forwarded, NULL, NULL);
  Node *both =
      new_each(ir, indices, joined(ir, writes_of(first), args_from(later, 0)), second->loc);
  if (all_nodes(arena, both).count > MAX_MERGED_NODES || !is_mergeable(ir, both)) return NULL;
  bool crowds_product = first->uses & second->uses & USES_LOOP && is_large_product(flow->c, both);
  if (indices.count && !switch_knob(flow->c, "merge", both, !crowds_product)) return NULL;
  FOR_EACH (tensor, written)
    if (position_in(read, *tensor) >= 0)
      decide(flow->c, *tensor, tensor_of(first_write(second)), true,
             "both run over one domain, in one statement");
  return both;
}

static Nodes merge_block(void *context, Flow *flow) {
  (void)context;
  Nodes out = {0};
  FOR_EACH (statement, flow->statements) {
    Node *both = NULL;
    int nearest = is_mergeable(flow->ir, *statement) ? out.count - 1 : -1;
    for (int at = nearest; !both && at >= 0 && at >= out.count - MAX_DISTANCE; at--) {
      both = merge(flow, out.items[at], *statement);
      if (both) out.items[at] = both;
      if (out.items[at]->op != OP_EACH) break; // a `require` must come before what it guards
      if (!both && must_follow(flow->arena, out.items[at], *statement)) break;
    }
    if (!both) PUSH(flow->arena, out, *statement);
    // What the last has just taken in may share a tensor with the one before it.
    while (both && both == out.items[out.count - 1] && out.count > 1 && !(both->uses & USES_LOOP) &&
           !(out.items[out.count - 2]->uses & USES_LOOP) &&
           (both = merge(flow, out.items[out.count - 2], both)))
      out.items[--out.count - 1] = both;
  }
  return out;
}

bool merge_statements(Compilation *c) { return rewrite_blocks(c, merge_block, NULL); }
