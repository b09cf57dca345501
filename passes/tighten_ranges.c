// Narrows a fold to where its terms matter. If a comparison of the index makes the operand the
// fold's identity, as a causal mask of -inf does under `max` and under `exp` in a sum, the
// comparison becomes a bound of the range.
#include "passes/facts.h"
#include "passes/pipeline.h"
#include "passes/schedule.h"

#include <math.h>

// How far to look from a fold for its mask: through this many operations and definitions.
enum { MAX_DEPTH = 10, MAX_VISITS = 200 };

typedef struct {
  Ir *ir;
  Flow *flow;      // if not NULL, the search goes through definitions
  bool takes_data; // and else only comparisons of indices and scalars
  const Facts *facts;
  bool skips_terms; // a zero factor or a -inf term decides the value, as the language lets a sum
                    // assume
  Nodes comparisons;
  int visits;
} Search;

static bool is_minus_infinity(const Node *value) { return value && is_real(value, -INFINITY); }
static bool is_zero(const Node *value) { return value && (is_real(value, 0) || is_int(value, 0)); }

static void note_comparisons(Search *s, Node *condition) {
  if (condition->uses & ~(s->takes_data ? USES_MEMORY : 0U) || condition->depth > MAX_DEPTH) return;
  if (condition->op == OP_LT || condition->op == OP_LE) {
    if (position_in(s->comparisons, condition) < 0) PUSH(&s->ir->arena, s->comparisons, condition);
  } else if (condition->type == T_BOOL) {
    FOR_ARGS (arg, condition, 0) note_comparisons(s, *arg);
  }
}

// Whether the node is a step on the way from a factor, or from a mask under `exp`, to its term.
static bool builds_term(const Node *node) {
  if (node->op == OP_CAST) return is_float(node->type) == is_float(node->args[0]->type);
  return node->op == OP_ADD || node->op == OP_SUB || node->op == OP_MUL || node->op == OP_DIV ||
         node->op == OP_FMA || node->op == OP_NEG || node->op == OP_EXP;
}

// The constant that the value has under the facts, or NULL.
static Node *masked_value(Search *s, Node *node, int depth) {
  Ir *ir = s->ir;
  if (is_const(node)) return depth ? node : NULL;
  if (depth > MAX_DEPTH || ++s->visits > MAX_VISITS) return NULL;
  if (node->op == OP_READ) {
    Node *write = s->flow ? sole_definition(s->flow, tensor_of(node)) : NULL;
    bool can_mask = write && value_of(write)->op != OP_FOLD && value_of(write)->depth < 50;
    return can_mask ? masked_value(s, value_at(ir, write, node), depth + 1) : NULL;
  }
  if (node->op == OP_SELECT) {
    note_comparisons(s, node->args[0]);
    for (int arm = 1; s->facts && arm <= 2; arm++)
      if (provably(ir, s->facts, node->args[0], arm == 1))
        return masked_value(s, node->args[arm], depth + 1);
    return NULL;
  }
  if (!has_trait(node, ELEMENTWISE)) return NULL;
  Node *known[3] = {NULL, NULL, NULL}, *masked[3] = {NULL, NULL, NULL};
  bool all = true, skips_terms = s->skips_terms;
  s->skips_terms &= builds_term(node);
  for (int i = 0; i < node->count; i++) {
    all &= (known[i] = masked_value(s, node->args[i], depth + 1)) != NULL;
    masked[i] = is_const(node->args[i]) ? NULL : known[i];
  }
  s->skips_terms = skips_terms;
  if (all) return remake(ir, node, known);
  if (!s->skips_terms) return NULL;
  if (node->op == OP_MUL || node->op == OP_DIV)
    return is_zero(masked[0])                         ? masked[0]
           : node->op == OP_MUL && is_zero(masked[1]) ? masked[1]
                                                      : NULL;
  if (node->op == OP_FMA) return is_minus_infinity(masked[2]) ? masked[2] : NULL;
  if (node->op != OP_ADD && node->op != OP_SUB) return NULL;
  return is_minus_infinity(masked[0])                         ? masked[0]
         : node->op == OP_ADD && is_minus_infinity(masked[1]) ? masked[1]
                                                              : NULL;
}

// Whether the index runs through all of each dimension that it subscripts in the value, and will
// still do so once a temporary, such as a prefix of a longer tensor, has been inlined.
static bool covers_reads(Search *s, Node *value, Node *index) {
  Ir *ir = s->ir;
  Nodes reads = nodes_with_op(&ir->arena, value, OP_READ);
  FOR_EACH (read, reads) {
    if (!depends_on(*read, index)) continue;
    for (int d = 0; d < tensor_of(*read)->count; d++)
      if (canonical(ir, subscripts_of(*read).items[d]) == index &&
          !same_value(ir, hi_of(index), tensor_of(*read)->args[d]))
        return false;
    Node *write = s->flow ? sole_definition(s->flow, tensor_of(*read)) : NULL;
    if (write && !(write->uses & USES_LOOP) &&
        (++s->visits > MAX_VISITS || !covers_reads(s, value_at(ir, write, *read), index)))
      return false;
  }
  return is_int(lo_of(index), 0);
}

