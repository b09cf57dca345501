// Removes the writes to temporaries from which no result follows, and the statements whose tensor
// is set again, all of it, before anything reads it, as a result's zeros mostly are.
#include "passes/pipeline.h"
#include "passes/statements.h"

typedef struct {
  Ir *ir;
  Arena *arena;
  Map sources; // for each temporary, the nodes that its writes use
  Map live;
} Liveness;

static void mark_live(Liveness *l, Node *node) {
  if (map_get(&l->live, node->id)) return;
  map_put(&l->live, node->id, node);
  if (node->op == OP_EACH) {
    FOR_ARGS (write, node->args[0], 0)
      if (tensor_of(*write)->kind != ROLE_TEMP) mark_live(l, *write);
    return;
  }
  FOR_ARGS (arg, node, 0) mark_live(l, *arg);
  Nodes *writes = map_get(&l->sources, node->id);
  for (int i = 0; writes && i < writes->count; i++) mark_live(l, writes->items[i]);
}

static Node *drop_dead(void *context, Node *node) {
  Liveness *l = context;
  if (node->op != OP_BLOCK) return node;
  Nodes kept = {0};
  FOR_ARGS (statement, node, 0) {
    if ((*statement)->op == OP_WRITE && !map_get(&l->live, (*statement)->id)) continue;
    if ((*statement)->op != OP_EACH || writes_of(*statement).count)
      PUSH(l->arena, kept, *statement);
  }
  return kept.count == node->count ? node : block(l->ir, kept);
}

static bool sets_all(Ir *ir, const Node *each, const Node *tensor) {
  FOR_ARGS (write, each->args[0], 0)
    if (tensor_of(*write) == tensor && is_total(ir, each, *write)) return true;
  return sets_all_in_turns(ir, each, tensor);
}

// A loop's counter may serve a statement of its body as one more index.
static bool overwrites(Ir *ir, const Node *statement, const Node *tensor) {
  if (statement->op == OP_EACH) return sets_all(ir, statement, tensor);
  if (statement->op != OP_FOR || !is_int(statement->args[2], 1)) return false;
  FOR_ARGS (each, statement->args[1], 0) {
    if ((*each)->op != OP_EACH) continue;
    Nodes indices = joined(ir, one_node(ir, statement->args[0]), indices_of(*each));
    if (sets_all(ir, new_each(ir, indices, writes_of(*each), (*each)->loc), tensor)) return true;
  }
  return false;
}

static bool is_overwritten(Flow *flow, int position) {
  enum { MAX_DISTANCE = 64 };
  Node *each = flow->statements.items[position];
  if (each->op != OP_EACH || writes_of(each).count != 1 || each->uses & USES_GUARD) return false;
  const Node *tensor = tensor_of(first_write(each));
  const Usage *usage = usage_of(flow, tensor);
  for (int at = position + 1; at < flow->statements.count && at <= position + MAX_DISTANCE; at++) {
    if (any_between(usage->readers, at - 1, at + 1)) return false;
    if (any_between(usage->writers, at - 1, at + 1) &&
        overwrites(flow->ir, flow->statements.items[at], tensor))
      return true;
  }
  return false;
}

static Nodes drop_overwritten(void *context, Flow *flow) {
  (void)context;
  Nodes kept = {0};
  for (int at = 0; at < flow->statements.count; at++)
    if (!is_overwritten(flow, at)) PUSH(flow->arena, kept, flow->statements.items[at]);
  return kept;
}

bool drop_dead_writes(Compilation *c) {
  bool changed = rewrite_blocks(c, drop_overwritten, NULL);
  Arena scratch = {0};
  Liveness l = {c->kernel->ir, &scratch, {.arena = &scratch}, {.arena = &scratch}};
  Nodes writes = nodes_with_op(&scratch, c->kernel->body, OP_WRITE);
  FOR_EACH (write, writes) {
    Nodes *list = map_get(&l.sources, tensor_of(*write)->id);
    if (!list) map_put(&l.sources, tensor_of(*write)->id, list = NEW(&scratch, Nodes, 1));
    PUSH(&scratch, *list, *write);
  }
  mark_live(&l, c->kernel->body);
  Node *body = rewrite(l.ir, c->kernel->body, drop_dead, &l);
  arena_free(&scratch);
  return set_body(c, body) || changed;
}
