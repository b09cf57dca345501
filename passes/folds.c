#include "passes/folds.h"

#include "passes/statements.h"

typedef struct {
  Ir *ir;
  Map seen, shared;
  FoldSites sites;
} Finder;

bool continues_chain(const Node *outer, const Node *inner) {
  return outer->op == OP_FOLD && inner->op == OP_FOLD && inner->kind == outer->kind &&
         outer->kind < COMBINE_ARGMAX;
}

bool is_plain_sum(const Node *fold) {
  return fold->op == OP_FOLD && fold->kind == COMBINE_SUM && is_float(fold->type) &&
         !(fold->args[1]->uses & (USES_LOOP | USES_GUARD));
}

Node *online_part(Ir *ir, Node *online, int part) {
  return make(ir, (Node){.op = OP_PICK, .type = online->args[1]->type, .imm = part, ARGS(online)});
}

Node *is_better(Ir *ir, Combiner combiner, Node *a, Node *b) {
  Node *no_better = combiner == COMBINE_ARGMAX ? binary(ir, OP_LE, a, b) : binary(ir, OP_LE, b, a);
  return binary(ir, OP_AND, unary(ir, OP_NOT, no_better), binary(ir, OP_EQ, b, b));
}

static void mark_shared(Finder *f, Node *node) {
  if (!(node->uses & USES_LOOP) || map_get(&f->shared, node->id)) return;
  map_put(&f->shared, node->id, node);
  FOR_ARGS (arg, node, 0) mark_shared(f, *arg);
}

static void find(Finder *f, Node *node, Nodes around, bool is_conditional) {
  if (!(node->uses & USES_LOOP)) return;
  Node *place = around.count ? around.items[around.count - 1] : node;
  Node *first_place = map_get(&f->seen, node->id);
  if (first_place && first_place != place) mark_shared(f, node);
  if (first_place) return;
  map_put(&f->seen, node->id, place);
  if (node->op != OP_FOLD && node->op != OP_ONLINE) {
    for (int i = 0; i < node->count; i++)
      find(f, node->args[i], around,
           is_conditional || node->op == OP_LOOP || (node->op == OP_SELECT && i > 0));
    return;
  }
  FoldSite site = {node, one_node(f->ir, node->args[0]), node->args[1], around, is_conditional};
  for (; continues_chain(node, site.operand); site.operand = site.operand->args[1])
    PUSH(&f->ir->arena, site.chain, site.operand->args[0]);
  PUSH(&f->ir->arena, f->sites, site);
  around = joined(f->ir, around, site.chain);
  find(f, site.operand, around, is_conditional);
  if (node->op == OP_ONLINE)
    FOR_ARGS (term, node, 3) find(f, *term, around, is_conditional);
}

FoldSites folds_in(Ir *ir, Node *each) {
  Arena scratch = {0};
  Finder f = {ir, {.arena = &scratch}, {.arena = &scratch}, {0}};
  find(&f, each->args[0], indices_of(each), false);
  FOR_EACH (site, f.sites) site->is_shared = map_get(&f.shared, site->node->id) != NULL;
  arena_free(&scratch);
  return f.sites;
}

bool would_repeat(Ir *ir, Node *each, const Node *read, const Node *value) {
  if (!(value->uses & USES_LOOP) || !((value->uses | read->uses) & USES_GUARD)) return false;
  FoldSites sites = folds_in(ir, each);
  FOR_EACH (site, sites)
    FOR_EACH (index, site->chain)
      if (!depends_on(read, *index) &&
          position_in(nodes_with_op(&ir->arena, site->operand, OP_READ), read) >= 0)
        return true;
  return false;
}

static bool search_mention(Map *seen, Node *node, const Node *index) {
  if (node->op == OP_INDEX || !depends_on(node, index)) return node == index;
  if (map_get(seen, node->id)) return false;
  map_put(seen, node->id, node);
  for (int i = 0; i < node->count; i++) {
    Node *arg = node->args[i];
    if (search_mention(seen, arg, index)) return true;
    if (binds_arg(node, i) && depends_on(arg, index)) return true;
  }
  return false;
}

bool mentions(Ir *ir, Node *node, const Node *index) {
  return search_mention(&(Map){.arena = &ir->arena}, node, index);
}

bool uses_state(const Node *node) {
  for (int i = 0; i < node->free_count; i++)
    if (node->free[i]->op == OP_STATE) return true;
  return false;
}

bool is_known_on_host(const Node *value, Nodes indices) {
  return !value->uses && !uses_any(value, indices) && !uses_state(value);
}

bool is_rectangular(const Node *index, Nodes others) {
  return is_known_on_host(lo_of(index), others) && is_known_on_host(hi_of(index), others);
}

bool can_be_extent(const Node *index, Nodes others) {
  if (!is_rectangular(index, others)) return false;
  for (int i = 0; i < index->free_count; i++)
    if (lo_of(index->free[i])->uses || hi_of(index->free[i])->uses) return false;
  return true;
}

bool same_range(Ir *ir, const Node *index, const Node *other) {
  return same_value(ir, lo_of(index), lo_of(other)) && same_value(ir, hi_of(index), hi_of(other));
}

bool same_domain(Ir *ir, Nodes a, Nodes b) {
  for (int i = 0; i < a.count && a.count == b.count; i++)
    if (!is_rectangular(a.items[i], a) || !same_range(ir, a.items[i], b.items[i])) return false;
  return a.count == b.count;
}

Node *with_sums_together(Ir *ir, Node *each) {
  bool loops = nodes_with_op(&ir->arena, each, OP_LOOP).count;
  FoldSites sites = folds_in(ir, each);
  FOR_EACH (site, sites) {
    Node *index = site->chain.items[0];
    if (loops || site->is_shared || site->around.count > indices_of(each).count ||
        site->chain.count > 1 || !is_plain_sum(site->node) ||
        !same_range(ir, index, sites.items[0].chain.items[0]))
      return each;
  }
  FOR_EACH (site, sites)
    each = replace(ir, each, site->chain.items[0], sites.items[0].chain.items[0]);
  return each;
}