typedef struct {
  Flow *flow;
  Nodes kept; // indices whose ranges stay as they are
} Tightener;

// Narrows the bounds to where the comparison has that truth, if `operand` is `identity` elsewhere.
static bool tighten_bounds(Search *s, Node *comparison, bool truth, Node *index, Node *operand,
                           Node *identity, Node **bounds) {
  Ir *ir = s->ir;
  Node *slack = slack_of(ir, comparison, truth);
  Linear form;
  if (!slack || !is_exact(ir, slack) || !linear_in(ir, slack, index, &form)) return false;
  if (!is_int(form.coefficient, 1) && !is_int(form.coefficient, -1)) return false;
  s->facts = assume(ir, NULL, comparison, !truth);
  s->visits = 0;
  Node *outside = masked_value(s, operand, 0);
  if (outside != identity && !(is_zero(outside) && is_zero(identity))) return false;
  bool is_upper = form.coefficient->imm < 0;
  Node *bound = is_upper ? plus_imm(ir, form.rest, 1) : times_imm(ir, form.rest, -1),
       *old = bounds[is_upper];
  if (is_upper) bounds[1] = provably_at_most(ir, NULL, bound, old) ? bound : lesser(ir, old, bound);
  if (!is_upper)
    bounds[0] = provably_at_most(ir, NULL, old, bound) ? bound : greater(ir, old, bound);
  return true;
}

static Node *tighten_fold(void *context, Node *node) {
  const Tightener *t = context;
  if (node->op != OP_FOLD || node->kind >= COMBINE_ARGMAX ||
      position_in(t->kept, node->args[0]) >= 0)
    return node;
  Ir *ir = t->flow->ir;
  Search s = {ir, t->flow, .skips_terms = node->kind == COMBINE_SUM};
  Node *index = node->args[0], *bounds[] = {lo_of(index), hi_of(index)};
  masked_value(&s, node->args[1], 0);
  for (int i = 0; i < 2 * s.comparisons.count; i++)
    tighten_bounds(&s, s.comparisons.items[i / 2], i % 2, index, node->args[1],
                   identity_of(ir, node->kind, node->type), bounds);
  Node narrowed = *remake(ir, index, bounds);
  if (narrowed.id == index->id) return node;
  s.visits = 0;
  narrowed.imm = s.skips_terms && covers_reads(&s, node, index) ? IS_NARROWED : 0;
  return replace(ir, node, index, make(ir, narrowed));
}

// Only a select counts: a NaN plus a mask of -inf is still NaN to the maximum.
Node *without_masked_scores(Ir *ir, Node *online, Nodes indices) {
  Search s = {ir, .takes_data = true};
  Node *index = online->args[0], *score = online->args[1], *bounds[] = {lo_of(index), hi_of(index)};
  Node *identity = identity_of(ir, COMBINE_MAX, score->type);
  bool covers = index->imm || covers_reads(&s, online, index);
  masked_value(&s, score, 0);
  for (int i = 0; covers && i < 2 * s.comparisons.count; i++) {
    Node *comparison = s.comparisons.items[i / 2];
    bool is_alike = comparison->uses;
    FOR_EACH (other, indices) is_alike &= !mentions(ir, comparison, *other);
    if (is_alike && tighten_bounds(&s, comparison, i % 2, index, score, identity, bounds))
      online = replace(ir, online, comparison, bool_const(ir, i % 2));
  }
  Node narrowed = *remake(ir, index, bounds);
  if (narrowed.id == index->id) return online;
  narrowed.imm = IS_NARROWED;
  return replace(ir, online, index, make(ir, narrowed));
}

// The indices of a convolution's window. Its border is too thin to be worth skipping, and ranges
// that differ from point to point would keep it from being a contraction.
static Nodes window_indices(Ir *ir, Node *each) {
  Nodes found = {0};
  FoldSites sites = folds_in(ir, each);
  FOR_EACH (site, sites) {
    Nodes reads =
        site->chain.count > 1 ? nodes_with_op(&ir->arena, site->operand, OP_READ) : (Nodes){0};
    FOR_EACH (read, reads)
      FOR_ARGS (subscript, *read, 1)
        FOR_EACH (index, site->chain)
          if (depends_on(*subscript, *index) && uses_any(*subscript, site->around))
            PUSH(&ir->arena, found, *index);
  }
  return found;
}

static Nodes tighten_block(void *context, Flow *flow) {
  (void)context;
  FOR_EACH (statement, flow->statements)
    if ((*statement)->op == OP_EACH && (*statement)->uses & USES_LOOP)
      *statement = rewrite(flow->ir, *statement, tighten_fold,
                           &(Tightener){flow, window_indices(flow->ir, *statement)});
  return flow->statements;
}

bool tighten_ranges(Compilation *c) { return rewrite_blocks(c, tighten_block, NULL); }
