// Fuses a multiply with the add that is its only use, and turns a division by something that
// varies less than the dividend into a multiplication.
//
// This is the only place where rounding changes outside a fold. It runs before any inlining, and
// emitters contract nothing, so a named value has the same bits wherever it is recomputed.
#include "passes/pipeline.h"
#include "passes/statements.h"

typedef struct {
  Ir *ir;
  Map uses, done;
  bool keeps_divisions;
} Fuser;

// Such an operation turns the last bit of a quotient into a visible step.
static bool is_discontinuous(const Node *node) {
  if (node->op == OP_FLOOR || node->op == OP_CEIL || node->op == OP_ROUND) return true;
  if (!node->count || !is_float(node->args[0]->type)) return false;
  if (node->op == OP_CAST) return !is_float(node->type);
  return has_trait(node, COMPARES) && node->args[0] != node->args[1];
}

static Node *done(const Fuser *f, const Node *node) { return map_get(&f->done, node->id); }

static Node *fuse_sum(Fuser *f, Node *old) {
  for (int side = 1; side >= 0; side--) {
    Node *product = done(f, old->args[side]), *other = done(f, old->args[!side]);
    if (product->op != OP_MUL || map_get_int(&f->uses, old->args[side]->id) != 1) continue;
    // A product that varies less than the sum is better computed once.
    if (product->free_count < old->free_count) continue;
    Node *factor = product->args[1];
    if (old->op == OP_SUB && side == 1) factor = unary(f->ir, OP_NEG, factor);
    if (old->op == OP_SUB && side == 0) other = unary(f->ir, OP_NEG, other);
    return fused(f->ir, product->args[0], factor, other);
  }
  return NULL;
}

static Node *use_reciprocal(Fuser *f, Node *old) {
  Node *a = done(f, old->args[0]), *b = done(f, old->args[1]);
  if (f->keeps_divisions || b->free_count == old->free_count || a->uses & USES_LOOP) return NULL;
  return times_reciprocal(f->ir, a, b);
}

bool fuse_arithmetic(Compilation *c) {
  Arena scratch = {0};
  Fuser f = {c->kernel->ir, {.arena = &scratch}, {.arena = &scratch}, false};
  Nodes nodes = all_nodes(&scratch, c->kernel->body);
  FOR_EACH (node, nodes) {
    f.keeps_divisions |= is_discontinuous(*node);
    FOR_ARGS (arg, *node, 0) map_put_int(&f.uses, (*arg)->id, map_get_int(&f.uses, (*arg)->id) + 1);
  }
  FOR_EACH (node, nodes) {
    Op op = is_float((*node)->type) ? (*node)->op : OP_COUNT;
    Node *better = op == OP_ADD || op == OP_SUB ? fuse_sum(&f, *node)
                   : op == OP_DIV               ? use_reciprocal(&f, *node)
                                                : NULL;
    if (better) map_put(&f.done, (*node)->id, better);
    rewrite_with(f.ir, *node, &f.done, NULL, NULL);
  }
  Node *body = done(&f, c->kernel->body);
  arena_free(&scratch);
  return set_body(c, body);
}
