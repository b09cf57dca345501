// Which statements of a block use which tensors, and the walk that hands blocks to a pass.
#include "passes/statements.h"

static Nodes tensors_under(Arena *arena, Node *statement, Op access) {
  Nodes nodes = all_nodes(arena, statement), tensors = {0};
  Map seen = {.arena = arena};
  FOR_EACH (node, nodes) {
    bool combines = (*node)->op == OP_WRITE && (*node)->kind != COMBINE_SET;
    int count = (*node)->op == OP_SWAP ? 2 : (*node)->op == access || combines;
    for (Node **tensor = (*node)->args; tensor < (*node)->args + count; tensor++) {
      if (!map_get(&seen, (*tensor)->id)) PUSH(arena, tensors, *tensor);
      map_put(&seen, (*tensor)->id, *tensor);
    }
  }
  return tensors;
}

Nodes tensors_read(Arena *arena, Node *statement) {
  return tensors_under(arena, statement, OP_READ);
}
Nodes tensors_written(Arena *arena, Node *statement) {
  return tensors_under(arena, statement, OP_WRITE);
}

bool must_follow(Arena *arena, Node *first, Node *second) {
  Nodes written = tensors_written(arena, first), overwritten = tensors_written(arena, second);
  return overlap(written, tensors_read(arena, second)) || overlap(written, overwritten) ||
         overlap(overwritten, tensors_read(arena, first));
}

Usage *usage_of(Flow *flow, const Node *tensor) {
  Usage *usage = map_get(&flow->usages, tensor->id);
  if (!usage) map_put(&flow->usages, tensor->id, usage = NEW(flow->arena, Usage, 1));
  return usage;
}

bool is_private(const Flow *flow, const Node *tensor) {
  return tensor->kind == ROLE_TEMP && map_get(flow->homes, tensor->id) == flow->home;
}

bool any_between(Positions positions, int after, int before) {
  FOR_EACH (position, positions)
    if (*position > after && *position < before) return true;
  return false;
}

Node *sole_definition(Flow *flow, const Node *tensor) {
  Usage *usage = usage_of(flow, tensor);
  if (!is_private(flow, tensor) || usage->writers.count != 1) return NULL;
  Node *each = flow->statements.items[usage->writers.items[0]];
  if (!each || each->op != OP_EACH) return NULL;
  if (any_between(usage->readers, -1, usage->writers.items[0] + 1)) return NULL;
  FOR_ARGS (write, each->args[0], 0)
    if (tensor_of(*write) == tensor && is_total(flow->ir, each, *write)) return *write;
  return NULL;
}

static bool is_control(const Node *statement) {
  if (statement->op == OP_FOR && statement->imm < 0) return false; // marked to stay whole
  return statement->op == OP_FOR || statement->op == OP_WHILE || statement->op == OP_IF;
}

typedef struct OpenBlock {
  Node *block;
  int64_t opened;
  const struct OpenBlock *outer;
} OpenBlock;

typedef struct {
  Compilation *c;
  BlockRewriter *rewriter;
  void *context;
  Map homes, first_uses;
  int64_t clock;
} Walk;

// A tensor's home is the innermost block that holds all its uses.
static void find_homes(Walk *w, Node *node, const OpenBlock *open) {
  if (node->op == OP_BLOCK) {
    OpenBlock here = {node, ++w->clock, open};
    FOR_ARGS (statement, node, 0) find_homes(w, *statement, &here);
  } else if (is_control(node)) {
    FOR_ARGS (part, node, 0) find_homes(w, *part, open);
  } else if (open) {
    Nodes tensors = nodes_with_op(w->homes.arena, node, OP_TENSOR);
    FOR_EACH (tensor, tensors) {
      uint32_t id = (*tensor)->id;
      if (!map_get_int(&w->first_uses, id)) map_put_int(&w->first_uses, id, w->clock);
      const OpenBlock *home = open;
      while (home->outer && home->opened > map_get_int(&w->first_uses, id)) home = home->outer;
      map_put(&w->homes, id, home->block);
    }
  }
}

static Node *walk_block(Walk *w, Node *old, int loops) {
  Ir *ir = w->c->kernel->ir;
  Arena arena = {0};
  Flow flow = {.c = w->c,
               .ir = ir,
               .arena = &arena,
               .loops = loops,
               .usages = {.arena = &arena},
               .homes = &w->homes,
               .home = old};
  for (int at = 0; at < old->count; at++) {
    Node *statement = old->args[at];
    for (int i = 0; is_control(statement) && i < statement->count; i++) {
      if (statement->args[i]->op != OP_BLOCK) continue;
      Node *inner = walk_block(w, statement->args[i], loops + (statement->op != OP_IF));
      statement = with_arg(ir, statement, i, inner);
    }
    PUSH(&arena, flow.statements, statement);
    Nodes read = tensors_read(&arena, statement), written = tensors_written(&arena, statement);
    FOR_EACH (tensor, read) PUSH(&arena, usage_of(&flow, *tensor)->readers, at);
    FOR_EACH (tensor, written) PUSH(&arena, usage_of(&flow, *tensor)->writers, at);
  }
  Nodes statements = w->rewriter(w->context, &flow), kept = {0};
  FOR_EACH (statement, statements)
    if (*statement) PUSH(&arena, kept, *statement);
  Node *result = same_nodes(kept, args_from(old, 0)) ? old : block(ir, kept);
  arena_free(&arena);
  return result;
}

bool rewrite_blocks(Compilation *c, BlockRewriter *rewriter, void *context) {
  Arena arena = {0};
  Walk w = {c, rewriter, context, .homes = {.arena = &arena}, .first_uses = {.arena = &arena}};
  find_homes(&w, c->kernel->body, NULL);
  Node *body = walk_block(&w, c->kernel->body, 0);
  arena_free(&arena);
  return set_body(c, body);
}

bool set_body(Compilation *c, Node *body) {
  bool changed = body != c->kernel->body;
  c->kernel->body = body;
  return changed;
}
