// Keeps on the host each scalar that follows from sizes and scalar inputs alone. It then costs no
// launch, and a branch on it needs no wait for the device. In a megakernel every worker is such a
// host, and can read memory too, so it computes nearly all scalars rather than wait for them.
#include "passes/pipeline.h"
#include "passes/statements.h"

typedef struct {
  Ir *ir;
  Arena *arena;
  Map on_device;
} Placer;

static bool is_candidate(const Placer *p, const Node *tensor) {
  return !tensor->count && (tensor->kind == ROLE_TEMP || tensor->kind == ROLE_RESULT) &&
         !map_get(&p->on_device, tensor->id);
}

// Moves all that the statement writes to the device, if any of its work must be there.
static bool demote(Placer *p, Node *statement) {
  Nodes read = tensors_read(p->arena, statement), written = tensors_written(p->arena, statement);
  bool needs_device = statement->uses & (USES_LOOP | USES_GUARD), changed = false;
  FOR_EACH (tensor, read) needs_device |= !is_candidate(p, *tensor);
  FOR_EACH (tensor, written) needs_device |= !is_candidate(p, *tensor);
  FOR_EACH (tensor, written) {
    if (!needs_device || !is_candidate(p, *tensor)) continue;
    map_put(&p->on_device, (*tensor)->id, *tensor);
    changed = true;
  }
  return changed;
}

// A loop that data ends may be cut short by a fault, at another round in each worker.
static bool demote_in_worker(Placer *p, const Placer *plain, Node *statement) {
  Nodes written = tensors_written(p->arena, statement);
  bool needs_device = false, changed = false;
  FOR_EACH (tensor, written)
    needs_device |= !is_candidate(statement->op == OP_EACH ? p : plain, *tensor);
  if (statement->op == OP_EACH)
    needs_device |= indices_of(statement).count || first_write(statement)->kind != COMBINE_SET ||
                    !is_int(first_write(statement)->args[2], 1) ||
                    nodes_with_op(p->arena, statement, OP_LOOP).count;
  FOR_EACH (tensor, written) {
    if (!needs_device || !is_candidate(p, *tensor)) continue;
    map_put(&p->on_device, (*tensor)->id, *tensor);
    changed = true;
  }
  return changed;
}

bool place_scalars(Compilation *c) {
  Ir *ir = c->kernel->ir;
  Arena scratch = {0};
  Placer p = {ir, &scratch, {.arena = &scratch}};
  Nodes nodes = all_nodes(&scratch, c->kernel->body), units = {0}, stores = {0};
  // A loop of scalars runs whole on one side or the other.
  FOR_EACH (node, nodes)
    if ((*node)->op == OP_EACH || is_scalar_loop(&scratch, *node)) PUSH(&scratch, units, *node);
  for (bool changed = true; changed;) {
    changed = false;
    FOR_EACH (unit, units) changed |= demote(&p, *unit);
  }
  if (c->is_resident) {
    Placer plain = p;
    p.on_device = (Map){.arena = &scratch};
    for (bool changed = true; changed;) {
      changed = false;
      FOR_EACH (unit, units) changed |= demote_in_worker(&p, &plain, *unit);
    }
  }
  Map moved = {.arena = &scratch};
  FOR_EACH (node, nodes) {
    if ((*node)->op != OP_TENSOR || !is_candidate(&p, *node)) continue;
    Node *host = new_tensor(ir, (*node)->name, (*node)->type, ROLE_HOST, (Nodes){0}, (*node)->loc);
    map_put(&moved, (*node)->id, host);
    if ((*node)->kind == ROLE_RESULT)
      PUSH(&scratch, stores, copy_statement(ir, *node, host, (*node)->loc));
  }
  Node *body = rewrite_with(ir, c->kernel->body, &moved, NULL, NULL);
  if (stores.count) body = block(ir, joined(ir, args_from(body, 0), stores));
  arena_free(&scratch);
  return set_body(c, body);
}
