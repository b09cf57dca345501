// Writes out a fold of a few terms, such as a stencil's window, so that its terms can share work
// with their neighbours'. A chain of folds is unrolled whole or not at all: the window of a
// convolution stays part of its contraction.
#include "passes/folds.h"
#include "passes/pipeline.h"
#include "passes/statements.h"

// A 7 x 7 window of small terms.
enum { MAX_STEPS = 7, MAX_TERMS = 49, MAX_NODES = 1000 };

static bool is_small(Ir *ir, Node *chain) {
  int64_t terms = 1;
  Node *at = chain;
  for (; continues_chain(chain, at); at = at->args[1]) {
    Node *length = length_of(ir, at->args[0]);
    if (!is_const(length) || length->imm > MAX_STEPS || (terms *= length->imm) > MAX_TERMS)
      return false;
  }
  if (at->uses & USES_LOOP) return false;
  return all_nodes(&ir->arena, at).count * terms <= MAX_NODES;
}

// Each row of a window is combined alone, since the windows above and below have it too. But a sum
// of products stays one chain of multiply-adds.
static Node *unroll(Ir *ir, Node *node, Combiner combiner, Node *so_far) {
  if (node->op != OP_FOLD) return so_far ? combine(ir, combiner, so_far, node) : node;
  Node *index = node->args[0], *inner = node->args[1];
  bool is_rows = inner->op == OP_FOLD && inner->args[1]->op != OP_MUL;
  for (int64_t step = 0; step < length_of(ir, index)->imm; step++) {
    Node *terms = replace(ir, inner, index, plus_imm(ir, lo_of(index), step));
    if (is_rows) terms = unroll(ir, terms, combiner, NULL);
    if (terms) so_far = unroll(ir, terms, combiner, so_far);
  }
  return so_far;
}

typedef struct {
  Ir *ir;
  Map inner; // the indices of folds that continue a chain
} Unroller;

static Node *unroll_chain(void *context, Node *node) {
  Unroller *u = context;
  if (node->op != OP_FOLD || map_get(&u->inner, node->args[0]->id) || !is_small(u->ir, node))
    return node;
  Node *terms = unroll(u->ir, node, node->kind, NULL);
  return terms ? terms : identity_of(u->ir, node->kind, node->type);
}

bool unroll_folds(Compilation *c) {
  Arena scratch = {0};
  Unroller u = {c->kernel->ir, {.arena = &scratch}};
  Nodes folds = nodes_with_op(&scratch, c->kernel->body, OP_FOLD);
  FOR_EACH (outer, folds)
    if (continues_chain(*outer, (*outer)->args[1]))
      map_put(&u.inner, (*outer)->args[1]->args[0]->id, *outer);
  Node *body = rewrite(u.ir, c->kernel->body, unroll_chain, &u);
  arena_free(&scratch);
  return set_body(c, body);
}
