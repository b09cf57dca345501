// A statement reads old values. It can run in place unless one point reads what another writes;
// this pass gives such a statement other memory:
// - in a loop, one that writes nearly all of its tensor writes all of a twin, and the two swap;
// - a scatter reads a copy;
// - any other computes its values into a temporary first.
#include "passes/folds.h"
#include "passes/pipeline.h"
#include "passes/statements.h"

typedef struct {
  Node *tensor, *twin;
  Node *flipped; // for a parameter: whether its memory now belongs to the twin
} Pair;

typedef LIST(Pair) Pairs;

static Node *scalar_statement(Ir *ir, Node *tensor, Node *value, Loc loc) {
  return new_each(ir, (Nodes){0}, one_node(ir, new_write(ir, tensor, value, (Nodes){0}, loc)), loc);
}

static Pair pair_for(Ir *ir, Pairs *pairs, Node *tensor) {
  FOR_EACH (pair, *pairs)
    if (pair->tensor == tensor) return *pair;
  Node *flipped = tensor->kind == ROLE_TEMP
                      ? NULL
                      : new_tensor(ir, arena_printf(&ir->arena, "%s_is_swapped", tensor->name),
                                   T_BOOL, ROLE_TEMP, (Nodes){0}, tensor->loc);
  PUSH(&ir->arena, *pairs, (Pair){tensor, temporary_like(ir, tensor, "next"), flipped});
  return pairs->items[pairs->count - 1];
}

static Node *swap(Ir *ir, Pair pair) {
  return make(ir, (Node){.op = OP_SWAP, ARGS(pair.tensor, pair.twin)});
}

static void write_twin(Flow *flow, Pairs *pairs, Node *each, Nodes *out) {
  Ir *ir = flow->ir;
  Node *write = first_write(each);
  Pair pair = pair_for(ir, pairs, tensor_of(write));
  PUSH(flow->arena, *out,
       with_arg(ir, each, 0, block(ir, one_node(ir, with_arg(ir, write, 0, pair.twin)))));
  PUSH(flow->arena, *out, swap(ir, pair));
  if (!pair.flipped) return;
  Node *opposite = unary(ir, OP_NOT, read_tensor(ir, pair.flipped, NULL, SAFE));
  PUSH(flow->arena, *out, scalar_statement(ir, pair.flipped, opposite, each->loc));
}

static void read_copy(Flow *flow, Node *each, Nodes *out) {
  Ir *ir = flow->ir;
  Node *tensor = tensor_of(first_write(each)), *copy = temporary_like(ir, tensor, "old");
  Node *reading = replace(ir, each, tensor, copy);
  Node *write = with_arg(ir, first_write(reading), 0, tensor);
  PUSH(flow->arena, *out, copy_statement(ir, copy, tensor, each->loc));
  PUSH(flow->arena, *out, with_arg(ir, reading, 0, block(ir, one_node(ir, write))));
}

static bool can_stage_values(Ir *ir, Node *each) {
  Node *write = first_write(each);
  FOR_ARGS (index, each, 1)
    if (!can_be_extent(*index, indices_of(each))) return false;
  Node *rest = with_arg(ir, write, 1, int_const(ir, value_of(write)->type, 0));
  return write->kind == COMBINE_SET &&
         position_in(tensors_read(&ir->arena, rest), tensor_of(write)) < 0;
}

static void stage_values(Flow *flow, Node *each, Nodes *out) {
  Ir *ir = flow->ir;
  Node *write = first_write(each), *read;
  const char *name = arena_printf(&ir->arena, "%s_next", tensor_of(write)->name);
  PUSH(flow->arena, *out,
       define_tensor(ir, name, indices_of(each), value_of(write), each->loc, &read));
  PUSH(flow->arena, *out,
       with_arg(ir, each, 0, block(ir, one_node(ir, with_arg(ir, write, 1, read)))));
}

static Nodes resolve_block(void *context, Flow *flow) {
  Nodes out = {0};
  FOR_EACH (statement, flow->statements) {
    Node *each = *statement;
    bool is_hazard = each->op == OP_EACH && has_hazard(flow->ir, each, first_write(each));
    Node *whole = is_hazard && flow->loops ? over_whole_tensors(flow->ir, each) : NULL;
    if (!is_hazard)
      PUSH(flow->arena, out, each);
    else if (whole)
      write_twin(flow, context, whole, &out);
    else if (can_stage_values(flow->ir, each))
      stage_values(flow, each, &out);
    else
      read_copy(flow, each, &out);
  }
  return out;
}

bool resolve_hazards(Compilation *c) {
  Ir *ir = c->kernel->ir;
  Pairs pairs = {0};
  bool changed = rewrite_blocks(c, resolve_block, &pairs);
  Nodes body = args_from(c->kernel->body, 0);
  FOR_EACH (pair, pairs) {
    if (!pair->flipped) continue;
    Loc loc = pair->tensor->loc;
    Nodes restore = {(Node *[]){copy_statement(ir, pair->twin, pair->tensor, loc), swap(ir, *pair)},
                     2, 2};
    body = joined(ir, one_node(ir, scalar_statement(ir, pair->flipped, bool_const(ir, false), loc)),
                  body);
    PUSH(&ir->arena, body,
         new_if(ir, read_tensor(ir, pair->flipped, NULL, SAFE), restore, (Nodes){0}));
    set_body(c, block(ir, body));
  }
  return changed;
}
