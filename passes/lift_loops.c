// A `for` loop whose rounds never touch each other's elements, as one that calls a kernel on each
// image of a batch, becomes one more index of its statements. Its rounds then run side by side. The
// body's temporaries gain an axis, so each must be no larger than a slice that the loop writes or
// reads.
#include "passes/facts.h"
#include "passes/folds.h"
#include "passes/pipeline.h"
#include "passes/statements.h"

typedef struct {
  Flow *flow;
  Ir *ir;
  Node *counter, *body;
  Nodes accesses;
  Map lifted;  // the body's own temporaries, to those with the new axis
  Node *index; // that stands for the counter in the statement at hand
} Lifter;

static bool is_own(const Lifter *f, const Node *tensor) {
  return tensor->kind == ROLE_TEMP && map_get(f->flow->homes, tensor->id) == f->body;
}

// Whether each round keeps to a slice of the tensor, which has the counter as one subscript.
static bool is_sliced(const Lifter *f, const Node *tensor) {
  unsigned dimensions = ~0U;
  FOR_EACH (access, f->accesses)
    for (int d = 0; tensor_of(*access) == tensor && d < tensor->count; d++)
      if (subscripts_of(*access).items[d] != f->counter) dimensions &= ~(1U << d);
  return dimensions & ((1U << tensor->count) - 1);
}

static bool fits_slice_of(Ir *ir, const Node *tensor, const Node *access, const Node *counter) {
  Nodes subscripts = subscripts_of(access);
  int sliced = position_in(subscripts, counter);
  if (sliced < 0) return false;
  unsigned taken = 1U << sliced;
  FOR_ARGS (extent, tensor, 0) {
    int d = 0;
    while (d < subscripts.count &&
           (taken >> d & 1 || !provably_at_most(ir, NULL, *extent, tensor_of(access)->args[d])))
      d++;
    if (d == subscripts.count) return false;
    taken |= 1U << d;
  }
  return true;
}

static bool can_gain_axis(const Lifter *f, const Node *tensor) {
  FOR_EACH (access, f->accesses)
    if (!is_own(f, tensor_of(*access)) && tensor_of(*access)->count <= MAX_RANK &&
        fits_slice_of(f->ir, tensor, *access, f->counter))
      return true;
  return false;
}

static bool has_fixed_shapes(const Lifter *f) {
  Nodes nodes = all_nodes(f->flow->arena, f->body);
  FOR_EACH (node, nodes) {
    if ((*node)->op != OP_TENSOR && (*node)->op != OP_INDEX) continue;
    FOR_ARGS (bound, *node, 0)
      if ((*bound)->uses || depends_on(*bound, f->counter)) return false;
  }
  return true;
}

static bool can_lift(Lifter *f, Node *loop) {
  Arena *arena = f->flow->arena;
  if (loop->imm || !is_int(loop->args[2], 1) || !can_be_extent(f->counter, (Nodes){0}))
    return false;
  FOR_ARGS (statement, f->body, 0)
    if ((*statement)->op != OP_EACH && ((*statement)->op != OP_REQUIRE || (*statement)->uses))
      return false;
  f->accesses = joined(f->ir, nodes_with_op(arena, f->body, OP_READ),
                       nodes_with_op(arena, f->body, OP_WRITE));
  Nodes written = tensors_written(arena, f->body);
  FOR_EACH (tensor, written)
    if (!(is_own(f, *tensor) ? can_gain_axis : is_sliced)(f, *tensor)) return false;
  return written.count && has_fixed_shapes(f);
}

static Node *add_subscript(void *context, Node *node) {
  Lifter *f = context;
  Ir *ir = f->ir;
  if ((node->op != OP_READ && node->op != OP_WRITE) || !is_own(f, tensor_of(node))) return node;
  Node *old = tensor_of(node), *tensor = map_get(&f->lifted, old->id), access = *node;
  if (!tensor) {
    Nodes extents = joined(ir, one_node(ir, length_of(ir, f->counter)), args_from(old, 0));
    tensor = new_tensor(ir, old->name, old->type, ROLE_TEMP, extents, old->loc);
    map_put(&f->lifted, old->id, tensor);
  }
  Nodes head = {node->args, node->count - old->count, 0};
  head = joined(ir, head, one_node(ir, minus(ir, f->index, lo_of(f->counter))));
  head.items[0] = tensor;
  access.args = joined(ir, head, subscripts_of(node)).items;
  access.count++;
  return make(ir, access);
}

static Node *lift_statement(Lifter *f, Node *each) {
  Ir *ir = f->ir;
  f->index = new_index(ir, f->counter->name, lo_of(f->counter), hi_of(f->counter));
  Node *writes = rewrite(ir, replace(ir, each->args[0], f->counter, f->index), add_subscript, f);
  return new_each(ir, joined(ir, one_node(ir, f->index), indices_of(each)), args_from(writes, 0),
                  each->loc);
}

// The checks come first. Those that follow the counter keep the loop.
static void lift(Lifter *f, Node *loop, Nodes *out) {
  Ir *ir = f->ir;
  Arena *arena = f->flow->arena;
  Node *is_empty = unary(ir, OP_NOT, is_nonempty(ir, f->counter));
  Nodes checks = {0};
  FOR_ARGS (check, f->body, 0) {
    if ((*check)->op != OP_REQUIRE) continue;
    if (depends_on(*check, f->counter))
      PUSH(arena, checks, *check);
    else
      PUSH(arena, *out, with_arg(ir, *check, 0, binary(ir, OP_OR, is_empty, (*check)->args[0])));
  }
  if (checks.count) PUSH(arena, *out, with_arg(ir, loop, 1, block(ir, checks)));
  FOR_ARGS (each, f->body, 0)
    if ((*each)->op == OP_EACH) PUSH(arena, *out, lift_statement(f, *each));
}

// Only a body that this walk has not changed is known as the home of its temporaries.
static Nodes lift_block(void *context, Flow *flow) {
  const Nodes *unchanged = context;
  Nodes out = {0};
  FOR_EACH (statement, flow->statements) {
    Node *loop = *statement;
    if (loop->op == OP_FOR && position_in(*unchanged, loop) >= 0) {
      Lifter f = {flow, flow->ir, loop->args[0], loop->args[1], .lifted = {.arena = flow->arena}};
      if (can_lift(&f, loop)) {
        lift(&f, loop, &out);
        continue;
      }
    }
    PUSH(flow->arena, out, loop);
  }
  return out;
}

bool lift_loops(Compilation *c) {
  for (bool changed = false;; changed = true) {
    Nodes loops = nodes_with_op(&c->kernel->ir->arena, c->kernel->body, OP_FOR);
    if (!loops.count || !rewrite_blocks(c, lift_block, &loops)) return changed;
  }
}
